//! What the kernels do with a span: 32 weights, one to a byte of a vector.

use std::arch::asm;
use std::arch::x86_64::*;
use std::hint::black_box;

use bytemuck::cast;

use crate::lanes::rows::load;

/// Products of signed bytes, added in pairs. No activation is -128, so nothing saturates.
#[inline]
#[target_feature(enable = "avx2")]
pub fn signed_pairs(weights: __m256i, codes: __m256i) -> __m256i {
    _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(codes, weights))
}

/// The low nibbles of sixteen bytes, then their high ones.
#[inline]
#[target_feature(enable = "avx2")]
pub fn nibbles(bytes: __m128i) -> __m256i {
    _mm256_and_si256(_mm256_set_m128i(_mm_srli_epi16::<4>(bytes), bytes), _mm256_set1_epi8(15))
}

/// Byte n is all ones if bit n is set in the word that fills every lane of `bits`.
#[inline]
#[target_feature(enable = "avx2")]
pub fn bit_masks(bits: __m256i) -> __m256i {
    let byte_of_bit = cast([[0u8; 8], [1; 8], [2; 8], [3; 8]]);
    let own_bit = cast([[1u8, 2, 4, 8, 16, 32, 64, 128]; 4]);
    _mm256_cmpeq_epi8(_mm256_and_si256(_mm256_shuffle_epi8(bits, byte_of_bit), own_bit), own_bit)
}

/// Shuffle n fills each half of a vector with its own 16-bit lane n.
pub fn repeaters() -> [__m256i; 8] {
    // If it can see them, the compiler turns each into two shuffles.
    black_box(std::array::from_fn(|lane| cast([0x0100 + 0x0202 * lane as u16; 16])))
}

/// The bits of `mask` in each of 32 bytes, counted from bit `shift`.
#[inline]
#[target_feature(enable = "avx2")]
pub fn fields(block: &[u8], at: usize, shift: usize, mask: i8) -> __m256i {
    let shifted = _mm256_srl_epi16(load(block, at), _mm_cvtsi32_si128(shift as i32));
    _mm256_and_si256(shifted, _mm256_set1_epi8(mask))
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn only(bits: __m256i, mask: u32) -> __m256i {
    _mm256_and_si256(bits, _mm256_set1_epi32(mask as i32))
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn looked_up(nibbles: __m256i, book: [i8; 16]) -> __m256i {
    _mm256_shuffle_epi8(cast([book; 2]), nibbles)
}

/// Adds up pairs of 16-bit lanes.
#[inline]
#[target_feature(enable = "avx2")]
pub fn widened(pairs: __m256i) -> __m256i {
    _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))
}

/// The even 16-bit lanes, then the odd ones.
#[inline]
#[target_feature(enable = "avx2")]
pub fn evens_then_odds(lanes: __m256i) -> __m256i {
    let in_each_half = cast([[0u8, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15]; 2]);
    _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_shuffle_epi8(lanes, in_each_half))
}

/// Each byte of `codes`, negated where the word that fills `signs` has its bit set.
#[inline]
#[target_feature(enable = "avx2")]
pub fn with_signs(codes: __m256i, signs: __m256i) -> __m256i {
    let negative = bit_masks(signs);
    _mm256_sub_epi8(_mm256_xor_si256(codes, negative), negative)
}

/// Steps for [`over_spans`], from a signed byte for each strip.
#[inline]
#[target_feature(enable = "avx2")]
pub fn steps_of_strips(bytes: __m128i) -> __m256i {
    let order = cast([0u8, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15]);
    _mm256_cvtepi8_epi16(_mm_shuffle_epi8(bytes, order))
}

/// Steps for [`over_spans`], from a word for each span.
#[inline]
#[target_feature(enable = "avx2")]
pub fn steps_of_spans(words: __m256i) -> __m256i {
    _mm256_permute4x64_epi64::<0b10_00_10_00>(_mm256_packs_epi32(words, words))
}

/// Eight fields of `width` bits, one to a word.
#[inline]
#[target_feature(enable = "avx2")]
pub fn spread(bits: u32, width: u32) -> __m256i {
    let shifts =
        _mm256_mullo_epi32(cast([0, 1, 2, 3, 4, 5, 6, 7]), _mm256_set1_epi32(width as i32));
    only(_mm256_srlv_epi32(_mm256_set1_epi32(bits as i32), shifts), (1 << width) - 1)
}

/// Keeps the compiler from putting off the sums to the end of a block, and spilling their terms.
#[inline]
#[target_feature(enable = "avx2")]
pub fn pinned(mut sum: __m256i) -> __m256i {
    // SAFETY: it is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}

/// The sum of eight spans' `pairs` of products. Lane n of each half of `steps` multiplies that half
/// of span n. As a macro, it makes the span a constant in `pairs`.
macro_rules! over_spans {
    ($steps:expr, $repeaters:expr, |$span:ident| $pairs:expr) => {
        over_spans!($steps, $repeaters, $span, $pairs, 0 1 2 3 4 5 6 7)
    };
    ($steps:expr, $repeaters:expr, $span:ident, $pairs:expr, $($n:literal)*) => {{
        let (mut sum, steps) = (_mm256_setzero_si256(), $steps);
        $(
            let $span: usize = $n;
            let own = _mm256_shuffle_epi8(steps, $repeaters[$span]);
            sum = super::spans::pinned(_mm256_add_epi32(sum, _mm256_madd_epi16($pairs, own)));
        )*
        sum
    }};
}
pub(super) use over_spans;
