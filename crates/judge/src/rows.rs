//! Measures along a tensor's last axis. A row goes by a value at a time and is never held.

mod direction;
mod probabilities;
mod softmax;
mod top;

use self::direction::Direction;
use self::probabilities::Probabilities;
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
    /// Of zeros, and of each row in a random order.
    pub(crate) decoys: [DecoyRows; 2],
}

/// A decoy's worst row by each measure, and how many of its rows would have another top k.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DecoyRows {
    pub kl: f64,
    pub cosine_gap: f64,
    pub disagreeing: f64,
}

/// The worst divergences under one reading of the rows.
#[derive(Default)]
struct Divergences {
    candidate: Option<WorstRow>,
    decoys: [f64; 2],
}

impl Divergences {
    fn add(&mut self, [candidate, zeros, order]: [f64; 3], row: u64) {
        keep(&mut self.candidate, WorstRow { value: candidate, row }, 1.0);
        self.decoys = [self.decoys[0].max(zeros), self.decoys[1].max(order)];
    }
}

/// With a `sign` of -1, less is worse.
fn keep(worst: &mut Option<WorstRow>, new: WorstRow, sign: f64) {
    if worst.is_none_or(|worst| sign * new.value > sign * worst.value) {
        *worst = Some(new);
    }
}

pub struct Rows {
    limit: Limit,
    length: u64,
    /// The index at which the row in hand ends.
    end: u64,
    count: u64,
    largest_error: f64,
    as_logits: (Divergence, Divergences),
    /// While every row of the reference has been probabilities.
    as_probabilities: Option<(Probabilities, Divergences)>,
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
            as_logits: Default::default(),
            as_probabilities: limit.kl.map(|_| (Probabilities::new(coarsest), Default::default())),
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
            self.as_logits.0.add(a, b);
            self.as_probabilities.take_if(|(row, _)| !row.add(a, b));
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
        let direction = std::mem::take(&mut self.direction);
        if self.limit.kl.is_some() {
            let (own, worst) = &mut self.as_logits;
            worst.add(std::mem::take(own).finish(count as f64), row);
            self.as_probabilities.take_if(|(own, worst)| {
                own.close_row(count as f64).map(|found| worst.add(found, row)).is_none()
            });
        }
        if self.limit.cosine.is_some() {
            keep(&mut found.cosine, WorstRow { value: direction.cosine(), row }, -1.0);
            for (decoy, gap) in found.decoys.iter_mut().zip(direction.gaps_of_decoys(count)) {
                decoy.cosine_gap = decoy.cosine_gap.max(gap);
            }
        }
        if self.limit.rms.is_some() {
            let error = std::mem::take(&mut self.largest_error);
            let value = share(error, direction.reference_rms(count));
            keep(&mut found.rms, WorstRow { value, row }, 1.0);
        }
        if let Some([agree, stand_out]) = self.leaders.as_mut().map(Leaders::close_row) {
            if !agree {
                found.disagreeing += 1;
                found.first_disagreeing.get_or_insert(row);
            }
            if stand_out {
                // Zeros choose nothing, but a random order may be lucky.
                found.decoys[0].disagreeing += 1.0;
                found.decoys[1].disagreeing += 1.0 - 1.0 / count as f64;
            }
        }
    }

    pub fn finish(mut self) -> RowFindings {
        self.close_row();
        // Zeros diverge from nothing but a reference of zeros, which may as well be logits.
        let as_probabilities = self.as_probabilities.filter(|(_, worst)| worst.decoys[0] > 0.0);
        let worst = as_probabilities.map_or(self.as_logits.1, |(_, worst)| worst);
        self.found.decoys.iter_mut().zip(worst.decoys).for_each(|(decoy, kl)| decoy.kl = kl);
        RowFindings { kl: worst.candidate, ..self.found }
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
