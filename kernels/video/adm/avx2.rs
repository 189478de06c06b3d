//! Wavelet filters that multiply and add pairs in one instruction, which compilers do not find.
//!
//! Each needs a row of at least [`BLOCK`] results.

use std::arch::x86_64::*;

use super::fixed::{Rounding, WAVELET};
use crate::lanes::rows::{blocks, load, store};

pub const BLOCK: usize = 16;

/// Takes the first two and the last two values of eight points, as pairs of 16 bits.
#[inline]
#[target_feature(enable = "avx2")]
fn filter_pairs(pass: usize, first: __m256i, last: __m256i) -> __m256i {
    let [a, b, c, d] = WAVELET[pass];
    let times =
        |pairs, a: i32, b: i32| _mm256_madd_epi16(pairs, _mm256_set1_epi32(b << 16 | a & 0xFFFF));
    _mm256_add_epi32(times(first, a, b), times(last, c, d))
}

/// Of each half of the vectors, filters the first four columns and the last four.
#[inline]
#[target_feature(enable = "avx2")]
fn filter_columns(pass: usize, [a, b, c, d]: [__m256i; 4]) -> [__m256i; 2] {
    [
        filter_pairs(pass, _mm256_unpacklo_epi16(a, b), _mm256_unpacklo_epi16(c, d)),
        filter_pairs(pass, _mm256_unpackhi_epi16(a, b), _mm256_unpackhi_epi16(c, d)),
    ]
}

#[inline]
#[target_feature(enable = "avx2")]
fn narrow([first, second]: [__m256i; 2], rounding: Rounding) -> __m256i {
    let offset = _mm256_set1_epi32(rounding.offset as i32);
    let shift = _mm256_set1_epi32(rounding.shift as i32);
    let round = |sums| _mm256_srav_epi32(_mm256_add_epi32(sums, offset), shift);
    _mm256_packs_epi32(round(first), round(second))
}

#[inline]
#[target_feature(enable = "avx2")]
fn in_order(packed: __m256i) -> __m256i {
    _mm256_permute4x64_epi64::<0b11_01_10_00>(packed)
}

#[target_feature(enable = "avx2")]
pub fn sample_columns(rows: [&[u16]; 4], mid_grey: u16, rounding: Rounding, out: [&mut [i16]; 2]) {
    let width = out[0].len();
    let ([a, b, c, d], [low, high]) =
        (rows.map(|row| &row[..width]), out.map(|row| &mut row[..width]));
    let two_rows = c.as_ptr().addr().wrapping_sub(a.as_ptr().addr());
    for x in blocks(width, BLOCK) {
        // The processor's own prefetching starts afresh on each row, which is too short for it.
        for row in [c, d] {
            _mm_prefetch::<_MM_HINT_T1>(
                row.as_ptr().wrapping_add(x).wrapping_byte_add(two_rows).cast(),
            );
        }
        let centred = |row| _mm256_sub_epi16(load(row, x), _mm256_set1_epi16(mid_grey as i16));
        let values = [centred(a), centred(b), centred(c), centred(d)];
        store(low, x, narrow(filter_columns(0, values), rounding));
        store(high, x, narrow(filter_columns(1, values), rounding));
    }
}

#[target_feature(enable = "avx2")]
pub fn fine_row(input: &[i16], out: [&mut [i16]; 2]) {
    let width = out[0].len();
    let (input, [low, high]) = (&input[..2 * width + 2], out.map(|row| &mut row[..width]));
    for x in blocks(width, BLOCK) {
        let input = &input[2 * x..][..2 * BLOCK + 2];
        let filter = |pass| {
            let half = |at: usize| filter_pairs(pass, load(input, at), load(input, at + 2));
            in_order(narrow([half(0), half(BLOCK)], Rounding::nearest(16)))
        };
        let passes = [filter(0), filter(1)];
        store(low, x, passes[0]);
        store(high, x, passes[1]);
    }
}

/// The second scale's columns, which are not rounded.
#[target_feature(enable = "avx2")]
pub fn widening_columns(rows: [&[i16]; 4], out: [&mut [i32]; 2]) {
    let width = out[0].len();
    let ([a, b, c, d], [low, high]) =
        (rows.map(|row| &row[..width]), out.map(|row| &mut row[..width]));
    for x in blocks(width, BLOCK) {
        let at = |row| in_order(load(row, x));
        let values = [at(a), at(b), at(c), at(d)];
        for (pass, out) in [&mut *low, &mut *high].into_iter().enumerate() {
            let [first, second] = filter_columns(pass, values);
            store(out, x, first);
            store(out, x + BLOCK / 2, second);
        }
    }
}

/// A widening multiplication reads every other value, which is the step of this filter. The last
/// load reaches one value past the last tap.
#[target_feature(enable = "avx2")]
pub fn coarse_row(input: &[i32], rounding: Rounding, out: [&mut [i32]; 2]) {
    let width = out[0].len();
    let (input, [low, high]) = (&input[..2 * width + 3], out.map(|row| &mut row[..width]));
    let offset = _mm256_set1_epi64x(rounding.offset);
    let shift = _mm256_set1_epi64x(rounding.shift as i64);
    for x in blocks(width, BLOCK / 2) {
        let input = &input[2 * x..][..BLOCK + 3];
        let filter = |pass: usize| {
            let half = |at: usize| {
                let mut sum = offset;
                for (tap, &weight) in WAVELET[pass].iter().enumerate() {
                    let term = _mm256_mul_epi32(load(input, at + tap), _mm256_set1_epi32(weight));
                    sum = _mm256_add_epi64(sum, term);
                }
                _mm256_castsi256_ps(_mm256_srlv_epi64(sum, shift))
            };
            let low_words = _mm256_shuffle_ps::<0b10_00_10_00>(half(0), half(BLOCK / 2));
            in_order(_mm256_castps_si256(low_words))
        };
        let passes = [filter(0), filter(1)];
        store(low, x, passes[0]);
        store(high, x, passes[1]);
    }
}
