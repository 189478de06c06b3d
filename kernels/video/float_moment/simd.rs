use super::scalar::square;
use crate::backend::{Level, vectorized};
use crate::video::frame::Plane;

/// The sum and the sum of squares of `value` over two planes' samples.
pub fn sums(
    level: Level,
    (first, second): (&Plane, &Plane),
    depth: u32,
    value: impl Fn(u16, u16) -> u16 + Copy,
) -> [u64; 2] {
    let exact_squares = 2 * depth <= f32::MANTISSA_DIGITS;
    // This many terms fit the 32-bit lanes that they are summed in.
    let run = 1 << if exact_squares { 32 - 2 * depth } else { 32 - depth };
    let mut totals = [0; 2];
    for (first, second) in first.samples.chunks(run).zip(second.samples.chunks(run)) {
        let values = first.iter().zip(second).map(move |(&a, &b)| value(a, b));
        let (sum, squares) = match exact_squares {
            true => vectorized!(level, narrow_sums(values)),
            false => vectorized!(level, wide_sums(values)),
        };
        totals = [totals[0] + u64::from(sum), totals[1] + squares];
    }
    totals
}

#[inline(always)]
fn narrow_sums(values: impl Iterator<Item = u16>) -> (u32, u64) {
    let (mut sum, mut squares) = (0, 0);
    for value in values {
        let value = i32::from(value as i16);
        sum += value as u32;
        squares += (value * value) as u32;
    }
    (sum, squares.into())
}

#[inline(always)]
fn wide_sums(values: impl Iterator<Item = u16>) -> (u32, u64) {
    let (mut sum, mut squares) = (0, 0);
    for value in values {
        sum += u32::from(value);
        squares += square(value);
    }
    (sum, squares)
}
