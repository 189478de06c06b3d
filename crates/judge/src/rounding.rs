//! Rounding or fault: two results that differ, each measured against an exact one.

use serde::{Deserialize, Serialize};

use super::UlpWidth;
use super::limit::share;

/// How far any order of summing `terms` products in `width` can be from the exact sum, as a share
/// of the sum of their magnitudes. `research/summation.md` derives it.
pub fn summation_bound(terms: u64, width: UlpWidth) -> f64 {
    let roundoff = 0.5 / width.steps_per_binade();
    (terms as f64 * roundoff.ln_1p()).exp_m1()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Both sides are inside the bound.
    Order,
    AIsWrong,
    BIsWrong,
    BothAreWrong,
}

/// One side against the exact values. Magnitudes stop at `f64::MAX`, which JSON can hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Distance {
    pub max_abs: f64,
    /// The largest share of an element's bound that its error uses.
    pub share_of_bound: f64,
    /// How many elements are outside their bound.
    pub outside: u64,
}

impl Distance {
    fn add(&mut self, value: f64, exact: f64, bound: f64) {
        let error = if value == exact { 0.0 } else { (value - exact).abs() };
        let used = share(error, bound);
        self.max_abs = self.max_abs.max(error.min(f64::MAX));
        self.share_of_bound = self.share_of_bound.max(used.min(f64::MAX));
        self.outside += u64::from(used > 1.0);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rounding {
    pub cause: Cause,
    pub a: Distance,
    pub b: Distance,
    /// The largest bound of any element.
    pub max_bound: f64,
}

impl Default for Rounding {
    fn default() -> Self {
        Self { cause: Cause::Order, a: Distance::default(), b: Distance::default(), max_bound: 0.0 }
    }
}

impl Rounding {
    pub fn add(&mut self, a: f64, b: f64, exact: f64, bound: f64) {
        // A bound that is not finite bounds nothing, and must excuse nothing.
        let bound = if bound.is_finite() { bound } else { 0.0 };
        self.a.add(a, exact, bound);
        self.b.add(b, exact, bound);
        self.max_bound = self.max_bound.max(bound);
        self.cause = match (self.a.outside > 0, self.b.outside > 0) {
            (false, false) => Cause::Order,
            (true, false) => Cause::AIsWrong,
            (false, true) => Cause::BIsWrong,
            (true, true) => Cause::BothAreWrong,
        };
    }
}
