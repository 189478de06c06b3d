//! The cells of engines that check a run of their own, part by part.

use std::path::Path;

use anyhow::Result;
use ulpgate_formats::output::Output;

use super::{Gate, UnitRuns};
use crate::case::{Case, Check, Feature};
use crate::engine::{Backend, Inspection, Job};
use crate::gate::assess::{apply_known, assess, subject, verdict};
use crate::gate::work::check_id;
use crate::process::DeviceLock;
use crate::report::{Cell, Status};

const NO_CULPRIT: &str = "no node is wrong on either side, so this may be rounding that grew; in a \
    mixture of experts, a near-tie in the router gives a token other experts";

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
            let mut by_backend = Vec::new();
            for (backend, run) in &unit.runs {
                let (checked, outcome) = (Checked { case, feature, backend }, &run.outcomes[index]);
                let mut own = match outcome.output().and_then(|it| Some((it, it.folder.as_ref()?)))
                {
                    Some((output, folder)) => {
                        self.inspect(checked, folder.path(), output, |it| {
                            backend.engine.inspect(it)
                        })?
                    }
                    None => Vec::new(),
                };
                for check in feature.checks {
                    let blank = Cell::new(check_id(case, feature, check, backend));
                    let place = own.iter().position(|cell| cell.id == blank.id);
                    let given = place.map_or_else(|| blank.clone(), |place| own.remove(place));
                    let sides = [(&*backend.name, outcome)];
                    let mut cell = verdict(blank, feature, sides, |_| Ok(given))?;
                    cell.running.seconds = run.seconds;
                    own.push(self.finish(checked, cell));
                }
                by_backend.push((checked, own));
            }
            let is_wrong =
                |cell: &&mut Cell| cell.id.feature == feature.name && cell.status() == Status::Fail;
            let wrong: Vec<_> = pairs.iter_mut().filter(is_wrong).collect();
            self.narrow(&mut by_backend, !wrong.is_empty())?;
            if by_backend.iter().flat_map(|(_, own)| own).all(|cell| !cell.fails()) {
                wrong.into_iter().for_each(|cell| cell.remark(NO_CULPRIT));
            }
            cells.extend(by_backend.into_iter().flat_map(|(_, own)| own));
        }
        cells.extend(pairs);
        Ok(cells)
    }

    /// Where every part passes and the whole does not, asks the engines for a closer look.
    fn narrow(&self, all: &mut [(Checked<'_>, Vec<Cell>)], is_whole_wrong: bool) -> Result<()> {
        let is_explained =
            |own: &[Cell]| own.iter().filter_map(Cell::failure).any(|it| it.divergence.is_some());
        let has_suspect =
            all.iter().any(|(_, own)| is_explained(own) || own.iter().any(Cell::differs));
        for (checked, own) in all.iter_mut().filter(|(_, own)| !is_explained(own)) {
            if !own.iter().any(Cell::differs) && (has_suspect || !is_whole_wrong) {
                continue;
            }
            let (backend, folder) = (checked.backend, self.workspace.folder("narrow")?);
            let _held = backend.lock.as_deref().map(DeviceLock::acquire).transpose()?;
            let note = match self.inspect(*checked, folder.path(), &Output::default(), |it| {
                backend.engine.narrow(it)
            }) {
                Ok(found) if found.is_empty() => "no group of fused nodes is wrong".into(),
                Ok(found) => {
                    let note =
                        format!("every node passes alone, and {} does not", found[0].id.feature);
                    own.splice(..0, found);
                    note
                }
                Err(error) => format!("the search for a fused group broke off: {error:#}"),
            };
            own.last_mut().into_iter().for_each(|last| last.remark(&note));
        }
        Ok(())
    }

    fn inspect(
        &self,
        checked: Checked<'_>,
        folder: &Path,
        output: &Output,
        ask: impl FnOnce(&Inspection<'_>) -> Result<Vec<Cell>>,
    ) -> Result<Vec<Cell>> {
        let Checked { case, feature, backend } = checked;
        let (features, tolerances) = (std::slice::from_ref(feature), &self.suite.tolerances);
        let blank = |check: &Check| Cell::new(check_id(case, feature, check, backend));
        let compare = |check: &Check, other: &Output| {
            let subject =
                subject(case, feature, [check.against, &backend.name], [None, Some(output)]);
            let Cell { id, family, .. } = blank(check);
            Cell { id, family, ..assess(&subject, [other, output], tolerances, || Ok(None)) }
        };
        ask(&Inspection {
            job: Job { backend, case, features, folder, threads: backend.threads.or(Some(1)) },
            tolerances,
            findings: self.findings,
            blank: &blank,
            compare: &compare,
            finish: &|cell| self.finish(checked, cell),
        })
    }

    fn finish(&self, Checked { case, feature, backend }: Checked<'_>, mut cell: Cell) -> Cell {
        self.add_reproducer(&mut cell, case, Some(&feature.name), [&backend.name; 2]);
        apply_known(cell, &case.name, self.suite)
    }
}
