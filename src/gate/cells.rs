//! From what the backends of a unit did, to its cells.

use std::path::Path;

use anyhow::Result;
use ulpgate_formats::output::Output;

use super::execute::Run;
use super::{Gate, UnitRuns};
use crate::case::Feature;
use crate::engine::{Backend, Job, libvmaf};
use crate::gate::assess::{Outcome, apply_known, assess, blank, subject, verdict};
use crate::gate::work::{PlannedCell, Unit};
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
        UnitRuns { case, runs }: &UnitRuns<'_>,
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
            Ok(assess(&subject, outputs, &self.suite.tolerances, exact))
        };
        let blank = Cell { id: id.clone(), ..blank(&subject, &self.suite.tolerances) };
        let outcomes = sides.each_ref().map(|side| (&*side.backend.name, side.outcome));
        let mut cell = verdict(blank, feature, outcomes, compare)?;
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
        self.add_reproducer(&mut cell, case, Some(&feature.name), names);
        // The engine's own command for this feature alone, writing to its working folder.
        let own = |side: &Side<'_>| side.job(unit, Path::new("."), side.backend.threads).launch();
        let commands = sides.iter().flat_map(own).map(|launch| launch.command_line());
        cell.detail(|failure| failure.engine_commands = commands.collect());
        Ok(apply_known(cell, &case.name, self.suite))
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
