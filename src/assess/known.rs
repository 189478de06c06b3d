//! Failures that the manifest declares.

use crate::config::manifest::{KnownFailure, KnownFinding};
use crate::config::selects;
use crate::plan::Suite;
use crate::report::{Cell, Finding, Skip, Status};

/// A declared failure is shown as skipped while it lasts, and fails once it is mended.
pub fn apply_known(mut cell: Cell, case: &str, suite: &Suite) -> Cell {
    let declared = suite.known_failures(&cell, case);
    let Some(first) = declared.first() else { return cell };
    let objections: Vec<_> = declared.iter().map(|known| objection(known, &cell)).collect();
    match (cell.status, objections.iter().position(Option::is_none)) {
        (Status::Skip, _) => cell,
        (Status::Ok, _) => {
            let note = format!("it passes now; remove its known failure ({})", first.reason);
            cell.ended(Status::Fail, Some(Finding::UnexpectedPass), note)
        }
        (_, Some(index)) => {
            let (finding, reason) = (cell.finding, &declared[index].reason);
            let cell = cell.skipped(Skip::KnownFailure, format!("known failure: {reason}"));
            Cell { finding, known_failure: Some(reason.clone()), ..cell }
        }
        (_, None) => {
            let why = objections.into_iter().flatten().next().unwrap_or_default();
            cell.remark(format!("its known failure does not cover this: {why}"));
            cell
        }
    }
}

/// Why a failed cell is not the failure that was declared.
fn objection(known: &KnownFailure, cell: &Cell) -> Option<String> {
    let is_declared = |name: &str| known.backend.as_ref().is_none_or(|own| selects(own, name));
    let is_not_finite = cell.metrics.iter().any(|m| m.status.fails() && !m.max_abs.0.is_finite());
    let found = match cell.finding {
        Some(Finding::Nondeterministic) => KnownFinding::Nondeterministic,
        _ if is_not_finite || cell.finding == Some(Finding::NonFinite) => KnownFinding::NonFinite,
        _ => KnownFinding::Drift,
    };
    if cell.stops.iter().any(|stop| stop.finding == Finding::WrongBackend) {
        Some("nothing excuses the wrong backend".into())
    } else if let Some(stop) = cell.stops.iter().find(|stop| !is_declared(&stop.backend)) {
        Some(format!("it is not declared for {}", stop.backend))
    } else if known.error != (cell.status == Status::Error) {
        Some(format!("it declares {}", if known.error { "an ERROR" } else { "a FAIL" }))
    } else if known.error {
        cell.metrics.iter().any(|m| m.status.fails()).then(|| "values differ as well".into())
    } else {
        (found != known.finding.unwrap_or(KnownFinding::Drift))
            .then(|| format!("that needs `finding = \"{}\"`", found.key()))
    }
}
