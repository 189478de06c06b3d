//! A suite's outcomes as the report that every command gives.

use std::collections::HashMap;

use super::{Outcome, Ran, Suite, Test};
use crate::report::{Cell, Finding, Report, Status};

/// A cell for each planned test, and one for each reason to doubt the run as a whole.
pub fn report(
    suite: &Suite,
    planned: &[Test],
    Ran { outcomes, objection }: Ran,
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
        Cell {
            status: outcome.verdict,
            note: outcome.note,
            seconds: outcome.elapsed.as_secs_f64(),
            engine_output: Some(outcome.output).filter(|output| !output.is_empty()),
            reproduce: outcome.command_line,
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
    if let Some(Outcome { note, output, .. }) = objection {
        let cell = new_cell("the run as a whole").ended(Status::Error, None, &note);
        cells.push(Cell { engine_output: Some(output), ..cell });
    }
    for filter in unmatched {
        cells.push(doubt(&format!("the filter {filter}"), "no test matches it"));
    }

    let mut report = Report::new(cells);
    report.engine_seconds = report.cells.iter().map(|cell| cell.seconds).sum();
    if planned.is_empty() {
        report.warnings.push(format!("no test to run in {}", suite.folder.display()));
    }
    report
}
