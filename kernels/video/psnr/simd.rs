use crate::backend::{Level, vectorized};
use crate::video::frame::Plane;

pub fn squared_error(level: Level, (reference, distorted): (&Plane, &Plane), depth: u32) -> u64 {
    let (reference, distorted) = (&reference.samples[..], &distorted.samples[..]);
    if depth == 16 {
        return vectorized!(level, wide_sum(reference, distorted));
    }
    // This many squares fit the 32-bit lanes of a multiply-add.
    let run = 1 << (31 - 2 * depth);
    let runs = reference.chunks(run).zip(distorted.chunks(run));
    runs.map(|(reference, distorted)| vectorized!(level, narrow_sum(reference, distorted))).sum()
}

#[inline(always)]
fn narrow_sum(reference: &[u16], distorted: &[u16]) -> u64 {
    let mut sum = 0;
    for (&a, &b) in reference.iter().zip(distorted) {
        let error = i32::from(a.wrapping_sub(b) as i16);
        sum += error * error;
    }
    sum as u64
}

#[inline(always)]
fn wide_sum(reference: &[u16], distorted: &[u16]) -> u64 {
    let mut sum = 0;
    for (&a, &b) in reference.iter().zip(distorted) {
        let error = u32::from(a.abs_diff(b));
        sum += u64::from(error * error);
    }
    sum
}
