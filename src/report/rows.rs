//! The table's content, which the terminal and Markdown lay out in their own ways.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::IndexMap;
use ulpgate_formats::tensor::NAMELESS;

use super::wording::{figure, limit, percent, ulp};
use super::{Cell, Metric, Report, Status, measures};
use crate::case::MODEL_FAMILY;
use crate::report::MetricKind;

/// What a row stands for, besides its pair of backends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// An extractor or operation over all cases.
    Feature,
    Metric,
}

const HEADER: [&str; 10] = [
    "feature", "backends", "max abs", "max ULP", "where", "measured", "limit", "rule", "used",
    "verdict",
];

/// A brief table of more rows than this keeps only the worst.
const MOST_ROWS: usize = 80;
const WORST_ROWS: usize = 20;

#[derive(Clone)]
struct Row {
    texts: [String; 10],
    rank: Rank,
    is_spotless: bool,
}

/// Its verdict, and the bits of its share and deviation, which sort as they do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank(Status, u64, u64);

/// The header and the rows, less any column that is empty throughout.
pub fn rows(report: &Report, grouping: Grouping) -> Vec<Vec<String>> {
    let rows = match grouping {
        Grouping::Feature => {
            let mut groups = IndexMap::<_, IndexMap<_, Vec<&Cell>>>::new();
            for cell in parts_first(report) {
                groups
                    .entry(&cell.id.feature)
                    .or_default()
                    .entry(cell.id.sides.to_string())
                    .or_default()
                    .push(cell);
            }
            let (groups, several) = (groups.values().flat_map(IndexMap::values), has_cases(report));
            let row = |cells: &Vec<&Cell>| of_cells(cells, &cells[0].id.feature, several);
            groups.map(row).collect()
        }
        Grouping::Metric => report.cells.iter().flat_map(of_metrics).collect(),
    };
    laid_out(rows)
}

/// The same with one row for an extractor, an operation or a metric: the worst of all its options,
/// cases and pairs of backends. Also returns how many rows are left out of a long table.
pub fn brief(report: &Report, grouping: Grouping) -> (Vec<Vec<String>>, usize) {
    let mut rows: Vec<Row> = match grouping {
        Grouping::Feature => {
            let mut groups = IndexMap::<_, Vec<&Cell>>::new();
            for cell in parts_first(report) {
                let name = if cell.id.within.is_some() { &cell.id.feature } else { &cell.family };
                groups.entry(name).or_default().push(cell);
            }
            let several = has_cases(report);
            groups.iter().map(|(name, cells)| of_cells(cells, name, several)).collect()
        }
        Grouping::Metric => {
            let mut worst = IndexMap::<_, Row>::new();
            for row in report.cells.iter().flat_map(without_a_models_sound_inputs) {
                let known = worst.entry(row.texts[0].clone()).or_insert_with(|| row.clone());
                if row.rank > known.rank {
                    *known = row;
                }
            }
            worst.into_values().collect()
        }
    };
    // Where nothing differs, no pair and no place is the worst.
    for row in rows.iter_mut().filter(|row| row.is_spotless) {
        [1, 4].into_iter().for_each(|column| row.texts[column].clear());
    }
    if report
        .cells
        .iter()
        .all(|cell| cell.id.sides.to_string() == report.cells[0].id.sides.to_string())
    {
        rows.iter_mut().for_each(|row| row.texts[1].clear());
    }
    let all = rows.len();
    if all > MOST_ROWS {
        let mut by_rank: Vec<_> = (0..all).collect();
        by_rank.sort_by_key(|&place| Reverse(rows[place].rank));
        let first_failure = rows.iter().position(|row| row.rank.0.fails());
        let kept: BTreeSet<_> = by_rank.into_iter().take(WORST_ROWS).chain(first_failure).collect();
        rows = kept.into_iter().map(|place| rows[place].clone()).collect();
    }
    let left_out = all - rows.len();
    (laid_out(rows), left_out)
}

fn laid_out(rows: Vec<Row>) -> Vec<Vec<String>> {
    let rows = rows.into_iter().map(|row| row.texts.to_vec());
    without_empty_columns([HEADER.map(String::from).to_vec()].into_iter().chain(rows).collect())
}

pub fn without_empty_columns(rows: Vec<Vec<String>>) -> Vec<Vec<String>> {
    let used: Vec<_> = (0..rows.first().map_or(0, Vec::len))
        .filter(|&column| rows[1..].iter().any(|row| !row[column].is_empty()))
        .collect();
    rows.iter().map(|row| used.iter().map(|&column| row[column].clone()).collect()).collect()
}

/// The parts that checks found come before the wholes.
fn parts_first(report: &Report) -> Vec<&Cell> {
    let mut cells: Vec<_> = report.cells.iter().collect();
    cells.sort_by_key(|cell| !(cell.id.within.is_some() && cell.id.feature.contains('.')));
    cells
}

fn has_cases(report: &Report) -> bool {
    report.cells.iter().any(|cell| cell.id.case != report.cells[0].id.case)
}

