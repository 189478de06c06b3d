//! How far a value may be from its reference.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::UlpWidth;

/// A value passes when any of `abs`, `rel`, `ulp`, `rms` and `atol` with `rtol` that is stated
/// holds. Each stated whole-series limit must hold as well. With no limit at all, values must have
/// the same bits. A row is a run along a tensor's last axis.
// Each field is a key of `tolerances.toml`, a flag and a keyword in Python, and its comment their help.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::Args,
)]
#[serde(default)]
pub struct Limit {
    /// The largest |b - a|, where a is the reference; in code values for pictures.
    #[arg(long = "tolerance-abs", value_name = "X")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abs: Option<f64>,
    /// The largest |b - a| / |a|.
    #[arg(long = "tolerance-rel", value_name = "X")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rel: Option<f64>,
    /// The largest distance in units in the last place.
    #[arg(long = "tolerance-ulp", value_name = "N")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ulp: Option<f64>,
    /// The format that ULP count in; by default a tensor's own, and f32 for scores.
    #[arg(long, value_name = "FORMAT")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ulp_width: Option<UlpWidth>,
    /// With rtol, passes a value if |b - a| <= atol + rtol * |a|, as numpy.allclose does.
    #[arg(long, value_name = "X")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub atol: Option<f64>,
    /// The relative term beside atol. Either is 0 unless stated.
    #[arg(long, value_name = "X")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rtol: Option<f64>,
    /// The largest |b - a| as a share of the RMS of the reference's row.
    #[arg(long, value_name = "X")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rms: Option<f64>,
    /// The share of values that may be past the limit on each value.
    #[arg(long, value_name = "SHARE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outliers: Option<f64>,
    /// The largest sum((b - a)^2) / sum(a^2) over a whole series.
    #[arg(long, value_name = "X")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nmse: Option<f64>,
    /// The largest sum(|b - a|) / sum(|a|) over a whole series.
    #[arg(long, value_name = "X")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rel_l1: Option<f64>,
    /// The largest KL divergence of any row of logits or probabilities, in nats.
    #[arg(long, value_name = "X")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kl: Option<f64>,
    /// How many of each row's greatest values must be in the same places, near-ties aside.
    #[arg(long, value_name = "K")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_k: Option<u32>,
    /// The least share of rows whose top k agree; by default all.
    #[arg(long, value_name = "SHARE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_k_agreement: Option<f64>,
    /// The gap between two of the reference's values that is a near-tie, in place of the usual one.
    #[arg(long, value_name = "X")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_k_tie: Option<f64>,
    /// The least cosine similarity that any row may have.
    #[arg(long, value_name = "X")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cosine: Option<f64>,
    /// For pictures: the least PSNR of any plane of any frame, in decibels.
    #[arg(long, value_name = "DB")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub psnr: Option<f64>,
    /// Whether NaN on both sides agrees.
    #[arg(skip)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_nan: bool,
    /// Whether a series passes when both sides are within the bound for summing in any order.
    #[arg(skip)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_order: bool,
    /// Accepts a reference that is all zeros, or the same constant for every case.
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_constant: bool,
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

    /// Also passes a value within `atol + rtol * |reference|`.
    pub fn or_close(self, atol: f64, rtol: f64) -> Self {
        Self { atol: Some(atol), rtol: Some(rtol), ..self }
    }

    /// Also passes a value within `limit` times the RMS of the reference's row.
    pub fn or_rms(self, limit: f64) -> Self {
        Self { rms: Some(limit), ..self }
    }

    /// Lets this share of the values be past the limit on each value.
    pub fn with_outliers(self, share: f64) -> Self {
        Self { outliers: Some(share), ..self }
    }

    /// Demands that no row's softmax diverges by more than `limit`.
    pub fn and_kl(self, limit: f64) -> Self {
        Self { kl: Some(limit), ..self }
    }

    /// Demands that the top `k` agree in at least the share `agreement` of the rows.
    pub fn and_top_k(self, k: u32, agreement: f64) -> Self {
        Self { top_k: Some(k), top_k_agreement: Some(agreement), ..self }
    }

    /// Demands a cosine similarity of at least `least` in each row.
    pub fn and_cosine(self, least: f64) -> Self {
        Self { cosine: Some(least), ..self }
    }
}

#[doc(hidden)]
impl Limit {
    fn of_values(&self) -> [Option<f64>; 6] {
        [self.abs, self.rel, self.ulp, self.atol, self.rtol, self.rms]
    }

    /// Each as the error that it allows, so that more is looser.
    fn of_series(&self) -> [Option<f64>; 5] {
        let disagreement = self.top_k.map(|_| 1.0 - self.least_agreement());
        [self.nmse, self.rel_l1, self.kl, self.cosine.map(|least| 1.0 - least), disagreement]
    }

    pub fn least_agreement(&self) -> f64 {
        self.top_k_agreement.unwrap_or(1.0)
    }

    pub fn bounds_values(&self) -> bool {
        self.of_values().iter().any(Option::is_some)
    }

