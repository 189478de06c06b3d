//! `run --against`: another revision's engines on today's inputs, under today's limits.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::sync::Mutex;

use anyhow::{Context, Result};
use ulpgate_formats::output::Output;

use super::rebuild::{blinded, suite_in};
use super::worktree::Worktree;
use super::{id_of, unjudged};
use crate::case::Feature;
use crate::engine::{Backend, Choices};
use crate::files::console::say;
use crate::gate::assess::{Outcome, assess, subject, verdict};
use crate::gate::work::{Pairing, Suite, Unit, Work, entry};
use crate::gate::{Entry, Executor, Gate, Ledger, Observer, Run, UnitRuns};
use crate::report::evidence::Between;
use crate::report::{Cell, CellId, Finding, Sides, Verdict};

/// Each unit also runs at the revision while today's outputs still exist, so that tensors too are
/// judged value by value.
pub struct Revision<'a> {
    /// As the user spelled it.
    name: String,
    /// Its backends stand in the places of today's, so that one plan serves both.
    suite: Suite,
    worktree: Worktree,
    today: Gate<'a>,
    pairing: Pairing,
    /// How many failures are new, were there already, and are mended.
    changes: Mutex<[usize; 3]>,
    /// Whether a reference has shown that it runs the revision's code, by its name.
    is_its_own: Mutex<BTreeMap<String, bool>>,
}

impl<'a> Revision<'a> {
    /// Checks out and builds the revision `name`. `manifest` is the manifest's file name.
    pub fn build(
        name: &str,
        gate: &Gate<'a>,
        pairing: Pairing,
        manifest: &OsStr,
        choices: Choices,
    ) -> Result<Self> {
        let today = gate.suite;
        let worktree = Worktree::add(&today.manifest.folder, name)?;
        say!("checked out {name} ({:.12})", worktree.commit);
        let suite = suite_in(&worktree, name, today, manifest, choices).with_context(|| {
            format!("cannot build {name}, of which only the committed files are checked out")
        })?;
        Ok(Self {
            name: name.into(),
            suite,
            worktree,
            today: gate.clone(),
            pairing,
            changes: Mutex::default(),
            is_its_own: Mutex::default(),
        })
    }

    fn name_of(&self, backend: &Backend) -> String {
        format!("{}@{}", backend.name, self.name)
    }

    /// The reference then against the reference now.
    fn cell(&self, then: &Run, now: &UnitRuns<'_>, index: usize) -> Result<Cell> {
        let (case, feature, (backend, run)) = (now.case, &now.case.features[index], &now.runs[0]);
        let names = [&*self.name_of(backend), &backend.name];
        let sides = [(names[0], &then.outcomes[index]), (names[1], &run.outcomes[index])];
        let mut cell = verdict(unjudged(case, feature, names), feature, sides, |[a, b]| {
            let subject = subject(case, feature, names, [None, Some(b)]);
            Ok(assess(&subject, [a, b], &self.today.suite.tolerances, || Ok(None)))
        })?;
        let earlier = self.suite.backends.iter().find(|then| then.name == backend.name);
        let had_it = || earlier.is_some_and(|then| !then.engine.lacks(feature));
        if feature.lacked_by.contains(&backend.name) && had_it() {
            cell = cell.error(Finding::BadOutput, format!("it had it at {}", self.name));
        }
        self.today.add_reproducer(&mut cell, case, Some(&feature.name), [names[1]; 2]);
        cell.detail(|failure| {
            let commit = &self.worktree.commit;
            failure.reproduce =
                failure.reproduce.take().map(|it| format!("{it} --against {commit}"));
        });
        Ok(cell)
    }

    fn note_whose_code_ran(&self, then: &UnitRuns<'_>, now: &Backend) -> Result<()> {
        let ((backend, run), name) = (&then.runs[0], &now.name);
        let known = || self.is_its_own.lock().expect("nothing panics here");
        let (nowhere, mut is_its_own) = (self.today.workspace.folder("nowhere")?, true);
        let blind = blinded(&self.worktree, [backend, now], nowhere.path());
        if let Some(blind) = blind.filter(|_| known().get(name) != Some(&true)) {
            let (case, workspace, threads) = (then.case, &self.today.workspace, backend.threads);
            let again =
                Executor { backend: &blind, case, workspace, threads, repeat: 1, cache: None };
            let digests = |run: &Run| -> Result<Vec<_>> {
                run.outcomes.iter().filter_map(Outcome::output).map(Output::digest).collect()
            };
            let before = digests(run)?;
            if before.is_empty() {
                return Ok(());
            }
            is_its_own = digests(&again.run()?)? != before;
        }
        *known().entry(name.clone()).or_default() |= is_its_own;
        Ok(())
    }

