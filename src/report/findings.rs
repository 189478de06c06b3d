//! The order in which failures are told.

use std::cmp::Ordering;

use indexmap::IndexMap;

use super::{Cell, Finding, Report};

/// The failing cells. Of equals, the first in the report leads.
pub fn worst_first(report: &Report) -> Vec<&Cell> {
    let names_a_node = |cell: &Cell| cell.failure().is_some_and(|it| it.divergence.is_some());
    let mut ranked: Vec<_> = report.failures().map(|cell| (cell, cell.worst_metric())).collect();
    ranked.sort_by(|(a, of_a), (b, of_b)| {
        let by_values = match (of_a, of_b) {
            (Some(a), Some(b)) => b.severity(a),
            _ => of_b.is_some().cmp(&of_a.is_some()),
        };
        // A wrong node is the cause of wrong logits, and the first one is the cause of later ones.
        let by_cause = match (names_a_node(a), names_a_node(b)) {
            (true, true) => Ordering::Equal,
            (a, b) => b.cmp(&a).then(by_values),
        };
        let is_weakened = |cell: &Cell| cell.finding() == Some(Finding::Weakened);
        (is_weakened(b), b.status()).cmp(&(is_weakened(a), a.status())).then(by_cause)
    });
    ranked.into_iter().map(|(cell, _)| cell).collect()
}

/// The same, with the cells together in which one feature fails in one way on one pair of backends.
pub fn grouped(report: &Report) -> Vec<Vec<&Cell>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for cell in worst_first(report) {
        // Where no values tell of the fault, only its note does.
        let has_values =
            cell.unjudged.errors.is_empty() && cell.metrics.iter().any(|it| it.status.fails());
        let note = (!has_values).then_some(&cell.note);
        // A device that is not there fails every feature at once.
        let family = (cell.finding() != Some(Finding::WrongBackend)).then_some(&cell.family);
        let fault = (family, &cell.id.sides, cell.status(), cell.finding(), note);
        groups.entry(fault).or_default().push(cell);
    }
    groups.into_values().collect()
}
