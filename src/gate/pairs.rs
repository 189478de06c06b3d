//! The two outputs of each cell, as the judge sees them.

use anyhow::Result;
use ulpgate_formats::output::{Exact, Output};

use crate::config::Tolerances;
use crate::config::tolerances::Subject;
use crate::engine::Job;
use crate::gate::assess::{Pairer, assess, subject};
use crate::gate::work::{Unit, Work};
use crate::gate::{Gate, UnitRuns};
use crate::report::Cell;

pub struct Pair<'a> {
    pub subject: Subject<'a>,
    /// The pairing rules have been applied to these, so `tolerances` holds none.
    pub outputs: [&'a Output; 2],
    pub tolerances: &'a Tolerances,
    pub exact: Option<Exact>,
    /// The verdict on the outputs as they are.
    pub cell: Cell,
}

/// Visits each cell of a unit in which both sides gave an output.
pub fn each(
    gate: &Gate<'_>,
    work: &Work,
    UnitRuns { case, runs }: &UnitRuns<'_>,
    mut visit: impl FnMut(Pair<'_>) -> Result<()>,
) -> Result<()> {
    let all = &gate.suite.backends;
    let backends = (0..all.len()).filter(|&n| case.runs_on(&all[n].name)).collect();
    let unit = Unit { case: (*case).clone(), backends };
    let mut tolerances = gate.suite.tolerances.clone();
    let rules = std::mem::take(&mut tolerances.pairing);
    let tolerances = &tolerances;
    for planned in unit.cells(work.pairing) {
        let output =
            |side: usize| runs[planned.backends[side]].1.outcomes[planned.features[side]].output();
        let Some((a, b)) = output(0).zip(output(1)) else { continue };
        let (feature, id) = (&case.features[planned.features[1]], planned.id(&unit, all));
        let subject = subject(case, feature, id.sides.names(), [Some(a), Some(b)]);
        let mut pairer = Pairer::new(&rules, &subject);
        let paired = pairer.both([a, b]);
        let outputs = [&*paired[0], &*paired[1]];
        // Exact results can change a verdict only under `allow_order`.
        let may_excuse = |name: &String| tolerances.rule_for(&subject, name).limit.allow_order;
        let scratch = gate.workspace.folder("exact")?;
        let job = Job {
            backend: runs[planned.backends[0]].0,
            case,
            features: &case.features[planned.features[0]..][..1],
            folder: scratch.path(),
            threads: Some(1),
        };
        let exact = if outputs[0].series.keys().any(may_excuse) { job.exact()? } else { None };
        let exact = exact.map(|exact| pairer.exact(exact));
        let cell = assess(&subject, outputs, tolerances, || Ok(exact.clone()));
        let cell = Cell { id: id.clone(), ..cell };
        visit(Pair { subject, outputs, tolerances, exact, cell })?;
    }
    Ok(())
}
