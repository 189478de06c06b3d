//! The types that have float scales for every 256 weights, and no grid.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::band::{Partial, Scales, Term, half_times, halves, multiply};
use super::spans::{
    fields, looked_up, nibbles, only, over_spans, repeaters, signed_pairs, spread, steps_of_spans,
    steps_of_strips, widened,
};
use crate::gguf::blocks::CODEBOOKS;
use crate::gguf::matvec::Task;
use crate::lanes::rows::load;

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn scale_and_floor(stored: __m256i) -> Scales {
    let [scale, floor] = halves(stored);
    Scales::WithFloor(scale, floor)
}

/// Products of unsigned weights with a span of `codes`, added in pairs.
#[inline]
#[target_feature(enable = "avx2")]
fn pairs(weights: __m256i, codes: &[u8], span: usize) -> __m256i {
    _mm256_maddubs_epi16(weights, load(codes, 32 * span))
}

/// A span of 256 two-bit codes, of which each 32 bytes hold four spans.
#[inline]
#[target_feature(enable = "avx2")]
fn two_bits(block: &[u8], start: usize, span: usize) -> __m256i {
    fields(block, start + span / 4 * 32, span % 4 * 2, 3)
}

/// Each strip's sum of activations, times that strip's signed byte.
#[inline]
#[target_feature(enable = "avx2")]
fn times_sums(bytes: __m128i, sums: &[u8]) -> __m256i {
    _mm256_madd_epi16(_mm256_cvtepi8_epi16(bytes), load(sums, 0))
}

#[target_feature(enable = "avx2,f16c")]
pub fn q2_k(task: &Task, out: &mut [f32]) {
    let repeaters = repeaters();
    multiply::<84, 1, 256>(
        task,
        out,
        |it| scale_and_floor(it),
        |Term { block, codes, sums, .. }| {
            let [steps, depths]: [__m128i; 2] = cast(nibbles(load(block, 0)));
            let products = over_spans!(steps_of_strips(steps), repeaters, |span| {
                pairs(two_bits(block, 16, span), codes, span)
            });
            Partial { products, offsets: times_sums(depths, sums), stored: load(block, 80) }
        },
    );
}

#[target_feature(enable = "avx2,f16c")]
pub fn q3_k(task: &Task, out: &mut [f32]) {
    let repeaters = repeaters();
    multiply::<110, 1, 256>(task, out, half_times(1.0), |Term { block, codes, sums, .. }| {
        let low = _mm_srlv_epi64(_mm_set1_epi64x(load(block, 96)), cast([0u64, 4]));
        let high = _mm_srlv_epi32(_mm_set1_epi32(load(block, 104)), cast([0, 2, 4, 6]));
        let six_bits = _mm_or_si128(
            _mm_and_si128(low, _mm_set1_epi8(15)),
            _mm_and_si128(_mm_slli_epi32::<4>(high), _mm_set1_epi8(48)),
        );
        let steps = _mm_sub_epi8(six_bits, _mm_set1_epi8(32));
        let products = over_spans!(steps_of_strips(steps), repeaters, |span| {
            let third = _mm256_slli_epi16::<2>(fields(block, 0, span, 1));
            pairs(_mm256_or_si256(two_bits(block, 32, span), third), codes, span)
        });
        // The codes are stored 4 too high.
        let products = _mm256_sub_epi32(products, _mm256_slli_epi32::<2>(times_sums(steps, sums)));
        Partial::without_offsets(products, load::<_, u16>(block, 108))
    });
}

/// The steps of Q4_K or Q5_K in both halves of a vector, and its depths times the strips' sums.
#[inline]
#[target_feature(enable = "avx2")]
fn steps_and_offsets(block: &[u8], sums: &[u8]) -> (__m256i, __m256i) {
    // Twelve bytes hold eight steps and eight depths of six bits. Here each word becomes four of
    // them: first steps, last steps, first depths, last depths.
    let packed = _mm256_broadcastsi128_si256(load(block, 0));
    let low =
        _mm256_srlv_epi32(_mm256_shuffle_epi32::<0b11_10_11_01>(packed), cast([[0, 0, 0, 4]; 2]));
    let high = _mm256_srli_epi32::<2>(_mm256_shuffle_epi32::<0b10_10_01_01>(packed));
    let both = _mm256_or_si256(
        _mm256_and_si256(low, cast([[[63u8; 4], [15; 4]]; 4])),
        _mm256_and_si256(high, cast([[[0u8; 4], [48; 4]]; 4])),
    );
    // Two strips share a depth, and the high bit of a shuffle's index gives a zero.
    let widened = [8u16, 9, 10, 11, 12, 13, 14, 15].map(|byte| [0x8000 | byte; 2]);
    let depths = _mm256_shuffle_epi8(both, cast(widened));
    (_mm256_unpacklo_epi8(both, _mm256_setzero_si256()), _mm256_madd_epi16(depths, load(sums, 0)))
}

#[target_feature(enable = "avx2,f16c")]
pub fn q4_k(task: &Task, out: &mut [f32]) {
    let repeaters = repeaters();
    multiply::<144, 1, 256>(
        task,
        out,
        |it| scale_and_floor(it),
        |Term { block, codes, sums, .. }| {
            let (steps, offsets) = steps_and_offsets(block, sums);
            let products = over_spans!(steps, repeaters, |span| {
                pairs(fields(block, 16 + span / 2 * 32, span % 2 * 4, 15), codes, span)
            });
            Partial { products, offsets, stored: load(block, 0) }
        },
    );
}

