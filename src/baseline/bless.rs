//! Records the reference's results as baselines.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;

use anyhow::{Context, Result};

use super::snapshot::Snapshot;
use super::store::{Baseline, Store};
use super::{BASELINE, nondeterministic, own_part, subject, unjudged};
use crate::case::{Case, Digests, Feature};
use crate::config::manifest::CaseEntry;
use crate::config::tolerances::Rule;
use crate::config::{Manifest, Tolerances};
use crate::formats::output::Output;
use crate::gate::{Gate, UnitRuns, failed};
use crate::judge::Limit;
use crate::plan::{Plan, Suite};
use crate::report::wording::details;
use crate::report::{Cell, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    New,
    Moved,
    Unchanged,
    Removed,
    Skipped,
    /// The result is not fit to be a baseline, so nothing was written.
    Refused,
}

/// What became of one baseline.
pub struct Blessing {
    pub name: String,
    pub change: Change,
    pub details: Vec<String>,
}

type Told = (Change, Vec<String>);

impl Blessing {
    fn new(case: &str, feature: &str, (change, details): Told) -> Self {
        let name = if case.is_empty() { feature.into() } else { format!("{case} / {feature}") };
        Self { name, change, details }
    }
}

/// Leaves unbuilt the backends that are no case's reference. They stay in the manifest, because
/// they help to decide which features there are and which share a process.
pub fn spare_candidates(manifest: &mut Manifest) {
    let reference_of = |case: &CaseEntry| {
        let runs = |name: &&String| case.backends.as_ref().is_none_or(|only| only.contains(name));
        manifest.backends.keys().find(runs).cloned()
    };
    let references: HashSet<_> = manifest.cases.iter().filter_map(reference_of).collect();
    for (name, entry) in manifest.backends.iter_mut().skip(1) {
        if !references.contains(name) {
            entry.platforms = Some(Vec::new());
            // Any mention of `sycl` would build its library.
            entry.bundled = entry.bundled.take().map(|_| "scalar".into());
        }
    }
}

/// Runs each unit's reference, at least twice, and stores the results that are sound.
pub fn bless(gate: Gate<'_>, plan: &Plan) -> Result<Vec<Blessing>> {
    let (store, tolerances) = (Store::of(&gate.suite.manifest), &gate.suite.tolerances);
    let scribe = Scribe { store, inputs: Digests::default(), tolerances };
    let done = Mutex::new(BTreeMap::new());
    let observer = |unit: &UnitRuns<'_>| {
        for (index, feature) in unit.case.features.iter().enumerate() {
            let blessing =
                Blessing::new(&unit.case.label(), &feature.name, scribe.bless(unit, index)?);
            done.lock().expect("nothing panics here").insert(blessing.name.clone(), blessing);
        }
        Ok(Vec::new())
    };
    let mut of_references = plan.clone();
    of_references.units.iter_mut().for_each(|unit| unit.backends.truncate(1));
    Gate { repeat: gate.repeat.max(2), observers: vec![&observer], ..gate }.run(&of_references)?;
    let settled =
        plan.settled.iter().map(|cell| Blessing::new(&cell.case, &cell.feature, not_written(cell)));
    Ok(done.into_inner().expect("none panicked").into_values().chain(settled).collect())
}

/// Removes the baselines of cases and features that are gone. `plan` must be unfiltered.
pub fn remove_unplanned(suite: &Suite, plan: &Plan) -> Result<Vec<Blessing>> {
    let store = Store::of(&suite.manifest);
    let (mut folders, mut planned) = (HashSet::new(), HashSet::new());
    for case in plan.units.iter().map(|unit| &unit.case) {
        folders.insert(store.folder_of(&case.name));
        planned.extend(case.features.iter().map(|feature| store.path(case, feature)));
    }
    let dropped = store.find(|path| {
        path.parent().is_some_and(|folder| folders.contains(folder)) && !planned.contains(path)
    });
    let mut removed = Vec::new();
    for (path, baseline) in store.orphans(suite)?.into_iter().chain(dropped) {
        std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        // This fails, as it should, while the folder holds anything else.
        _ = std::fs::remove_dir(store.folder_of(&baseline.case));
        removed.push(Blessing::new(
            &baseline.case,
            &baseline.feature,
            (Change::Removed, Vec::new()),
        ));
    }
    Ok(removed)
}

fn not_written(cell: &Cell) -> Told {
    (if cell.status.fails() { Change::Refused } else { Change::Skipped }, details(cell))
}

struct Scribe<'a> {
    store: Store,
    inputs: Digests,
    tolerances: &'a Tolerances,
}

impl Scribe<'_> {
    fn bless(&self, unit: &UnitRuns<'_>, index: usize) -> Result<Told> {
        let (feature, (backend, run)) = (&unit.case.features[index], &unit.runs[0]);
        let name = &*backend.name;
        let cell = unjudged(unit, feature, [BASELINE, name]);
        Ok(not_written(&match (&run.outcomes[index], &run.only_together) {
            (None, _) => {
                let why = feature.skip.as_ref().or(backend.skipped.as_ref());
                cell.ended(Status::Skip, None, why.cloned().unwrap_or_default())
            }
            (Some(Err(failure)), _) if failure.was_declined && feature.is_implied => {
                cell.ended(Status::Skip, None, format!("{name} does not measure this input"))
            }
            (Some(Err(failure)), _) | (_, Some(failure)) => failed(cell, name, failure),
            (Some(Ok(now)), _) if now.runs_differing > 0 => nondeterministic(cell, name),
            (Some(Ok(now)), _) => return self.record(unit.case, feature, name, &now.output),
        }))
    }

    fn record(
        &self,
        case: &Case,
        feature: &Feature,
        backend: &str,
        output: &Output,
    ) -> Result<Told> {
        let subject = subject(case, feature, [BASELINE, backend], output);
        let results = Snapshot::of(&own_part(output, feature))?;
        // NaN, or nothing at all, would fail every run that it was the baseline of.
        let against_itself = results.judge(&results, &subject, self.tolerances, true);
        if against_itself.status.fails() {
            return Ok(not_written(&against_itself));
        }
        let new =
            Baseline::new(case, feature, backend, self.inputs.of_feature(case, feature)?, results);
        let told = match self.store.read(case, feature) {
            Ok(None) => (Change::New, Vec::new()),
            Err(error) => (Change::New, vec![format!("it replaces a damaged one: {error:#}")]),
            Ok(Some(old)) if old.text()? == new.text()? => {
                return Ok((Change::Unchanged, Vec::new()));
            }
            Ok(Some(old)) => {
                let mut moved = old.results.judge(&new.results, &subject, &any_change(), true);
                if old.input != new.input {
                    moved.remark("the input has changed");
                }
                if old.backend != new.backend {
                    moved.remark(format!("it was from {}, and is now from {backend}", old.backend));
                }
                (Change::Moved, details(&moved))
            }
        };
        self.store.write(case, feature, &new)?;
        Ok(told)
    }
}

/// Limits that show a move however small.
fn any_change() -> Tolerances {
    let limit = Limit { allow_nan: true, ..Limit::exact() };
    Tolerances::with_default(Rule { source: "bless".into(), limit, ..Rule::default() })
}
