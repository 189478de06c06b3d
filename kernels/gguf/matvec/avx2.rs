//! The commonest types in AVX2. Eight rows run side by side, one to a lane of the float sums, so
//! that a block's scales, conversion and addition cost an eighth of an instruction each.

use std::arch::x86_64::*;
use std::borrow::Cow;
use std::hint::black_box;

use bytemuck::{Pod, cast, cast_slice, pod_read_unaligned};
use ulpgate::internal::formats::gguf::TensorType::{self, *};
use ulpgate::internal::formats::gguf::operation::Kernel as Order;

use super::{Column, Task};
use crate::backend::{Instructions, Level};
use crate::gguf::blocks::CODEBOOKS;

const BAND: usize = 8;

/// Exists only where the processor has AVX2.
pub struct Kernel(unsafe fn(&Task, &mut [f32]));

pub fn kernel_for(level: Level, kind: TensorType) -> Option<Kernel> {
    let kernel = match kind {
        Q4_0 => q4_0,
        Q5_0 => q5_0,
        Q8_0 => q8_0,
        Q4_K => q4_k,
        Q5_K => q5_k,
        Q6_K => q6_k,
        IQ3_XXS => iq3_xxs,
        _ => return None,
    };
    (level.instructions() != Instructions::Baseline).then_some(Kernel(kernel))
}

impl Kernel {
    pub fn multiply(&self, task: &Task, out: &mut [f32]) {
        // SAFETY: `kernel_for` saw a level that has AVX2 and F16C.
        unsafe { self.0(task, out) }
    }
}

/// A block against its activations. The lanes of each vector are still to be added up.
struct Partial {
    products: __m256i,
    offsets: __m256i,
    /// The scale in the low half and the floor in the high one, as f16.
    halves: u32,
}

impl Partial {
    #[inline(always)]
    fn without_offsets(products: __m256i, scale: u16) -> Self {
        Self { products, offsets: cast([0; 8]), halves: scale.into() }
    }
}

#[inline(always)]
fn load<T: Pod>(bytes: &[u8], at: usize) -> T {
    pod_read_unaligned(&bytes[at..at + size_of::<T>()])
}

