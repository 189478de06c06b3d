//! Proves that a gate can fail, by planting faults in outputs and building them into kernels.

mod faults;
mod findings;
mod past_limit;
mod variants;
mod victim;

use std::sync::Mutex;

use anyhow::Result;

use self::faults::{Fault, Outcome, Trial};
pub use self::findings::Findings;
pub use self::variants::{Builder, Variant};
use crate::assess::{Pairer, assess, subject};
use crate::engine::Job;
use crate::gate::{Gate, UnitRuns};
use crate::plan::{Plan, PlannedCell, Unit};
use crate::report::Status;

/// One fault in one metric of one cell.
struct Attempt {
    place: String,
    fault: Fault,
    outcome: Outcome,
}

/// Runs the plan, and plants every fault in every metric of each cell that passes.
pub fn plant(gate: &Gate<'_>, plan: &Plan) -> Result<Findings> {
    let attempts = Mutex::new(Vec::new());
    let observer = |runs: &UnitRuns<'_>| {
        let all = &gate.suite.backends;
        let backends = (0..all.len()).filter(|&n| runs.case.runs_on(&all[n].name)).collect();
        let unit = Unit { case: runs.case.clone(), backends };
        for planned in unit.cells(plan.pairing) {
            let made = in_cell(gate, runs, &planned, &planned.sides(&unit, all))?;
            attempts.lock().expect("nothing panics here").extend(made);
        }
        Ok(Vec::new())
    };
    let workspace = gate.workspace.clone();
    let report = Gate { observers: vec![&observer], workspace, ..*gate }.run(plan)?;
    let mut attempts = attempts.into_inner().expect("none panicked");
    attempts.sort_by(|a, b| a.place.cmp(&b.place));
    Ok(Findings { report, attempts, builds: Vec::new() })
}

fn in_cell(
    gate: &Gate<'_>,
    UnitRuns { case, runs }: &UnitRuns<'_>,
    planned: &PlannedCell,
    names: &[String; 2],
) -> Result<Vec<Attempt>> {
    let output =
        |side: usize| runs[planned.backends[side]].1.outcomes[planned.features[side]].output();
    let Some((a, b)) = output(0).zip(output(1)) else { return Ok(Vec::new()) };
    let feature = &case.features[planned.features[1]];
    let subject = subject(case, feature, [&names[0], &names[1]], [Some(a), Some(b)]);
    // Faults are planted in what the judge sees, so the outputs are paired once, beforehand.
    let mut tolerances = gate.suite.tolerances.clone();
    let rules = std::mem::take(&mut tolerances.pairing);
    let mut pairer = Pairer::new(&rules, &subject);
    let paired = pairer.both([a, b]);
    let (a, b, tolerances) = (&*paired[0], &*paired[1], &tolerances);
    let scratch = gate.workspace.folder("selftest")?;
    // Exact results can change a verdict only under `allow_order`.
    let may_excuse = a.series.keys().any(|m| tolerances.rule_for(&subject, m).limit.allow_order);
    let job = Job {
        backend: runs[planned.backends[0]].0,
        case,
        features: &case.features[planned.features[0]..][..1],
        folder: scratch.path(),
        threads: Some(1),
    };
    let exact = if may_excuse { job.exact()? } else { None };
    let exact = exact.map(|exact| pairer.exact(exact));
    let mut sound = assess(&subject, [a, b], tolerances, || Ok(exact.clone()));
    if sound.status != Status::Ok {
        return Ok(Vec::new());
    }
    sound.case = case.label();

    let mut attempts = Vec::new();
    let mut note = |metric: &str, fault, outcome| {
        attempts.push(Attempt { place: format!("{} / {metric}", sound.name()), fault, outcome });
    };
    for metric in &sound.metrics {
        let pair = [a, b].map(|output| &output.series[&metric.name]);
        let trial = Trial { subject, tolerances, exact: exact.as_ref(), metric, pair };
        for (fault, outcome) in trial.run(scratch.path())? {
            note(&metric.name, fault, outcome);
        }
    }
    for extra in &sound.extra_metrics {
        let why = format!("only {} gives it, so any value passes", names[1]);
        note(extra, Fault::Unjudged, Outcome::Slipped(why));
    }
    Ok(attempts)
}
