//! The cells of engines that check a run of their own, part by part.

use std::path::Path;

use anyhow::{Context, Result};
use ulpgate_formats::output::Output;

use super::{Gate, UnitRuns};
use crate::case::{Case, Check, Feature};
use crate::engine::{Backend, Inspection, Job};
use crate::gate::assess::{apply_known, verdict};
use crate::gate::work::check_id;
use crate::report::{Cell, Status};

const NO_CULPRIT: &str = "no node is wrong on either side and no near-tie in a router explains it, \
    so this may be rounding that grew";

/// One feature on one backend.
#[derive(Clone, Copy)]
struct Checked<'a> {
    case: &'a Case,
    feature: &'a Feature,
    backend: &'a Backend,
}

impl Gate<'_> {
    /// Puts each backend's checks, and the parts that they found, before the pairs' cells.
    pub(super) fn with_checks(
        &self,
        unit: &UnitRuns<'_>,
        mut pairs: Vec<Cell>,
    ) -> Result<Vec<Cell>> {
        let (case, mut cells) = (unit.case, Vec::new());
        for (index, feature) in
            case.features.iter().enumerate().filter(|(_, it)| !it.checks.is_empty())
        {
            let first = cells.len();
            for (side, (backend, run)) in unit.runs.iter().enumerate() {
                let (checked, outcome) = (Checked { case, feature, backend }, &run.outcomes[index]);
                let folder = outcome.output().and_then(|output| output.folder.as_ref());
                let mut own =
                    folder.map_or(Ok(Vec::new()), |it| self.inspect(checked, it.path()))?;
                for check in feature.checks {
                    let blank = Cell::new(check_id(case, feature, check, backend));
                    let place = own.iter().position(|cell| cell.id == blank.id);
                    let given = place.map_or_else(|| blank.clone(), |place| own.remove(place));
                    let sides = [(&*backend.name, outcome)];
                    let mut cell = verdict(blank, feature, sides, |_| Ok(given))?;
                    cell.running.seconds = run.seconds;
                    // A wrong node has been computed again already.
                    if !own.iter().any(Cell::fails) {
                        let passes = |[again]: [&Output; 1]| {
                            let folder = again.folder.as_ref().context("a run has no folder")?;
                            Ok(!self.inspect(checked, folder.path())?.iter().any(Cell::fails))
                        };
                        cell = self.retried(cell, unit, [(side, index)], passes)?;
                    }
                    own.push(self.finish(checked, cell));
                }
                cells.extend(own);
            }
            if !cells[first..].iter().any(Cell::fails) {
                let is_wrong =
                    |it: &&mut Cell| it.id.feature == feature.name && it.status() == Status::Fail;
                pairs.iter_mut().filter(is_wrong).for_each(|cell| cell.remark(NO_CULPRIT));
            }
        }
        cells.extend(pairs);
        Ok(cells)
    }

    fn inspect(&self, checked: Checked<'_>, folder: &Path) -> Result<Vec<Cell>> {
        let Checked { case, feature, backend } = checked;
        let features = std::slice::from_ref(feature);
        backend.engine.inspect(&Inspection {
            job: Job { backend, case, features, folder, threads: backend.threads },
            tolerances: &self.suite.tolerances,
            findings: self.findings,
            blank: &|check: &Check| Cell::new(check_id(case, feature, check, backend)),
            finish: &|cell| self.finish(checked, cell),
        })
    }

    fn finish(&self, Checked { case, feature, backend }: Checked<'_>, mut cell: Cell) -> Cell {
        self.add_reproducer(&mut cell, case, Some(&feature.name), [&backend.name; 2]);
        apply_known(cell, &case.name, self.suite)
    }
}
