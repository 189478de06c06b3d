//! The KL divergence of rows that are probabilities already. Their softmax would be nearly flat.
//!
//! It is `sum(p * ln(p / q) - p + q)`, in which the last two terms count a `q` of the wrong sum.

use crate::UlpWidth;

/// How far from 1 rounding may leave a row's sum.
const SLACK: f64 = 0.02;

pub struct Probabilities {
    /// What a probability may have been that was rounded to zero.
    floor: f64,
    sum: f64,
    divergence: f64,
    /// The sums of `p * ln(p)` and of `ln(p)`.
    weighted_logs: f64,
    logs: f64,
}

impl Probabilities {
    pub fn new(coarsest: UlpWidth) -> Self {
        // An f64 may have been an f32.
        let width = if coarsest == UlpWidth::F64 { UlpWidth::F32 } else { coarsest };
        Self::above(width.least_normal() / width.steps_per_binade())
    }

    fn above(floor: f64) -> Self {
        Self { floor, sum: 0.0, divergence: 0.0, weighted_logs: 0.0, logs: 0.0 }
    }

    /// False if the reference's row is no probabilities.
    #[inline]
    pub fn add(&mut self, p: f64, q: f64) -> bool {
        let [log_p, log_q] = [p, q].map(|it| it.max(self.floor).ln());
        self.sum += p;
        self.divergence += p * (log_p - log_q) - p + q.abs();
        self.weighted_logs += p * log_p;
        self.logs += log_p;
        p >= 0.0 && self.sum <= 1.0 + SLACK
    }

    /// As [`Divergence::finish`](super::Divergence::finish), unless the row is no probabilities.
    /// A row of zeros is padding.
    pub fn close_row(&mut self, count: f64) -> Option<[f64; 3]> {
        let Self { floor, sum, divergence, weighted_logs, logs } =
            std::mem::replace(self, Self::above(self.floor));
        let of_zeros = weighted_logs - sum * floor.ln() - sum;
        let of_order = (weighted_logs - sum * logs / count) * count / (count - 1.0).max(1.0);
        let divergences = [divergence, of_zeros, of_order].map(|nats| nats.max(0.0));
        (sum == 0.0 || sum >= 1.0 - SLACK).then_some(divergences)
    }
}
