use anyhow::Result;
use ulpgate_formats::video::ClipPair;

use crate::backend::{Level, vectorized};
use crate::video::frame::Plane;

pub fn squared_error(level: Level, (reference, distorted): (&Plane, &Plane), depth: u32) -> u64 {
    sum(level, &reference.samples, &distorted.samples, depth)
}

/// Reads the plane in pieces that stay in the cache, as the files store them.
pub fn streamed_error(level: Level, clips: &ClipPair, frame: usize, plane: usize) -> Result<u64> {
    const PIECE: usize = 1 << 16;
    let geometry = clips.geometry();
    let (start, end) = (geometry.bytes_of_planes(plane), geometry.bytes_of_planes(plane + 1));
    let [reference, distorted] = &mut [[0u16; PIECE / 2]; 2];
    let mut total = 0;
    for skip in (start..end).step_by(PIECE) {
        let length = PIECE.min(end - skip);
        let [a, b] = [&mut *reference, &mut *distorted]
            .map(|piece| &mut bytemuck::cast_slice_mut(piece)[..length]);
        clips.reference.read_stored(frame, skip, a)?;
        clips.distorted.read_stored(frame, skip, b)?;
        total += match geometry.bit_depth {
            8 => sum::<u8>(level, a, b, 8),
            depth => sum::<u16>(level, bytemuck::cast_slice(a), bytemuck::cast_slice(b), depth),
        };
    }
    Ok(total)
}

fn sum<T: Copy + Into<u16>>(level: Level, reference: &[T], distorted: &[T], depth: u32) -> u64 {
    if depth == 16 {
        return vectorized!(level, wide_sum(reference, distorted));
    }
    // This many squares fit the 32-bit lanes of a multiply-add.
    let run = 1 << (31 - 2 * depth);
    let runs = reference.chunks(run).zip(distorted.chunks(run));
    runs.map(|(reference, distorted)| vectorized!(level, narrow_sum(reference, distorted))).sum()
}

#[inline(always)]
fn narrow_sum<T: Copy + Into<u16>>(reference: &[T], distorted: &[T]) -> u64 {
    let mut sum = 0;
    for (&a, &b) in reference.iter().zip(distorted) {
        let error = i32::from(a.into().wrapping_sub(b.into()) as i16);
        sum += error * error;
    }
    sum as u64
}

#[inline(always)]
fn wide_sum<T: Copy + Into<u16>>(reference: &[T], distorted: &[T]) -> u64 {
    let mut sum = 0;
    for (&a, &b) in reference.iter().zip(distorted) {
        let error = u32::from(a.into().abs_diff(b.into()));
        sum += u64::from(error * error);
    }
    sum
}
