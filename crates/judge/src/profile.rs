//! Where in a series the deviations lie and how large they are, in a bounded size.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The series as a matrix: its last axis runs across.
    pub rows: u64,
    pub columns: u64,
    /// `worst_abs` is a grid over that matrix, this many bins across.
    pub bins_across: usize,
    /// The largest absolute deviation in each bin; `f32::MAX` where one is not finite.
    pub worst_abs: Vec<f32>,
    /// The largest share of the limit that one value uses, in the same grid; empty if all are 0.
    /// Of a tensor it holds only the shares above 1, since finding the others would slow a pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worst_share: Vec<f32>,
    /// The number of each bin's first frame, unless frames count from 0 with no gap.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<u64>,
    /// How many differing values are at most 1 ULP off, at most 2, at most 4, and so on. The last
    /// count takes all that are further off.
    pub ulp_histogram: Vec<u64>,
    /// Where some pairs are unmatched, the profile of the others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measured: Option<Box<Self>>,
}

impl Profile {
    const HISTOGRAM_BINS: usize = 26;

    pub fn new(shape: &[u64]) -> Self {
        let columns = shape.last().copied().unwrap_or(1).max(1);
        let rows = shape.iter().rev().skip(1).product::<u64>().max(1);
        let bins_across = columns.min(if rows == 1 { 512 } else { 64 }) as usize;
        Self {
            rows,
            columns,
            bins_across,
            worst_abs: vec![0.0; bins_across * rows.min(32) as usize],
            ulp_histogram: vec![0; Self::HISTOGRAM_BINS],
            ..Self::default()
        }
    }

    /// Pooled scores follow the last frame, and so get a place past the grid's end.
    pub(super) fn bin_of(&self, index: u64) -> usize {
        let bins_down = (self.worst_abs.len() / self.bins_across) as u64;
        let down = index / self.columns * bins_down / self.rows;
        let across = index % self.columns * self.bins_across as u64 / self.columns;
        down as usize * self.bins_across + across as usize
    }

    /// A share that fails must still do so as an f32.
    #[inline(always)]
    pub(super) fn failing_share(share: f64) -> f64 {
        if share > 1.0 { share.max(1f32.next_up().into()) } else { 0.0 }
    }

    pub fn note_share(&mut self, index: u64, share: f64) {
        let (bin, share) = (self.bin_of(index), share.max(Self::failing_share(share)));
        if share > 0.0 && bin < self.worst_abs.len() {
            self.worst_share.resize(self.worst_abs.len(), 0.0);
            self.worst_share[bin] = self.worst_share[bin].max((share as f32).min(f32::MAX));
        }
    }

    /// Adds the places of `count` unmatched pairs, which would hide all else in their bins.
    pub(super) fn with_unmatched(mut self, places: &Self, count: u64) -> Self {
        self.measured = self.worst_abs.iter().any(|&abs| abs > 0.0).then(|| self.clone().into());
        for (bin, _) in places.worst_abs.iter().enumerate().filter(|(_, abs)| **abs > 0.0) {
            self.worst_share.resize(self.worst_abs.len(), 0.0);
            (self.worst_abs[bin], self.worst_share[bin]) = (f32::MAX, f32::MAX);
        }
        self.ulp_histogram[Self::HISTOGRAM_BINS - 1] += count;
        self
    }

    /// Takes the number of each frame of the series.
    pub fn number_frames(&mut self, numbers: &[u64]) {
        if numbers.iter().zip(0..).any(|(&number, place)| number != place) {
            let first_of = |bin: usize| numbers[(bin * numbers.len()).div_ceil(self.bins_across)];
            self.frames = (0..self.bins_across).map(first_of).collect();
        }
    }

    pub fn note(&mut self, index: u64, abs: f64, ulp: f64) {
        let bin = self.bin_of(index);
        if let Some(bin) = self.worst_abs.get_mut(bin) {
            *bin = bin.max((abs as f32).min(f32::MAX));
        }
        let bits = u64::BITS - (ulp.ceil() as u64).saturating_sub(1).leading_zeros();
        self.ulp_histogram[(bits as usize).min(Self::HISTOGRAM_BINS - 1)] += 1;
    }
}
