//! The error of each tensor of a dump, in the order of its layers.

use serde_json::{Value, json};

use super::axes::{LogScale, bars, hints};
use crate::report::wording::one_line;
use crate::report::{Cell, Metric};

/// Beyond this, a bar is the worst of several tensors.
const MOST_BARS: usize = 1024;

pub fn of(cell: &Cell) -> Option<Value> {
    let all = Some(&cell.metrics).filter(|all| cell.is_a_dump() && all.len() > 1)?;
    // Layers differ in scale by orders of magnitude, which the share of the limit takes out.
    let by_share = all.iter().all(|metric| metric.limit.has_room() || metric.is_integer);
    let error = |metric: &Metric| if by_share { metric.share.0 } else { metric.max_abs.0 };
    all.iter().find(|metric| error(metric) > 0.0)?;
    let scale = LogScale::around(all.iter().map(error).chain(by_share.then_some(1.0)));
    let groups: Vec<_> = all.chunks(all.len().div_ceil(MOST_BARS)).collect();
    let [within, over] = [false, true].map(|fails| {
        let height = |group: &[Metric]| {
            let chosen = group.iter().filter(|metric| metric.status.fails() == fails);
            chosen.map(|metric| scale.height(error(metric))).fold(0.0, f64::max)
        };
        bars(groups.len(), groups.iter().map(|group| height(group)).enumerate())
    });
    let name = |group: &&[Metric]| {
        let worst = group.iter().max_by(|a, b| a.severity(b));
        worst.map(|metric| one_line(&metric.name)).unwrap_or_default()
    };
    let what = if by_share { "share of the limit used" } else { "largest absolute deviation" };
    Some(json!({
        "kind": "layers",
        "title": format!("Error by layer: the {what} in each of {} tensors", all.len()),
        "key": {
            "within": (!within.is_empty()).then_some("passes"),
            "over": (!over.is_empty()).then_some("fails"),
        },
        "within": within,
        "over": over,
        "limit": by_share.then(|| scale.depth(1.0)),
        "ends": if by_share { scale.ends_as_shares() } else { scale.ends() },
        "span": [one_line(&all.first()?.name), one_line(&all.last()?.name)],
        "hints": hints(groups.iter().map(name)),
    }))
}
