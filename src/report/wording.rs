//! The sentences and figures that every view shares.

use std::collections::HashSet;

use super::{Cell, Fate, Metric, Number, Report, Summary};
pub use crate::files::console::{one_line, plain};
use crate::judge::{Cause, Rounding};

/// Three significant digits.
pub fn figure(Number(value): Number) -> String {
    match value {
        0.0 => "0".into(),
        _ if value.abs() >= f64::MAX => "inf".into(),
        _ if value.fract() == 0.0 && value.abs() < 1e6 => format!("{value}"),
        _ if (0.01..1000.0).contains(&value.abs()) => {
            format!("{value:.*}", (2.0 - value.abs().log10().floor()) as usize)
        }
        _ => format!("{value:.2e}"),
    }
}

pub fn percent(Number(share): Number) -> String {
    match share {
        _ if !share.is_finite() => "over".into(),
        10.0.. => format!("{}x", figure(Number(share))),
        // A failure never reads 100%, nor a deviation 0%.
        _ if share > 1.0 => format!("{}%", (share * 100.0).round().max(101.0)),
        _ if share > 0.0 => format!("{}%", (share * 100.0).round().max(1.0)),
        _ => "0%".into(),
    }
}

/// A metric's limit, which claims no more than its printed values can show.
pub fn limit(metric: &Metric) -> String {
    let limit = metric.limit;
    match metric.decimals {
        None => limit.to_string(),
        Some(decimals) if limit.bounds_values() || limit.bounds_series() => {
            format!("{limit} at {decimals} decimals")
        }
        Some(decimals) => format!("equal at {decimals} decimals"),
    }
}

pub fn summary(report: &Report) -> String {
    let Summary { ok, fail, error, skip, missing, ignored } = report.summary;
    let verdict = match report.passed {
        true => "PASSED",
        false if fail + error == 0 => "FAILED: nothing was compared",
        false => "FAILED",
    };
    let known = report.cells.iter().filter(|cell| cell.known_failure.is_some()).count();
    let known = if known > 0 { format!(" ({known} declared as known)") } else { String::new() };
    let cached = report.cells.iter().filter(|cell| cell.cached).count();
    let unconfirmed = report.backends.iter().filter(|backend| backend.unconfirmed.is_some());
    let unconfirmed: HashSet<_> = unconfirmed.map(|backend| &backend.name).collect();
    let unused = report.ledger.iter().filter(|asked| asked.fate == Fate::Unused).count();
    let is_sparse = |cell: &&Cell| cell.metrics.iter().any(|metric| metric.absent > 0);
    let caveats = [
        (missing, "metric", "accepted as missing"),
        (ignored, "tensor", "ignored"),
        (report.cells.iter().filter(is_sparse).count(), "cell", "with absent frames"),
        (unconfirmed.len(), "backend", "unconfirmed"),
        (unused, "setting", "unused"),
    ];
    let caveats = caveats.into_iter().filter(|&(count, ..)| count > 0);
    let mut more: String = caveats
        .map(|(count, thing, state)| format!(", {} {state}", counted(count, thing)))
        .collect();
    if cached > 0 {
        more += &format!(", {cached} with a cached reference");
    }
    format!(
        "{verdict}: {ok} ok, {fail} failed, {error} errors, {skip} skipped{known}{more}, in {:.1} s",
        report.seconds
    )
}

pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// What there is to say of a cell, a line at a time, short of commands and engine output.
pub fn explanation(cell: &Cell) -> Vec<String> {
    const MOST_METRICS: usize = 5;
    let mut failed: Vec<_> = cell.metrics.iter().filter(|metric| metric.status.fails()).collect();
    failed.sort_by(|a, b| b.severity(a));
    let mut lines: Vec<_> =
        (!cell.note.is_empty()).then(|| cell.note.clone()).into_iter().collect();
    lines.extend(failed.iter().take(MOST_METRICS).flat_map(|metric| failure_of(metric, cell)));
    if failed.len() > MOST_METRICS {
        lines.push(format!("and {} more metrics", failed.len() - MOST_METRICS));
    }
    lines
}

fn failure_of(metric: &Metric, cell: &Cell) -> Vec<String> {
    let mut lines = vec![format!(
        "{}: {} of {} values differ, {} past the limit ({}, by {})",
        metric.name,
        metric.differing,
        metric.compared,
        metric.failing,
        limit(metric),
        metric.rule
    )];
    lines.extend(metric.worst.iter().map(|worst| {
        format!(
            "  worst at {}: {} {:?}, {} {:?}; abs {}, {} ULP",
            worst.at,
            cell.backend_a,
            worst.a.0,
            cell.backend_b,
            worst.b.0,
            figure(worst.abs),
            ulp(metric, worst.ulp)
        )
    }));
    if let Some((nmse, rel_l1)) = metric.nmse.zip(metric.rel_l1) {
        lines.push(format!("  nmse {}, rel_l1 {}", figure(nmse), figure(rel_l1)));
    }
    lines
}

/// A distance with the width that it counts in.
pub fn ulp(metric: &Metric, distance: Number) -> String {
    match metric.limit.ulp_width.filter(|_| distance.0 != 0.0) {
        Some(width) => format!("{} {width}", figure(distance)),
        None => figure(distance),
    }
}

/// The answer to "rounding or fault?".
pub fn rounding(metric: &Metric, rounding: &Rounding, [a, b]: [&str; 2]) -> String {
    let answer = match rounding.cause {
        Cause::Order => "a difference of order".into(),
        Cause::AIsWrong => format!("a fault: {a} is wrong"),
        Cause::BIsWrong => format!("a fault: {b} is wrong"),
        Cause::BothAreWrong => format!("a fault: both {a} and {b} are wrong"),
    };
    let [from_a, from_b] = [(a, rounding.a), (b, rounding.b)].map(|(name, side)| {
        let (abs, share) = (figure(Number(side.max_abs)), percent(Number(side.share_of_bound)));
        format!("{name} by {abs} ({share} of the bound, {} outside)", side.outside)
    });
    format!(
        "{}: {answer}. {} of {} values differ; they miss the exact result, {from_a} and {from_b}, \
         where summing in any order allows up to {}",
        metric.name,
        metric.differing,
        metric.compared,
        figure(Number(rounding.max_bound))
    )
}

/// The explanation with the commands and the engine's last words.
pub fn details(cell: &Cell) -> Vec<String> {
    let mut lines = explanation(cell);
    lines.extend(cell.engine_output.iter().flat_map(|text| text.lines()).map(|l| format!("| {l}")));
    lines.extend(cell.reproduce.iter().map(|command| format!("reproduce: {command}")));
    lines
}

/// Each note on a cell that did not fail, once, after the cells that it is true of.
pub fn notes(report: &Report) -> Vec<String> {
    let mut by_note = indexmap::IndexMap::<_, Vec<&Cell>>::new();
    for cell in report.cells.iter().filter(|cell| !cell.status.fails() && !cell.note.is_empty()) {
        by_note.entry((cell.status, &cell.note)).or_default().push(cell);
    }
    let line = |((status, note), cells): (_, Vec<&Cell>)| match cells.len() {
        1 => format!("{status} {}: {note}", cells[0].name()),
        count => format!("{status} {} and {} more: {note}", cells[0].name(), count - 1),
    };
    by_note.into_iter().map(line).collect()
}
