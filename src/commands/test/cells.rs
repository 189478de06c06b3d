//! A suite's plan, and its outcomes as cells.

use std::collections::HashMap;

use super::{Outcome, Ran, Selection, Suite, Test};
use crate::gate::{Entry, Ledger, Plan, Proof, Scope};
use crate::report::{AskedKind, Cell, CellId, Finding, Sides, Skip, Status};

impl Suite {
    fn id_of(&self, name: &str) -> CellId {
        CellId::new("", name, Sides::One(self.system_name().into()))
    }

    /// One for each test. Meson lets tests share a name, and a report's cells may not.
    fn ids(&self, tests: &[Test]) -> Vec<CellId> {
        let mut namesakes = HashMap::new();
        let id = |test: &Test| match namesakes
            .entry(test.name.clone())
            .and_modify(|n| *n += 1)
            .or_insert(1)
        {
            1 => self.id_of(&test.name),
            nth => self.id_of(&format!("{} ({nth})", test.name)),
        };
        tests.iter().map(id).collect()
    }

    /// Each filter must choose a test that then runs.
    pub fn plan(&self, planned: &[Test], selection: &Selection) -> Plan<'static> {
        let ids = self.ids(planned);
        let entry = |id: &CellId| Entry::new(id.clone(), Proof::STATUS).allowing([Skip::ByTest]);
        let mut plan = Plan::new(Scope::Whole, ids.iter().map(entry));
        let tests: HashMap<_, _> = ids.iter().zip(planned).collect();
        for (filter, matches) in selection.filters() {
            match planned.iter().any(&matches) {
                true => plan.ask(AskedKind::Filter, filter, |entry| matches(tests[&entry.id])),
                false => plan.await_answer(AskedKind::Filter, filter, "no test matches it"),
            }
        }
        plan
    }

    /// A cell for each planned test, and one for each reason to doubt the run as a whole.
    pub fn fold(&self, ledger: &mut Ledger, planned: &[Test], Ran { outcomes, objection }: Ran) {
        let proper = planned.iter().zip(&outcomes).filter(|(test, _)| !test.is_fixture());
        let proper: Vec<_> = proper.map(|(_, outcome)| outcome.verdict).collect();
        let is_hollow = !proper.is_empty()
            && proper.iter().all(|&status| status == Status::Skip)
            && outcomes.iter().any(|outcome| outcome.verdict == Status::Ok);
        for (id, outcome) in self.ids(planned).into_iter().zip(outcomes) {
            ledger.about.engine_seconds += outcome.elapsed.as_secs_f64();
            ledger.fold(outcome.into_cell(id));
        }
        if is_hollow {
            let note = "only fixtures passed; every other test was skipped";
            ledger.fold(Cell::new(self.id_of("the suite")).error(Finding::NothingCompared, note));
        }
        if let Some(outcome) = objection {
            ledger.fold(outcome.into_cell(self.id_of("the run as a whole")));
        }
        if planned.is_empty() {
            ledger.about.warn(format!("no test to run in {}", self.folder.display()));
        }
    }
}

impl Outcome {
    fn into_cell(self, id: CellId) -> Cell {
        let mut cell = match (self.verdict, Cell::new(id)) {
            (Status::Ok, cell) => cell.agreed().noting(self.note),
            (Status::Skip, cell) => cell.skipped(Skip::ByTest, self.note),
            (Status::Fail, cell) => cell.failed(Finding::Unstated, self.note),
            (Status::Error, cell) => cell.error(Finding::Unstated, self.note),
        };
        cell.running.seconds = self.elapsed.as_secs_f64();
        cell.detail(|failure| {
            failure.engine_output = Some(self.output).filter(|output| !output.is_empty());
            failure.reproduce = self.command_line;
        });
        cell
    }
}
