//! Measures along a tensor's last axis. A row goes by a value at a time and is never held.

mod direction;
mod softmax;
mod top;

use self::direction::Direction;
use self::softmax::Divergence;
use self::top::Leaders;
use super::limit::share;
use super::{Limit, UlpWidth};

/// The worst value of a measure, and the row that has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorstRow {
    pub value: f64,
    pub row: u64,
}

/// A measure is there if the limit states it and some row has a value to measure.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowFindings {
    pub rows: u64,
    pub kl: Option<WorstRow>,
    pub cosine: Option<WorstRow>,
    pub rms: Option<WorstRow>,
    /// The rows whose top k do not agree.
    pub disagreeing: u64,
    pub first_disagreeing: Option<u64>,
    /// The most values that any row has to measure.
    pub longest: u64,
}

pub struct Rows {
    limit: Limit,
    length: u64,
    /// The index at which the row in hand ends.
    end: u64,
    count: u64,
    largest_error: f64,
    divergence: Divergence,
    direction: Direction,
    leaders: Option<Leaders>,
    found: RowFindings,
}

impl Rows {
    /// `coarsest` is the narrower of the two sides' types.
    pub fn new(limit: &Limit, length: u64, coarsest: UlpWidth) -> Self {
        Self {
            limit: *limit,
            length: length.max(1),
            end: 0,
            count: 0,
            largest_error: 0.0,
            divergence: Divergence::default(),
            direction: Direction::default(),
            leaders: limit.top_k.map(|k| Leaders::new(k as usize, limit.top_k_tie, coarsest)),
            found: RowFindings::default(),
        }
    }

    /// Indices rise, and leave out what is not measured.
    #[inline]
    pub fn add(&mut self, index: u64, a: f64, b: f64) {
        if index >= self.end {
            self.close_row();
            self.end = (index / self.length + 1).saturating_mul(self.length);
        }
        self.count += 1;
        if self.limit.kl.is_some() {
            self.divergence.add(a, b);
        }
        if self.limit.cosine.is_some() || self.limit.rms.is_some() {
            self.direction.add(a, b);
            self.largest_error = self.largest_error.max((b - a).abs());
        }
        if let Some(leaders) = &mut self.leaders {
            leaders.add(a, b);
        }
    }

    fn close_row(&mut self) {
        let count = std::mem::take(&mut self.count);
        if count == 0 {
            return;
        }
        let (found, row) = (&mut self.found, (self.end - 1) / self.length);
        found.rows += 1;
        found.longest = found.longest.max(count);
        let keep = |worst: &mut Option<WorstRow>, value: f64, sign: f64| {
            if worst.is_none_or(|worst| sign * value > sign * worst.value) {
                *worst = Some(WorstRow { value, row });
            }
        };
        let direction = std::mem::take(&mut self.direction);
        if self.limit.kl.is_some() {
            keep(&mut found.kl, std::mem::take(&mut self.divergence).finish(), 1.0);
        }
        if self.limit.cosine.is_some() {
            keep(&mut found.cosine, direction.cosine(), -1.0);
        }
        if self.limit.rms.is_some() {
            let error = std::mem::take(&mut self.largest_error);
            keep(&mut found.rms, share(error, direction.reference_rms(count)), 1.0);
        }
        if self.leaders.as_mut().is_some_and(|leaders| !leaders.agree_and_clear()) {
            found.disagreeing += 1;
            found.first_disagreeing.get_or_insert(row);
        }
    }

    pub fn finish(mut self) -> RowFindings {
        self.close_row();
        self.found
    }
}

/// The RMS of a row of the reference, which `rms` needs before the row is judged.
#[derive(Default)]
pub struct RowSize {
    direction: Direction,
    count: u64,
}

impl RowSize {
    pub(super) fn add(&mut self, value: f64) {
        self.direction.add(value, 0.0);
        self.count += 1;
    }

    pub(super) fn rms(&self) -> f64 {
        self.direction.reference_rms(self.count.max(1))
    }
}
