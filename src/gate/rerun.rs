//! Runs the backends of a failing cell once more, so that a race is called a race.

use anyhow::Result;
use ulpgate_formats::output::Output;

use super::{Executor, Gate, Run, UnitRuns};
use crate::gate::assess::{assess, subject};
use crate::report::{Cell, Finding, Stop};

impl Gate<'_> {
    /// Each side is a place among the unit's backends, and one among its features. `passes` judges
    /// their outputs as the cell did.
    ///
    /// Last bits that vary beside a steady fault are no race. A side must move by more than its
    /// limit, or far enough to pass.
    pub fn retried<const SIDES: usize>(
        &self,
        mut cell: Cell,
        unit: &UnitRuns<'_>,
        sides: [(usize, usize); SIDES],
        passes: impl FnOnce([&Output; SIDES]) -> Result<bool>,
    ) -> Result<Cell> {
        if !(self.retries && self.repeat == 1 && cell.differs()) {
            return Ok(cell);
        }
        let (mut seconds, mut moved) = (Vec::new(), Vec::new());
        for (side, place) in sides {
            let ((backend, run), feature) = (&unit.runs[side], &unit.case.features[place]);
            let again = &self.second_run(unit, side)?.outcomes[place];
            let Some((first, second)) = run.outcomes[place].output().zip(again.output()) else {
                let what = again.failure().map_or("gave nothing", |failure| &failure.what);
                return Ok(cell.noting(format!("run again, {} {what}", backend.name)));
            };
            seconds.push(second);
            if first.digest()? != second.digest()? {
                let outputs = [Some(first), Some(second)];
                let subject = subject(unit.case, feature, cell.id.sides.names(), outputs);
                let apart = assess(&subject, [first, second], &self.suite.tolerances, || Ok(None));
                moved.push((&backend.name, apart.differs()));
            }
        }
        if moved.iter().any(|&(_, is_far)| is_far) {
            moved.retain(|&(_, is_far)| is_far);
        } else if moved.is_empty() || !passes(std::array::from_fn(|side| seconds[side]))? {
            return Ok(cell);
        }
        moved.dedup();
        for (name, _) in moved {
            let finding = Finding::Nondeterministic;
            cell = cell.failed(
                finding,
                format!("{name} is nondeterministic: run again, it gave other values"),
            );
            cell.detail(|it| it.stops.push(Stop { backend: name.clone(), finding, status: None }));
        }
        Ok(cell)
    }

    /// One serves all the cells of a unit. It has the same features, since a race may need them.
    fn second_run<'a>(&self, unit: &'a UnitRuns<'_>, side: usize) -> Result<&'a Run> {
        let ((backend, first), workspace) = (&unit.runs[side], &self.workspace);
        if let Some(second) = first.second.get() {
            return Ok(second);
        }
        let (case, threads) = (unit.case, first.threads);
        let second =
            Executor { backend, case, workspace, threads, repeat: 1, cache: None }.run()?;
        Ok(first.second.get_or_init(|| second.into()))
    }
}
