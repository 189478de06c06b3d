//! How far a value may be from its reference.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::UlpWidth;

/// A value passes when any of `abs`, `rel` and `ulp` that is stated holds. Each stated whole-series
/// limit must hold as well. With no limit at all, values must have the same bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Limit {
    /// The largest `|b - a|`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abs: Option<f64>,
    /// The largest `|b - a| / |a|`, where `a` is the reference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rel: Option<f64>,
    /// The largest [`ulp_distance`](super::ulp_distance).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ulp: Option<f64>,
    /// The format that `ulp` counts in; by default the values' own, and f32 for scores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ulp_width: Option<UlpWidth>,
    /// The largest `sum((b - a)^2) / sum(a^2)` over a series.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nmse: Option<f64>,
    /// The largest `sum(|b - a|) / sum(|a|)` over a series.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rel_l1: Option<f64>,
    /// Whether NaN on both sides agrees.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_nan: bool,
    /// Whether a series passes when both sides are within the bound for summing in any order.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_order: bool,
}

impl Limit {
    /// The same bits, and no NaN.
    pub fn exact() -> Self {
        Self::default()
    }

    /// Also passes a value within `limit` of its reference.
    pub fn or_abs(self, limit: f64) -> Self {
        Self { abs: Some(limit), ..self }
    }

    /// Also passes a value within `limit` times its reference.
    pub fn or_rel(self, limit: f64) -> Self {
        Self { rel: Some(limit), ..self }
    }

    /// Also passes a value within `limit` steps of `width`.
    pub fn or_ulp(self, limit: f64, width: UlpWidth) -> Self {
        Self { ulp: Some(limit), ulp_width: Some(width), ..self }
    }

    pub(crate) fn bounds_values(&self) -> bool {
        self.abs.or(self.rel).or(self.ulp).is_some()
    }

    pub(crate) fn bounds_series(&self) -> bool {
        self.nmse.or(self.rel_l1).is_some()
    }

    /// Whether some part of it allows more than the same part of `other`.
    pub(crate) fn may_pass_more_than(&self, other: &Self) -> bool {
        let parts =
            |it: &Self| [it.abs, it.rel, it.ulp, it.nmse, it.rel_l1].map(|p| p.unwrap_or(0.0));
        parts(self).iter().zip(parts(other)).any(|(own, other)| *own > other)
    }

    /// The share of the limit that two finite values with different bits use; above 1 fails.
    pub(crate) fn share_used(&self, reference: f64, abs: f64, ulp: f64) -> f64 {
        if !self.bounds_values() && self.bounds_series() {
            return 0.0;
        }
        let relative = self.rel.map(|rel| rel * reference.abs());
        [(abs, self.abs), (abs, relative), (ulp, self.ulp)]
            .into_iter()
            .filter_map(|(used, allowed)| Some(share(used, allowed?)))
            .fold(f64::INFINITY, f64::min)
    }
}

/// `used / allowed`, where nothing of nothing is 0 and anything undefined is infinite.
pub(super) fn share(used: f64, allowed: f64) -> f64 {
    match used / allowed {
        _ if used == 0.0 => 0.0,
        share if share >= 0.0 => share,
        _ => f64::INFINITY,
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stated = |name: &str, limit: Option<f64>| {
            // Rounded for reading: a limit that grew with the frame has all 17 digits.
            let rounded = format!("{:.2e}", limit?).parse::<f64>().ok()?;
            Some(if rounded == 0.0 { format!("{name} 0") } else { format!("{name} {rounded:e}") })
        };
        let width = self.ulp_width.map(|width| format!("{width} ")).unwrap_or_default();
        let ulp = self.ulp.map(|ulp| format!("{ulp} {width}ULP"));
        let any: Vec<_> =
            [stated("abs", self.abs), stated("rel", self.rel), ulp].into_iter().flatten().collect();
        let any = (!any.is_empty()).then(|| any.join(" or "));
        let all = [any, stated("nmse", self.nmse), stated("rel_l1", self.rel_l1)];
        let all: Vec<_> = all.into_iter().flatten().collect();
        out.write_str(&if all.is_empty() { "same bits".into() } else { all.join(" and ") })?;
        if self.allow_order { out.write_str(", or order") } else { Ok(()) }
    }
}
