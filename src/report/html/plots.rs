//! A metric's profile as shapes in a 100 by 100 box, which the page stretches.

use serde_json::{Value, json};

use crate::judge::Profile;
use crate::report::wording::{figure, limit, one_line};
use crate::report::{Metric, Number, measures};

pub fn of(metric: &Metric) -> Option<Value> {
    let profile = metric.profile.as_ref().filter(|profile| profile.bins_across > 0)?;
    let scale = LogScale::over(profile, allowed(metric));
    let is_tensor = metric.frames.is_none();
    let is_matrix = profile.worst_abs.len() > profile.bins_across;
    let worst =
        metric.worst.as_ref().map(|worst| format!("worst {} at {}; ", figure(worst.abs), worst.at));
    let measured: String = measures::of(metric).iter().map(|it| it.with_place() + "; ").collect();
    Some(json!({
        "title": one_line(&metric.name),
        "caption": format!("{}{measured}limit: {}", worst.unwrap_or_default(), limit(metric)),
        "series": (!is_matrix).then(|| series(profile, metric, &scale)),
        "map": is_matrix.then(|| map(profile, &scale)),
        "histogram": is_tensor.then(|| histogram(profile)),
    }))
}

/// The absolute deviation that the limit allows at the worst value, if it allows any.
fn allowed(metric: &Metric) -> Option<f64> {
    let at_worst = metric.worst.as_ref().map(|worst| worst.abs.0 / metric.share.0);
    let is_of_series = metric.limit.bounds_series() || metric.limit.outliers.is_some();
    let by_value = at_worst.filter(|_| metric.limit.bounds_values() && !is_of_series);
    let is_drawable = |limit: &f64| limit.is_finite() && *limit > 0.0;
    by_value.filter(is_drawable).or(metric.limit.abs.filter(is_drawable))
}

/// Whole decades around all that a plot shows.
pub(super) struct LogScale {
    least: f64,
    most: f64,
}

impl LogScale {
    fn over(profile: &Profile, limit: Option<f64>) -> Self {
        let finite = profile.worst_abs.iter().filter(|&&abs| abs > 0.0 && abs < f32::MAX);
        Self::around(finite.map(|&abs| f64::from(abs)).chain(limit))
    }

    /// The values are finite, and above zero.
    pub fn around(values: impl Iterator<Item = f64>) -> Self {
        let span =
            values.map(f64::log10).map(|at| (at, at)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (least, most) = span.unwrap_or((0.0, 0.0));
        Self { least: (least - 0.2).floor(), most: (most + 0.1).ceil() }
    }

    /// From 0 to 100.
    pub fn height(&self, value: f64) -> f64 {
        (100.0 * (value.log10() - self.least) / (self.most - self.least)).clamp(0.0, 100.0)
    }

    pub fn ends(&self) -> [String; 2] {
        [self.least, self.most].map(|decade| format!("1e{}", decade + 0.0))
    }
}

/// One path of all the bars, each from its bin and height.
pub(super) fn bars(bins: usize, heights: impl Iterator<Item = (usize, f64)>) -> String {
    let step = 100.0 / bins as f64;
    let width = if bins > 100 { step } else { 0.8 * step };
    let bar = |(bin, height): (usize, f64)| {
        let left = (bin as f64 + 0.5) * step - width / 2.0;
        format!("M{left:.2} 100v-{height:.1}h{width:.2}V100z")
    };
    heights.filter(|&(_, height)| height > 0.0).map(bar).collect()
}

fn series(profile: &Profile, metric: &Metric, scale: &LogScale) -> Value {
    let limit = allowed(metric);
    let bins = || profile.worst_abs.iter().map(|&abs| f64::from(abs)).enumerate();
    let is_over = |abs: f64| metric.status.fails() && abs > limit.unwrap_or(0.0);
    let path = |over: bool| {
        let chosen = bins().filter(|&(_, abs)| is_over(abs) == over);
        bars(profile.bins_across, chosen.map(|(bin, abs)| (bin, scale.height(abs))))
    };
    let unit = if metric.frames.is_some() { "frames" } else { "elements" };
    json!({
        "within": path(false),
        "over": path(true),
        "limit": limit.map(|limit| 100.0 - scale.height(limit)),
        "ends": scale.ends(),
        "axis": format!("absolute deviation over {} {unit}", profile.columns),
    })
}

fn map(profile: &Profile, scale: &LogScale) -> Value {
    const SHADES: usize = 5;
    let across = profile.bins_across;
    let mut shades = [const { String::new() }; SHADES];
    for (bin, &abs) in profile.worst_abs.iter().enumerate().filter(|(_, abs)| **abs > 0.0) {
        let shade = (scale.height(abs.into()) * SHADES as f64 / 100.0) as usize;
        shades[shade.min(SHADES - 1)] += &format!("M{} {}h1v1h-1z", bin % across, bin / across);
    }
    let [least, most] = scale.ends();
    json!({
        "across": across,
        "down": profile.worst_abs.len() / across,
        "shades": shades,
        "axis": format!("{} rows by {} columns; faint {least} to strong {most}", profile.rows, profile.columns),
    })
}

fn histogram(profile: &Profile) -> Value {
    let counts = &profile.ulp_histogram;
    let most = counts.iter().copied().max().unwrap_or(0);
    // Logarithmic, or one wild value would vanish beside a million that are one step off.
    let height = |count: u64| 100.0 * (count as f64).ln_1p() / (most as f64).ln_1p();
    let heights = counts.iter().map(|&count| height(count)).enumerate();
    let furthest = figure(Number(2f64.powi(counts.len() as i32 - 2)));
    json!({
        "bars": bars(counts.len(), heights),
        "most": most,
        "axis": format!("differing values by ULP: 1, 2, 4 and so on, to over {furthest}"),
    })
}
