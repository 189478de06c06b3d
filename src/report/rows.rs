//! The table's content, which the terminal and Markdown lay out in their own ways.

use indexmap::IndexMap;

use super::wording::{figure, limit, percent, ulp};
use super::{Cell, Metric, Report, Status, measures};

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

/// The header and the rows, less any column that is empty throughout.
pub fn rows(report: &Report, grouping: Grouping) -> Vec<Vec<String>> {
    let mut rows = vec![HEADER.map(String::from)];
    match grouping {
        Grouping::Feature => {
            let mut groups = IndexMap::<_, IndexMap<_, Vec<&Cell>>>::new();
            for cell in &report.cells {
                groups.entry(&cell.feature).or_default().entry(cell.pair()).or_default().push(cell);
            }
            // The parts that checks found come before the wholes.
            let is_part = |cell: &Cell| cell.within.is_some() && cell.feature.contains('.');
            groups.sort_by_key(|_, pairs| !is_part(pairs[0][0]));
            let names_cases = report.cells.iter().any(|cell| cell.case != report.cells[0].case);
            let groups = groups.values().flat_map(IndexMap::values);
            rows.extend(groups.map(|cells| of_cells(cells, names_cases)));
        }
        Grouping::Metric => rows.extend(report.cells.iter().flat_map(of_metrics)),
    }
    let used: Vec<_> = (0..HEADER.len())
        .filter(|&column| rows[1..].iter().any(|row| !row[column].is_empty()))
        .collect();
    rows.iter().map(|row| used.iter().map(|&column| row[column].clone()).collect()).collect()
}

fn of_cells(cells: &[&Cell], names_cases: bool) -> [String; 10] {
    let worst_status = cells.iter().map(|cell| cell.status).max().unwrap_or_default();
    let skipped = cells.iter().filter(|cell| cell.status == Status::Skip).count();
    let verdict = match worst_status {
        Status::Skip if skipped < cells.len() => format!("OK, {skipped} SKIP"),
        status => status.to_string(),
    };
    let judged = || cells.iter().flat_map(|&cell| cell.metrics.iter().map(move |m| (cell, m)));
    // The figures of what did run would read as those of the ERROR.
    let speaks_for_all = |(_, worst): &(_, &Metric)| {
        worst.compared > 0 && (worst_status != Status::Error || worst.status.fails())
    };
    let worst = judged().filter(speaks_for_all).max_by(|a, b| a.1.severity(b.1));
    let Some((cell, worst)) = worst else {
        return bare(cells[0], &cells[0].feature, verdict);
    };
    let mut row = of_metric(cell, &cell.feature, worst, verdict);
    // The largest deviations need not be in the metric that uses most of its limit.
    let largest = |of: fn(&Metric) -> f64| {
        judged().map(|(_, m)| m).max_by(|a, b| of(a).total_cmp(&of(b))).unwrap_or(worst)
    };
    row[2] = figure(largest(|metric| metric.max_abs.0).max_abs);
    let furthest = largest(|metric| metric.max_ulp.0);
    row[3] = ulp(furthest, furthest.max_ulp);
    if let Some(at) = &worst.worst {
        // With one model, its name would only make every row of ops longer.
        let case = if names_cases || cell.within.is_none() {
            format!("{}, ", cell.case)
        } else {
            String::new()
        };
        row[4] = format!("{case}{}, {}", at.metric, at.at);
    }
    row
}

fn of_metrics(cell: &Cell) -> Vec<[String; 10]> {
    let label = |name: &str| match name == cell.feature {
        true => cell.feature.clone(),
        false => format!("{}: {name}", cell.feature),
    };
    let row = |metric: &Metric| match metric.compared {
        0 => bare(cell, &label(&metric.name), "unverified".into()),
        _ => of_metric(cell, &label(&metric.name), metric, metric.status.to_string()),
    };
    let mut rows: Vec<_> = cell.metrics.iter().map(row).collect();
    rows.extend(cell.errors.keys().map(|name| bare(cell, &label(name), cell.status.to_string())));
    // A crash is the cell's verdict, and no metric's.
    if cell.errors.is_empty()
        && cell.worst_metric().is_none_or(|metric| metric.status != cell.status)
    {
        rows.push(bare(cell, &cell.feature, cell.status.to_string()));
    }
    rows
}

fn of_metric(cell: &Cell, label: &str, metric: &Metric, verdict: String) -> [String; 10] {
    [
        label.into(),
        cell.pair(),
        figure(metric.max_abs),
        ulp(metric, metric.max_ulp),
        metric.worst.as_ref().map_or("-".into(), |worst| worst.at.clone()),
        measures::in_short(metric),
        limit(metric),
        metric.rule.clone(),
        percent(metric.share),
        verdict,
    ]
}

fn bare(cell: &Cell, label: &str, verdict: String) -> [String; 10] {
    let mut row: [String; 10] = Default::default();
    (row[0], row[1], row[9]) = (label.into(), cell.pair(), verdict);
    row
}
