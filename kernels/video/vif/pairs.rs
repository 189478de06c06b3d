//! Filtering by the multiply-and-add of 16-bit pairs, which does twice the work of any other
//! exact multiplication.
//!
//! A word holds two neighbours along the filter's direction. A filter of `2 * P - 1` taps spans
//! `P` words, and the same words serve the filter moved on by one sample.

use std::array;

use crate::backend::{Instructions, Level};

/// The multiplication is signed, so samples are stored with their top bit flipped.
pub const BIAS: u16 = 0x8000;
pub const WORD_BIAS: u32 = 0x8000_8000;
/// What the bias takes from a sum whose taps add up to 65536.
const BIAS_SUM: u32 = 1 << 31;

/// The low halves of two words as one word, and their high halves as another.
#[inline(always)]
pub fn transpose(first: u32, second: u32) -> [u32; 2] {
    [first & 0xFFFF | second << 16, first >> 16 | second & 0xFFFF_0000]
}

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

        // Several vectors at a time share each load of a tap.
        let run = const { if W.is_multiple_of(32) { 4 } else { 3 } };
        const { assert!(W.is_multiple_of(32) || W.is_multiple_of(24)) };
        let doubling = _mm256_set1_epi32(self.halved.into());
        for first in (0..W / 8).step_by(run) {
            let mut totals = [[_mm256_setzero_si256(); 4]; N];
            // With a known length the compiler hoists all the taps, and then spills them.
            for (n, words) in words.iter().enumerate().take(std::hint::black_box(P)) {
                let words = &words.as_chunks::<8>().0[first..][..run];
                for (totals, pairs) in totals.iter_mut().zip(&self.pairs) {
                    let taps = _mm256_set1_epi32(cast(pairs[n]));
                    for (total, &words) in totals.iter_mut().zip(words) {
                        *total = _mm256_add_epi32(*total, _mm256_madd_epi16(cast(words), taps));
                    }
                }
            }
            for (totals, sums) in totals.iter().zip(&mut *sums) {
                for (&total, sum) in
                    totals.iter().zip(&mut sums.as_chunks_mut::<8>().0[first..][..run])
                {
                    let total = _mm256_sllv_epi32(total, doubling);
                    *sum = cast(_mm256_xor_si256(total, _mm256_set1_epi32(BIAS_SUM as i32)));
                }
            }
        }
    }
}
