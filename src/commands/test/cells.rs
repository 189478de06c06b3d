//! A suite's plan, and its outcomes as cells.

use std::collections::HashMap;

use anyhow::Result;

use super::values::{self, Judged};
use super::{Outcome, Ran, Selection, Suite, Test};
use crate::config::{Manifest, Tolerances};
use crate::gate::{Closed, Entry, Ledger, Plan, Proof, Scope};
use crate::report::{AskedKind, Cell, CellId, Finding, Sides, Skip, Status};

/// A suite's verdict, and the values that its tests handed over.
pub struct Tested {
    pub report: Closed,
    pub results: Vec<Judged>,
    /// It has the values' files.
    pub ran: Ran,
}

/// The entry of all that a test hands over, which is not known before it runs.
fn values_of(test: &CellId) -> CellId {
    CellId::new("", &test.feature, Sides::One("its values".into()))
}

impl Suite {
    /// Has `run` run the planned tests so many times, and judges the values of the first.
    pub fn judge(
        &self,
        (planned, selection): (&[Test], &Selection),
        tolerances: &Tolerances,
        runs: usize,
        mut run: impl FnMut() -> Result<Ran>,
    ) -> Result<Tested> {
        let (ids, manifest) = (self.ids(planned), Manifest::default());
        let judged = |ran: &Ran, place: usize| match ran.results(&planned[place]) {
            Some(folder) => {
                values::judge(&planned[place], &ids[place].feature, &folder, tolerances)
            }
            None => Vec::new(),
        };
        let entry = |(id, test): (&CellId, &Test)| {
            let entry = Entry::new(values_of(id), Proof::of_outputs(None, Vec::new()));
            entry.of_family(&test.name, "").allowing([Skip::Ignored])
        };
        let plan = self.plan(planned, selection, ids.iter().zip(planned).map(entry));
        let (mut ran, mut results) = (Ran::default(), Vec::new());
        let report = plan.under(tolerances, &manifest).run(|ledger| {
            ran = run()?;
            let mut all = Vec::from_iter((0..planned.len()).map(|place| judged(&ran, place)));
            for _ in 1..runs {
                let again = run()?;
                for (place, own) in all.iter_mut().enumerate() {
                    values::compare_runs(own, &judged(&again, place))?;
                }
            }
            for place in values::silent(planned, &ran)? {
                let why = "its program compares values through ulpgate.h, and it handed over none";
                ran.outcomes[place] = Outcome::new(Status::Error, why);
            }
            self.fold(ledger, planned, &ran);
            for (id, own) in ids.iter().map(values_of).zip(all) {
                own.iter().for_each(|it| ledger.fold_into(&id, it.cell.clone()));
                ledger.pass_over(&id);
                results.extend(own);
            }
            Ok(())
        })?;
        Ok(Tested { report, results, ran })
    }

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
    pub fn plan<'a>(
        &self,
        planned: &[Test],
        selection: &Selection,
        more: impl Iterator<Item = Entry>,
    ) -> Plan<'a> {
        let ids = self.ids(planned);
        let entry = |id: &CellId| Entry::new(id.clone(), Proof::STATUS).allowing([Skip::ByTest]);
        let scope =
            if selection.filters().next().is_some() { Scope::Filtered } else { Scope::Whole };
        let mut plan = Plan::new(scope, ids.iter().map(entry).chain(more));
        let tests: HashMap<_, _> = ids.iter().zip(planned).collect();
        for (filter, matches) in selection.filters() {
            match planned.iter().any(&matches) {
                true => plan.ask(AskedKind::Filter, filter, |it| {
                    tests.get(&it.id).is_some_and(|test| matches(test))
                }),
                false => plan.await_answer(AskedKind::Filter, filter, "no test matches it"),
            }
        }
        plan
    }

    /// A cell for each planned test, and one for each reason to doubt the run as a whole.
    fn fold(&self, ledger: &mut Ledger, planned: &[Test], Ran { outcomes, objection, .. }: &Ran) {
        let proper = planned.iter().zip(outcomes).filter(|(test, _)| !test.is_fixture());
        let proper: Vec<_> = proper.map(|(_, outcome)| outcome.verdict).collect();
        let is_hollow = !proper.is_empty()
            && proper.iter().all(|&status| status == Status::Skip)
            && outcomes.iter().any(|outcome| outcome.verdict == Status::Ok);
        for (id, outcome) in self.ids(planned).into_iter().zip(outcomes) {
            ledger.about.engine_seconds += outcome.elapsed.as_secs_f64();
            ledger.fold(outcome.clone().into_cell(id));
        }
        if is_hollow {
            let note = "only fixtures passed; every other test was skipped";
            ledger.fold(Cell::new(self.id_of("the suite")).error(Finding::NothingCompared, note));
        }
        if let Some(outcome) = objection {
            ledger.fold(outcome.clone().into_cell(self.id_of("the run as a whole")));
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
