//! The `baseline vs REFERENCE` cells of a run.

use anyhow::Result;
use ulpgate_formats::output::Output;

use super::snapshot::Snapshot;
use super::store::{Baseline, Store};
use super::{BASELINE, id_of, own_part, unjudged};
use crate::case::{Case, Digests, Feature};
use crate::engine::Backend;
use crate::gate::assess::{apply_known, coarser, subject, verdict};
use crate::gate::work::{Suite, Work, entry};
use crate::gate::{Entry, Gate, Ledger, Observer, Plan, Proof, Run, UnitRuns};
use crate::report::evidence::Between;
use crate::report::wording::counted;
use crate::report::{AskedKind, Cell, CellId, Finding, Skip, Standing, Status};

/// Judges a run against the manifest's baselines, if it has any.
pub struct Baselines<'a> {
    suite: &'a Suite,
    store: Store,
    inputs: Digests,
    gate: Gate<'a>,
    is_wanted: bool,
    /// Whether the run answers for all of the manifest's cases.
    is_whole: bool,
}

impl<'a> Baselines<'a> {
    pub fn new(gate: &Gate<'a>, work: &Work) -> Self {
        let (suite, is_wanted) = (gate.suite, work.has_baselines);
        let store = Store::of(&suite.manifest);
        let is_whole = work.selection.as_ref().is_some_and(|it| !it.is_filtered());
        Self { suite, store, inputs: Digests::default(), gate: gate.clone(), is_wanted, is_whole }
    }

    /// A folder that the manifest names must be there.
    pub fn ask(&self, plan: &mut Plan<'_>) {
        let why = "the manifest names this folder of baselines, and it is not there; \
                   `ulpgate bless` makes it, and --no-baselines goes without";
        self.named().iter().for_each(|name| plan.await_answer(AskedKind::File, name, why));
    }

    fn named(&self) -> Option<String> {
        Some(
            self.suite
                .manifest
                .baselines
                .as_ref()
                .filter(|_| self.is_wanted)?
                .display()
                .to_string(),
        )
    }

    /// Whether a backend only stands in for the blessed one, which the user or this machine leaves
    /// out. A backend that has taken its place for good, as by a new name, answers for it in full.
    fn stands_in(&self, stored: &Baseline, case: &Case, backend: &str) -> bool {
        let is_still_meant = self.suite.manifest.backends.contains_key(&stored.backend);
        stored.backend != backend && is_still_meant && case.runs_on(&stored.backend)
    }

    fn are_judged(&self) -> bool {
        self.is_wanted && self.store.folder.exists()
    }

    fn entry(&self, case: &Case, feature: &Feature, backends: &[&Backend]) -> Option<Entry> {
        let stored = self.store.read(case, feature).ok()?;
        let backend = backends[answering(stored.as_ref(), backends.iter().copied())];
        let id = id_of(case, feature, [BASELINE, &backend.name]);
        let Some(stored) = stored else {
            return (backends.len() == 1)
                .then(|| entry(id, Between::Baseline, case, feature, &[backend]));
        };
        // What had a result once may not go unmeasured now.
        let entry = Entry::new(id, Proof::of_backends(Between::Baseline, case, &[backend]));
        let entry = entry.of_family(&case.name, &feature.family);
        let entry = entry.allowing(backend.skipped.as_ref().map(|absence| absence.skip));
        Some(match self.stands_in(&stored, case, &backend.name) {
            true => self.suite.with_known_failures(entry.allowing([Skip::DigestOnly])),
            false => entry,
        })
    }

    fn cell(&self, unit: &UnitRuns<'_>, index: usize) -> Result<Option<Cell>> {
        let (case, feature) = (unit.case, &unit.case.features[index]);
        let stored = self.store.read(case, feature);
        let blessed = stored.as_ref().ok().and_then(Option::as_ref);
        let side = answering(blessed, unit.runs.iter().map(|run| run.0));
        let (backend, run) = &unit.runs[side];
        let (name, outcome) = (&*backend.name, &run.outcomes[index]);
        let blank = unjudged(case, feature, [BASELINE, name]);
        let judged = |compare: &dyn Fn(&Output) -> Result<Cell>| {
            verdict(blank.clone(), feature, [(name, outcome)], |[now]| compare(now))
        };
        let mut cell = match &stored {
            Err(error) => unusable(blank.clone(), &format!("its baseline is damaged: {error:#}")),
            Ok(Some(stored)) => {
                let compare = |now: &Output| self.compared(case, feature, stored, name, now);
                let passes = |[again]: [&Output; 1]| Ok(!compare(again)?.fails());
                self.gate.retried(judged(&compare)?, unit, [(side, index)], passes)?
            }
            Ok(None) => {
                let itself = |now: &Output| {
                    let results = Snapshot::of(&own_part(now, feature))?;
                    let subject = subject(case, feature, [BASELINE, name], [None, Some(now)]);
                    Ok(results.judge(&results, &subject, &self.suite.tolerances, true))
                };
                match judged(&itself)? {
                    cell if cell.status() != Status::Skip && outcome.output().is_some() => {
                        let path = self.store.path(case, feature);
                        let why =
                            format!("its baseline is missing: there is no {}", path.display());
                        unusable(blank.clone(), &why)
                    }
                    // The pairs' own cells tell of this, and know whether it was declared.
                    _ if unit.runs.len() > 1 => return Ok(None),
                    cell => cell,
                }
            }
        };
        self.gate.add_reproducer(&mut cell, case, Some(&feature.name), [name; 2]);
        // A backend that stands in for the blessed one brings its known failures along.
        let stands_in = blessed.is_some_and(|blessed| self.stands_in(blessed, case, name));
        let has_moved = !cell.metrics.is_empty() || cell.differs();
        if !stands_in
            && cell.fails()
            && has_moved
            && cell.finding() != Some(Finding::Nondeterministic)
        {
            cell.remark("if the change is meant, `ulpgate bless` records it");
        }
        Ok(Some(if stands_in { apply_known(cell, &case.name, self.suite) } else { cell }))
    }

