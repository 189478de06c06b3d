//! A suite's outcomes as the report that every command gives.

use std::collections::HashMap;

use super::{Outcome, Suite, Test};
use crate::report::{Cell, Finding, Report, Status};

/// A cell for each planned test, and one for each reason to doubt the run as a whole.
pub fn report(
    suite: &Suite,
    planned: &[Test],
    outcomes: Vec<Outcome>,
    unmatched: &[&str],
) -> Report {
    let new_cell = |name: &str| Cell::new("", name, [suite.system_name(), ""]);
    let mut namesakes = HashMap::new();
    let cell_of = |(test, outcome): (&Test, Outcome)| {
        // Meson lets tests share a name, and a report's cells may not.
        let name = match namesakes.entry(test.name.clone()).and_modify(|n| *n += 1).or_insert(1) {
            1 => test.name.clone(),
            nth => format!("{} ({nth})", test.name),
        };
        let reproducible = outcome.verdict.fails() && test.has_program();
        Cell {
            status: outcome.verdict,
            note: outcome.note,
            seconds: outcome.elapsed.as_secs_f64(),
            engine_output: Some(outcome.output).filter(|output| !output.is_empty()),
            reproduce: reproducible.then(|| test.launch.command_line()),
            ..new_cell(&name)
        }
    };
    let mut cells: Vec<Cell> = planned.iter().zip(outcomes).map(cell_of).collect();

    let doubt = |name: &str, note: &str| {
        new_cell(name).ended(Status::Error, Some(Finding::NothingCompared), note)
    };
    let proper = planned.iter().zip(&cells).filter(|(test, _)| !test.is_fixture());
    let statuses = proper.map(|(_, cell)| cell.status).collect::<Vec<_>>();
    let all_skipped = !statuses.is_empty() && statuses.iter().all(|s| *s == Status::Skip);
    if all_skipped && cells.iter().any(|cell| cell.status == Status::Ok) {
        cells.push(doubt("the suite", "only fixtures passed; every other test was skipped"));
    }
    for filter in unmatched {
        cells.push(doubt(&format!("the filter {filter}"), "no test matches it"));
    }

    let mut report = Report::new(cells);
    report.engine_seconds = report.cells.iter().map(|cell| cell.seconds).sum();
    let warning = |test: &Test| Some(format!("{}: {} is not applied", test.name, test.unapplied?));
    report.warnings = planned.iter().filter_map(warning).collect();
    if planned.is_empty() {
        report.warnings.push(format!("no test to run in {}", suite.folder.display()));
    }
    report
}
