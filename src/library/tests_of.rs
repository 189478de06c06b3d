//! A manifest's cells as named tests.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::build::Request;
use crate::config::{Manifest, Tolerances};
use crate::engine::Choices;
use crate::files::console::say;
use crate::gate::baseline::is_of_a_baseline;
use crate::gate::work::{Pairing, Selection, Suite, Unit, Work, suite};
use crate::gate::{Closed, Gate};
use crate::report::{Cell, CellId, Sides, Verdict, wording};

const PAIRING: Pairing = Pairing::WithReference;

/// Gates a manifest under `cargo test` or nextest, with a named test for each cell, and one named
/// `ledger` that fails whenever `ulpgate run` would.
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
        let work = Work::of_manifest(suite.cases(false)?, &suite, Selection::default())?;
        let reports = work.units.iter().map(|_| OnceLock::new()).collect();
        let shared = Arc::new(Shared { suite, work, reports });
        let Shared { suite, work, .. } = &*shared;

        let mut trials = Vec::new();
        for (number, unit) in work.units.iter().enumerate() {
            for (id, alone) in cells_of(unit, suite) {
                let mut backends = alone.backends.iter().map(|&index| &suite.backends[index]);
                if let Some(absence) = backends.find_map(|backend| backend.skipped.clone()) {
                    trials.push(absent(&id, absence.why, arguments));
                    continue;
                }
                // nextest starts a process for each test, which should run no more than its cell.
                let (is_alone, shared) = (arguments.exact, shared.clone());
                trials.push(Trial::ignorable_test(name_of(&id), move || match is_alone {
                    true => verdict(&shared.run(alone)?, &id),
                    false => verdict(shared.report_of(number)?, &id),
                }));
            }
        }
        trials.extend(work.settled().map(|cell| absent(&cell.id, cell.note, arguments)));
        trials.push(Trial::test("ledger", move || shared.close()));
        Ok(trials)
    }
}

/// The cells that get a test, each with as much of the unit as it needs.
fn cells_of(unit: &Unit, suite: &Suite) -> Vec<(CellId, Unit)> {
    let narrowed = |sides: [usize; 2], kept: [usize; 2]| {
        let features = unit.case.features.iter().enumerate();
        let features = features.filter(|(index, _)| kept.contains(index)).map(|(_, it)| it.clone());
        let mut backends = sides.map(|side| unit.backends[side]).to_vec();
        backends.dedup();
        Unit { case: unit.case.with_features(features.collect()), backends }
    };
    let checks = unit.checks(suite).into_iter();
    let checks = checks.map(|([side, feature], it)| (it.id, narrowed([side; 2], [feature; 2])));
    let pairs = unit.cells(PAIRING).into_iter();
    let pairs = pairs.map(|it| (it.id(unit, &suite.backends), narrowed(it.backends, it.features)));
    let mut cells: Vec<_> = checks.chain(pairs).collect();
    // A baseline fails the tests of its feature, and needs one of its own where none of those runs.
    if unit.backends[1..].iter().all(|&index| suite.backends[index].skipped.is_some()) {
        for index in 0..unit.case.features.len() {
            let alone = narrowed([0; 2], [index; 2]);
            let plan = Gate::new(suite).plan(&again(alone.clone()));
            let baselines = plan.entries().filter(|entry| is_of_a_baseline(&entry.id));
            cells.extend(baselines.map(|entry| (entry.id.clone(), alone.clone())));
        }
    }
    cells
}

fn again(unit: Unit) -> Work {
    Work { has_baselines: true, ..Work::of_units(vec![unit], PAIRING) }
}

/// What the tests of one process have in common.
struct Shared {
    suite: Suite,
    work: Work,
    /// One for each unit, made by the first test that needs it.
    reports: Vec<OnceLock<Result<Closed, String>>>,
}

impl Shared {
    fn run(&self, unit: Unit) -> Result<Closed, String> {
        Gate::new(&self.suite).run(&again(unit)).map_err(|error| format!("{error:#}"))
    }

    fn report_of(&self, unit: usize) -> Result<&Closed, &String> {
        self.reports[unit].get_or_init(|| self.run(self.work.units[unit].clone())).as_ref()
    }

    fn close(&self) -> Result<(), Failed> {
        let whole = Gate::new(&self.suite).gather(&self.work, |unit| {
            Ok(self.report_of(unit).map_err(|why| anyhow!("{why}"))?.cells.clone())
        });
        let whole = whole.map_err(|error| format!("{error:#}"))?;
        let line = |cell: &Cell| format!("{} {}: {}", cell.status(), cell.id, cell.note);
        let lines = whole.failures().map(line).chain([wording::summary(&whole)]);
        match whole.passed {
            true => Ok(()),
            false => Err(wording::plain(&Vec::from_iter(lines).join("\n")).into()),
        }
    }
}

fn name_of(id: &CellId) -> String {
    wording::one_line(&id.to_string()).replace(" / ", "::").replace(' ', "_")
}

/// A cell that cannot run here.
fn absent(id: &CellId, why: String, arguments: &Arguments) -> Trial {
    let is_demanded = arguments.ignored || arguments.include_ignored;
    let trial = Trial::ignorable_test(name_of(id), move || match is_demanded {
        true => Err(why.into()),
        false => Ok(Completion::ignored_with(why)),
    });
    // Only a test that runs can give its reason, but nextest would count it as passed.
    trial.with_ignored_flag(is_demanded || arguments.list)
}

fn verdict(report: &Closed, id: &CellId) -> Result<Completion, Failed> {
    // A failure of the whole process, of a baseline or of a check's part has no test of its own.
    let concerns_it = |cell: &&Cell| {
        let is_of_its_feature = cell.id.asked_feature() == id.asked_feature();
        let has_no_test =
            is_of_a_baseline(&cell.id) || (cell.id.within.is_some() && id.within.is_some());
        cell.id == *id
            || matches!(cell.id.sides, Sides::One(_))
            || (is_of_its_feature && has_no_test)
    };
    if let Some(cell) = report.failures().find(concerns_it) {
        let commands = cell.failure().into_iter().flat_map(|it| it.engine_commands.clone());
        let lines = Vec::from_iter(wording::details(cell).into_iter().chain(commands));
        return Err(wording::plain(&lines.join("\n")).into());
    }
    let own = report.cells.iter().find(|cell| cell.id == *id);
    let own = own.ok_or("the cell is missing from the report")?;
    match &own.verdict {
        Verdict::Ok(Some(evidence)) if evidence.reject_decoys == 0 && id.within.is_none() => {
            say!("note: {id} agrees, but alone it is no evidence; the test `ledger` asks for some");
            Ok(Completion::Completed)
        }
        Verdict::Ok(_) => Ok(Completion::Completed),
        _ => Ok(Completion::ignored_with(&own.note)),
    }
}
