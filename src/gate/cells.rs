//! From what the backends of a unit did, to its cells.

use std::path::Path;

use anyhow::Result;
use ulpgate_formats::output::Output;

use super::execute::Run;
use super::{Gate, UnitRuns};
use crate::assess::{Outcome, apply_known, assess, blank, subject, verdict};
use crate::case::Feature;
use crate::engine::{Backend, Job, libvmaf};
use crate::plan::{PlannedCell, Unit};
use crate::report::Cell;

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
        let (named, feature) = (planned.blank(unit, &self.suite.backends), sides[1].feature);
        let outputs = sides.each_ref().map(|side| side.outcome.output());
        let subject = subject(case, feature, [&named.backend_a, &named.backend_b], outputs);
        let compare = |[a, b]: [&Output; 2]| {
            // Alone, a model's log holds metrics that in a shared log belong to other features.
            let is_lopsided = sides[0].run.ran_singly != sides[1].run.ran_singly;
            let own = is_lopsided.then(|| a.subset(|it| libvmaf::claims(sides[0].feature, it)));
            let own = own.filter(|own| !own.series.is_empty());
            let mut folder = None;
            let exact = || {
                let folder = folder.insert(self.workspace.folder("exact")?).path();
                sides[0].job(unit, folder, Some(1)).exact()
            };
            Ok(assess(&subject, [own.as_ref().unwrap_or(a), b], &self.suite.tolerances, exact))
        };
        let (label, is_of_twins) = (case.label(), named.is_of_twins);
        let blank = Cell { case: label, is_of_twins, ..blank(&subject, &self.suite.tolerances) };
        let outcomes = sides.each_ref().map(|side| (&*side.backend.name, side.outcome));
        let mut cell = verdict(blank, feature, outcomes, compare)?;
        cell.cached = sides[0].run.cached;
        cell.seconds = sides.iter().map(|side| side.run.seconds).sum();
        if cell.status.fails() {
            let backends = outcomes.map(|(name, _)| name);
            cell.reproduce = self.reproduce.map(|command| command(case, &planned.label, backends));
            // The engine's own command for this feature alone, writing to its working folder.
            let own =
                |side: &Side<'_>| side.job(unit, Path::new("."), side.backend.threads).launch();
            cell.engine_commands = sides.iter().flat_map(own).map(|it| it.command_line()).collect();
        }
        Ok(apply_known(cell, &case.name, self.suite))
    }

    /// A cell for each failure of several features together. No known failure covers one.
    pub(super) fn joint_failures(&self, unit: &UnitRuns<'_>) -> Result<Vec<Cell>> {
        let mut cells = Vec::new();
        for (backend, run) in &unit.runs {
            let Some((features, outcome)) = &run.only_together else { continue };
            let name = format!("{} with {} more", features[0], features.len() - 1);
            let blank = Cell::new(&unit.case.label(), &name, [&backend.name, ""]);
            let blank = Cell { together: features.clone(), ..blank };
            let sides = [(&*backend.name, outcome)];
            let mut cell = verdict(blank, &Feature::default(), sides, |_| Ok(Cell::default()))?;
            cell.remark("each feature alone then ran to its end");
            let backends = [&*unit.runs[0].0.name, &backend.name];
            cell.reproduce = self.reproduce.map(|command| command(unit.case, "*", backends));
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
