use std::array;

use super::TAPS;
use crate::backend::{Level, vectorized};
use crate::video::frame::{Plane, fill_margins, mirror};

const MARGIN: usize = 2;

pub fn blurred_difference(
    level: Level,
    earlier: &Plane,
    current: &Plane,
    depth: u32,
    row: &mut Vec<i32>,
) -> u64 {
    let (width, height) = (current.width, current.height);
    row.resize(width + 2 * MARGIN, 0);
    let mut total = 0;
    for y in 0..height {
        let around: [usize; 5] = array::from_fn(|tap| mirror((y + tap) as isize - 2, height));
        let (earlier, current) = (around.map(|y| earlier.row(y)), around.map(|y| current.row(y)));
        vectorized!(level, blur_columns(earlier, current, depth, &mut row[MARGIN..][..width]));
        fill_margins(row, MARGIN, mirror);
        total += u64::from(vectorized!(level, blur_and_sum_row(row)));
    }
    total
}

/// The whole sum needs 33 bits. The inner taps are even, so halving it first loses nothing.
#[inline(always)]
fn blur(outer: i32, inner: i32, centre: i32, shift: u32) -> i32 {
    let rounded_outer = (TAPS[0] * outer + (1 << (shift - 1))) >> 1;
    (rounded_outer + TAPS[1] / 2 * inner + TAPS[2] / 2 * centre) >> (shift - 1)
}

#[inline(always)]
fn blur_columns(earlier: [&[u16]; 5], current: [&[u16]; 5], depth: u32, out: &mut [i32]) {
    let width = out.len();
    let (earlier, current) = (earlier.map(|row| &row[..width]), current.map(|row| &row[..width]));
    for x in 0..width {
        let at = |tap: usize| i32::from(earlier[tap][x]) - i32::from(current[tap][x]);
        out[x] = blur(at(0) + at(4), at(1) + at(3), at(2), depth);
    }
}

#[inline(always)]
fn blur_and_sum_row(row: &[i32]) -> u32 {
    let mut sum = 0;
    for at in row.windows(5) {
        sum += blur(at[0] + at[4], at[1] + at[3], at[2], 16).unsigned_abs();
    }
    sum
}
