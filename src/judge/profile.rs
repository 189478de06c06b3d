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
    /// How many differing values are at most 1 ULP off, at most 2, at most 4, and so on. The last
    /// count takes all that are further off.
    pub ulp_histogram: Vec<u64>,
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
        }
    }

    pub fn note(&mut self, index: u64, abs: f64, ulp: f64) {
        let bins_down = (self.worst_abs.len() / self.bins_across) as u64;
        let down = index / self.columns * bins_down / self.rows;
        let across = index % self.columns * self.bins_across as u64 / self.columns;
        // Pooled scores follow the last frame and have no place in the grid.
        if let Some(bin) =
            self.worst_abs.get_mut(down as usize * self.bins_across + across as usize)
        {
            *bin = bin.max((abs as f32).min(f32::MAX));
        }
        let bits = u64::BITS - (ulp.ceil() as u64).saturating_sub(1).leading_zeros();
        self.ulp_histogram[(bits as usize).min(Self::HISTOGRAM_BINS - 1)] += 1;
    }
}
