//! A manifest's cells as named tests.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::baseline::{BASELINE, Baselines};
use crate::build::Request;
use crate::config::{Manifest, Tolerances};
use crate::engine::Choices;
use crate::files::console::say;
use crate::gate::{Audited, Gate, audit};
use crate::plan::{Pairing, Plan, PlannedCell, Selection, Suite, Unit, suite};
use crate::report::{Cell, Report, Status, wording};

const PAIRING: Pairing = Pairing::WithReference;

/// Gates a manifest under `cargo test` or nextest, with a named test for each cell, and one named
/// `ledger` that fails unless all that the manifest asks for was done.
///
/// A cell of a skipped backend shows as ignored, and fails under `--include-ignored`. The test
/// target needs `harness = false`:
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     ulpgate::Tests::of("ulpgate.toml").run()
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Tests {
    manifest: PathBuf,
    engine: Option<PathBuf>,
}

impl Tests {
    /// The cells of the manifest at this path. Cargo runs tests in the package's folder.
    pub fn of(manifest: impl AsRef<Path>) -> Self {
        Self { manifest: manifest.as_ref().into(), engine: None }
    }

    /// The `ulpgate-engine` program for `bundled` backends.
    pub fn bundled_engine(self, program: impl AsRef<Path>) -> Self {
        Self { engine: Some(program.as_ref().into()), ..self }
    }

    /// Builds the backends, and runs the tests that the command line selects.
    pub fn run(self) -> ExitCode {
        let arguments = Arguments::from_args();
        match self.trials(&arguments) {
            Ok(trials) => {
                let ended = libtest_mimic::run(&arguments, trials);
                // nextest runs each test alone, and leaves this to the test of the ledger.
                if ended.num_ignored > 0
                    && ended.num_passed + ended.num_failed == 0
                    && !arguments.exact
                {
                    say!("error: nothing was compared: every chosen test was skipped");
                    return ExitCode::FAILURE;
                }
                ended.exit_code()
            }
            Err(error) => {
                say!("error: {error:#}");
                ExitCode::FAILURE
            }
        }
    }

    fn trials(self, arguments: &Arguments) -> Result<Vec<Trial>> {
        let manifest = Manifest::load(&self.manifest)?;
        let tolerances = suite::tolerances_path(&manifest).map(|path| Tolerances::load(&path));
        let build =
            suite::with_manifest(Request { program: self.engine, ..Request::default() }, &manifest);
        let choices = Choices { build, ..Choices::default() };
        let suite =
            Suite::prepare(manifest, tolerances.transpose()?.unwrap_or_default(), &choices)?;
        let plan = Plan::new(suite.cases(false)?, &suite, PAIRING, &Selection::default())?;
        let reports = plan.units.iter().map(|_| OnceLock::new()).collect();
        let shared = Arc::new(Shared { suite, plan, reports });
        let Shared { suite, plan, .. } = &*shared;

        let mut trials = Vec::new();
        for (number, unit) in plan.units.iter().enumerate() {
            let pairs = unit.cells(PAIRING).into_iter();
            let pairs = pairs.map(|planned| (planned.blank(unit, &suite.backends), planned));
            // A unit with checks has one feature.
            let checks = unit.checks(suite).into_iter().map(|(side, entry)| {
                let (label, backends) = (entry.feature.clone(), [side; 2]);
                (entry.blank(), PlannedCell { label, backends, features: [0; 2] })
            });
            for (cell, planned) in checks.chain(pairs) {
                let backends = planned.backends.map(|side| &suite.backends[unit.backends[side]]);
                if let Some(absence) = backends.iter().find_map(|backend| backend.skipped.clone()) {
                    trials.push(absent(&cell, absence.why, arguments));
                    continue;
                }
                // nextest starts a process for each test, which should run no more than its cell.
                let (alone, shared) =
                    (arguments.exact.then(|| narrowed(unit, &planned)), shared.clone());
                trials.push(Trial::ignorable_test(name_of(&cell), move || match alone {
                    Some(unit) => verdict(&*shared.run(unit)?, &cell),
                    None => verdict(shared.report_of(number)?, &cell),
                }));
            }
        }
        trials.extend(plan.settled().map(|cell| absent(&cell, cell.note.clone(), arguments)));
        trials.push(Trial::test("ledger", move || shared.audit()));
        Ok(trials)
    }
}

