//! From what the backends of a unit did, to its cells.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ulpgate_formats::output::Output;

use super::execute::Run;
use super::{Gate, UnitRuns};
use crate::case::Feature;
use crate::engine::builds::are_one_mode;
use crate::engine::{Backend, Job, libvmaf};
use crate::files::{Naming, file_name};
use crate::gate::assess::{Outcome, apply_known, assess, blank, subject, verdict};
use crate::gate::work::{PlannedCell, Unit};
use crate::process::DeviceLock;
use crate::report::{Cell, CellId, Sides};

/// One side of a cell.
struct Side<'a> {
    backend: &'a Backend,
    feature: &'a Feature,
    run: &'a Run,
    outcome: &'a Outcome,
}

impl Gate<'_> {
    pub(super) fn cell(
        &self,
        unit: &Unit,
        all @ UnitRuns { case, runs }: &UnitRuns<'_>,
        planned: &PlannedCell,
    ) -> Result<Cell> {
        let sides = [0, 1].map(|side| {
            let ((backend, run), feature) = (&runs[planned.backends[side]], planned.features[side]);
            Side { backend, feature: &case.features[feature], run, outcome: &run.outcomes[feature] }
        });
        let (id, feature) = (planned.id(unit, &self.suite.backends), sides[1].feature);
        let outputs = sides.each_ref().map(|side| side.outcome.output());
        let subject = subject(case, feature, id.sides.names(), outputs);
        let compare = |[a, b]: [&Output; 2]| {
            // Alone, a model's log holds metrics that in a shared log belong to other features.
            let is_lopsided = sides[0].run.ran_singly != sides[1].run.ran_singly;
            let own = [a, b].map(|output| {
                let own = is_lopsided.then(|| output.subset(|it| libvmaf::claims(feature, it)));
                own.filter(|own| !own.series.is_empty())
            });
            let outputs = [own[0].as_ref().unwrap_or(a), own[1].as_ref().unwrap_or(b)];
            let mut folder = None;
            let exact = || {
                let folder = folder.insert(self.workspace.folder("exact")?).path();
                sides[0].job(unit, folder, Some(1)).exact()
            };
            let cell = assess(&subject, outputs, &self.suite.tolerances, exact);
            if !cell.differs() || feature.checks.is_empty() {
                return Ok(cell);
            }
            let again = |outputs: [&Output; 2]| {
                assess(&subject, outputs, &self.suite.tolerances, || Ok(None))
            };
            Ok(match self.settled(unit, &sides[1], a, |b| again([a, b]))? {
                Some(settled) => settled,
                None => self.settled(unit, &sides[0], b, |a| again([a, b]))?.unwrap_or(cell),
            })
        };
        let blank = Cell { id: id.clone(), ..blank(&subject, &self.suite.tolerances) };
        let outcomes = sides.each_ref().map(|side| (&*side.backend.name, side.outcome));
        let mut cell = verdict(blank, feature, outcomes, compare)?;
        if cell.differs() && apply_known(cell.clone(), &case.name, self.suite).fails() {
            let places = [0, 1].map(|side| (planned.backends[side], planned.features[side]));
            cell = self.retried(cell, all, places, |outputs| Ok(!compare(outputs)?.fails()))?;
        }
        cell.running.is_cached = sides[0].run.cached;
        cell.running.seconds = sides.iter().map(|side| side.run.seconds).sum();
        let names = outcomes.map(|(name, _)| name);
        if cell.fails()
            && sides.each_ref().map(|it| it.backend.engine.lacks(feature)) == [false, true]
        {
            let [a, b] = names;
            cell.remark(format!(
                "{a} has this extractor and {b} has lost it; --features chooses others"
            ));
        }
        let was_declined = sides[1].outcome.failure().is_some_and(|it| it.was_declined);
        if cell.fails()
            && was_declined
            && feature.is_implied
            && sides[1].backend.engine.traits().is_on_device
        {
            cell.remark(
                "if it has no twin of this, --features or the case's `features` chooses others",
            );
        }
        self.add_reproducer(&mut cell, case, Some(&feature.name), names);
        let own = |(side, name): (&Side<'_>, &str)| self.own_command(unit, side, &id, name).ok();
        let commands = sides.iter().zip(id.sides.names()).filter_map(own);
        cell.detail(|failure| failure.engine_commands = commands.collect());
        Ok(apply_known(cell, &case.name, self.suite))
    }

    /// A side's command for this feature alone, which writes into a folder that no other shares.
    fn own_command(&self, unit: &Unit, side: &Side<'_>, id: &CellId, name: &str) -> Result<String> {
        let of_cell = format!("{} {}", id.case, id.feature);
        let parts = [&*of_cell, name].map(|part| file_name(part, Naming::Baseline));
        let folder = std::path::absolute(self.findings)?.join(PathBuf::from_iter(parts));
        let job = side.job(unit, &folder, side.backend.threads);
        side.backend.engine.stage(&job)?;
        Ok(job.launch()?.command_line_into(&folder))
    }

    /// The cell of a side whose near-ties were decided as in `toward`, if it then agrees.
    fn settled(
        &self,
        unit: &Unit,
        side: &Side<'_>,
        toward: &Output,
        assess: impl Fn(&Output) -> Cell,
    ) -> Result<Option<Cell>> {
        let (folder, backend) = (self.workspace.folder("ties")?, side.backend);
        let _held = backend.lock.as_deref().map(DeviceLock::acquire).transpose()?;
        let job = side.job(unit, folder.path(), backend.threads);
        // If that run breaks off, the failure stands.
        let settled = backend.engine.settle(&job, toward).ok().flatten();
        Ok(settled.map(|(output, note)| assess(&output).noting(note)).filter(|cell| !cell.fails()))
    }

    /// A cell for each part that the later of two builds computes less exactly.
    pub(super) fn coarser_builds(&self, UnitRuns { case, runs }: &UnitRuns<'_>) -> Vec<Cell> {
        let neighbours = runs.iter().zip(runs.iter().skip(1));
        let of_pair = |((old, then), (new, now)): (&(&Backend, Run), &(&Backend, Run))| {
            let names = [&*old.name, &new.name];
            if are_one_mode(names) { then.coarser_in(now, case, names) } else { Vec::new() }
        };
        neighbours.flat_map(of_pair).collect()
    }

    /// A cell for each failure of several features together. No known failure covers one.
    pub(super) fn joint_failures(&self, unit: &UnitRuns<'_>) -> Result<Vec<Cell>> {
        let mut cells = Vec::new();
        for (backend, run) in &unit.runs {
            let Some((features, outcome)) = &run.only_together else { continue };
            let name = format!("{} with {} more", features[0], features.len() - 1);
            let id = CellId::new(&unit.case.label(), &name, Sides::One(backend.name.clone()));
            let (blank, sides) = (Cell::new(id), [(&*backend.name, outcome)]);
            let mut cell = verdict(blank.clone(), &Feature::default(), sides, |_| Ok(blank))?;
            cell.remark("each feature alone then ran to its end");
            cell.detail(|failure| failure.together.clone_from(features));
            self.add_reproducer(&mut cell, unit.case, None, [&unit.runs[0].0.name, &backend.name]);
            cells.push(cell);
        }
        Ok(cells)
    }
}

impl<'a> Side<'a> {
    fn job(&self, unit: &'a Unit, folder: &'a Path, threads: Option<usize>) -> Job<'a> {
        let features = std::slice::from_ref(self.feature);
        Job { backend: self.backend, case: &unit.case, features, folder, threads }
    }
}
