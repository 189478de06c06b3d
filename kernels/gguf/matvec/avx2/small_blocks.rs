//! The types that have a float scale for every 32 weights or fewer, or that meet such activations.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::band::{Partial, Scales, Term, half_times, halves, multiply};
use super::spans::{bit_masks, looked_up, nibbles, only, signed_pairs, widened};
use crate::gguf::blocks::CODEBOOKS;
use crate::gguf::matvec::Task;
use crate::lanes::rows::load;

/// The products of weights that are stored `excess` too high. All rows share the correction.
#[inline]
#[target_feature(enable = "avx2")]
fn unsigned(weights: __m256i, excess: i8, codes: __m256i) -> __m256i {
    let correction = _mm256_maddubs_epi16(_mm256_set1_epi8(excess), codes);
    widened(_mm256_sub_epi16(_mm256_maddubs_epi16(weights, codes), correction))
}

/// A block that begins with its scale.
#[inline(always)]
fn scaled(block: &[u8], products: __m256i) -> Partial {
    Partial::without_offsets(products, load::<_, u32>(block, 0))
}

/// Each half as a matrix of four by four bytes.
#[inline]
#[target_feature(enable = "avx2")]
fn transposed(bytes: __m256i) -> __m256i {
    _mm256_shuffle_epi8(bytes, cast([[0u8, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]; 2]))
}

