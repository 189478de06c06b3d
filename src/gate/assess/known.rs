//! Failures that the manifest declares.

use crate::config::manifest::{KnownFailure, KnownFinding};
use crate::config::selects;
use crate::gate::work::Suite;
use crate::report::wording::figure;
use crate::report::{Cell, Finding, Metric, Status, Verdict};

/// A declared failure is shown as skipped while it lasts, and fails once it is mended.
pub fn apply_known(mut cell: Cell, case: &str, suite: &Suite) -> Cell {
    let declared = suite.known_failures(case, &cell.id, &cell.family);
    let Some(first) = declared.first() else { return cell };
    let objections: Vec<_> = declared.iter().map(|known| objection(known, &cell)).collect();
    match (cell.verdict.clone(), objections.iter().position(Option::is_none)) {
        (Verdict::Skip(_) | Verdict::Known { .. }, _) => cell,
        (Verdict::Ok(_), _) => {
            let note = format!("it passes now; remove its known failure ({})", first.reason);
            cell.failed(Finding::UnexpectedPass, note)
        }
        (Verdict::Fail(failure) | Verdict::Error(failure), Some(index)) => {
            let reason = declared[index].reason.clone();
            cell.remark(format!("known failure: {reason}"));
            let largest = finite_errors(&cell).map(|it| it.max_abs.0).fold(0.0, f64::max);
            if declared[index].ceiling.is_none() && largest > 0.0 {
                cell.remark(format!(
                    "it has no ceiling, and `ceiling = {:.0e}` would fit",
                    2.0 * largest
                ));
            }
            Cell { verdict: Verdict::Known { reason, failure }, ..cell }
        }
        (_, None) => {
            let why = objections.into_iter().flatten().next().unwrap_or_default();
            cell.noting(format!("its known failure does not cover this: {why}"))
        }
    }
}

/// Why a failed cell is not the failure that was declared.
fn objection(known: &KnownFailure, cell: &Cell) -> Option<String> {
    let is_declared = |name: &str| known.backend.as_ref().is_none_or(|own| selects(own, name));
    let is_not_finite = cell.metrics.iter().any(|m| m.status.fails() && !m.max_abs.0.is_finite());
    let found = match cell.finding() {
        Some(Finding::Nondeterministic) => KnownFinding::Nondeterministic,
        _ if is_not_finite || cell.finding() == Some(Finding::NonFinite) => KnownFinding::NonFinite,
        _ => KnownFinding::Drift,
    };
    if cell.stops().iter().any(|stop| stop.finding == Finding::WrongBackend) {
        Some("nothing excuses the wrong backend".into())
    } else if let Some(stop) = cell.stops().iter().find(|stop| !is_declared(&stop.backend)) {
        Some(format!("it is not declared for {}", stop.backend))
    } else if known.error != (cell.status() == Status::Error) {
        Some(format!("it declares {}", if known.error { "an ERROR" } else { "a FAIL" }))
    } else if known.error {
        cell.metrics.iter().any(|m| m.status.fails()).then(|| "values differ as well".into())
    } else if found != known.finding.unwrap_or(KnownFinding::Drift) {
        Some(format!("that needs `finding = \"{}\"`", found.key()))
    } else {
        finite_errors(cell).find_map(|metric| past_the_ceiling(known, metric))
    }
}

fn finite_errors(cell: &Cell) -> impl Iterator<Item = &Metric> {
    cell.metrics.iter().filter(|it| it.status.fails() && it.max_abs.0.is_finite())
}

fn past_the_ceiling(known: &KnownFailure, metric: &Metric) -> Option<String> {
    let (name, error) = (&metric.name, figure(metric.max_abs));
    if let Some(ceiling) = known.ceiling {
        return (metric.max_abs.0 > ceiling)
            .then(|| format!("{name} is off by {error}, and its ceiling is {ceiling:e}"));
    }
    let (worst, size) = metric.worst.as_ref().zip(metric.size)?;
    let size = size.max(worst.a.0.abs());
    // No better than zeros would be.
    let is_lost = worst.b.0 == 0.0 && worst.abs.0 == size;
    (is_lost || metric.max_abs.0 > size && metric.max_rel.0 > 1.0).then(|| {
        format!("{name} is off by {error}, which is as large as its values; only a `ceiling` excuses that")
    })
}
