//! Judges the values that tests hand over.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;
use ulpgate_formats::output::Output;

use super::results::{self, Handed};
use super::{Ran, Test};
use crate::config::Tolerances;
use crate::config::tolerances::Subject;
use crate::gate::assess::assess;
use crate::report::{Cell, CellId, Finding, Sides, Status};

const SIDES: [&str; 2] = ["reference", "candidate"];

/// One result of a test. Rules select it by the test as its case, and its name as its feature.
pub struct Judged {
    pub cell: Cell,
    pub case: String,
    /// Their files last as long as the run of the suite is kept.
    pub outputs: Option<[Output; 2]>,
}

/// `label` tells the test from its namesakes.
pub fn judge(test: &Test, label: &str, folder: &Path, tolerances: &Tolerances) -> Vec<Judged> {
    let mut namesakes = HashMap::new();
    let judge = |(number, handed): (usize, Result<Handed>)| {
        let (case, id) = (test.name.clone(), |label: &str, name: &str| {
            CellId::new(label, name, Sides::pair(SIDES))
        });
        let Handed { name, outputs } = match handed {
            Ok(handed) => handed,
            Err(error) => {
                let cell = Cell::new(id(label, &format!("result {}", number + 1)));
                return Judged {
                    cell: cell.error(Finding::BadOutput, format!("{error:#}")),
                    case,
                    outputs: None,
                };
            }
        };
        let label = match namesakes.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1)
        {
            1 => label.into(),
            count => format!("{label} (call {count})"),
        };
        let (family, devices) =
            (name.split('/').next().unwrap_or_default(), [None, outputs[1].device.as_deref()]);
        let subject = Subject {
            case: &case,
            feature: &name,
            family,
            backends: SIDES,
            devices,
            geometry: None,
        };
        let cell = Cell {
            id: id(&label, &name),
            ..assess(&subject, outputs.each_ref(), tolerances, || Ok(None))
        };
        Judged { cell, case, outputs: Some(outputs) }
    };
    results::read(folder).into_iter().enumerate().map(judge).collect()
}

/// Fails the results that another run of their test did not give again.
pub fn compare_runs(first: &mut [Judged], other: &[Judged]) -> Result<()> {
    let digests =
        |it: &Judged| it.outputs.iter().flatten().map(Output::digest).collect::<Result<Vec<_>>>();
    let others = other
        .iter()
        .map(|it| Ok((&it.cell.id, digests(it)?)))
        .collect::<Result<HashMap<_, _>>>()?;
    for own in first.iter_mut().filter(|it| it.cell.finding() != Some(Finding::Nondeterministic)) {
        if others.get(&own.cell.id) != Some(&digests(own)?) {
            let note =
                "it is nondeterministic: run again, the test gave other values; seed its inputs";
            own.cell = own.cell.clone().failed(Finding::Nondeterministic, note);
        }
    }
    Ok(())
}

/// The places of the tests that passed without the values that their program is made to hand over,
/// as when it found no device. One test of a program may speak for the others.
pub fn silent(tests: &[Test], ran: &Ran) -> Result<HashSet<usize>> {
    let mut by_program = IndexMap::<PathBuf, Vec<usize>>::new();
    for (place, test) in tests.iter().enumerate().filter(|(_, test)| !test.has_unplanned_siblings) {
        test.program()
            .into_iter()
            .for_each(|program| by_program.entry(program).or_default().push(place));
    }
    let mut silent = HashSet::new();
    for (program, places) in by_program {
        let passed = places.iter().filter(|&&at| ran.outcomes[at].verdict == Status::Ok);
        let has_spoken = places.iter().any(|&at| ran.results(&tests[at]).is_some());
        if passed.clone().next().is_some()
            && !has_spoken
            && program.is_file()
            && results::is_handed_over_by(&program)?
        {
            silent.extend(passed);
        }
    }
    Ok(silent)
}
