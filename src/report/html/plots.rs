//! The plots of one metric: its deviation by frame, or a tensor's map and histogram.

use serde_json::{Value, json};
use ulpgate_judge::{Limit, Profile};

use super::axes::{LogScale, bars, hints, tick, ticks};
use crate::report::wording::{figure, percent};
use crate::report::{Metric, MetricKind, Number};

/// Narrower bars are too hard to point at.
const MOST_HINTS: usize = 64;

pub fn of(metric: &Metric) -> Vec<Value> {
    let is_drawable = |it: &&Profile| it.bins_across > 0 && it.rows > 0 && it.columns > 0;
    let Some(profile) = metric.profile.as_ref().filter(is_drawable) else { return Vec::new() };
    let (plot, is_tensor) = (Plot { metric, profile }, metric.kind() == MetricKind::Tensor);
    let measured = profile.measured.as_deref().filter(is_drawable).filter(|_| is_tensor);
    let own = Plot { metric, profile: measured.unwrap_or(profile) };
    let is_a_map = profile.worst_abs.len() > profile.bins_across;
    let mut places = if is_a_map { own.map() } else { own.series() };
    places["unmatched"] = measured.map(|_| plot.specks(is_a_map)).into();
    let has_histogram = is_tensor && !profile.ulp_histogram.is_empty();
    [places].into_iter().chain(has_histogram.then(|| plot.histogram())).collect()
}

/// The deviation that a limit allows, if that is the same for every value.
fn flat(limit: &Limit) -> Option<f64> {
    let varies = [limit.rel, limit.rtol, limit.ulp, limit.rms].iter().flatten().any(|&it| it > 0.0);
    let most = limit.abs.into_iter().chain(limit.atol).reduce(f64::max);
    most.filter(|&most| !varies && most > 0.0 && most.is_finite())
}

/// A profile's bins say "not finite" with the largest f32.
fn widened(value: f32) -> Number {
    Number(if value < f32::MAX { value.into() } else { f64::INFINITY })
}

struct Plot<'a> {
    metric: &'a Metric,
    profile: &'a Profile,
}

