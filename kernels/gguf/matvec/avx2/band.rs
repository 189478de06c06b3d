//! Eight rows run side by side, one to a lane of the float sums, so that a term's scales,
//! conversion and addition cost an eighth of an instruction each.

use std::arch::x86_64::*;
use std::borrow::Cow;

use bytemuck::{cast, cast_slice};
use ulpgate_formats::gguf::operation::Kernel as Order;

use super::spans::evens_then_odds;
use crate::gguf::blocks::STRIP;
use crate::gguf::matvec::{Column, Task};

const BAND: usize = 8;

/// A run of weights that share their float scales, and the activations that they meet.
pub struct Term<'a, const BYTES: usize, const VALUES: usize> {
    pub block: &'a [u8; BYTES],
    /// Its place among the block's terms.
    pub part: usize,
    pub codes: &'a [u8; VALUES],
    /// The sum of each strip of `codes`, as `i16`.
    pub sums: &'a [u8],
}

/// A term in integers. The lanes of each vector are still to be added up.
pub struct Partial {
    pub products: __m256i,
    pub offsets: __m256i,
    /// The float scales as they are stored.
    pub stored: u32,
}

impl Partial {
    #[inline(always)]
    pub fn without_offsets(products: __m256i, stored: impl Into<u32>) -> Self {
        Self { products, offsets: cast([0; 8]), stored: stored.into() }
    }
}

/// The float scales of the band's rows.
pub enum Scales {
    Plain(__m256),
    /// The scale, and the floor that multiplies the offsets.
    WithFloor(__m256, __m256),
    /// The same where every depth is 1, so that all rows' offsets are the activations' sum.
    WithLevelFloor(__m256, __m256),
    /// Each half of the products is a term of its own.
    Split([__m256; 2]),
}

/// Each word's low f16, then its high one.
#[inline]
#[target_feature(enable = "avx2,f16c")]
pub fn halves(stored: __m256i) -> [__m256; 2] {
    let [low, high]: [__m128i; 2] = cast(evens_then_odds(stored));
    [_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)]
}

/// For a type with no floor, whose scale is `unit` times an f16.
#[inline]
#[target_feature(enable = "avx2,f16c")]
pub fn half_times(unit: f32) -> impl Fn(__m256i) -> Scales {
    move |stored| Scales::Plain(_mm256_mul_ps(halves(stored)[0], _mm256_set1_ps(unit)))
}

/// For blocks of `BYTES` bytes, which hold `PARTS` terms of `VALUES` weights.
#[target_feature(enable = "avx2,f16c")]
pub fn multiply<const BYTES: usize, const PARTS: usize, const VALUES: usize>(
    task: &Task,
    out: &mut [f32],
    scales: impl Fn(__m256i) -> Scales,
    term: impl Fn(Term<BYTES, VALUES>) -> Partial,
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
                let sums = band::<BYTES, PARTS, VALUES>(
                    rows.as_chunks().0,
                    &task.columns[index],
                    &scales,
                    &term,
                );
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
fn band<const BYTES: usize, const PARTS: usize, const VALUES: usize>(
    blocks: &[[u8; BYTES]],
    column: &Column,
    scales: &impl Fn(__m256i) -> Scales,
    term: &impl Fn(Term<BYTES, VALUES>) -> Partial,
) -> [f32; BAND] {
    let codes = cast_slice::<_, u8>(column.codes).as_chunks::<VALUES>().0.as_chunks::<PARTS>().0;
    let length = codes.len();
    let mut rows = [&blocks[..length]; BAND];
    for (n, row) in rows.iter_mut().enumerate() {
        *row = &blocks[n * length..][..length];
    }
    let strip_sums = column.sums.chunks_exact(PARTS * VALUES / STRIP);
    let next_band = blocks.as_ptr_range().end.cast::<i8>();
    let mut total = _mm256_setzero_ps();
    let (mut products, mut offsets) = ([_mm256_setzero_si256(); BAND], [cast([0; 8]); BAND]);
    let mut stored = [0u32; BAND];
    for (at, strip_sums) in (0..length).zip(strip_sums) {
        // Eight short streams defeat the processor's own prefetching.
        for line in (0..BAND * BYTES).step_by(64) {
            _mm_prefetch::<_MM_HINT_T0>(next_band.wrapping_add(at * BAND * BYTES + line));
        }
        for (part, codes) in codes[at].iter().enumerate() {
            let sums = &strip_sums[part * VALUES / STRIP..][..VALUES / STRIP];
            for lane in 0..BAND {
                let (block, sums) = (&rows[lane][at], cast_slice(sums));
                let partial = term(Term { block, part, codes, sums });
                (products[lane], offsets[lane]) = (partial.products, partial.offsets);
                stored[lane] = partial.stored;
            }
            let activation_scale = _mm256_set1_ps(column.scale_at((at * PARTS + part) * VALUES));
            let scaled = |scales, integers| {
                _mm256_mul_ps(_mm256_mul_ps(scales, activation_scale), _mm256_cvtepi32_ps(integers))
            };
            let mut add = |scale, products, offset| {
                total = _mm256_add_ps(total, _mm256_sub_ps(scaled(scale, products), offset));
            };
            // It is NaN where the activations' scale is infinite.
            let nothing = scaled(_mm256_setzero_ps(), _mm256_setzero_si256());
            match scales(cast(stored)) {
                Scales::Plain(scale) => add(scale, totals(products), nothing),
                Scales::WithFloor(scale, floor) => {
                    add(scale, totals(products), scaled(floor, totals(offsets)));
                }
                Scales::WithLevelFloor(scale, floor) => {
                    let sum = _mm256_set1_epi32(sums.iter().copied().map(i32::from).sum());
                    add(scale, totals(products), scaled(floor, sum));
                }
                Scales::Split([first, second]) => {
                    let [low, high] = totals_of_halves(products);
                    add(first, _mm256_permute2x128_si256::<0x20>(low, high), nothing);
                    add(second, _mm256_permute2x128_si256::<0x31>(low, high), nothing);
                }
            }
        }
    }
    cast(total)
}

/// Lane n is the sum of the lanes of vector n.
#[inline]
#[target_feature(enable = "avx2")]
fn totals(v: [__m256i; BAND]) -> __m256i {
    let [low, high] = totals_of_halves(v);
    let crossed = _mm256_permute2x128_si256::<0x21>(low, high);
    _mm256_add_epi32(_mm256_blend_epi32::<0xF0>(low, high), crossed)
}

/// Of the first four vectors and of the last four: the sums of their low halves, then of their
/// high ones.
#[inline]
#[target_feature(enable = "avx2")]
fn totals_of_halves(v: [__m256i; BAND]) -> [__m256i; 2] {
    let two = |a, b| _mm256_add_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    let four = |a, b| _mm256_add_epi32(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
    [four(two(v[0], v[1]), two(v[2], v[3])), four(two(v[4], v[5]), two(v[6], v[7]))]
}
