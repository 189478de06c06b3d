//! `run --against`: another revision's engines on today's inputs, and today's under its gate.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};
use ulpgate_formats::output::Output;

use super::base_gate::BaseGate;
use super::history::{History, state};
use super::rebuild::{blinded, suite_in};
use super::store::Store;
use super::worktree::Worktree;
use super::{id_of, unjudged};
use crate::case::Feature;
use crate::config::Tolerances;
use crate::engine::{Backend, Choices};
use crate::files::console::say;
use crate::gate::assess::{Outcome, assess, subject, verdict};
use crate::gate::work::{Suite, Unit, Work, entry};
use crate::gate::{Entry, Executor, Gate, Ledger, Observer, Run, UnitRuns};
use crate::report::evidence::Between;
use crate::report::{Cell, CellId, Change, Changes, Finding, Sides, Skip};

/// What the user asked for, as far as the base's gate must be asked the same.
pub struct Request<'a> {
    /// As the user spelled it.
    pub revision: &'a str,
    pub is_weakening_accepted: bool,
    /// The manifest's file name.
    pub manifest: &'a Path,
    pub choices: Choices,
    pub is_extended: bool,
    /// Whether a flag names the file of limits.
    pub names_limits: bool,
    /// A file's limits under the flags.
    pub limits: &'a (dyn Fn(Option<&Path>) -> Result<Tolerances> + Sync),
}

/// Each unit also runs at the revision while today's outputs still exist, so that tensors too are
/// judged value by value.
pub struct Revision<'a> {
    name: &'a str,
    request: Request<'a>,
    /// Its backends stand in the places of today's, so that one plan serves both.
    suite: Suite,
    base_gate: Result<Option<BaseGate>>,
    worktree: Worktree,
    today: Gate<'a>,
    work: &'a Work,
    history: Mutex<History>,
    /// The reference's moves that only today's limits allow.
    excused: Mutex<Vec<Cell>>,
    /// Whether a reference has shown that it runs the revision's code, by its name.
    is_its_own: Mutex<BTreeMap<String, bool>>,
}

impl<'a> Revision<'a> {
    /// Checks out and builds the revision.
    pub fn build(request: Request<'a>, gate: &Gate<'a>, work: &'a Work) -> Result<Self> {
        let (name, today) = (request.revision, gate.suite);
        let worktree = Worktree::add(&today.manifest.folder, name)?;
        say!("checked out {name} ({:.12})", worktree.commit);
        let suite =
            suite_in(&worktree, name, today, request.manifest.as_os_str(), request.choices.clone());
        let suite = suite.with_context(|| {
            format!("cannot build {name}, of which only the committed files are checked out")
        })?;
        let base_gate = BaseGate::read(&worktree, today, work, &request);
        let (history, excused, is_its_own) = Default::default();
        Ok(Self {
            name,
            request,
            suite,
            base_gate,
            worktree,
            today: gate.clone(),
            work,
            history,
            excused,
            is_its_own,
        })
    }

    fn base_gate(&self) -> Option<&BaseGate> {
        self.base_gate.as_ref().ok()?.as_ref()
    }

    fn name_of(&self, backend: &Backend) -> String {
        format!("{}@{}", backend.name, self.name)
    }

    /// The reference then against the reference now.
    fn cell(&self, then: &Run, now: &UnitRuns<'_>, index: usize) -> Result<Cell> {
        let (case, feature, (backend, run)) = (now.case, &now.case.features[index], &now.runs[0]);
        let names = [&*self.name_of(backend), &backend.name];
        let sides = [(names[0], &then.outcomes[index]), (names[1], &run.outcomes[index])];
        let compare = |outputs: [&Output; 2], tolerances| {
            let subject = subject(case, feature, names, [None, Some(outputs[1])]);
            assess(&subject, outputs, tolerances, || Ok(None))
        };
        let under = |tolerances| {
            verdict(unjudged(case, feature, names), feature, sides, |it| {
                Ok(compare(it, tolerances))
            })
        };
        let limits = &self.today.suite.tolerances;
        let passes = |[again]: [&Output; 1]| {
            Ok(sides[0].1.output().is_some_and(|then| !compare([then, again], limits).fails()))
        };
        let mut cell = self.today.retried(under(limits)?, now, [(0, index)], passes)?;
        if let Some(base) = self.base_gate().filter(|it| it.is_stricter) {
            let earlier = Some(under(&base.tolerances)?).filter(Cell::fails);
            self.excused.lock().expect("nothing panics here").extend(earlier);
            let baseline = Store::of(&self.today.suite.manifest).path(case, feature);
            let is_blessed = baseline.exists() && base.moved_baselines.contains(&baseline);
            let has_moved = cell.fails() && cell.finding() != Some(Finding::Nondeterministic);
            if is_blessed && has_moved && self.request.is_weakening_accepted {
                return Ok(
                    cell.skipped(Skip::Accepted, "it has moved, and its baseline was blessed anew")
                );
            }
        }
        let earlier = self.suite.backends.iter().find(|then| then.name == backend.name);
        let had_it = || earlier.is_some_and(|then| !then.engine.lacks(feature));
        if feature.lacked_by.contains(&backend.name) && had_it() {
            cell = cell.error(Finding::BadOutput, format!("it had it at {}", self.name));
        }
        self.today.add_reproducer(&mut cell, case, Some(&feature.name), [names[1]; 2]);
        self.reproduce_against(&mut cell);
        Ok(cell)
    }

