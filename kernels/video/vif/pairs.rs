//! Filtering by the multiply-and-add of 16-bit pairs, which does twice the work of any other
//! exact multiplication.
//!
//! A word holds two neighbours along the filter's direction. A filter of `2 * P - 1` taps spans
//! `P` words, and the same words serve the filter moved on by one sample.

use std::array;

use crate::backend::{Instructions, Level};

/// The multiplication is signed, so samples are stored with their top bit flipped.
pub const BIAS: u16 = 0x8000;
/// What the bias takes from a sum whose taps add up to 65536.
const BIAS_SUM: u32 = 1 << 31;

/// One filter at `N` successive positions.
pub struct PairedTaps<const P: usize, const N: usize> {
    pairs: [[[i16; 2]; P]; N],
    /// Taps too large for 16 signed bits are all even, and are stored halved.
    halved: bool,
}

impl<const P: usize, const N: usize> PairedTaps<P, N> {
    /// Centres `taps` in the span of `P` words.
    pub fn new(taps: &[u32]) -> Self {
        let halved = taps.iter().any(|&tap| tap > i16::MAX as u32);
        let tap = |place: usize, position: usize| {
            let index = place.checked_sub(P - 1 - taps.len() / 2 + position);
            index.and_then(|n| taps.get(n)).map_or(0, |&tap| (tap >> u32::from(halved)) as i16)
        };
        let at = |position| array::from_fn(|word| [0, 1].map(|n| tap(2 * word + n, position)));
        Self { pairs: array::from_fn(at), halved }
    }

    /// Weighs the `P` words at each index of `words`, once for each position.
    #[inline(always)]
    pub fn apply<const W: usize>(
        &self,
        level: Level,
        words: [&[u32; W]; P],
        sums: &mut [[u32; W]; N],
    ) {
        match level.instructions() {
            Instructions::Baseline => self.apply_portably(words, sums),
            // SAFETY: both levels include AVX2.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 | Instructions::Avx512 => unsafe { self.apply_avx2(words, sums) },
        }
    }

    fn apply_portably<const W: usize>(&self, words: [&[u32; W]; P], sums: &mut [[u32; W]; N]) {
        for (pairs, sums) in self.pairs.iter().zip(sums) {
            for (x, sum) in sums.iter_mut().enumerate() {
                let mut total = 0i32;
                for (words, &[first, second]) in words.iter().zip(pairs) {
                    total += i32::from(words[x] as i16) * i32::from(first)
                        + (words[x] as i32 >> 16) * i32::from(second);
                }
                *sum = (total as u32) << u32::from(self.halved) ^ BIAS_SUM;
            }
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    #[inline]
    fn apply_avx2<const W: usize>(&self, words: [&[u32; W]; P], sums: &mut [[u32; W]; N]) {
        use std::arch::x86_64::*;

        use bytemuck::cast;

        const { assert!(W.is_multiple_of(8)) };
        for block in 0..W / 8 {
            let mut totals = [_mm256_setzero_si256(); N];
            for (n, words) in words.iter().enumerate() {
                let words = cast(words.as_chunks::<8>().0[block]);
                for (total, pairs) in totals.iter_mut().zip(&self.pairs) {
                    let products = _mm256_madd_epi16(words, _mm256_set1_epi32(cast(pairs[n])));
                    *total = _mm256_add_epi32(*total, products);
                }
            }
            for (mut total, sums) in totals.into_iter().zip(&mut *sums) {
                if self.halved {
                    total = _mm256_add_epi32(total, total);
                }
                let unbiased = _mm256_xor_si256(total, _mm256_set1_epi32(BIAS_SUM as i32));
                sums.as_chunks_mut::<8>().0[block] = cast(unbiased);
            }
        }
    }
}