    fn coarser(&self, UnitRuns { case, runs }: &UnitRuns<'_>, index: usize) -> Vec<Cell> {
        let feature = &case.features[index];
        let stored = feature.checks.first().and_then(|_| self.store.read(case, feature).ok()?);
        let of_backend = |(backend, run): &(&Backend, Run)| {
            let (then, now) =
                (stored.as_ref()?.arithmetic.get(&backend.name)?, run.outcomes[index].output()?);
            Some(coarser((case, feature), [BASELINE, &backend.name], [then, &now.arithmetic]))
        };
        let cells = runs.iter().filter_map(of_backend).flatten();
        cells.map(|cell| cell.noting("if that is meant, `ulpgate bless` records it")).collect()
    }

    fn compared(
        &self,
        case: &Case,
        feature: &Feature,
        stored: &Baseline,
        backend: &str,
        now: &Output,
    ) -> Result<Cell> {
        if stored.input != self.inputs.of_feature(case, feature)? {
            let why = "its baseline is stale: the input has changed since it was blessed";
            return Ok(unusable(unjudged(case, feature, [BASELINE, backend]), why));
        }
        // Another backend is held to the limits that it has against the blessed one.
        let is_same = !self.stands_in(stored, case, backend);
        let names = [if stored.backend == backend { BASELINE } else { &stored.backend }, backend];
        let subject = subject(case, feature, names, [None, Some(now)]);
        let now = Snapshot::of(&own_part(now, feature))?;
        let mut cell = stored.results.judge(&now, &subject, &self.suite.tolerances, is_same);
        if stored.backend != backend {
            cell.remark(format!("the baseline is from {}, which did not run", stored.backend));
        }
        Ok(cell)
    }
}

impl Observer for Baselines<'_> {
    fn entries(&self, work: &Work) -> Vec<Entry> {
        let mut entries = Vec::new();
        for unit in work.units.iter().filter(|_| self.are_judged()) {
            let backends: Vec<_> = unit.backends.iter().map(|&n| &self.suite.backends[n]).collect();
            let features = unit.case.features.iter();
            entries.extend(features.filter_map(|it| self.entry(&unit.case, it, &backends)));
        }
        entries
    }

    fn see(&self, unit: &UnitRuns<'_>, cells: &mut Vec<Cell>) -> Result<()> {
        let features = if self.are_judged() { unit.case.features.len() } else { 0 };
        for index in 0..features {
            cells.extend(self.cell(unit, index)?.into_iter().chain(self.coarser(unit, index)));
        }
        Ok(())
    }

    fn conclude(&self, ledger: &mut Ledger) -> Result<()> {
        let found = self.named().filter(|_| self.are_judged());
        found.iter().for_each(|name| ledger.answer(AskedKind::File, name, Standing::Judged));
        ledger.about.set("the judging of baselines", if self.are_judged() { "on" } else { "off" });
        // A case whose input has gone would otherwise drop out of a green run.
        let is_judged = self.are_judged() && self.is_whole;
        let orphans = if is_judged { self.store.orphans(self.suite)? } else { Vec::new() };
        if let Some((_, first)) = orphans.first() {
            let why = format!(
                "the suite no longer has the cases of {}, such as `{}`; \
                 if that is meant, `ulpgate bless` removes them",
                counted(orphans.len(), "baseline"),
                first.case
            );
            ledger.fold(
                Cell::new(CellId::named("the baselines")).error(Finding::NothingCompared, why),
            );
        }
        Ok(())
    }
}

/// The blessed backend answers for its baseline wherever it stands in this run; else the reference.
fn answering<'a>(stored: Option<&Baseline>, mut all: impl Iterator<Item = &'a Backend>) -> usize {
    let blessed = stored.map(|stored| &stored.backend);
    all.position(|backend| Some(&backend.name) == blessed && backend.skipped.is_none()).unwrap_or(0)
}

fn unusable(cell: Cell, why: &str) -> Cell {
    let note = format!("{why}; `ulpgate bless` records a new one");
    cell.error(Finding::NothingCompared, note)
}
