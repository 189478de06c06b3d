//! The report as one page that needs no network and runs no script.

mod layers;
mod plots;

use std::io::Write;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::wording::{self, figure, one_line, percent, plain};
use super::{Cell, Metric, Report, Status, measures};

/// Bounds the page, however much a broken engine gets wrong. Later cells keep their text.
const MOST_PLOTTED_CELLS: usize = 40;
const MOST_PLOTS_A_CELL: usize = 4;

pub fn write(out: &mut dyn Write, report: &Report) -> Result<()> {
    let differs = |cell: &&Cell| {
        !cell.status.fails() && cell.metrics.iter().any(|metric| metric.worst.is_some())
    };
    let mut passing: Vec<_> = report.cells.iter().filter(differs).collect();
    passing.sort_by(|a, b| share_of(b).total_cmp(&share_of(a)));
    let shown: Vec<_> = report.failures().chain(passing).collect();
    let anchors: IndexSet<_> = shown.iter().map(|cell| cell.name()).collect();
    let card = |(place, cell): (usize, &&Cell)| card(cell, &anchors, place < MOST_PLOTTED_CELLS);
    let mut failures: Vec<_> = shown.iter().enumerate().map(card).collect();
    let passing = failures.split_off(report.failures().count());
    let lines = |texts: &[String]| texts.iter().map(|text| one_line(text)).collect::<Vec<_>>();
    let page = json!({
        "passed": report.passed,
        "summary": wording::summary(report),
        "warnings": lines(&report.warnings),
        "failures": failures,
        "matrix": matrix(report, &anchors),
        "passing": passing,
        "notes": lines(&wording::notes(report)),
        "backends": report.backends,
        "origin": format!("ulpgate {} on {}", report.ulpgate_version, report.platform),
    });
    let mut templates = Environment::new();
    // The name's ending turns escaping on.
    templates.add_template("page.html", include_str!("page.html"))?;
    // Escaping leaves control characters alone.
    Ok(out
        .write_all(plain(&templates.get_template("page.html")?.render(Serde(page))?).as_bytes())?)
}

fn share_of(cell: &Cell) -> f64 {
    cell.worst_metric().map_or(0.0, |metric| metric.share.0)
}

fn card(cell: &Cell, anchors: &IndexSet<String>, with_plots: bool) -> Value {
    let mut metrics: Vec<&Metric> = cell.metrics.iter().filter(|_| with_plots).collect();
    let is_first = |metric: &Metric| cell.first_divergence.as_ref() == Some(&metric.name);
    metrics.sort_by(|a, b| is_first(b).cmp(&is_first(a)).then(b.severity(a)));
    let of_metrics = metrics.into_iter().filter_map(plots::of).take(MOST_PLOTS_A_CELL);
    let plots: Vec<_> =
        with_plots.then(|| layers::of(cell)).flatten().into_iter().chain(of_metrics).collect();
    let commands = cell.reproduce.iter().chain(&cell.engine_commands);
    json!({
        "anchor": anchors.get_index_of(&cell.name()),
        "status": cell.status,
        "name": one_line(&cell.name()),
        "lines": wording::explanation(cell).iter().map(|line| one_line(line)).collect::<Vec<_>>(),
        "output": cell.engine_output.as_deref().map(plain),
        "commands": commands.map(|command| plain(command)).collect::<Vec<_>>(),
        "plots": plots,
    })
}

/// A row for each feature and a column for each pair, holding the worst cell of all cases.
fn matrix(report: &Report, anchors: &IndexSet<String>) -> Value {
    // A twin's side says how it differs, which would give each kind of twin a column.
    let column = |cell: &Cell| match cell.is_of_twins {
        true => format!("twins on {}", cell.backend_b),
        false => cell.pair(),
    };
    let pairs: IndexSet<_> = report.cells.iter().map(column).collect();
    let mut rows = IndexMap::<&str, Vec<Option<&Cell>>>::new();
    for cell in &report.cells {
        let row = rows.entry(&cell.feature).or_insert_with(|| vec![None; pairs.len()]);
        let worst = &mut row[pairs.get_index_of(&column(cell)).unwrap_or(0)];
        if worst.is_none_or(|worst| (cell.status, share_of(cell)) > (worst.status, share_of(worst)))
        {
            *worst = Some(cell);
        }
    }
    let row = |(feature, cells): (&str, Vec<Option<&Cell>>)| {
        let squares: Vec<_> =
            cells.into_iter().map(|cell| cell.map(|c| square(c, anchors))).collect();
        json!({"feature": one_line(feature), "squares": squares})
    };
    let pairs: Vec<_> = pairs.iter().map(|pair| one_line(pair)).collect();
    json!({"pairs": pairs, "rows": rows.into_iter().map(row).collect::<Vec<_>>()})
}

fn square(cell: &Cell, anchors: &IndexSet<String>) -> Value {
    let metric = cell.worst_metric();
    let (class, text) = match (cell.status, metric) {
        (Status::Ok, Some(metric)) => match metric.share.0 {
            0.0 => ("none", "0%".into()),
            ..=0.5 => ("low", percent(metric.share)),
            _ => ("high", percent(metric.share)),
        },
        (Status::Ok, None) => ("none", "OK".into()),
        (Status::Skip, _) => ("skip", "SKIP".into()),
        (Status::Fail, Some(metric)) if metric.share.0.is_finite() && metric.status.fails() => {
            ("fail", format!("FAIL {}", percent(metric.share)))
        }
        (status, _) => ("fail", status.to_string()),
    };
    let is_measured = |m: &&Metric| cell.status != Status::Error || m.status.fails();
    let measured = metric.filter(is_measured).map(|m| {
        let more: String = measures::of(m).iter().map(|it| format!(", {}", it.found)).collect();
        format!(": abs {}{more}; limit {}", figure(m.max_abs), wording::limit(m))
    });
    let title = one_line(&format!("{}{}", cell.case, measured.unwrap_or_default()));
    json!({"class": class, "text": text, "title": title, "anchor": anchors.get_index_of(&cell.name())})
}