    /// Says of each pair's cell how it has changed. No verdict changes.
    fn date_failures(&self, cells: &mut [Cell], then: &[Cell]) {
        let earlier: HashMap<_, _> = then.iter().map(|cell| (&cell.id, disagrees(cell))).collect();
        for cell in cells {
            let (kind, note) = match (earlier.get(&cell.id), disagrees(cell)) {
                (Some(Some(false)), Some(true)) => (0, "new failure: it passed"),
                (Some(None), Some(true)) => (0, "new failure: it did not run"),
                (Some(Some(true)), Some(true)) => (1, "it already failed"),
                (Some(Some(true)), Some(false)) => (2, "mended: it failed"),
                _ => continue,
            };
            self.changes.lock().expect("nothing panics here")[kind] += 1;
            cell.remark(format!("{note} at {}", self.name));
        }
    }
}

impl Observer for Revision<'_> {
    fn entries(&self, work: &Work) -> Vec<Entry> {
        let mut entries = Vec::new();
        for Unit { case, backends } in &work.units {
            let backend = &self.today.suite.backends[backends[0]];
            for feature in case.features.iter().filter(|feature| runs(backend, feature)) {
                let id = id_of(case, feature, [&self.name_of(backend), &backend.name]);
                entries.push(entry(id, Between::Revisions, case, feature, &[backend]));
            }
        }
        entries
    }

    fn see(&self, now: &UnitRuns<'_>, cells: &mut Vec<Cell>) -> Result<()> {
        let (moves, reference) = (Mutex::new(Vec::new()), now.runs[0].0);
        let compare = |then: &UnitRuns<'_>| {
            self.note_whose_code_ran(then, reference)?;
            let features = now.case.features.iter().enumerate();
            for (index, _) in features.filter(|(_, feature)| runs(reference, feature)) {
                let cell = self.cell(&then.runs[0].1, now, index)?;
                moves.lock().expect("nothing panics here").push(cell);
            }
            for (backend, run) in &now.runs {
                let (names, earlier) = ([&*self.name_of(backend), &backend.name], then.runs.iter());
                for (_, earlier) in earlier.filter(|(it, _)| it.name == backend.name) {
                    let coarser = earlier.coarser_in(run, now.case, names);
                    moves.lock().expect("nothing panics here").extend(coarser);
                }
            }
            Ok(())
        };
        let place = |name: &str| self.suite.backends.iter().position(|then| then.name == name);
        let backends = now.runs.iter().filter_map(|(backend, _)| place(&backend.name)).collect();
        let work = Work::of_units(vec![Unit { case: now.case.clone(), backends }], self.pairing);
        let (repeat, workspace) = (self.today.repeat, self.today.workspace.clone());
        let observers = vec![&compare as _];
        let then =
            Gate { repeat, cores: 1, workspace, observers, ..Gate::new(&self.suite) }.run(&work)?;
        self.date_failures(cells, &then.cells);
        cells.extend(moves.into_inner().expect("none panicked"));
        Ok(())
    }

    fn conclude(&self, ledger: &mut Ledger) -> Result<()> {
        ledger.about.set("--against", &self.worktree.commit);
        let (name, [new, old, mended]) = (&self.name, *self.changes.lock().expect("none panicked"));
        if new + old + mended > 0 {
            let counts = format!("{new} new, {old} already there, {mended} mended");
            ledger.about.warn(format!("failures since {name}: {counts}"));
        }
        let known = self.is_its_own.lock().expect("none panicked");
        for backend in
            self.today.suite.backends.iter().filter(|it| known.get(&it.name) == Some(&false))
        {
            let note = format!(
                "today was compared with today: {} is the same program at {}, and reads nothing of \
                 that revision; name it by a path from the manifest, with a `build` that makes it",
                backend.launch.program.display(),
                self.name
            );
            let id = CellId::new("", "--against", Sides::One(self.name_of(backend)));
            ledger.fold(Cell::new(id).error(Finding::WrongBackend, note));
        }
        Ok(())
    }
}

fn runs(backend: &Backend, feature: &Feature) -> bool {
    backend.skipped.is_none() && feature.skip.is_none()
}

/// Whether the sides disagree, declared or not; `None` if they did not meet.
fn disagrees(cell: &Cell) -> Option<bool> {
    match cell.verdict {
        Verdict::Skip(_) => None,
        Verdict::Ok(_) => Some(false),
        _ => Some(cell.finding() != Some(Finding::UnexpectedPass)),
    }
}
