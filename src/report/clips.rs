//! What became of each clip, where there are several.

use indexmap::IndexMap;

use super::rows::verdict;
use super::wording::{change, figure};
use super::{Cell, Metric, Number, Report};

const HEADER: [&str; 7] =
    ["clip", "frames", "max abs", "score", "pooled mean", "change", "verdict"];

/// The header and a row for each clip, the worst first; nothing unless there are several.
pub fn rows(report: &Report) -> Vec<Vec<String>> {
    let mut cases = IndexMap::<_, Vec<&Cell>>::new();
    report.cells.iter().for_each(|cell| cases.entry(&cell.id.case).or_default().push(cell));
    cases.retain(|_, cells| cells.iter().any(|cell| cell.frames() > 0));
    if cases.len() < 2 || report.about.seed.is_some() {
        return Vec::new();
    }
    let worst = |cells: &[&Cell]| cells.iter().map(|it| it.status()).filter(|it| it.fails()).max();
    cases.sort_by_cached_key(|_, cells| std::cmp::Reverse(worst(cells)));
    let rows = cases.values().map(|cells| row(cells));
    [HEADER.map(String::from).to_vec()].into_iter().chain(rows).collect()
}

fn row(cells: &[&Cell]) -> Vec<String> {
    let metrics = || cells.iter().flat_map(|cell| cell.metrics.iter().map(move |it| (*cell, it)));
    let frames = cells.iter().map(|cell| cell.frames()).max().unwrap_or(0);
    let max_abs = metrics().map(|(_, metric)| metric.max_abs.0).fold(0.0, f64::max);
    // A model's score is the one that people quote. With none, it is the one that moved most.
    let rank = |(cell, metric, [a, b]): &(&Cell, &Metric, [Number; 2])| {
        (cell.family == "vmaf" && metric.name == "vmaf", (b.0 - a.0).abs().to_bits())
    };
    let means = metrics().filter_map(|(cell, it)| Some((cell, it, it.pooled?.mean?)));
    let score = means
        .rev()
        .max_by_key(rank)
        .map(|(_, metric, [a, b])| [metric.name.clone(), format!("{:.6}", a.0), change([a, b])]);
    let [name, mean, moved] = score.unwrap_or_default();
    let (clip, max_abs) = (cells[0].id.case.clone(), figure(Number(max_abs)));
    vec![clip, frames.to_string(), max_abs, name, mean, moved, verdict(cells)]
}
