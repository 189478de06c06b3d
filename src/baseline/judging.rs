//! The `baseline vs REFERENCE` cells of a run.

use anyhow::Result;
use ulpgate_formats::output::Output;

use super::snapshot::Snapshot;
use super::store::{Baseline, Store};
use super::{BASELINE, own_part, unjudged};
use crate::assess::{apply_known, subject, verdict};
use crate::case::{Case, Digests, Feature};
use crate::engine::Backend;
use crate::gate::{Gate, Observer, Reproducer, UnitRuns};
use crate::plan::{Entry, Ledger, Plan, Suite, Wish, entry};
use crate::report::{AskedKind, Cell, Fate, Finding, Report, Skip, Status};

/// Judges a run against the manifest's baselines, if it has any.
pub struct Baselines<'a> {
    suite: &'a Suite,
    store: Store,
    inputs: Digests,
    reproduce: Option<Reproducer<'a>>,
    is_wanted: bool,
}

impl<'a> Baselines<'a> {
    pub fn new(gate: &Gate<'a>, is_wanted: bool) -> Self {
        let Gate { suite, reproduce, .. } = *gate;
        let store = Store::of(&suite.manifest);
        Self { suite, store, inputs: Digests::default(), reproduce, is_wanted }
    }

    fn are_judged(&self) -> bool {
        self.is_wanted && self.store.folder.exists()
    }

    fn entry(&self, case: &Case, feature: &Feature, backends: &[&Backend]) -> Option<Entry> {
        let stored = self.store.read(case, feature).ok()?;
        let backend = backends[answering(stored.as_ref(), backends.iter().copied())];
        let cell = unjudged(case, feature, [BASELINE, &backend.name]);
        let of_a_pair = entry(&cell, case, feature, &[backend]);
        let Some(stored) = stored else { return (backends.len() == 1).then_some(of_a_pair) };
        // What had a result once may not go unmeasured now.
        let absence = backend.skipped.as_ref().map(|absence| absence.skip);
        let stands_in = stored.backend != backend.name;
        let is_known = stands_in && !self.suite.known_failures(&cell, &case.name).is_empty();
        let own = Entry { case: case.name.clone(), ..Entry::of(&cell) }.allowing(absence);
        Some(
            own.allowing(stands_in.then_some(Skip::DigestOnly))
                .allowing(is_known.then_some(Skip::KnownFailure)),
        )
    }

    fn cell(&self, unit: &UnitRuns<'_>, index: usize) -> Result<Option<Cell>> {
        let (case, feature) = (unit.case, &unit.case.features[index]);
        let stored = self.store.read(case, feature);
        let blessed = stored.as_ref().ok().and_then(Option::as_ref);
        let (backend, run) = &unit.runs[answering(blessed, unit.runs.iter().map(|run| run.0))];
        let (name, outcome) = (&*backend.name, &run.outcomes[index]);
        let blank = unjudged(case, feature, [BASELINE, name]);
        let judged = |compare: &dyn Fn(&Output) -> Result<Cell>| {
            verdict(blank.clone(), feature, [(name, outcome)], |[now]| compare(now))
        };
        let mut cell = match &stored {
            Err(error) => unusable(blank.clone(), &format!("its baseline is damaged: {error:#}")),
            Ok(Some(stored)) => judged(&|now| self.compared(case, feature, stored, name, now))?,
            Ok(None) => {
                let itself = |now: &Output| {
                    let results = Snapshot::of(&own_part(now, feature))?;
                    let subject = subject(case, feature, [BASELINE, name], [None, Some(now)]);
                    Ok(results.judge(&results, &subject, &self.suite.tolerances, true))
                };
                match judged(&itself)? {
                    cell if cell.status != Status::Skip && outcome.output().is_some() => {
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
        if cell.status.fails() {
            cell.reproduce = self.reproduce.map(|command| command(case, &feature.name, [name; 2]));
        }
        // A backend that stands in for the blessed one brings its known failures along.
        let stands_in = blessed.is_some_and(|blessed| blessed.backend != name);
        Ok(Some(if stands_in { apply_known(cell, &case.name, self.suite) } else { cell }))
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
        let is_same = stored.backend == backend;
        let names = [if is_same { BASELINE } else { &stored.backend }, backend];
        let subject = subject(case, feature, names, [None, Some(now)]);
        let now = Snapshot::of(&own_part(now, feature))?;
        let judged = stored.results.judge(&now, &subject, &self.suite.tolerances, is_same);
        let mut cell = Cell { backend_a: BASELINE.into(), ..judged };
        if !is_same {
            cell.remark(format!("the baseline is from {}, which did not run", stored.backend));
        } else if cell.status.fails() {
            cell.remark("if the change is meant, `ulpgate bless` records it");
        }
        Ok(cell)
    }
}

impl Observer for Baselines<'_> {
    fn plan(&self, plan: &Plan, ledger: &mut Ledger) {
        if let Some(named) = self.suite.manifest.baselines.as_ref().filter(|_| self.is_wanted) {
            let wish = Wish::new(AskedKind::File, named.display().to_string());
            let why = "the manifest names this folder of baselines, and it is not there; \
                       `ulpgate bless` makes it, and --no-baselines goes without";
            let fate = if self.are_judged() { Fate::Judged } else { Fate::Undone };
            ledger.wishes.push(wish.settled(fate, why));
        }
        for unit in plan.units.iter().filter(|_| self.are_judged()) {
            let backends: Vec<_> = unit.backends.iter().map(|&n| &self.suite.backends[n]).collect();
            let features = unit.case.features.iter();
            ledger.entries.extend(features.filter_map(|it| self.entry(&unit.case, it, &backends)));
        }
    }

    fn see(&self, unit: &UnitRuns<'_>) -> Result<Vec<Cell>> {
        let features = if self.are_judged() { unit.case.features.len() } else { 0 };
        (0..features).filter_map(|index| self.cell(unit, index).transpose()).collect()
    }

    fn conclude(&self, report: &mut Report) -> Result<()> {
        report.set("the judging of baselines", if self.are_judged() { "on" } else { "off" });
        if !self.is_wanted {
            report.warn("no baselines were judged (--no-baselines)".into());
        }
        let orphans = if self.are_judged() { self.store.orphans(self.suite)? } else { Vec::new() };
        if let Some((_, first)) = orphans.first() {
            report.warn(format!(
                "{} baselines are of cases that the suite no longer has, such as `{}`; \
                 `ulpgate bless` removes them",
                orphans.len(),
                first.case
            ));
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
    cell.ended(Status::Error, Some(Finding::NothingCompared), note)
}
