//! How well a node's result fits what one kind of arithmetic would give.

use ulpgate_quant::estimate::Estimate;

use super::fragment::Shape;
use crate::findings::{Measured, Node};

/// How many standard deviations a statistical bound spans.
pub const DEVIATIONS: f64 = 8.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Fit {
    pub arithmetic: &'static str,
    /// Whether each bound is [`DEVIATIONS`] of a random error, so that few values come near it.
    is_statistical: bool,
    pub compared: u64,
    pub differing: u64,
    pub unverified: u64,
    pub outside: u64,
    /// The values that a sample passed over.
    pub left_out: u64,
    pub max_abs: f64,
    outside_within: Option<[Shape; 2]>,
    worst: Option<Worst>,
    squared_shares: f64,
    squared_errors: f64,
    squared_values: f64,
    squared_bounds: f64,
    /// Of how far the expected values were moved from the exact ones, to follow a known rounding.
    squared_shifts: f64,
}

#[derive(Clone, Copy, Debug)]
struct Worst {
    share: f64,
    at: Shape,
    found: f64,
    expected: Estimate,
}

impl Fit {
    pub fn new(arithmetic: &'static str) -> Self {
        Self { arithmetic, ..Self::default() }
    }

    pub fn statistical(arithmetic: &'static str) -> Self {
        Self { is_statistical: true, ..Self::new(arithmetic) }
    }

    #[inline]
    pub fn add(&mut self, at: Shape, found: f64, expected: Estimate) {
        let Estimate { value, bound } = expected;
        if found != value && (value.is_nan() || !bound.is_finite()) {
            // The node that made its input so answers for it.
            self.unverified += 1;
            return;
        }
        self.compared += 1;
        if value.is_finite() {
            self.squared_values += value * value;
            self.squared_bounds += if bound.is_finite() { bound * bound } else { 0.0 };
        }
        if found == value && self.worst.is_some() {
            return;
        }
        // `min` also turns NaN into the largest number.
        let error = if found == value { 0.0 } else { (found - value).abs().min(f64::MAX) };
        let share = if error == 0.0 { 0.0 } else { (error / bound).min(f64::MAX) };
        self.differing += u64::from(error > 0.0);
        self.max_abs = self.max_abs.max(error);
        self.squared_errors += error * error;
        self.squared_shares += share * share;
        if share > 1.0 {
            self.outside += 1;
            self.widen([at, at]);
        }
        if self.worst.is_none_or(|worst| share > worst.share) {
            self.worst = Some(Worst { share, at, found, expected });
        }
    }

    #[inline]
    pub fn note_shift(&mut self, shift: f64) {
        self.squared_shifts += shift * shift;
    }

    pub fn sampled(self, left_out: usize) -> Self {
        Self { left_out: left_out as u64, ..self }
    }

    fn widen(&mut self, [low, high]: [Shape; 2]) {
        let [lowest, highest] = self.outside_within.get_or_insert([low, high]);
        for axis in 0..4 {
            lowest[axis] = lowest[axis].min(low[axis]);
            highest[axis] = highest[axis].max(high[axis]);
        }
    }

    pub fn join(&mut self, other: &Self) {
        self.compared += other.compared;
        self.differing += other.differing;
        self.unverified += other.unverified;
        self.outside += other.outside;
        self.max_abs = self.max_abs.max(other.max_abs);
        self.squared_shares += other.squared_shares;
        self.squared_errors += other.squared_errors;
        self.squared_values += other.squared_values;
        self.squared_bounds += other.squared_bounds;
        self.squared_shifts += other.squared_shifts;
        self.left_out += other.left_out;
        other.outside_within.into_iter().for_each(|within| self.widen(within));
        if other.worst.is_some_and(|new| self.worst.is_none_or(|old| new.share > old.share)) {
            self.worst = other.worst;
        }
    }

    /// Above 1 fails. Under a statistical bound the errors together may reach two deviations.
    pub fn share(&self) -> f64 {
        let worst = self.worst.map_or(0.0, |worst| worst.share);
        if !self.is_statistical || self.compared == 0 {
            return worst;
        }
        let count = self.compared as f64;
        let allowed = 2.0 / DEVIATIONS + 1.0 / count.sqrt();
        worst.max((self.squared_shares / count).sqrt() / allowed).min(f64::MAX)
    }

    pub fn nmse(&self) -> f64 {
        let nmse = self.squared_errors / self.squared_values;
        if self.squared_errors == 0.0 { 0.0 } else { nmse.min(f64::MAX) }
    }

    fn as_share_of_values(&self, squares: f64) -> f64 {
        let share = (squares / self.squared_values).sqrt();
        if share.is_finite() { share } else { 0.0 }
    }

    /// How far its values typically are from the exact ones, as a share of a typical value.
    pub fn error(&self) -> f64 {
        self.as_share_of_values(self.squared_errors + self.squared_shifts)
    }

    /// By how much, likewise, two sound computations of it may typically differ.
    pub fn deviation(&self) -> f64 {
        let bound = self.as_share_of_values(self.squared_bounds);
        match self.is_statistical {
            // Such a bound is for the worst data, and the errors show what these need.
            true => self.error().max(bound / DEVIATIONS / 3.0),
            false => bound / 4.0,
        }
    }

    pub fn fails(&self) -> bool {
        self.share() > 1.0
    }

    /// The first that holds with room to spare, so that a share near 1 means a result near failing.
    /// If none holds, it is the last.
    pub fn tightest(fits: &[Self]) -> Self {
        let holding = || fits.iter().filter(|fit| !fit.fails());
        let roomy = holding().find(|fit| fit.share() <= 0.5);
        let best = roomy.or_else(|| holding().min_by(|a, b| a.share().total_cmp(&b.share())));
        *best.unwrap_or(&fits[fits.len() - 1])
    }

    pub fn measured(&self, node: Node) -> Option<Measured> {
        let Worst { at, found, expected, .. } = self.worst?;
        Some(Measured {
            node,
            arithmetic: self.arithmetic.into(),
            share: self.share(),
            nmse: self.nmse(),
            compared: self.compared,
            outside: self.outside,
            outside_within: self.outside_within,
            at,
            values: [expected.value, found].map(f64::to_bits),
            bound: expected.bound.min(f64::MAX),
            overrun: None,
        })
    }
}
