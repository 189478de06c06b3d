//! At 16 bits, where a difference needs a word of its own.

use std::array;

use ulpgate_formats::video::Geometry;

use super::TAPS;
use crate::backend::{Level, vectorized};
use crate::video::frame::{Plane, fill_margins, mirror};

const MARGIN: usize = 2;

/// Keeps each row's difference while the filter passes over it.
pub fn blurred_difference(
    level: Level,
    planes: [&Plane; 2],
    &Geometry { width, height, bit_depth, .. }: &Geometry,
    scratch: &mut Vec<i32>,
) -> u64 {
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
            let out = &mut ring[newest % 5 * stride..][..width];
            vectorized!(level, subtract(planes[0].row(newest), planes[1].row(newest), out));
        }
        if newest >= MARGIN {
            let slot = |tap: usize| mirror((newest + tap) as isize - 4, height) % 5;
            let around = array::from_fn(|tap| &ring[slot(tap) * stride..][..width]);
            let out = &mut row[MARGIN..][..width];
            vectorized!(level, blur_columns(around, bit_depth, out));
            fill_margins(row, MARGIN, mirror);
            // As five slices they are five loads; as one, the compiler shuffles instead.
            let shifted = array::from_fn(|tap| &row[tap..][..width]);
            total += u64::from(vectorized!(level, blur_and_sum_row(shifted)));
        }
    }
    total
}

/// At 16 bits the whole sum needs 33. The inner taps are even, so halving it first loses nothing.
#[inline(always)]
pub fn blur(outer: i32, inner: i32, centre: i32, shift: u32) -> i32 {
    let rounded_outer = (TAPS[0] * outer + (1 << (shift - 1))) >> 1;
    (rounded_outer + TAPS[1] / 2 * inner + TAPS[2] / 2 * centre) >> (shift - 1)
}

#[inline(always)]
fn subtract(earlier: &[u16], current: &[u16], out: &mut [i32]) {
    for ((out, &earlier), &current) in out.iter_mut().zip(earlier).zip(current) {
        *out = i32::from(earlier) - i32::from(current);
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
