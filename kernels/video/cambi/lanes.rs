//! The vector operations of `sliding.rs`. Its loops are too irregular for the compiler to find
//! them, so AVX2's and NEON's are spelled out.

use std::array;

use super::visibility::{Step, Visibility};

pub const LANES: usize = 16;

pub type Vector = [u16; LANES];
/// The bits of scores, which sort as the scores do.
pub type ScoreVector = [u32; LANES];

pub trait Lanes: Copy {
    /// A bit for each lane in which they are equal.
    #[inline(always)]
    fn equal(self, a: Vector, b: Vector) -> u16 {
        (0..LANES).fold(0, |set, n| set | u16::from(a[n] == b[n]) << n)
    }

    #[inline(always)]
    fn add(self, a: Vector, b: Vector) -> Vector {
        array::from_fn(|n| a[n] + b[n])
    }

    #[inline(always)]
    fn subtract(self, a: Vector, b: Vector) -> Vector {
        array::from_fn(|n| a[n] - b[n])
    }

    #[inline(always)]
    fn max(self, a: Vector, b: Vector) -> Vector {
        array::from_fn(|n| a[n].max(b[n]))
    }

    /// `value` where the level is from `darkest` to `brightest`, and 0 elsewhere.
    #[inline(always)]
    fn only_within(self, levels: Vector, darkest: u16, brightest: u16, value: Vector) -> Vector {
        array::from_fn(|n| value[n] * u16::from((darkest <= levels[n]) & (levels[n] <= brightest)))
    }

    /// The higher of `best` and [`Visibility::score`].
    #[inline(always)]
    fn raise(
        self,
        best: ScoreVector,
        visibility: &Visibility,
        step: &Step,
        [same, other]: [Vector; 2],
    ) -> ScoreVector {
        array::from_fn(|n| best[n].max(visibility.score(step, same[n], other[n]).to_bits()))
    }
}

#[derive(Clone, Copy)]
pub struct Portable;

impl Lanes for Portable {}

#[cfg(target_arch = "aarch64")]
pub mod neon {
    use std::arch::aarch64::*;

    use bytemuck::cast;

    use super::{Lanes, Vector};

    #[derive(Clone, Copy)]
    pub struct Neon;

    impl Lanes for Neon {
        #[inline(always)]
        fn equal(self, a: Vector, b: Vector) -> u16 {
            let [a, b, bits]: [[uint16x8_t; 2]; 3] =
                [cast(a), cast(b), cast::<Vector, _>(std::array::from_fn(|lane| 1 << lane))];
            // SAFETY: every AArch64 target has NEON.
            unsafe {
                let half = |n: usize| vandq_u16(vceqq_u16(a[n], b[n]), bits[n]);
                vaddvq_u16(vorrq_u16(half(0), half(1)))
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{LANES, Lanes, ScoreVector, Step, Vector, Visibility};
    use crate::backend::{Instructions, Level};

    /// Proof that the processor has AVX2.
    #[derive(Clone, Copy)]
    pub struct Avx2(());

    impl Avx2 {
        pub fn at(level: Level) -> Option<Self> {
            (level.instructions() != Instructions::Baseline).then_some(Self(()))
        }
    }

    impl Lanes for Avx2 {
        #[inline(always)]
        fn equal(self, a: Vector, b: Vector) -> u16 {
            // SAFETY: `self` proves AVX2.
            unsafe {
                let [low, high]: [__m128i; 2] = cast(_mm256_cmpeq_epi16(cast(a), cast(b)));
                _mm_movemask_epi8(_mm_packs_epi16(low, high)) as u16
            }
        }

        #[inline(always)]
        fn add(self, a: Vector, b: Vector) -> Vector {
            // SAFETY: `self` proves AVX2.
            cast(unsafe { _mm256_add_epi16(cast(a), cast(b)) })
        }

        #[inline(always)]
        fn subtract(self, a: Vector, b: Vector) -> Vector {
            // SAFETY: `self` proves AVX2.
            cast(unsafe { _mm256_sub_epi16(cast(a), cast(b)) })
        }

        #[inline(always)]
        fn max(self, a: Vector, b: Vector) -> Vector {
            // SAFETY: `self` proves AVX2.
            cast(unsafe { _mm256_max_epu16(cast(a), cast(b)) })
        }

        #[inline(always)]
        fn only_within(
            self,
            levels: Vector,
            darkest: u16,
            brightest: u16,
            value: Vector,
        ) -> Vector {
            // SAFETY: `self` proves AVX2.
            cast(unsafe {
                let raised = _mm256_max_epu16(cast(levels), _mm256_set1_epi16(darkest as i16));
                let lowered = _mm256_min_epu16(cast(levels), _mm256_set1_epi16(brightest as i16));
                _mm256_and_si256(_mm256_cmpeq_epi16(raised, lowered), cast(value))
            })
        }

        #[inline(always)]
        fn raise(
            self,
            best: ScoreVector,
            visibility: &Visibility,
            step: &Step,
            counts: [Vector; 2],
        ) -> ScoreVector {
            let [same, other]: [[__m128i; 2]; 2] = cast(counts);
            let mut best: [__m256i; LANES / 8] = cast(best);
            let last = visibility.reciprocals.len() - 1;
            for (half, best) in best.iter_mut().enumerate() {
                // SAFETY: `self` proves AVX2, and no index is past the table, which is not empty.
                unsafe {
                    let same = _mm256_cvtepu16_epi32(same[half]);
                    let other = _mm256_cvtepu16_epi32(other[half]);
                    let index = _mm256_add_epi32(same, other);
                    let index = _mm256_min_epu32(index, _mm256_set1_epi32(last as i32));
                    let reciprocal =
                        _mm256_i32gather_ps::<4>(visibility.reciprocals.as_ptr(), index);
                    let weighted =
                        _mm256_mul_ps(_mm256_set1_ps(step.weight), _mm256_cvtepi32_ps(same));
                    let product = _mm256_mul_ps(weighted, _mm256_cvtepi32_ps(other));
                    *best = _mm256_max_epu32(*best, cast(_mm256_mul_ps(product, reciprocal)));
                }
            }
            cast(best)
        }
    }
}
