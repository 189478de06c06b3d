//! Nodes in words.

use ulpgate_formats::gguf::graph::{Against, Measured, Row};

use crate::report::wording::{counted, figure, percent};
use crate::report::{Divergence, Number};

pub fn place(measured: &Measured) -> String {
    let layer = measured.node.layer.map(|layer| format!("layer {layer}, ")).unwrap_or_default();
    // Axes that have no length say nothing.
    let rank = measured.node.result.shape.iter().rposition(|&size| size > 1).unwrap_or(0) + 1;
    format!("{layer}{:?}", &measured.at[..rank])
}

/// `kept` is the reproducer's path and the command that replays it.
pub fn divergence(row: &Row, first: &Measured, kept: Option<[String; 2]>) -> Divergence {
    let Measured { node, arithmetic, outside, compared, at, .. } = first;
    let [expected, found] = first.values.map(f64::from_bits);
    let mut lines = vec![format!(
        "{} of {} wrong; the first is {node}, in graph {} of the run",
        row.failing_nodes,
        counted(row.nodes as usize, "node"),
        node.place.0 + 1
    )];
    if !node.fused_with.is_empty() {
        lines.push(format!(
            "  it is right alone, and wrong when fused with `{}`",
            node.fused_with.join("`, `")
        ));
    }
    lines.push(format!("  result {}", node.result));
    lines.extend(node.sources.iter().map(|source| format!("  source {source}")));
    let (share, nmse) = (percent(Number(first.share)), figure(Number(first.nmse)));
    let verdict = match row.against {
        Against::F64 => format!("a fault, not rounding: {share} of the bound for {arithmetic}"),
        _ => format!("{share} of the limit, {arithmetic}"),
    };
    lines.push(match first.outside_within {
        Some([low, high]) => format!(
            "  {verdict}; NMSE {nmse}; {outside} of {compared} values are outside it, all from {low:?} to {high:?}"
        ),
        None => format!("  {verdict}; NMSE {nmse}; no one value is outside it, but all together are"),
    });
    let allowed = figure(Number(first.bound));
    lines
        .push(format!("  worst at {at:?}: {found:e} for {expected:e}, where {allowed} is allowed"));
    if let Some((reproducer, [file, command])) = row.reproducer.as_ref().zip(kept.as_ref()) {
        lines.push(match reproducer.fails_alone {
            true => {
                format!("  its inputs are in {file}, cut to a result of {:?}", reproducer.shape)
            }
            false => format!("  its inputs are in {file}, but outside the model it did not fail"),
        });
        lines.push(format!("replay: {command}"));
    }
    let [reproducer, replay] = kept.map_or([None, None], |kept| kept.map(Some));
    Divergence { node: node.clone(), reproducer, replay, lines }
}
