//! Nodes in words.

use crate::findings::{Against, Measured, Row};

/// How the report writes numbers.
pub struct Numbers {
    pub figure: fn(f64) -> String,
    /// Of a share of a bound.
    pub percent: fn(f64) -> String,
}

/// Where in its node the worst value is.
pub fn place(measured: &Measured) -> String {
    let layer = measured.node.layer.map(|layer| format!("layer {layer}, ")).unwrap_or_default();
    // Axes that have no length say nothing.
    let rank = measured.node.result.shape.iter().rposition(|&size| size > 1).unwrap_or(0) + 1;
    format!("{layer}{:?}", &measured.at[..rank])
}

/// Describes a row's first wrong node. `kept` is the reproducer's path and its replay command.
pub fn divergence(
    row: &Row,
    first: &Measured,
    kept: Option<&[String; 2]>,
    numbers: &Numbers,
) -> Vec<String> {
    let Numbers { figure, percent } = numbers;
    let Measured { node, arithmetic, outside, compared, at, .. } = first;
    let [expected, found] = first.values.map(f64::from_bits);
    let mut lines = vec![format!(
        "{} of {} node{} wrong; the first is {node}, in graph {} of the run",
        row.failing_nodes,
        row.nodes,
        if row.nodes == 1 { "" } else { "s" },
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
    let (share, nmse) = (percent(first.share), figure(first.nmse));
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
    let allowed = figure(first.bound);
    lines
        .push(format!("  worst at {at:?}: {found:e} for {expected:e}, where {allowed} is allowed"));
    if let Some((reproducer, [file, command])) = row.reproducer.as_ref().zip(kept) {
        lines.push(match reproducer.fails_alone {
            true => {
                format!("  its inputs are in {file}, cut to a result of {:?}", reproducer.shape)
            }
            false => format!("  its inputs are in {file}, but outside the model it did not fail"),
        });
        lines.push(format!("replay: {command}"));
    }
    lines
}
