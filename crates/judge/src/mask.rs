//! The pairs that no limit measures: masks, infinities and NaN.

mod search;
#[cfg(test)]
mod tests;

pub(crate) use self::search::SHALLOWEST;
pub use self::search::{MaskLevels, MaskSearch, judge_around_masks};
use super::Limit;

/// Below this, an f16 is its type's least value plus an attention score.
const F16_EDGE: f64 = -65280.0;
const F16_LEAST: f64 = -65504.0;
const F32_LEAST: f64 = f32::MIN as f64;
/// Engines choose masks of their own below this, such as -1e30 and 0.7 of the least f32.
const VAST: f64 = -1e29;

/// Tells the values that stand for "not here" from measurements.
#[derive(Clone, Copy, Debug)]
pub struct Masks {
    /// The greatest value that counts as f16's mask.
    f16_edge: f64,
    levels: Option<MaskLevels>,
    allow_nan: bool,
    /// Whether one type's mask agrees with another's.
    may_differ: bool,
}

/// What a pair of values is to the judge. With neither set, it is measured.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    /// It agrees, and stays out of every norm.
    pub is_set_aside: bool,
    /// It fails, whatever the limit.
    pub is_broken: bool,
}

// `&` keeps these free of branches, so that they vectorise.
#[allow(clippy::manual_range_contains)]
impl Masks {
    pub fn new(limit: &Limit, has_f16: bool, levels: Option<MaskLevels>) -> Self {
        let f16_edge = if has_f16 { F16_EDGE } else { F16_LEAST };
        Self { f16_edge, levels, allow_nan: limit.allow_nan, may_differ: limit.has_room() }
    }

    pub(super) fn levels(&self) -> Option<MaskLevels> {
        self.levels
    }

    /// True of nearly all values, and of none that could be a mask.
    #[inline(always)]
    pub(super) fn is_small(value: f32) -> bool {
        value.abs() < -SHALLOWEST as f32
    }

    /// True of no mask, infinity or NaN.
    #[inline(always)]
    pub(super) fn is_plain(&self, value: f32) -> bool {
        value.abs() < if self.levels.is_some() { -SHALLOWEST } else { -F16_EDGE } as f32
    }

    /// Whether it is a mask whatever stands beside it.
    #[inline(always)]
    pub(super) fn is_fixed(&self, value: f64) -> bool {
        // The second range takes in the least bf16.
        ((value >= F16_LEAST) & (value <= self.f16_edge))
            | ((value >= F32_LEAST) & (value <= 0.99 * F32_LEAST))
            | (value <= f64::MIN)
            | (value == -1e9)
    }

    /// Whether each is a mask. A candidate that is too wrong to show its own has the reference's.
    #[inline(always)]
    fn are_masks(&self, a: f64, b: f64) -> (bool, bool) {
        let (own_a, own_b) = self.levels.map_or((false, false), |[first, second]| {
            (first.holds(a), first.holds(b) | second.holds(b))
        });
        (own_a | self.is_fixed(a), own_b | self.is_fixed(b))
    }

    /// A mask if the other side has the very same value.
    #[inline(always)]
    fn is_vast(value: f64) -> bool {
        (value >= F32_LEAST) & (value <= VAST)
    }

    /// Whether a value of the reference (side 0) or of the candidate is a measurement.
    #[inline(always)]
    pub fn counts(&self, side: usize, value: f64) -> bool {
        let is_mask = <[bool; 2]>::from(self.are_masks(value, value))[side];
        value.is_finite() & !is_mask & !Self::is_vast(value)
    }

    #[inline(always)]
    pub(super) fn standing(&self, a: f64, b: f64) -> Standing {
        let (masks_a, masks_b) = self.are_masks(a, b);
        let are_finite = a.is_finite() & b.is_finite();
        let is_set_aside = (masks_a & masks_b & (self.may_differ | (a == b)))
            | ((!are_finite | Self::is_vast(a)) & (a == b))
            | (a.is_nan() & b.is_nan() & self.allow_nan);
        // A measurement may fall on a mask's value by chance, and then its twin is near.
        let is_lone_mask = (masks_a != masks_b) & ((b - a).abs() > 0.01 * a.abs());
        Standing { is_set_aside, is_broken: !is_set_aside & (!are_finite | is_lone_mask) }
    }
}