/// `block(weights, codes, sums)` multiplies `BYTES` of weights by `VALUES` activations. A block's
/// scale is `unit` times the stored one.
#[target_feature(enable = "avx2,f16c")]
fn multiply<const BYTES: usize, const VALUES: usize>(
    task: &Task,
    out: &mut [f32],
    unit: f32,
    block: impl Fn(&[u8; BYTES], &[u8; VALUES], &[u8]) -> Partial,
) {
    let count = task.columns.len();
    let tile = if task.kernel == Order::Tiled { count } else { 1 };
    for first in (0..count).step_by(tile) {
        let bands = task.matrix.chunks(BAND * task.row_bytes);
        for (rows, out) in bands.zip(out.chunks_mut(BAND * count)) {
            let mut rows = Cow::Borrowed(rows);
            if rows.len() < BAND * task.row_bytes {
                rows.to_mut().resize(BAND * task.row_bytes, 0);
            }
            for index in first..first + tile {
                let sums = band(rows.as_chunks().0, &task.columns[index], unit, &block);
                for (row, sum) in sums.into_iter().enumerate() {
                    if let Some(out) = out.get_mut(row * count + index) {
                        *out = sum;
                    }
                }
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn band<const BYTES: usize, const VALUES: usize>(
    blocks: &[[u8; BYTES]],
    column: &Column,
    unit: f32,
    block: &impl Fn(&[u8; BYTES], &[u8; VALUES], &[u8]) -> Partial,
) -> [f32; BAND] {
    let length = column.heads.len();
    let blocks = &blocks[..BAND * length];
    let codes = &cast_slice::<_, u8>(column.codes).as_chunks::<VALUES>().0[..length];
    let strip_sums = cast_slice::<_, u8>(column.sums).chunks_exact(VALUES / 8);
    let next_band = blocks.as_ptr_range().end.cast::<i8>();
    let mut sums = _mm256_setzero_ps();
    let (mut products, mut offsets) = ([_mm256_setzero_si256(); BAND], [cast([0; 8]); BAND]);
    let (mut scales, mut floors) = ([0u16; BAND], [0u16; BAND]);
    for (at, strip_sums) in (0..length).zip(strip_sums) {
        // Eight short streams defeat the processor's own prefetching.
        for line in (0..BAND * BYTES).step_by(64) {
            _mm_prefetch::<_MM_HINT_T0>(next_band.wrapping_add(at * BAND * BYTES + line));
        }
        for lane in 0..BAND {
            let partial = block(&blocks[lane * length + at], &codes[at], strip_sums);
            (products[lane], offsets[lane]) = (partial.products, partial.offsets);
            (scales[lane], floors[lane]) = (partial.halves as u16, (partial.halves >> 16) as u16);
        }
        let activation_scale = _mm256_set1_ps(column.heads[at][0]);
        let scaled = |halves: [u16; BAND], integers| {
            let scales = _mm256_mul_ps(_mm256_cvtph_ps(cast(halves)), _mm256_set1_ps(unit));
            let scales = _mm256_mul_ps(scales, activation_scale);
            _mm256_mul_ps(scales, _mm256_cvtepi32_ps(totals(integers)))
        };
        sums =
            _mm256_add_ps(sums, _mm256_sub_ps(scaled(scales, products), scaled(floors, offsets)));
    }
    cast(sums)
}

/// Lane n is the sum of the lanes of vector n.
#[inline]
#[target_feature(enable = "avx2")]
fn totals(v: [__m256i; BAND]) -> __m256i {
    let two = |a, b| _mm256_add_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    let four = |a, b| _mm256_add_epi32(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
    let (low, high) =
        (four(two(v[0], v[1]), two(v[2], v[3])), four(two(v[4], v[5]), two(v[6], v[7])));
    let crossed = _mm256_permute2x128_si256::<0x21>(low, high);
    _mm256_add_epi32(_mm256_blend_epi32::<0xF0>(low, high), crossed)
}

/// Products of signed bytes, added in pairs. No activation is -128, so nothing saturates.
#[inline]
#[target_feature(enable = "avx2")]
fn signed_pairs(weights: __m256i, codes: __m256i) -> __m256i {
    _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(codes, weights))
}

/// A block of 32 signed weights under one scale.
#[inline]
#[target_feature(enable = "avx2")]
fn single_span(block: &[u8], weights: __m256i, codes: &[u8]) -> Partial {
    let products = _mm256_madd_epi16(signed_pairs(weights, load(codes, 0)), _mm256_set1_epi16(1));
    Partial::without_offsets(products, load(block, 0))
}

/// The low nibbles of sixteen bytes, then their high ones.
#[inline]
#[target_feature(enable = "avx2")]
fn nibbles(bytes: __m128i) -> __m256i {
    _mm256_and_si256(_mm256_set_m128i(_mm_srli_epi16::<4>(bytes), bytes), _mm256_set1_epi8(15))
}

/// Byte n is all ones if bit n is set in the word that fills every lane of `bits`.
#[inline]
#[target_feature(enable = "avx2")]
fn bit_masks(bits: __m256i) -> __m256i {
    let byte_of_bit = cast([[0u8; 8], [1; 8], [2; 8], [3; 8]]);
    let own_bit = cast([[1u8, 2, 4, 8, 16, 32, 64, 128]; 4]);
    _mm256_cmpeq_epi8(_mm256_and_si256(_mm256_shuffle_epi8(bits, byte_of_bit), own_bit), own_bit)
}

/// Shuffle n fills each half of a vector with its own 16-bit lane n.
fn repeaters() -> [__m256i; 8] {
    // If it can see them, the compiler turns each into two shuffles.
    black_box(std::array::from_fn(|lane| cast([0x0100 + 0x0202 * lane as u16; 16])))
}

/// The bits of `mask` in each of 32 bytes, counted from bit `shift`.
#[inline]
#[target_feature(enable = "avx2")]
fn fields(block: &[u8], at: usize, shift: usize, mask: i8) -> __m256i {
    let shifted = _mm256_srl_epi16(load(block, at), _mm_cvtsi32_si128(shift as i32));
    _mm256_and_si256(shifted, _mm256_set1_epi8(mask))
}

/// The products of eight spans of unsigned weights, each times its lane of `steps`. As a macro,
/// it makes the span a constant in `weights`.
macro_rules! over_spans {
    ($codes:expr, $steps:expr, $repeaters:expr, |$span:ident| $weights:expr) => {
        over_spans!($codes, $steps, $repeaters, $span, $weights, 0 1 2 3 4 5 6 7)
    };
    ($codes:expr, $steps:expr, $repeaters:expr, $span:ident, $weights:expr, $($n:literal)*) => {{
        let mut sum = _mm256_setzero_si256();
        $(
            let $span: usize = $n;
            let pairs = _mm256_maddubs_epi16($weights, load($codes, 32 * $span));
            let steps = _mm256_shuffle_epi8($steps, $repeaters[$span]);
            sum = _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, steps));
        )*
        sum
    }};
}

#[target_feature(enable = "avx2,f16c")]
fn q8_0(task: &Task, out: &mut [f32]) {
    multiply::<34, 32>(task, out, 1.0, |block, codes, _| single_span(block, load(block, 2), codes));
}

#[target_feature(enable = "avx2,f16c")]
fn q4_0(task: &Task, out: &mut [f32]) {
    multiply::<18, 32>(task, out, 1.0, |block, codes, _| {
        single_span(block, _mm256_sub_epi8(nibbles(load(block, 2)), _mm256_set1_epi8(8)), codes)
    });
}

#[target_feature(enable = "avx2,f16c")]
fn q5_0(task: &Task, out: &mut [f32]) {
    multiply::<22, 32>(task, out, 1.0, |block, codes, _| {
        let fifth = bit_masks(_mm256_set1_epi32(load(block, 2)));
        let bias = _mm256_andnot_si256(fifth, _mm256_set1_epi8(-16));
        single_span(block, _mm256_or_si256(nibbles(load(block, 6)), bias), codes)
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
fn q4_k(task: &Task, out: &mut [f32]) {
    let repeaters = repeaters();
    multiply::<144, 256>(task, out, 1.0, |block, codes, sums| {
        let (steps, offsets) = steps_and_offsets(block, sums);
        let products = over_spans!(codes, steps, repeaters, |span| {
            fields(block, 16 + span / 2 * 32, span % 2 * 4, 15)
        });
        Partial { products, offsets, halves: load(block, 0) }
    });
}

#[target_feature(enable = "avx2,f16c")]
fn q5_k(task: &Task, out: &mut [f32]) {
    let repeaters = repeaters();
    multiply::<176, 256>(task, out, 1.0, |block, codes, sums| {
        let (steps, offsets) = steps_and_offsets(block, sums);
        let products = over_spans!(codes, steps, repeaters, |span| {
            let fifth = _mm256_slli_epi16::<4>(fields(block, 16, span, 1));
            _mm256_or_si256(fields(block, 48 + span / 2 * 32, span % 2 * 4, 15), fifth)
        });
        Partial { products, offsets, halves: load(block, 0) }
    });
}

#[target_feature(enable = "avx2,f16c")]
fn q6_k(task: &Task, out: &mut [f32]) {
    let repeaters = repeaters();
    multiply::<210, 256>(task, out, 1.0, |block, codes, sums| {
        let by_strip: __m128i = load(block, 192);
        let evens_then_odds = cast([0u8, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15]);
        let steps = _mm256_cvtepi8_epi16(_mm_shuffle_epi8(by_strip, evens_then_odds));
        let products = over_spans!(codes, steps, repeaters, |span| {
            let high = _mm256_slli_epi16::<4>(fields(block, 128 + span / 4 * 32, span % 4 * 2, 3));
            _mm256_or_si256(
                fields(block, span / 4 * 64 + span % 2 * 32, span / 2 % 2 * 4, 15),
                high,
            )
        });
        // The codes are stored 32 too high.
        let excess = _mm256_madd_epi16(_mm256_cvtepi8_epi16(by_strip), load(sums, 0));
        let products = _mm256_sub_epi32(products, _mm256_slli_epi32::<5>(excess));
        Partial::without_offsets(products, load(block, 208))
    });
}

#[target_feature(enable = "avx2,f16c")]
fn iq3_xxs(task: &Task, out: &mut [f32]) {
    let book: [i32; 256] = cast(CODEBOOKS[0].iq3_xxs);
    multiply::<98, 256>(task, out, 0.25, |block, codes, _| {
        let words: __m256i = load(block, 66);
        let only = |bits, mask: u32| _mm256_and_si256(bits, _mm256_set1_epi32(mask as i32));
        // A span's word is four fields of seven signs, and a step. Each field gets a byte, whose
        // last bit is the parity of the rest.
        let pairs =
            _mm256_or_si256(only(words, 0x3FFF), only(_mm256_slli_epi32::<2>(words), 0x3FFF_0000));
        let sevens = _mm256_add_epi32(pairs, only(pairs, 0x3F80_3F80));
        let folded = only(_mm256_xor_si256(sevens, _mm256_srli_epi32::<4>(sevens)), 0x0F0F_0F0F);
        let parity = cast([[0u8, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0]; 2]);
        let signs: [i32; 8] = cast(_mm256_or_si256(sevens, _mm256_shuffle_epi8(parity, folded)));
        let odd = _mm256_or_si256(_mm256_srli_epi32::<27>(words), _mm256_set1_epi32(1));
        let steps: [i32; 8] = cast(_mm256_or_si256(odd, _mm256_slli_epi32::<16>(odd)));
        let mut products = _mm256_setzero_si256();
        for span in 0..8 {
            let quad = |at: usize| book[usize::from(block[2 + 8 * span + at])];
            let sizes =
                cast([quad(0), quad(1), quad(2), quad(3), quad(4), quad(5), quad(6), quad(7)]);
            let negative = bit_masks(_mm256_set1_epi32(signs[span]));
            let signed =
                _mm256_sub_epi8(_mm256_xor_si256(load(codes, 32 * span), negative), negative);
            let pairs = _mm256_maddubs_epi16(sizes, signed);
            products = _mm256_add_epi32(
                products,
                _mm256_madd_epi16(pairs, _mm256_set1_epi32(steps[span])),
            );
        }
        Partial::without_offsets(products, load(block, 0))
    });
}