/// What the tests of one process have in common.
struct Shared {
    suite: Suite,
    plan: Plan,
    /// One for each unit, made by the first test that needs it.
    reports: Vec<OnceLock<Result<Audited, String>>>,
}

impl Shared {
    fn with_gate<T>(&self, work: impl FnOnce(&Gate<'_>) -> T) -> T {
        let gate = Gate::new(&self.suite);
        work(&Gate { observers: vec![&Baselines::new(&gate, true)], ..gate })
    }

    fn run(&self, unit: Unit) -> Result<Audited, String> {
        let report = self.with_gate(|gate| gate.run(&Plan::of_units(vec![unit], PAIRING)));
        report.map_err(|error| format!("{error:#}"))
    }

    fn report_of(&self, unit: usize) -> Result<&Audited, &String> {
        self.reports[unit].get_or_init(|| self.run(self.plan.units[unit].clone())).as_ref()
    }

    /// Fails on what is wrong with the run as a whole. A failed cell has a test of its own.
    fn audit(&self) -> Result<(), Failed> {
        let mut whole = Report::new(self.plan.settled().collect());
        for unit in 0..self.reports.len() {
            whole.cells.extend(self.report_of(unit)?.cells.iter().cloned());
        }
        let told: HashSet<_> = whole.failures().map(Cell::name).collect();
        let whole = audit(&self.with_gate(|gate| gate.ledger(&self.plan)), whole);
        let untold = whole.failures().filter(|cell| !told.contains(&cell.name()));
        let lines: Vec<_> = untold.map(|cell| format!("{}: {}", cell.name(), cell.note)).collect();
        match lines.is_empty() {
            true if whole.passed || !told.is_empty() => Ok(()),
            true => Err("nothing was compared: no cell can run here".into()),
            false => Err(wording::plain(&lines.join("\n")).into()),
        }
    }
}

fn name_of(cell: &Cell) -> String {
    wording::one_line(&cell.name()).replace(" / ", "::").replace(' ', "_")
}

/// A cell that cannot run here.
fn absent(cell: &Cell, why: String, arguments: &Arguments) -> Trial {
    let is_demanded = arguments.ignored || arguments.include_ignored;
    let trial = Trial::ignorable_test(name_of(cell), move || match is_demanded {
        true => Err(why.into()),
        false => Ok(Completion::ignored_with(why)),
    });
    // Only a test that runs can give its reason, but nextest would count it as passed.
    trial.with_ignored_flag(is_demanded || arguments.list)
}

fn narrowed(unit: &Unit, planned: &PlannedCell) -> Unit {
    let features = unit.case.features.iter().enumerate();
    let features = features.filter(|(index, _)| planned.features.contains(index));
    let mut backends = planned.backends.map(|side| unit.backends[side]).to_vec();
    backends.dedup();
    Unit { case: unit.case.with_features(features.map(|(_, f)| f.clone()).collect()), backends }
}

fn verdict(report: &Report, planned: &Cell) -> Result<Completion, Failed> {
    let own = report.cells.iter().find(|cell| cell.name() == planned.name());
    let own = own.ok_or("the cell is missing from the report")?;
    // Neither a failure of the whole process nor a baseline has a test of its own.
    let concerns_it = |cell: &&Cell| {
        let is_its_baseline = cell.backend_a == BASELINE && cell.feature == own.feature;
        std::ptr::eq(*cell, own) || cell.backend_b.is_empty() || is_its_baseline
    };
    match report.failures().find(concerns_it) {
        Some(cell) => {
            let lines =
                wording::details(cell).into_iter().chain(cell.engine_commands.iter().cloned());
            Err(wording::plain(&lines.collect::<Vec<_>>().join("\n")).into())
        }
        None if own.status == Status::Skip => Ok(Completion::ignored_with(&own.note)),
        None => Ok(Completion::Completed),
    }
}
