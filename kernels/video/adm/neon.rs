//! The wavelet filters of `avx2.rs` in NEON's widening multiply-adds.
//!
//! Each needs a row of at least [`BLOCK`] results.

use std::arch::aarch64::*;

use super::fixed::{Rounding, WAVELET};
use crate::lanes::rows::{blocks, load, store};

pub const BLOCK: usize = 8;

/// Filters the first four points and the last four.
#[inline]
#[target_feature(enable = "neon")]
fn filter(pass: usize, values: [int16x8_t; 4], offset: i64) -> [int32x4_t; 2] {
    let [mut first, mut last] = [vdupq_n_s32(offset as i32); 2];
    for (values, tap) in values.into_iter().zip(WAVELET[pass]) {
        first = vmlal_n_s16(first, vget_low_s16(values), tap as i16);
        last = vmlal_high_n_s16(last, values, tap as i16);
    }
    [first, last]
}

#[inline]
#[target_feature(enable = "neon")]
fn filter_and_narrow(pass: usize, values: [int16x8_t; 4], rounding: Rounding) -> int16x8_t {
    let [first, last] = filter(pass, values, rounding.offset);
    let shift = vdupq_n_s32(-(rounding.shift as i32));
    vmovn_high_s32(vmovn_s32(vshlq_s32(first, shift)), vshlq_s32(last, shift))
}

#[target_feature(enable = "neon")]
pub fn sample_columns(rows: [&[u16]; 4], mid_grey: u16, rounding: Rounding, out: [&mut [i16]; 2]) {
    let [low, high] = out;
    for x in blocks(low.len(), BLOCK) {
        let values = rows.map(|row| vsubq_s16(load(row, x), vdupq_n_s16(mid_grey as i16)));
        store(low, x, filter_and_narrow(0, values, rounding));
        store(high, x, filter_and_narrow(1, values, rounding));
    }
}

#[target_feature(enable = "neon")]
pub fn fine_row(input: &[i16], [low, high]: [&mut [i16]; 2]) {
    for x in blocks(low.len(), BLOCK) {
        let input = &input[2 * x..][..2 * BLOCK + 2];
        let [near, far] = [0, 2].map(|at| vuzpq_s16(load(input, at), load(input, at + BLOCK)));
        let values = [near.0, near.1, far.0, far.1];
        store(low, x, filter_and_narrow(0, values, Rounding::nearest(16)));
        store(high, x, filter_and_narrow(1, values, Rounding::nearest(16)));
    }
}

/// The second scale's columns, which are not rounded.
#[target_feature(enable = "neon")]
pub fn widening_columns(rows: [&[i16]; 4], [low, high]: [&mut [i32]; 2]) {
    for x in blocks(low.len(), BLOCK) {
        let values = rows.map(|row| load(row, x));
        store(low, x, filter(0, values, 0));
        store(high, x, filter(1, values, 0));
    }
}

#[target_feature(enable = "neon")]
pub fn coarse_row(input: &[i32], rounding: Rounding, [low, high]: [&mut [i32]; 2]) {
    const POINTS: usize = BLOCK / 2;
    let shift = vdupq_n_s64(-(rounding.shift as i64));
    for x in blocks(low.len(), POINTS) {
        let input = &input[2 * x..][..2 * POINTS + 2];
        let [near, far] = [0, 2].map(|at| vuzpq_s32(load(input, at), load(input, at + POINTS)));
        for (taps, out) in WAVELET.into_iter().zip([&mut *low, &mut *high]) {
            let [mut first, mut last] = [vdupq_n_s64(rounding.offset); 2];
            for (values, tap) in [near.0, near.1, far.0, far.1].into_iter().zip(taps) {
                first = vmlal_n_s32(first, vget_low_s32(values), tap);
                last = vmlal_high_n_s32(last, values, tap);
            }
            let first = vmovn_s64(vshlq_s64(first, shift));
            store(out, x, vmovn_high_s64(first, vshlq_s64(last, shift)));
        }
    }
}