    pub fn bounds_series(&self) -> bool {
        self.of_series().iter().any(Option::is_some)
    }

    pub fn bounds_rows(&self) -> bool {
        self.kl.or(self.cosine).is_some() || self.top_k.is_some()
    }

    /// Whether it asks for anything but the same bits.
    pub fn is_stated(&self) -> bool {
        self.bounds_values() || self.bounds_series() || self.outliers.or(self.psnr).is_some()
    }

    /// Whether it may pass two numbers that are not equal.
    pub fn has_room(&self) -> bool {
        let parts = self.of_values().into_iter().chain([self.outliers, self.nmse, self.rel_l1]);
        self.bounds_rows() || parts.chain([self.psnr]).flatten().any(|part| part > 0.0)
    }

    /// Whether some part of it allows more than the same part of `other`.
    pub fn may_pass_more_than(&self, other: &Self) -> bool {
        let grants = |it: &Self| {
            it.of_values().into_iter().chain([it.outliers, it.top_k_tie]).map(|p| p.unwrap_or(0.0))
        };
        let demands = self.of_series().into_iter().zip(other.of_series());
        let demands_less = demands.into_iter().any(|parts| match parts {
            (Some(own), Some(other)) => own > other,
            (None, Some(_)) => true,
            (_, None) => false,
        });
        let frees_values = !self.bounds_values()
            && self.bounds_series()
            && (other.bounds_values() || !other.bounds_series());
        let other_k = other.top_k.is_some() && self.top_k != other.top_k;
        let grants_more = grants(self).zip(grants(other)).any(|(own, other)| own > other);
        let frees_samples = self.psnr.is_some() && !self.bounds_values();
        let is_noisier = self.psnr < other.psnr
            || (frees_samples && (other.bounds_values() || other.psnr.is_none()));
        self.has_room() && (grants_more || demands_less || frees_values || other_k || is_noisier)
    }

    /// `atol` and `rtol`, if either is stated.
    pub fn closeness(&self) -> Option<(f64, f64)> {
        self.atol.or(self.rtol).map(|_| (self.atol.unwrap_or(0.0), self.rtol.unwrap_or(0.0)))
    }

    /// The share of the limit that two finite values with different bits use; above 1 fails.
    /// `rms` must have been turned into `abs` for their row.
    pub(super) fn share_used(&self, reference: f64, abs: f64, ulp: f64) -> f64 {
        if !self.bounds_values() && self.bounds_series() {
            return 0.0;
        }
        let relative = self.rel.map(|rel| rel * reference.abs());
        let close = self.closeness().map(|(atol, rtol)| atol + rtol * reference.abs());
        [(abs, self.abs), (abs, relative), (abs, close), (ulp, self.ulp)]
            .into_iter()
            .filter_map(|(used, allowed)| Some(share(used, allowed?)))
            .fold(f64::INFINITY, f64::min)
    }
}

/// The share used of a limit that a measure must reach, where 1 is perfect.
pub(super) fn shortfall(found: f64, least: f64) -> f64 {
    let share = share(1.0 - found, 1.0 - least);
    // The subtractions round, and must not decide.
    if found >= least { share.min(1.0) } else { share.max(1f64.next_up()) }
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
            let is_short = rounded == 0.0 || (0.1..1e5).contains(&rounded);
            Some(if is_short { format!("{name} {rounded}") } else { format!("{name} {rounded:e}") })
        };
        let width = self.ulp_width.map(|width| format!("{width} ")).unwrap_or_default();
        let ulp = self.ulp.map(|ulp| format!("{ulp} {width}ULP"));
        let close = [stated("atol", self.atol), stated("rtol", self.rtol)];
        let close = close.into_iter().flatten().reduce(|atol, rtol| format!("{atol} + {rtol}"));
        let (abs, rel) = (stated("abs", self.abs), stated("rel", self.rel));
        let any = [abs, rel, close, ulp, stated("rms", self.rms)].into_iter().flatten();
        let any = any.reduce(|either, or| format!("{either} or {or}"));
        let any = match stated("outliers", self.outliers) {
            Some(share) => Some(format!("{} with {share}", any.as_deref().unwrap_or("same bits"))),
            None => any,
        };
        let tie = stated("tie", self.top_k_tie).map(|tie| format!(" ({tie})")).unwrap_or_default();
        let all = [
            any,
            stated("nmse", self.nmse),
            stated("rel_l1", self.rel_l1),
            stated("kl", self.kl),
            self.top_k.map(|k| format!("top_k {k} in {} of rows{tie}", self.least_agreement())),
            self.cosine.map(|least| format!("cosine {least}")),
            self.psnr.map(|least| format!("psnr {least} dB")),
        ];
        let all: Vec<_> = all.into_iter().flatten().collect();
        out.write_str(&if all.is_empty() { "same bits".into() } else { all.join(" and ") })?;
        if self.allow_order { out.write_str(", or order") } else { Ok(()) }
    }
}