/// The worst of the cells' verdicts, where a SKIP hides no result.
pub fn verdict(cells: &[&Cell]) -> String {
    let count = |status| cells.iter().filter(|cell| cell.status() == status).count();
    match cells.iter().map(|cell| cell.status()).max().unwrap_or_default() {
        Status::Skip if count(Status::Ok) > 0 => format!("OK, {} SKIP", count(Status::Skip)),
        Status::Error if count(Status::Fail) > 0 => "ERROR, FAIL".into(),
        status => status.to_string(),
    }
}

fn of_cells(cells: &[&Cell], label: &str, names_cases: bool) -> Row {
    let worst_cell = cells.iter().rev().max_by_key(|cell| cell.status()).unwrap_or(&cells[0]);
    let (worst_status, verdict) = (worst_cell.status(), verdict(cells));
    let judged = || cells.iter().flat_map(|&cell| cell.metrics.iter().map(move |m| (cell, m)));
    // The figures of what did run would read as those of the ERROR.
    let speaks_for_all = |(_, worst): &(_, &Metric)| {
        worst.compared > 0 && (worst_status != Status::Error || worst.status.fails())
    };
    let worst = judged().filter(speaks_for_all).max_by(|a, b| a.1.severity(b.1));
    let Some((cell, worst)) = worst else {
        return bare(worst_cell, label, verdict);
    };
    let mut row = of_metric(cell, label, worst, verdict);
    row.rank.0 = worst_status;
    // The largest deviations need not be in the metric that uses most of its limit.
    let largest = |of: fn(&Metric) -> f64| {
        judged().map(|(_, m)| m).max_by(|a, b| of(a).total_cmp(&of(b))).unwrap_or(worst)
    };
    row.texts[2] = figure(largest(|metric| metric.max_abs.0).max_abs);
    let furthest = largest(|metric| metric.max_ulp.0);
    row.texts[3] = ulp(furthest, furthest.max_ulp);
    if let Some(at) = &worst.worst {
        let case = names_cases.then_some(&*cell.id.case);
        let metric = (at.metric != label).then_some(&*at.metric);
        row.texts[4] = Vec::from_iter(case.into_iter().chain(metric).chain([&*at.at])).join(", ");
    }
    row
}

/// A model's cell also holds each metric that its score is made of.
fn without_a_models_sound_inputs(cell: &Cell) -> impl Iterator<Item = Row> {
    let has_a_score =
        cell.family == MODEL_FAMILY && cell.metrics.iter().any(|it| it.name == "vmaf");
    let is_kept = move |(place, row): &(usize, Row)| {
        !(has_a_score && row.is_spotless) || cell.metrics[*place].name == "vmaf"
    };
    of_metrics(cell).into_iter().enumerate().filter(is_kept).map(|(_, row)| row)
}

fn of_metrics(cell: &Cell) -> Vec<Row> {
    let is_the_whole_case = cell.id.feature == cell.id.case
        && cell.metrics.iter().all(|it| it.kind() == MetricKind::Tensor);
    let label =
        |name: &str| match name == cell.id.feature || (is_the_whole_case && name != NAMELESS) {
            true => name.to_owned(),
            false => format!("{}: {name}", cell.id.feature),
        };
    let row = |metric: &Metric| match metric.compared {
        0 => bare(cell, &label(&metric.name), "unverified".into()),
        _ => of_metric(cell, &label(&metric.name), metric, metric.status.to_string()),
    };
    let mut rows: Vec<_> = cell.metrics.iter().map(row).collect();
    rows.extend(
        cell.unjudged.errors.keys().map(|name| bare(cell, &label(name), cell.status().to_string())),
    );
    // A crash is the cell's verdict, and no metric's.
    if cell.unjudged.errors.is_empty()
        && cell.worst_metric().is_none_or(|metric| metric.status != cell.status())
    {
        rows.push(bare(cell, &cell.id.feature, cell.status().to_string()));
    }
    rows
}

fn of_metric(cell: &Cell, label: &str, metric: &Metric, verdict: String) -> Row {
    let texts = [
        label.into(),
        cell.id.sides.to_string(),
        figure(metric.max_abs),
        ulp(metric, metric.max_ulp),
        metric.worst.as_ref().map_or("-".into(), |worst| worst.at.clone()),
        measures::in_short(metric),
        limit(metric),
        metric.rule.clone(),
        percent(metric.share),
        verdict,
    ];
    let [share, abs] = [metric.share, metric.max_abs].map(|it| it.0.abs().to_bits());
    let rank = Rank(metric.status, share, abs);
    Row { texts, rank, is_spotless: metric.differing == 0 && !metric.status.fails() }
}

fn bare(cell: &Cell, label: &str, verdict: String) -> Row {
    let mut texts: [String; 10] = Default::default();
    (texts[0], texts[1], texts[9]) = (label.into(), cell.id.sides.to_string(), verdict);
    Row { texts, rank: Rank(cell.status(), 0, 0), is_spotless: false }
}
