//! A graph's errors by op and layer.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::report::Graph;
use crate::report::wording::{one_line, percent};

/// More labels than this do not fit a phone.
const MOST_LABELS: usize = 6;

pub fn of(graph: &Graph) -> Value {
    let layers: BTreeSet<_> = graph.ops.iter().flat_map(|op| &op.layers).map(|it| it.0).collect();
    let name =
        |layer: Option<u32>| layer.map_or("outside the layers".into(), |n| format!("layer {n}"));
    let row = |(place, op): (usize, &crate::report::GraphOp)| {
        let square = |&layer: &Option<u32>| {
            let &(_, share) = op.layers.iter().find(|it| it.0 == layer)?;
            let class = match share.0 {
                ..=0.0 => "none",
                ..=0.5 => "low",
                ..=1.0 => "high",
                _ => "fail",
            };
            let hint = format!("{}, {}: {} of its bound", op.name, name(layer), percent(share));
            let is_first = graph.first_wrong == (place, layer);
            Some(json!({"class": class, "hint": one_line(&hint), "is_first": is_first}))
        };
        let worst = op.layers.iter().map(|it| it.1).max_by(|a, b| a.0.total_cmp(&b.0));
        json!({
            "name": one_line(&op.name),
            "used": worst.map(percent),
            "squares": Vec::from_iter(layers.iter().map(square)),
        })
    };
    let every = layers.len().div_ceil(MOST_LABELS).max(1) as u32;
    let label = |layer: &Option<u32>| layer.filter(|layer| layer % every == 0);
    json!({
        "layers": Vec::from_iter(layers.iter().map(label)),
        "has_others": layers.contains(&None),
        "rows": Vec::from_iter(graph.ops.iter().enumerate().map(row)),
    })
}
