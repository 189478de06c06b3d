//! Scales, ticks and bars in a 100 by 100 box, which the page stretches.

use serde_json::{Value, json};

/// Whole decades around all that a plot shows.
pub struct LogScale {
    least: i32,
    most: i32,
}

impl LogScale {
    /// Zero has no bar, and what is not finite has a full one, so neither sets the scale.
    pub fn around(values: impl Iterator<Item = f64>) -> Self {
        let drawable = values.filter(|&value| value > 0.0 && value < f64::from(f32::MAX));
        let span =
            drawable.map(f64::log10).map(|at| (at, at)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (least, most) = span.unwrap_or((0.0, 0.0));
        Self { least: (least - 0.2).floor() as i32, most: (most + 0.1).ceil() as i32 }
    }

    /// From 0 to 100.
    pub fn height(&self, value: f64) -> f64 {
        let decades = value.log10() - f64::from(self.least);
        (100.0 * decades / f64::from(self.most - self.least)).clamp(0.0, 100.0)
    }

    /// How far below the top a line at `value` runs.
    pub fn depth(&self, value: f64) -> String {
        format!("{:.1}", 100.0 - self.height(value))
    }

    pub fn ends(&self) -> [String; 2] {
        [self.least, self.most].map(|decade| format!("1e{decade}"))
    }

    /// The ends of a scale of shares of a limit.
    pub fn ends_as_shares(&self) -> [String; 2] {
        [self.least, self.most].map(|decade| match decade {
            ..-4 => format!("1e{}%", decade + 2),
            -4 => "0.01%".into(),
            -3 => "0.1%".into(),
            -2..=0 => format!("{}%", 10u32.pow((decade + 2) as u32)),
            1..=3 => format!("{}x", 10u32.pow(decade as u32)),
            _ => format!("1e{decade}x"),
        })
    }
}

/// One path of all the bars, each from its bin and height.
pub fn bars(bins: usize, heights: impl Iterator<Item = (usize, f64)>) -> String {
    const WIDEST: f64 = 10.0;
    let step = 100.0 / bins as f64;
    let width = if bins > 100 { step } else { (0.8 * step).min(WIDEST) };
    let bar = |(bin, height): (usize, f64)| {
        let left = (bin as f64 + 0.5) * step - width / 2.0;
        format!("M{left:.2} 100v-{height:.1}h{width:.2}V100z")
    };
    heights.filter(|&(_, height)| height > 0.0).map(bar).collect()
}

/// Labels under a few round places of `count`, far enough apart for a phone.
pub fn ticks(count: u64, label: impl Fn(u64) -> String) -> Vec<Value> {
    let most = match label(count - 1).len() {
        ..=2 => 12,
        3..=5 => 6,
        _ => 3,
    };
    let mut steps = (0..19).flat_map(|decade| [1, 2, 5].map(|step| step * 10u64.pow(decade)));
    let step = steps.find(|&step| count.div_ceil(step) <= most).unwrap_or(count);
    let places = (0..count.div_ceil(step)).map(|tick| tick * step);
    places.map(|place| tick(place, count, label(place))).collect()
}

pub fn tick(place: u64, count: u64, text: String) -> Value {
    json!({"left": format!("{:.1}", 100.0 * (place as f64 + 0.5) / count as f64), "text": text})
}

/// What the pointer shows over each of a plot's equal strips.
pub fn hints(texts: impl ExactSizeIterator<Item = String>) -> Value {
    let width = 100.0 / texts.len() as f64;
    let strip =
        |(place, text)| json!({"left": format!("{:.2}", place as f64 * width), "text": text});
    json!({"width": format!("{width:.2}"), "strips": Vec::from_iter(texts.enumerate().map(strip))})
}
