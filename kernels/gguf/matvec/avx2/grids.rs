//! The IQ types whose codes index a grid of four or eight weights.

use std::arch::x86_64::*;
use std::sync::LazyLock;

use bytemuck::{cast, cast_slice};

use super::band::{Partial, Term, half_times, multiply};
use super::spans::{
    evens_then_odds, only, over_spans, repeaters, spread, steps_of_spans, with_signs,
};
use crate::gguf::blocks::CODEBOOKS;
use crate::gguf::matvec::Task;
use crate::lanes::rows::load;

/// A span of entries of eight weights.
#[inline(always)]
fn octets<I: Copy + Into<usize>, const N: usize>(book: &[i64; N], indices: &[I]) -> __m256i {
    let entry = |at: usize| book[indices[at].into() % N];
    cast([entry(0), entry(1), entry(2), entry(3)])
}

/// A span of entries of four weights.
#[inline(always)]
fn quads<I: Copy + Into<usize>, const N: usize>(book: &[i32; N], indices: &[I]) -> __m256i {
    let entry = |at: usize| book[indices[at].into() % N];
    cast([entry(0), entry(1), entry(2), entry(3), entry(4), entry(5), entry(6), entry(7)])
}

/// Products of a span's sizes and its word of signs with `codes`, added in pairs.
#[inline]
#[target_feature(enable = "avx2")]
fn pairs(sizes: __m256i, signs: i32, codes: &[u8], span: usize) -> __m256i {
    _mm256_maddubs_epi16(sizes, with_signs(load(codes, 32 * span), _mm256_set1_epi32(signs)))
}

/// Gives each byte of seven signs an eighth, which makes the count of negatives even.
#[inline]
#[target_feature(enable = "avx2")]
fn with_parity(sevens: __m256i) -> [i32; 8] {
    let folded = only(_mm256_xor_si256(sevens, _mm256_srli_epi32::<4>(sevens)), 0x0F0F_0F0F);
    let parity = cast([[0u8, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0]; 2]);
    cast(_mm256_or_si256(sevens, _mm256_shuffle_epi8(parity, folded)))
}

/// A span's word is four fields of seven signs, and a step.
#[inline]
#[target_feature(enable = "avx2")]
fn signs_and_steps(words: __m256i) -> ([i32; 8], __m256i) {
    let pairs =
        _mm256_or_si256(only(words, 0x3FFF), only(_mm256_slli_epi32::<2>(words), 0x3FFF_0000));
    let sevens = _mm256_add_epi32(pairs, only(pairs, 0x3F80_3F80));
    (with_parity(sevens), odd(steps_of_spans(_mm256_srli_epi32::<28>(words))))
}

#[inline]
#[target_feature(enable = "avx2")]
fn odd(numbers: __m256i) -> __m256i {
    _mm256_or_si256(_mm256_add_epi16(numbers, numbers), _mm256_set1_epi16(1))
}

/// From a nibble for each strip.
#[inline]
#[target_feature(enable = "avx2")]
fn odd_steps(nibbles: i64) -> __m256i {
    let bytes = _mm_srlv_epi64(_mm_set1_epi64x(nibbles), cast([0u64, 4]));
    odd(_mm256_cvtepu8_epi16(_mm_and_si128(bytes, _mm_set1_epi8(15))))
}

/// Sixteen indices, whose low bits are the bytes at `low`. Their `width` high bits are in 16-bit
/// words of `high`: each word serves four indices, with the fields at `shifts`.
#[inline]
#[target_feature(enable = "avx2")]
fn indices(low: __m128i, high: u64, shifts: [u32; 4], width: u32) -> __m256i {
    let own_word = cast([[0x0100u16; 4], [0x0302; 4], [0x0504; 4], [0x0706; 4]]);
    let words = _mm256_shuffle_epi8(_mm256_set1_epi64x(high as i64), own_word);
    let to_the_top = cast([shifts.map(|shift| 1u16 << (16 - width - shift)); 4]);
    let fields =
        _mm256_srl_epi16(_mm256_mullo_epi16(words, to_the_top), cast([8 - u64::from(width), 0]));
    _mm256_or_si256(_mm256_cvtepu8_epi16(low), only(fields, 0xFF00_FF00))
}

