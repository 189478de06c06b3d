//! Nodes in words.

use crate::findings::{Against, Drift, Measured, Overrun, Row, Tie};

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

/// The files that show a fault, as a shell takes their paths, and the command that replays it.
pub struct Kept {
    pub files: Vec<String>,
    pub replay: String,
}

pub fn ties(ties: &[Tie]) -> String {
    let one = |Tie { token, layer, experts: [taken, other], scores: [high, low] }: &Tie| {
        let layer = layer.map(|layer| format!(" in layer {layer}")).unwrap_or_default();
        format!(
            "token {token}{layer} scores {high:.6} for expert {taken} and {low:.6} for expert {other}"
        )
    };
    let more = (ties.len() > 2).then(|| format!("{} more are alike", ties.len() - 2));
    let all = Vec::from_iter(ties.iter().take(2).map(one).chain(more)).join(", and ");
    format!(
        "a router's near-tie fell the other way, and with the same experts the two agree: {all}"
    )
}

/// For runs that are further apart than their noise allows.
pub fn drift(drift: &Drift) -> String {
    let Drift { rows, row, distance, noise, .. } = *drift;
    let (count, first) = (drift.failing.len(), drift.failing.first().unwrap_or(&row));
    let how = match distance < f64::MAX {
        true => {
            format!("is off by {distance:.1e} of its size, and rounding moves it by {noise:.1e}")
        }
        false => "is not finite".into(),
    };
    format!("{count} of {rows} tokens differ, from token {first} on; token {row} {how}")
}

/// Describes a row's first wrong node.
pub fn divergence(
    row: &Row,
    first: &Measured,
    kept: Option<&Kept>,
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
    if node.fused_with.is_empty() && row.against == Against::Unfused {
        lines.push(
            "  it is right alone, and was wrong among the other nodes; it may race with one".into(),
        );
    } else if !node.fused_with.is_empty() {
        lines.push(format!(
            "  it is right alone, and wrong when fused with `{}`",
            node.fused_with.join("`, `")
        ));
    }
    lines.push(format!("  result {}", node.result));
    lines.extend(node.sources.iter().map(|source| format!("  source {source}")));
    let (share, nmse) = (percent(first.share), figure(first.nmse));
    let verdict = match row.against {
        _ if first.share == f64::MAX => "a fault, not rounding".into(),
        Against::F64 => format!("a fault, not rounding: {share} of the bound for {arithmetic}"),
        Against::Unfused => format!("a fault, not rounding: {share} of the bounds of its nodes"),
        _ => format!("{share} of the limit, {arithmetic}"),
    };
    if let Some(Overrun { is_past_the_end, reach }) = first.overrun {
        let side = if is_past_the_end { "past the end" } else { "before the start" };
        lines.push(format!("  it writes outside its result, up to {reach} bytes {side}"));
    } else {
        lines.push(match first.outside_within {
            Some([low, high]) => format!(
                "  {verdict}; NMSE {nmse}; {outside} of {compared} values are outside it, all from {low:?} to {high:?}"
            ),
            None => format!("  {verdict}; NMSE {nmse}; no one value is outside it, but all together are"),
        });
        let allowed = figure(first.bound);
        lines.push(format!(
            "  worst at {at:?}: {found:e} for {expected:e}, where {allowed} is allowed"
        ));
    }
    if let Some((reproducer, Kept { files, replay })) = row.reproducer.as_ref().zip(kept) {
        lines.push(match reproducer.fails_alone {
            true => format!(
                "  its inputs are in {}, cut to a result of {:?}",
                files[0], reproducer.shape
            ),
            false => {
                format!("  its inputs are in {}, but outside the model it did not fail", files[0])
            }
        });
        lines.extend(files.get(1).map(|file| format!("  {file} shows it with nothing but ggml")));
        let on_its_shapes =
            |file| format!("  its shapes, with random values: test-backend-ops --test-file {file}");
        lines.extend(files.get(2).map(on_its_shapes));
        lines.push(format!("replay: {replay}"));
    }
    lines
}
