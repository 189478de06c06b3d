//! A suite's outcomes as the report that every command gives.

use std::collections::HashMap;

use super::{Outcome, Ran, Suite, Test};
use crate::gate::{Audited, audit};
use crate::plan::{Entry, Ledger, Proof, Wish};
use crate::report::{AskedKind, Cell, Fate, Finding, Report, Skip, Status};

/// A cell for each planned test, and one for each reason to doubt the run as a whole.
pub fn report(
    suite: &Suite,
    planned: &[Test],
    Ran { outcomes, objection }: Ran,
    unmatched: &[String],
    seconds: f64,
) -> Audited {
    let new_cell = |name: &str| Cell::new("", name, [suite.system_name(), ""]);
    let mut namesakes = HashMap::new();
    let entry_of = |test: &Test| {
        // Meson lets tests share a name, and a report's cells may not.
        let name = match namesakes.entry(test.name.clone()).and_modify(|n| *n += 1).or_insert(1) {
            1 => test.name.clone(),
            nth => format!("{} ({nth})", test.name),
        };
        Entry { proof: Proof::Status, ..Entry::of(&new_cell(&name)) }.allowing([Skip::ByTest])
    };
    let entries: Vec<_> = planned.iter().map(entry_of).collect();
    let cell_of = |(entry, outcome): (&Entry, Outcome)| Cell {
        status: outcome.verdict,
        skip: (outcome.verdict == Status::Skip).then_some(Skip::ByTest),
        note: outcome.note,
        seconds: outcome.elapsed.as_secs_f64(),
        engine_output: Some(outcome.output).filter(|output| !output.is_empty()),
        reproduce: outcome.command_line,
        ..entry.blank()
    };
    let mut cells: Vec<Cell> = entries.iter().zip(outcomes).map(cell_of).collect();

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
    let wish = |filter: &String| {
        Wish::new(AskedKind::Filter, filter).settled(Fate::Undone, "no test matches it")
    };

    let mut report = Report { seconds, ..Report::new(cells) };
    report.engine_seconds = report.cells.iter().map(|cell| cell.seconds).sum();
    if planned.is_empty() {
        report.warnings.push(format!("no test to run in {}", suite.folder.display()));
    }
    audit(&Ledger { entries, wishes: unmatched.iter().map(wish).collect(), is_part: false }, report)
}