/// The `N` indices of a span. Loads are far cheaper than the extractions that the compiler would
/// choose.
#[inline(always)]
fn of_span<const N: usize>(indices: &[__m256i], span: usize) -> [u16; N] {
    let own = &cast_slice::<_, u16>(indices)[N * span..][..N];
    let mut indices = [0; N];
    for (index, own) in indices.iter_mut().zip(own) {
        // SAFETY: it is a reference.
        *index = unsafe { std::ptr::read_volatile(own) };
    }
    indices
}

#[target_feature(enable = "avx2,f16c")]
pub fn iq2_xxs(task: &Task, out: &mut [f32]) {
    let (repeaters, book) = (repeaters(), cast::<_, [i64; 256]>(CODEBOOKS.iq2_xxs));
    multiply::<66, 1, 256>(task, out, half_times(0.125), |Term { block, codes, .. }| {
        let odd_words = _mm256_shuffle_ps::<0b11_01_11_01>(load(block, 2), load(block, 34));
        let (signs, steps) =
            signs_and_steps(_mm256_permute4x64_epi64::<0b11_01_10_00>(cast(odd_words)));
        let products = over_spans!(steps, repeaters, |span| {
            pairs(octets(&book, &block[2 + 8 * span..]), signs[span], codes, span)
        });
        Partial::without_offsets(products, load::<_, u32>(block, 0))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn iq2_xs(task: &Task, out: &mut [f32]) {
    let (repeaters, book) = (repeaters(), cast::<_, [i64; 512]>(CODEBOOKS.iq2_xs));
    multiply::<74, 1, 256>(task, out, half_times(0.125), |Term { block, codes, .. }| {
        let sevens = |at| _mm256_srli_epi16::<9>(load(block, at));
        let sevens = _mm256_packus_epi16(sevens(2), sevens(34));
        let signs = with_parity(_mm256_permute4x64_epi64::<0b11_01_10_00>(sevens));
        let products = over_spans!(odd_steps(load(block, 66)), repeaters, |span| {
            let words: [u16; 4] = load(block, 2 + 8 * span);
            pairs(octets(&book, &words), signs[span], codes, span)
        });
        Partial::without_offsets(products, load::<_, u32>(block, 0))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn iq2_s(task: &Task, out: &mut [f32]) {
    let (repeaters, book) = (repeaters(), cast::<_, [i64; 1024]>(CODEBOOKS.iq2_s));
    multiply::<82, 1, 256>(task, out, half_times(0.125), |Term { block, codes, .. }| {
        let high: [u64; 2] = cast(_mm_cvtepu8_epi16(load(block, 66)));
        let half = |n: usize| indices(load(block, 2 + 16 * n), high[n], [0, 2, 4, 6], 2);
        let entries = [half(0), half(1)];
        let products = over_spans!(odd_steps(load(block, 74)), repeaters, |span| {
            pairs(
                octets(&book, &of_span::<4>(&entries, span)),
                load(block, 34 + 4 * span),
                codes,
                span,
            )
        });
        Partial::without_offsets(products, load::<_, u32>(block, 0))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn iq3_xxs(task: &Task, out: &mut [f32]) {
    let (repeaters, book) = (repeaters(), cast::<_, [i32; 256]>(CODEBOOKS.iq3_xxs));
    multiply::<98, 1, 256>(task, out, half_times(0.25), |Term { block, codes, .. }| {
        let (signs, steps) = signs_and_steps(load(block, 66));
        let products = over_spans!(steps, repeaters, |span| {
            pairs(quads(&book, &block[2 + 8 * span..]), signs[span], codes, span)
        });
        Partial::without_offsets(products, load::<_, u32>(block, 0))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn iq3_s(task: &Task, out: &mut [f32]) {
    let (repeaters, book) = (repeaters(), cast::<_, [i32; 512]>(CODEBOOKS.iq3_s));
    multiply::<110, 1, 256>(task, out, half_times(1.0), |Term { block, codes, .. }| {
        let quarter = |n: usize| {
            let own_bit = cast(std::array::from_fn::<u16, 16, _>(|bit| 1 << bit));
            let bits = _mm256_and_si256(_mm256_set1_epi16(load(block, 66 + 2 * n)), own_bit);
            let ninth = only(_mm256_cmpeq_epi16(bits, own_bit), 0x0100_0100);
            _mm256_or_si256(_mm256_cvtepu8_epi16(load(block, 2 + 16 * n)), ninth)
        };
        let entries = [quarter(0), quarter(1), quarter(2), quarter(3)];
        let steps = odd(steps_of_spans(spread(load(block, 106), 4)));
        let products = over_spans!(steps, repeaters, |span| {
            pairs(
                quads(&book, &of_span::<8>(&entries, span)),
                load(block, 74 + 4 * span),
                codes,
                span,
            )
        });
        Partial::without_offsets(products, load::<_, u32>(block, 0))
    });
}

/// IQ1's weights in eighths, moved up and then moved down, and all lifted to zero or above.
static IQ1: LazyLock<Box<Iq1>> = LazyLock::new(|| {
    let mut book: Box<Iq1> = bytemuck::zeroed_box();
    let moved = [1, -1].into_iter().flat_map(|by| CODEBOOKS.iq1.iter().map(move |it| (it, by)));
    for (entry, (codes, nudge)) in book.iter_mut().zip(moved) {
        *entry = cast(codes.map(|code| 8 * code + nudge + IQ1_EXCESS));
    }
    book
});
/// Only 4096 entries are used, and the rest spare each look-up a mask.
type Iq1 = [i64; 1 << 16];
const IQ1_EXCESS: i8 = 9;

#[inline]
#[target_feature(enable = "avx2")]
fn iq1_products(
    book: &Iq1,
    entries: [__m256i; 2],
    (steps, repeaters): (__m256i, &[__m256i; 8]),
    codes: &[u8],
    sums: &[u8],
) -> __m256i {
    let products = over_spans!(steps, repeaters, |span| {
        _mm256_maddubs_epi16(octets(book, &of_span::<4>(&entries, span)), load(codes, 32 * span))
    });
    // The sums go in the order of the steps: even strips, then odd ones.
    let sums = evens_then_odds(load(sums, 0));
    let excess = _mm256_mullo_epi16(sums, _mm256_set1_epi16(IQ1_EXCESS.into()));
    _mm256_sub_epi32(products, _mm256_madd_epi16(excess, steps))
}

#[target_feature(enable = "avx2,f16c")]
pub fn iq1_s(task: &Task, out: &mut [f32]) {
    let (repeaters, book) = (repeaters(), &**IQ1);
    multiply::<50, 1, 256>(task, out, half_times(0.125), |Term { block, codes, sums, .. }| {
        // A span's word is four fields of three bits, a step of three, and the direction.
        let half = |n: usize| {
            let (low, words) = (load(block, 2 + 16 * n), load(block, 34 + 8 * n));
            let down = _mm256_slli_epi16::<3>(indices(_mm_setzero_si128(), words, [15; 4], 1));
            _mm256_or_si256(indices(low, words, [0, 3, 6, 9], 3), down)
        };
        let words = _mm256_broadcastsi128_si256(load(block, 34));
        let steps = odd(only(_mm256_srli_epi16::<12>(words), 0x0007_0007));
        let products = iq1_products(book, [half(0), half(1)], (steps, &repeaters), codes, sums);
        Partial::without_offsets(products, load::<_, u32>(block, 0))
    });
}

#[target_feature(enable = "avx2,f16c")]
pub fn iq1_m(task: &Task, out: &mut [f32]) {
    let (repeaters, book) = (repeaters(), &**IQ1);
    multiply::<56, 1, 256>(task, out, half_times(0.125), |Term { block, codes, sums, .. }| {
        let half =
            |n: usize| indices(load(block, 16 * n), load(block, 32 + 8 * n), [0, 4, 8, 12], 4);
        // Each of four words holds four steps of three bits, and a nibble of the block's scale.
        let words: u64 = load(block, 48);
        let own_word = cast([[[0x0100u16; 2], [0x0302; 2], [0x0504; 2], [0x0706; 2]]; 2]);
        let to_the_top = cast([[[1u16 << 13, 1 << 7]; 4], [[1 << 10, 1 << 4]; 4]]);
        let fields = _mm256_shuffle_epi8(_mm256_set1_epi64x(words as i64), own_word);
        let steps = odd(_mm256_srli_epi16::<13>(_mm256_mullo_epi16(fields, to_the_top)));
        let products = iq1_products(book, [half(0), half(1)], (steps, &repeaters), codes, sums);
        let scale = (0..4).map(|n| (words >> (16 * n + 12) & 15) << (4 * n)).sum::<u64>();
        Partial::without_offsets(products, scale as u16)
    });
}