    fn reproduce_against(&self, cell: &mut Cell) {
        let commit = &self.worktree.commit;
        cell.detail(|it| {
            it.reproduce = it.reproduce.take().map(|it| format!("{it} --against {commit}"))
        });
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

    /// Finds the cells that pass only because the gate was weakened, and fails them unless a
    /// reviewer accepted that.
    fn judge_weakenings(&self, ledger: &mut Ledger, changes: &mut Changes) {
        let name = self.name;
        let unknown = |error: &anyhow::Error| {
            let cell = Cell::new(CellId::named(&format!("the gate of {name}")));
            vec![cell.error(Finding::NothingCompared, format!("it no longer runs: {error:#}"))]
        };
        let mut failures = match &self.base_gate {
            Ok(None) => {
                return ledger
                    .about
                    .warn(format!("{name} has no gate, so none can have been weakened"));
            }
            Ok(Some(base)) if !base.is_stricter => Vec::new(),
            Ok(Some(base)) => {
                changes.weakenings.clone_from(&base.weakenings);
                if let Some(partition) =
                    ledger.about.partition.as_mut().filter(|_| !changes.are_accepted)
                {
                    partition.legs.extend(base.manifest.legs.iter().cloned());
                }
                base.failures(&self.today, self.work, &self.request.choices)
                    .unwrap_or_else(|it| unknown(&it))
            }
            Err(error) => unknown(error),
        };
        for (now, then) in self.today.suite.backends.iter().zip(&self.suite.backends) {
            if let Some(absence) = now
                .skipped
                .as_ref()
                .filter(|it| it.skip == Skip::OptionalBackend && then.skipped.is_none())
            {
                let cell = Cell::new(CellId::named(&format!("backend {}", now.name)));
                let why = format!("it runs on this machine at {name}, and now {}", absence.why);
                failures.push(cell.error(Finding::NothingCompared, why));
            }
        }
        failures.append(&mut self.excused.lock().expect("none panicked"));
        let today: HashMap<_, _> = ledger.cells().map(|cell| (&cell.id, cell)).collect();
        failures.retain(|cell| !today.get(&cell.id).is_some_and(|now| now.fails()));
        for cell in &mut failures {
            let now = today.get(&cell.id).map_or("not run".into(), |now| state(now));
            changes.excused.push(Change::new(&cell.id, state(cell), &now));
            let note = format!(
                "this change weakens the gate: that of {name} fails this, and today's says {now}; \
                 --accept-weakening tells that a reviewer accepted it"
            );
            *cell = cell.clone().failed(Finding::Weakened, note);
            self.reproduce_against(cell);
        }
        if !changes.are_accepted {
            ledger.overturn(failures);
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
                let accepted = self.request.is_weakening_accepted.then_some(Skip::Accepted);
                entries.push(
                    entry(id, Between::Revisions, case, feature, &[backend]).allowing(accepted),
                );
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
        let work =
            Work::of_units(vec![Unit { case: now.case.clone(), backends }], self.work.pairing);
        let (repeat, workspace) = (self.today.repeat, self.today.workspace.clone());
        let observers = vec![&compare as _];
        let then = Gate {
            repeat,
            retries: false,
            cores: 1,
            workspace,
            observers,
            ..Gate::new(&self.suite)
        }
        .run(&work)?;
        let known: Vec<_> =
            cells.iter().map(|cell| cell.skip() == Some(Skip::KnownFailure)).collect();
        let mut history = self.history.lock().expect("nothing panics here");
        history.date(cells, &then.cells, (&now.case.name, self.name), self.today.suite);
        // Only the base shows that these have outgrown their known failures.
        cells
            .iter_mut()
            .zip(known)
            .filter(|it| it.1)
            .for_each(|(cell, _)| self.reproduce_against(cell));
        cells.extend(moves.into_inner().expect("none panicked"));
        Ok(())
    }

    fn conclude(&self, ledger: &mut Ledger) -> Result<()> {
        ledger.about.set("--against", &self.worktree.commit);
        let mut history = std::mem::take(&mut *self.history.lock().expect("none panicked"));
        let (name, new, old, mended) =
            (self.name, history.new_failures, history.old_failures, history.mended.len());
        if new + old + mended > 0 {
            let counts = format!("{new} new, {old} already there, {mended} mended");
            ledger.about.warn(format!("failures since {name}: {counts}"));
        }
        history.growth.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.what.cmp(&b.1.what)));
        history.mended.sort_by(|a, b| a.what.cmp(&b.what));
        let mut changes = Changes {
            base: name.into(),
            are_accepted: self.request.is_weakening_accepted,
            growth: history.growth.into_iter().map(|(_, change)| change).collect(),
            mended: history.mended,
            ..Changes::default()
        };
        self.judge_weakenings(ledger, &mut changes);
        ledger.about.changes = Some(changes);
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
