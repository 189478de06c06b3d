use std::array;
use std::convert::Infallible;

use anyhow::Result;
use ulpgate_formats::video::{Clip, Geometry};

use super::TAPS;
use crate::backend::{Level, vectorized};
use crate::video::frame::{Plane, fill_margins, mirror};

const MARGIN: usize = 2;

pub fn blurred_difference(
    level: Level,
    planes: [&Plane; 2],
    geometry: &Geometry,
    scratch: &mut Vec<i32>,
) -> u64 {
    let Ok(total) = blur_rows::<Infallible>(level, geometry, scratch, |y, out| {
        vectorized!(level, subtract(planes[0].row(y), planes[1].row(y), out));
        Ok(())
    });
    total
}

/// The same from two frames of an 8-bit file, read in bands that stay in the cache.
pub fn streamed_difference(level: Level, clip: &Clip, frames: [usize; 2]) -> Result<u64> {
    const BAND: usize = 32;
    let Geometry { width, height, .. } = clip.geometry();
    let mut bands = [vec![0u8; BAND * width], vec![0; BAND * width]];
    blur_rows(level, &clip.geometry(), &mut Vec::new(), |y, out| {
        for (band, frame) in bands.iter_mut().zip(frames).filter(|_| y % BAND == 0) {
            clip.read_stored(frame, y * width, &mut band[..BAND.min(height - y) * width])?;
        }
        let [earlier, current] = bands.each_ref().map(|band| &band[y % BAND * width..]);
        vectorized!(level, subtract(earlier, current, out));
        Ok(())
    })
}

/// Asks for each row's difference once, and keeps it while the filter passes over it.
fn blur_rows<E>(
    level: Level,
    &Geometry { width, height, bit_depth, .. }: &Geometry,
    scratch: &mut Vec<i32>,
    mut difference: impl FnMut(usize, &mut [i32]) -> Result<(), E>,
) -> Result<u64, E> {
    // Rows start on cache lines, so that no load of the columns' pass straddles two.
    const LINE: usize = 16;
    let stride = width.next_multiple_of(LINE);
    scratch.resize(6 * stride + 3 * LINE, 0);
    let aligned = scratch.as_ptr().align_offset(LINE * size_of::<i32>()).min(LINE);
    let (ring, rest) = scratch[aligned..].split_at_mut(5 * stride + LINE - MARGIN);
    let row = &mut rest[..width + 2 * MARGIN];
    let mut total = 0;
    for newest in 0..height + MARGIN {
        if newest < height {
            difference(newest, &mut ring[newest % 5 * stride..][..width])?;
        }
        if newest >= MARGIN {
            let slot = |tap: usize| mirror((newest + tap) as isize - 4, height) % 5;
            let around = array::from_fn(|tap| &ring[slot(tap) * stride..][..width]);
            let out = &mut row[MARGIN..][..width];
            match bit_depth {
                8 => vectorized!(level, blur_columns(around, 8, out)),
                depth => vectorized!(level, blur_columns(around, depth, out)),
            }
            fill_margins(row, MARGIN, mirror);
            // As five slices they are five loads; as one, the compiler shuffles instead.
            let shifted = array::from_fn(|tap| &row[tap..][..width]);
            total += u64::from(vectorized!(level, blur_and_sum_row(shifted)));
        }
    }
    Ok(total)
}

/// At 16 bits the whole sum needs 33. The inner taps are even, so halving it first loses nothing.
#[inline(always)]
fn blur(outer: i32, inner: i32, centre: i32, shift: u32) -> i32 {
    let rounded_outer = (TAPS[0] * outer + (1 << (shift - 1))) >> 1;
    (rounded_outer + TAPS[1] / 2 * inner + TAPS[2] / 2 * centre) >> (shift - 1)
}

#[inline(always)]
fn subtract<T: Copy + Into<i32>>(earlier: &[T], current: &[T], out: &mut [i32]) {
    for ((out, &earlier), &current) in out.iter_mut().zip(earlier).zip(current) {
        *out = earlier.into() - current.into();
    }
}

#[inline(always)]
fn blur_columns(rows: [&[i32]; 5], depth: u32, out: &mut [i32]) {
    let [a, b, c, d, e] = rows.map(|row| &row[..out.len()]);
    for x in 0..out.len() {
        out[x] = blur(a[x] + e[x], b[x] + d[x], c[x], depth);
    }
}

#[inline(always)]
fn blur_and_sum_row(shifted: [&[i32]; 5]) -> u32 {
    let [a, b, c, d, e] = shifted.map(|row| &row[..shifted[0].len()]);
    let mut sum = 0;
    for x in 0..a.len() {
        sum += blur(a[x] + e[x], b[x] + d[x], c[x], 16).unsigned_abs();
    }
    sum
}
