//! Proves that a gate can fail, by planting faults in outputs and building them into kernels.

pub mod command;
mod faults;
mod findings;
mod kind;
mod past_limit;
mod pictures;
mod survey;
mod variants;
mod victim;

use std::sync::Mutex;

use anyhow::Result;

pub use self::faults::{Fault, Outcome, Trial};
pub use self::findings::Findings;
pub use self::kind::{Kind, role};
pub use self::variants::{Builder, Variant};
use crate::gate::pairs::{self, Pair};
use crate::gate::work::Work;
use crate::gate::{Gate, UnitRuns};
use crate::report::Status;

/// One fault in one metric of one cell.
struct Attempt {
    place: String,
    fault: Fault,
    outcome: Outcome,
}

/// Runs the plan, and plants every fault in every metric of each cell that passes.
pub fn plant(gate: &Gate<'_>, work: &Work) -> Result<Findings> {
    let attempts = Mutex::new(Vec::new());
    let observer = |runs: &UnitRuns<'_>| {
        pairs::each(gate, work, runs, |pair| {
            let made = in_cell(gate, &pair)?;
            attempts.lock().expect("nothing panics here").extend(made);
            Ok(())
        })
    };
    let report = Gate { observers: vec![&observer], ..gate.clone() }.run(work)?;
    let mut attempts = attempts.into_inner().expect("none panicked");
    attempts.sort_by(|a, b| a.place.cmp(&b.place));
    Ok(Findings { report, attempts, builds: Vec::new() })
}

fn in_cell(gate: &Gate<'_>, pair: &Pair<'_>) -> Result<Vec<Attempt>> {
    let &Pair { subject, outputs, tolerances, ref exact, ref cell } = pair;
    if cell.status() != Status::Ok {
        return Ok(Vec::new());
    }
    let (scratch, mut attempts) = (gate.workspace.folder("selftest")?, Vec::new());
    let mut note = |metric: &str, fault, outcome| {
        attempts.push(Attempt { place: format!("{} / {metric}", cell.id), fault, outcome });
    };
    for metric in &cell.metrics {
        let pair = outputs.map(|output| &output.series[&metric.name]);
        let trial = Trial { subject, tolerances, exact: exact.as_ref(), metric, pair };
        for (fault, outcome) in trial.run(scratch.path(), |_| true)? {
            note(&metric.name, fault, outcome);
        }
    }
    for extra in &cell.unjudged.extra {
        let why = format!("only {} gives it, so any value passes", subject.backends[1]);
        note(extra, Fault::Unjudged, Outcome::Slipped(why));
    }
    Ok(attempts)
}
