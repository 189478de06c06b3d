//! Rounding or fault: two results that differ, each measured against an exact one.

use serde::{Deserialize, Serialize};

use super::UlpWidth;
use super::limit::share;

/// No one value's error reaches this many deviations by chance.
const DEVIATIONS: f64 = 6.0;

/// The relative error of one rounding.
pub fn roundoff(width: UlpWidth) -> f64 {
    0.5 / width.steps_per_binade()
}

/// How far any order of summing `terms` products in `width` can be from the exact sum, as a share
/// of the sum of their magnitudes. `research/bounds.md` derives it, and the next.
pub fn summation_bound(terms: u64, width: UlpWidth) -> f64 {
    (terms as f64 * roundoff(width).ln_1p()).exp_m1()
}

/// The deviation of a sum's error in the worst order, if its roundings fall either way.
pub fn summation_deviation(terms: u64, roundoff: f64, exact: f64, bound: f64) -> f64 {
    let terms = terms.max(1) as f64;
    let magnitudes = bound / (terms * roundoff.ln_1p()).exp_m1();
    roundoff * (terms / 3.0).sqrt() * (magnitudes + exact.abs()) / 2.0
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Both sides are inside the bound, and no further off than another order takes a sum.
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
    /// Its errors as a share of the most that reordering gives, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share_of_reordering: Option<f64>,
    /// Of its errors in deviations: how many, the sum of their squares, and the largest.
    #[serde(skip)]
    spread: [f64; 3],
}

impl Distance {
    fn add(&mut self, value: f64, exact: f64, bound: f64, deviation: Option<f64>) {
        let error = if value == exact { 0.0 } else { (value - exact).abs() };
        let used = share(error, bound);
        self.max_abs = self.max_abs.max(error.min(f64::MAX));
        self.share_of_bound = self.share_of_bound.max(used.min(f64::MAX));
        self.outside += u64::from(used > 1.0);
        if let Some(deviation) = deviation.filter(|&it| it > 0.0) {
            let (own, [count, squares, largest]) = (share(error, deviation), &mut self.spread);
            (*count, *squares, *largest) = (*count + 1.0, *squares + own * own, largest.max(own));
            let together = (*squares / *count).sqrt() / (1.0 + 2.0 / count.sqrt());
            self.share_of_reordering = Some(together.max(*largest / DEVIATIONS).min(f64::MAX));
        }
    }

    fn is_wrong(&self) -> bool {
        self.outside > 0 || self.share_of_reordering.is_some_and(|share| share > 1.0)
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
    pub fn add(&mut self, [a, b]: [f64; 2], exact: f64, bound: f64, deviation: Option<f64>) {
        // A bound that is not finite bounds nothing, and must excuse nothing.
        let bound = if bound.is_finite() { bound } else { 0.0 };
        self.a.add(a, exact, bound, deviation);
        self.b.add(b, exact, bound, deviation);
        self.max_bound = self.max_bound.max(bound);
        self.cause = match (self.a.is_wrong(), self.b.is_wrong()) {
            (false, false) => Cause::Order,
            (true, false) => Cause::AIsWrong,
            (false, true) => Cause::BIsWrong,
            (true, true) => Cause::BothAreWrong,
        };
    }
}