/// A word of fifth bits, then the nibbles.
#[inline]
#[target_feature(enable = "avx2")]
fn five_bits(block: &[u8], at: usize) -> __m256i {
    let fifth = only(bit_masks(_mm256_set1_epi32(load(block, at))), 0x1010_1010);
    _mm256_or_si256(nibbles(load(block, at + 4)), fifth)
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn scale_and_minimum(stored: __m256i) -> Scales {
    let [scale, minimum] = halves(stored);
    Scales::WithLevelFloor(scale, _mm256_xor_ps(minimum, _mm256_set1_ps(-0.0)))
}

#[target_feature(enable = "avx2,f16c")]
pub fn q1_0(task: &Task, out: &mut [f32]) {
    multiply::<18, 4, 32>(task, out, half_times(1.0), |Term { block, part, codes, .. }| {
        // Word n takes bit n of all four bytes, so the codes are sorted likewise.
        let bits = _mm256_set1_epi32(load(block, 2 + 4 * part));
        let ones = only(_mm256_srlv_epi32(bits, cast([0, 1, 2, 3, 4, 5, 6, 7])), 0x0101_0101);
        let codes = _mm256_permutevar8x32_epi32(load(codes, 0), cast([0, 2, 4, 6, 1, 3, 5, 7]));
        let pairs = |weights| _mm256_maddubs_epi16(weights, transposed(codes));
        let doubled = _mm256_madd_epi16(pairs(ones), _mm256_set1_epi16(2));
        scaled(block, _mm256_sub_epi32(doubled, widened(pairs(_mm256_set1_epi8(1)))))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn q2_0(task: &Task, out: &mut [f32]) {
    multiply::<18, 2, 32>(task, out, half_times(1.0), |Term { block, part, codes, .. }| {
        // Each quarter of the vector takes one field of all eight bytes, so the codes are sorted so.
        let bytes = _mm256_set1_epi64x(load(block, 2 + 8 * part));
        let weights = only(_mm256_srlv_epi64(bytes, cast([0u64, 2, 4, 6])), 0x0303_0303);
        let codes = transposed(load(codes, 0));
        let codes = _mm256_permutevar8x32_epi32(codes, cast([0, 4, 1, 5, 2, 6, 3, 7]));
        scaled(block, unsigned(weights, 1, codes))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn q4_0(task: &Task, out: &mut [f32]) {
    multiply::<18, 1, 32>(task, out, half_times(1.0), |Term { block, codes, .. }| {
        scaled(block, unsigned(nibbles(load(block, 2)), 8, load(codes, 0)))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn q4_1(task: &Task, out: &mut [f32]) {
    multiply::<20, 1, 32>(
        task,
        out,
        |it| scale_and_minimum(it),
        |Term { block, codes, .. }| {
            scaled(block, widened(_mm256_maddubs_epi16(nibbles(load(block, 4)), load(codes, 0))))
        },
    );
}

#[target_feature(enable = "avx2,f16c")]
pub fn q5_0(task: &Task, out: &mut [f32]) {
    multiply::<22, 1, 32>(task, out, half_times(1.0), |Term { block, codes, .. }| {
        scaled(block, unsigned(five_bits(block, 2), 16, load(codes, 0)))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn q5_1(task: &Task, out: &mut [f32]) {
    multiply::<24, 1, 32>(
        task,
        out,
        |it| scale_and_minimum(it),
        |Term { block, codes, .. }| {
            scaled(block, widened(_mm256_maddubs_epi16(five_bits(block, 4), load(codes, 0))))
        },
    );
}

#[target_feature(enable = "avx2,f16c")]
pub fn q8_0(task: &Task, out: &mut [f32]) {
    multiply::<34, 1, 32>(task, out, half_times(1.0), |Term { block, codes, .. }| {
        scaled(block, widened(signed_pairs(load(block, 2), load(codes, 0))))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn q8_1(task: &Task, out: &mut [f32]) {
    multiply::<36, 1, 32>(task, out, half_times(1.0), |Term { block, codes, .. }| {
        scaled(block, widened(signed_pairs(load(block, 4), load(codes, 0))))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn iq4_nl(task: &Task, out: &mut [f32]) {
    let book = CODEBOOKS.iq4;
    multiply::<18, 1, 32>(task, out, half_times(1.0), |Term { block, codes, .. }| {
        let weights = looked_up(nibbles(load(block, 2)), book);
        scaled(block, widened(signed_pairs(weights, load(codes, 0))))
    });
}

/// Lifts every FP4 value to zero or above.
const FP4_EXCESS: i8 = 12;

#[target_feature(enable = "avx2,f16c")]
pub fn mxfp4(task: &Task, out: &mut [f32]) {
    let book = CODEBOOKS.fp4.map(|value| value + FP4_EXCESS);
    let scales = |stored| {
        // Half of 2^(byte - 127), which is subnormal for the two lowest.
        let byte = only(stored, 0xFF);
        let normal = _mm256_slli_epi32::<23>(_mm256_sub_epi32(byte, _mm256_set1_epi32(1)));
        let lowest = _mm256_min_epi32(byte, _mm256_set1_epi32(1));
        let subnormal = _mm256_sllv_epi32(_mm256_set1_epi32(1 << 21), lowest);
        Scales::Plain(cast(_mm256_max_epi32(normal, subnormal)))
    };
    multiply::<17, 1, 32>(task, out, scales, |Term { block, codes, .. }| {
        let weights = looked_up(nibbles(load(block, 1)), book);
        scaled(block, unsigned(weights, FP4_EXCESS, load(codes, 0)))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn nvfp4(task: &Task, out: &mut [f32]) {
    let book = CODEBOOKS.fp4.map(|value| value + FP4_EXCESS);
    let scales = |stored| {
        // Moved into an f16, an E4M3 is 256 times too small, and the codebook is doubled. ggml
        // reads its NaN as 0.
        let is_nan = _mm256_cmpeq_epi8(stored, _mm256_set1_epi8(0x7F));
        let bytes = only(_mm256_andnot_si256(is_nan, stored), 0x7F7F);
        let apart = only(_mm256_or_si256(bytes, _mm256_slli_epi32::<8>(bytes)), 0x00FF_00FF);
        let [first, second] = halves(_mm256_slli_epi32::<7>(apart));
        let unit = _mm256_set1_ps(128.0);
        Scales::Split([_mm256_mul_ps(first, unit), _mm256_mul_ps(second, unit)])
    };
    multiply::<36, 2, 32>(task, out, scales, |Term { block, part, codes, .. }| {
        // Each term's low nibbles must come beside its high ones.
        let weights = looked_up(nibbles(load(block, 4 + 16 * part)), book);
        let weights = _mm256_permute4x64_epi64::<0b11_01_10_00>(weights);
        let products = unsigned(weights, FP4_EXCESS, load(codes, 0));
        Partial::without_offsets(products, load::<_, u32>(block, 2 * part))
    });
}