impl Plot<'_> {
    fn abs(&self) -> impl Iterator<Item = f64> {
        self.profile.worst_abs.iter().map(|&abs| f64::from(abs))
    }

    /// A mark in each bin that has an unmatched pair, small enough to leave the rest to be seen.
    fn specks(&self, is_a_map: bool) -> String {
        let across = self.profile.bins_across;
        let speck = |(bin, _): (usize, f64)| match is_a_map {
            true => format!("M{}.3 {}.3h.4v.4h-.4z", bin % across, bin / across),
            false => {
                let width = 100.0 / across as f64;
                format!("M{:.2} 0h{width:.2}v6h-{width:.2}z", bin as f64 * width)
            }
        };
        self.abs().enumerate().filter(|&(_, abs)| abs >= f32::MAX.into()).map(speck).collect()
    }

    /// Whether a bin holds a value that makes the metric fail.
    fn is_over(&self, bin: usize) -> bool {
        let Self { metric, profile } = self;
        metric.status.fails()
            && match profile.worst_share.get(bin) {
                Some(&share) if metric.failing > 0 => share > 1.0,
                None if metric.unmatched > 0 && metric.failing == metric.unmatched => false,
                // The series fails as a whole, or its report is from a release without shares.
                _ if metric.failing == 0 => true,
                _ => f64::from(profile.worst_abs[bin]) > flat(&metric.limit).unwrap_or(0.0),
            }
    }

    fn key(&self) -> Value {
        let mut differing = self.abs().enumerate().filter(|&(_, abs)| abs > 0.0).peekable();
        let is_empty = differing.peek().is_none();
        let (over, within): (Vec<_>, Vec<_>) = differing.partition(|&(bin, _)| self.is_over(bin));
        let fails = if self.metric.failing > 0 { "past the limit" } else { "fails as a whole" };
        json!({
            "over": (!over.is_empty()).then_some(fails),
            "within": (!within.is_empty()).then_some("passes"),
            "remark": (is_empty && self.metric.frames.is_some()).then_some("no frame differs"),
        })
    }

    fn series(&self) -> Value {
        let Self { metric, profile } = self;
        let (bins, flat) = (profile.bins_across, flat(&metric.limit));
        // Under `rel` or `ulp` each frame has a limit of its own, and only shares have one line.
        let by_share = flat.is_none()
            && metric.limit.has_room()
            && metric.frames.is_some()
            && profile.worst_share.len() == bins;
        let values = if by_share { &profile.worst_share } else { &profile.worst_abs };
        let values = || values.iter().map(|&value| f64::from(value));
        let limit = if by_share { Some(1.0) } else { flat };
        let scale = LogScale::around(values().chain(limit));
        let path = |over: bool| {
            let chosen = values().enumerate().filter(|&(bin, _)| self.is_over(bin) == over);
            bars(bins, chosen.map(|(bin, value)| (bin, scale.height(value))))
        };
        let unit = if metric.frames.is_some() { "frame" } else { "element" };
        let what = if by_share { "Share of the limit used" } else { "Absolute deviation" };
        let number = |place: u64| profile.frames.get(place as usize).copied().unwrap_or(place);
        let places = if profile.frames.is_empty() { profile.columns } else { bins as u64 };
        let hint = |(bin, &abs): (usize, &f32)| {
            let share = profile.worst_share.get(bin).filter(|_| by_share);
            let share = share.map(|&it| format!(", {} of the limit", percent(widened(it))));
            let (number, abs) = (number(bin as u64), figure(widened(abs)));
            format!("{unit} {number}: abs {abs}{}", share.unwrap_or_default())
        };
        json!({
            "kind": "series",
            "title": format!("{what} by {unit}"),
            "within": path(false),
            "over": path(true),
            "limit": limit.map(|limit| scale.depth(limit)),
            "ends": if by_share { scale.ends_as_shares() } else { scale.ends() },
            "ticks": ticks(places, |place| number(place).to_string()),
            "hints": (bins <= MOST_HINTS).then(|| hints(profile.worst_abs.iter().enumerate().map(hint))),
            "key": self.key(),
        })
    }

    fn map(&self) -> Value {
        const SHADES: usize = 4;
        let (profile, scale) = (self.profile, LogScale::around(self.abs()));
        let across = profile.bins_across;
        let shade = |(bin, abs): (usize, f64)| {
            let strength = (scale.height(abs) * SHADES as f64 / 100.0) as usize;
            (abs > 0.0).then(|| (self.is_over(bin), strength.min(SHADES - 1)))
        };
        let shades: Vec<_> = self.abs().enumerate().map(shade).collect();
        let mut paths = std::collections::BTreeMap::<_, String>::new();
        for (row, shades) in shades.chunks(across).enumerate() {
            let mut column = 0;
            for run in shades.chunk_by(PartialEq::eq) {
                if let Some(shade) = run[0] {
                    *paths.entry(shade).or_default() +=
                        &format!("M{column} {row}h{0}v1h-{0}z", run.len());
                }
                column += run.len();
            }
        }
        let patch = |((is_over, strength), path): ((bool, usize), String)| {
            // Even the least failure must stand out from all that passes.
            let (class, faintest) = if is_over { ("over", 55) } else { ("within", 15) };
            json!({"class": class, "opacity": faintest + 15 * strength, "path": path})
        };
        let [least, most] = scale.ends();
        let mut key = self.key();
        key["remark"] = format!("faint is {least}, strong is {most}").into();
        json!({
            "kind": "map",
            "title": format!("Deviations in {} rows of {}", profile.rows, profile.columns),
            "box": format!("{across} {}", profile.worst_abs.len() / across),
            "patches": Vec::from_iter(paths.into_iter().map(patch)),
            "ends": [(profile.rows - 1).to_string(), "row 0"],
            "ticks": ticks(profile.columns, |column| column.to_string()),
            "key": key,
        })
    }

    fn histogram(&self) -> Value {
        let counts = &self.profile.ulp_histogram;
        let most = counts.iter().copied().max().unwrap_or(0);
        // Logarithmic, or one wild value would vanish beside a million that are one step off.
        let height = |count: u64| 100.0 * (count as f64).ln_1p() / (most as f64).ln_1p();
        let unit = match self.metric.limit.ulp_width {
            _ if self.metric.is_integer => "distance".into(),
            Some(width) => format!("{width} ULP"),
            // Only the floats of a byte or less have no width that a rule could name.
            None => "ULP".into(),
        };
        let labels = [(0, "1"), (5, "32"), (10, "1024"), (15, "32768"), (20, "1e6"), (25, "more")];
        let label = |(bin, text): (u64, &str)| tick(bin, counts.len() as u64, text.into());
        json!({
            "kind": "histogram",
            "title": format!("Differing values by {unit}, log scale"),
            "neutral": bars(counts.len(), counts.iter().map(|&count| height(count)).enumerate()),
            "ends": ["0", figure(Number(most as f64))],
            "ticks": labels.map(label),
        })
    }
}
