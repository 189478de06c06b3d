//! The error of each tensor of a dump, in the order of its layers.

use serde_json::{Value, json};

use super::plots::{LogScale, bars};
use crate::report::wording::{first_divergence, one_line};
use crate::report::{Cell, Metric};

/// Beyond this, a bar is the worst of several tensors.
const MOST_BARS: usize = 1024;

pub fn of(cell: &Cell) -> Option<Value> {
    let all = Some(&cell.metrics).filter(|_| cell.is_a_dump())?;
    // Layers differ in scale by orders of magnitude, which the share of the limit takes out.
    let by_share = all.iter().all(|metric| metric.limit.has_room() || metric.is_integer);
    let error = |metric: &Metric| if by_share { metric.share.0 } else { metric.max_abs.0 };
    let drawable = all.iter().map(error).filter(|error| *error > 0.0 && error.is_finite());
    let scale = LogScale::around(drawable.chain(by_share.then_some(1.0)));
    let groups: Vec<_> = all.chunks(all.len().div_ceil(MOST_BARS)).collect();
    let path = |fails: bool| {
        let height = |group: &[Metric]| {
            let chosen = group.iter().filter(|metric| metric.status.fails() == fails);
            chosen.map(|metric| scale.height(error(metric))).fold(0.0, f64::max)
        };
        bars(groups.len(), groups.iter().map(|group| height(group)).enumerate())
    };
    let width = 100.0 / groups.len() as f64;
    let label = |(place, group): (usize, &&[Metric])| {
        let worst = group.iter().max_by(|a, b| a.severity(b))?;
        let left = format!("{:.2}", place as f64 * width);
        Some(json!({"left": left, "name": one_line(&worst.name)}))
    };
    let what = if by_share { "share of the limit used" } else { "largest absolute deviation" };
    let (first, last) = (&all.first()?.name, &all.last()?.name);
    Some(json!({
        "title": "Error by layer",
        "caption": one_line(&first_divergence(cell).unwrap_or_default()),
        "is_wide": true,
        "series": {
            "within": path(false),
            "over": path(true),
            "limit": by_share.then(|| 100.0 - scale.height(1.0)),
            "ends": scale.ends(),
            "axis": one_line(&format!("{what} in {} tensors, from {first} to {last}", all.len())),
            "label_width": format!("{width:.2}"),
            "labels": groups.iter().enumerate().filter_map(label).collect::<Vec<_>>(),
        },
    }))
}