#[target_feature(enable = "avx2,f16c")]
pub fn q5_k(task: &Task, out: &mut [f32]) {
    let repeaters = repeaters();
    multiply::<176, 1, 256>(
        task,
        out,
        |it| scale_and_floor(it),
        |Term { block, codes, sums, .. }| {
            let (steps, offsets) = steps_and_offsets(block, sums);
            let products = over_spans!(steps, repeaters, |span| {
                let low = fields(block, 48 + span / 2 * 32, span % 2 * 4, 15);
                let fifth = _mm256_slli_epi16::<4>(fields(block, 16, span, 1));
                pairs(_mm256_or_si256(low, fifth), codes, span)
            });
            Partial { products, offsets, stored: load(block, 0) }
        },
    );
}

#[target_feature(enable = "avx2,f16c")]
pub fn q6_k(task: &Task, out: &mut [f32]) {
    let repeaters = repeaters();
    multiply::<210, 1, 256>(task, out, half_times(1.0), |Term { block, codes, sums, .. }| {
        let steps = load(block, 192);
        let products = over_spans!(steps_of_strips(steps), repeaters, |span| {
            let low = fields(block, span / 4 * 64 + span % 2 * 32, span / 2 % 2 * 4, 15);
            let high = _mm256_slli_epi16::<4>(two_bits(block, 128, span));
            pairs(_mm256_or_si256(low, high), codes, span)
        });
        // The codes are stored 32 too high.
        let products = _mm256_sub_epi32(products, _mm256_slli_epi32::<5>(times_sums(steps, sums)));
        Partial::without_offsets(products, load::<_, u16>(block, 208))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn q8_k(task: &Task, out: &mut [f32]) {
    let scales = |stored| Scales::Plain(cast(stored));
    multiply::<292, 1, 256>(task, out, scales, |Term { block, codes, .. }| {
        let products = (0..256).step_by(32).fold(_mm256_setzero_si256(), |sum, at| {
            _mm256_add_epi32(sum, widened(signed_pairs(load(block, 4 + at), load(codes, at))))
        });
        Partial::without_offsets(products, load::<_, u32>(block, 0))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn iq4_xs(task: &Task, out: &mut [f32]) {
    let (repeaters, book) = (repeaters(), CODEBOOKS.iq4);
    multiply::<136, 1, 256>(task, out, half_times(1.0), |Term { block, codes, .. }| {
        let high = _mm256_slli_epi32::<4>(spread(load(block, 2), 2));
        let six_bits = _mm256_or_si256(spread(load(block, 4), 4), high);
        let steps = steps_of_spans(_mm256_sub_epi32(six_bits, _mm256_set1_epi32(32)));
        let products = over_spans!(steps, repeaters, |span| {
            let weights = looked_up(nibbles(load(block, 8 + 16 * span)), book);
            signed_pairs(weights, load(codes, 32 * span))
        });
        Partial::without_offsets(products, load::<_, u32>(block, 0))
    });
}

/// The products of codes from 0 to 2 that stand for -1 to 1. They fit 16 bits to the end.
#[inline]
#[target_feature(enable = "avx2")]
fn ternary(digits: [__m256i; 8], codes: &[u8], sums: &[u8]) -> __m256i {
    let mut sum = _mm256_setzero_si256();
    for (span, digits) in digits.into_iter().enumerate() {
        sum = _mm256_add_epi16(sum, pairs(digits, codes, span));
    }
    widened(_mm256_sub_epi16(sum, load(sums, 0)))
}

#[target_feature(enable = "avx2,f16c")]
pub fn tq1_0(task: &Task, out: &mut [f32]) {
    multiply::<54, 1, 256>(task, out, half_times(1.0), |Term { block, codes, sums, .. }| {
        // A byte is a fraction in base 3, so tripling it brings up its next digit.
        let tripled = |bytes| _mm256_add_epi8(bytes, _mm256_add_epi8(bytes, bytes));
        let times = |bytes, factors: [u16; 16]| {
            let even = only(_mm256_mullo_epi16(bytes, cast(factors)), 0x00FF_00FF);
            _mm256_or_si256(even, _mm256_mullo_epi16(only(bytes, 0xFF00_FF00), cast(factors)))
        };
        // The comparisons are signed. A flipped top bit stays so under an odd factor.
        let flipped = |bytes| _mm256_xor_si256(bytes, _mm256_set1_epi8(i8::MIN));
        let mut spans = [flipped(load(block, 0)); 8];
        for span in 1..5 {
            spans[span] = tripled(spans[span - 1]);
        }
        let (middle, last) = (load(block, 32), _mm_set1_epi32(load(block, 48)));
        spans[5] = times(flipped(_mm256_set_m128i(middle, middle)), cast([[1u16; 8], [3; 8]]));
        spans[6] = tripled(tripled(spans[5]));
        let factors = cast([[81u16; 8], [1, 1, 3, 3, 9, 9, 27, 27]]);
        spans[7] = times(flipped(_mm256_set_m128i(last, middle)), factors);
        for span in &mut spans {
            let past = |byte: u8| _mm256_cmpgt_epi8(*span, _mm256_set1_epi8((byte ^ 0x80) as i8));
            *span = _mm256_abs_epi8(_mm256_add_epi8(past(85), past(170)));
        }
        Partial::without_offsets(ternary(spans, codes, sums), load::<_, u16>(block, 52))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn tq2_0(task: &Task, out: &mut [f32]) {
    multiply::<66, 1, 256>(task, out, half_times(1.0), |Term { block, codes, sums, .. }| {
        let mut spans = [_mm256_setzero_si256(); 8];
        for (span, digits) in spans.iter_mut().enumerate() {
            *digits = two_bits(block, 0, span);
        }
        Partial::without_offsets(ternary(spans, codes, sums), load::<_, u16>(block, 64))
    });
}
