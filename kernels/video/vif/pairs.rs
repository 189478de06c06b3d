//! Filtering by the multiply-and-add of 16-bit pairs, which does twice the work of any other
//! exact multiplication.
//!
//! A word holds two neighbours along the filter's direction. A filter of `2 * P - 1` taps spans
//! `P` words, and the same words serve the filter moved on by one sample.

use std::array;

use crate::lanes::Lanes;

/// The multiplication is signed, so samples are stored with their top bit flipped.
pub const BIAS: u32 = 0x8000_8000;
/// What that takes from a sum whose taps add up to 65536. It flips the top bit of the sum's high
/// half, which is thus ready to be stored.
pub const BIAS_SUM: u32 = 1 << 31;

/// One filter at `N` successive positions.
pub struct PairedTaps<const P: usize, const N: usize> {
    words: [[u32; N]; P],
    /// Taps too large for 16 signed bits are all even, and are stored halved.
    halved: bool,
    /// `P`. If it knows that, the compiler hoists all the taps out of the loops, and spills them.
    length: usize,
}

impl<const P: usize, const N: usize> PairedTaps<P, N> {
    /// Centres `taps` in the span of `P` words.
    pub fn new(taps: &[u32]) -> Self {
        let halved = taps.iter().any(|&tap| tap > i16::MAX as u32);
        let tap = |place: usize, position: usize| {
            let index = place.checked_sub(P - 1 - taps.len() / 2 + position);
            index.and_then(|n| taps.get(n)).map_or(0, |&tap| tap >> u32::from(halved))
        };
        let word = |n: usize| array::from_fn(|at| tap(2 * n, at) | tap(2 * n + 1, at) << 16);
        Self { words: array::from_fn(word), halved, length: std::hint::black_box(P) }
    }

    /// For each of `L` lines and each position: the line's even `start` plus its weighted words.
    /// `word(n, line)` gives them. The lines share each load of a tap.
    #[inline(always)]
    pub fn weigh<V: Lanes, const L: usize>(
        &self,
        starts: [u32; L],
        word: impl Fn(usize, usize) -> V,
    ) -> [[V; N]; L] {
        let halving = u32::from(P <= 3 && self.halved);
        let mut sums = [[V::zeroed(); N]; L];
        for line in 0..L {
            sums[line] = [V::splat(starts[line] >> halving); N];
        }
        for n in 0..if P > 3 { self.length.min(P) } else { P } {
            let taps = &self.words[n];
            for (line, sums) in sums.iter_mut().enumerate() {
                let word = word(n, line);
                for (sum, &taps) in sums.iter_mut().zip(taps) {
                    *sum = sum.add(word.dot_halves(V::splat(taps)));
                }
            }
        }
        for sum in sums.as_flattened_mut() {
            *sum = sum.shl(halving);
        }
        sums
    }
}
