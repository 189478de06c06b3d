//! Distance in units in the last place.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The floating-point format whose steps a distance counts.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum UlpWidth {
    /// IEEE half precision.
    F16,
    /// bfloat16.
    Bf16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
}

impl UlpWidth {
    fn fraction_bits(self) -> u32 {
        match self {
            Self::F16 => 10,
            Self::Bf16 => 7,
            Self::F32 => 23,
            Self::F64 => 52,
        }
    }

    pub(super) fn least_normal(self) -> f64 {
        match self {
            Self::F16 => 1.0 / 16384.0,
            Self::Bf16 | Self::F32 => f32::MIN_POSITIVE.into(),
            Self::F64 => f64::MIN_POSITIVE,
        }
    }

    /// Steps from one power of two to the next.
    #[doc(hidden)]
    pub fn steps_per_binade(self) -> f64 {
        (1u64 << self.fraction_bits()) as f64
    }
}

impl fmt::Display for UlpWidth {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        })
    }
}

/// How many steps of `width` lie between `a` and `b`.
///
/// Values that `width` cannot hold are not rounded to it, so a distance may be a fraction. The two
/// zeros are 0 apart. NaN is infinitely far from everything, an infinity from all but itself.
///
/// ```
/// use ulpgate_judge::{UlpWidth, ulp_distance};
///
/// assert_eq!(ulp_distance(1.0, 1.0f32.next_up().into(), UlpWidth::F32), 1.0);
/// ```
pub fn ulp_distance(a: f64, b: f64, width: UlpWidth) -> f64 {
    distance(a, b, width.least_normal(), width.steps_per_binade())
}

/// A float of a byte or less. Its own tensors count in its steps, but no rule names it.
#[derive(Clone, Copy, Debug)]
pub struct SmallFloat {
    pub least_normal: f64,
    pub steps_per_binade: f64,
}

impl SmallFloat {
    pub(super) fn distance(self, a: f64, b: f64) -> f64 {
        distance(a, b, self.least_normal, self.steps_per_binade)
    }
}

#[inline(always)]
fn distance(a: f64, b: f64, normal: f64, steps_per_binade: f64) -> f64 {
    if a == b {
        return 0.0;
    }
    if !a.is_finite() || !b.is_finite() {
        return f64::INFINITY;
    }
    finite_distance(a, b, normal, steps_per_binade)
}

/// Has no branch and no division, so that a loop of it becomes vector code.
#[inline(always)]
pub(super) fn finite_distance(a: f64, b: f64, normal: f64, steps_per_binade: f64) -> f64 {
    let at_least = |value: f64, least: f64| if value > least { value } else { least };
    let clamped = |value: f64| -at_least(-at_least(value, -normal), -normal);
    // Below the least normal number steps are equal; above it, they follow f64's bit patterns.
    let even_part = (clamped(a) - clamped(b)).abs() * normal.recip();
    let rank = |value: f64| {
        let above = (at_least(value.abs(), normal).to_bits() - normal.to_bits()) as i64;
        if value < 0.0 { -above } else { above }
    };
    let binades = rank(a).abs_diff(rank(b)) as f64 / UlpWidth::F64.steps_per_binade();
    even_part * steps_per_binade + binades * steps_per_binade
}
