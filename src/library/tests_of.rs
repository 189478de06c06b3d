//! A manifest's cells as named tests.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::baseline::{BASELINE, with_baselines};
use crate::build::Request;
use crate::config::{Manifest, Tolerances};
use crate::engine::Choices;
use crate::files::console::say;
use crate::gate::Gate;
use crate::plan::{Pairing, Plan, PlannedCell, Selection, Suite, Unit, suite};
use crate::report::{Cell, Report, Status, wording};

/// Gates a manifest under `cargo test` or nextest, with a named test for each cell.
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
            Ok(trials) => libtest_mimic::run(&arguments, trials).exit_code(),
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
        let plan = Plan::new(
            suite.cases(false)?,
            &suite.backends,
            Pairing::WithReference,
            &Selection::default(),
        )?;
        let suite = Arc::new(suite);

        let mut trials = Vec::new();
        let mut compares_anything = false;
        for unit in &plan.units {
            let shared = Arc::new(OnceLock::new());
            for planned in plan.cells_of(unit) {
                let cell = planned.blank(unit, &suite.backends);
                let backends = planned.backends.map(|side| &suite.backends[unit.backends[side]]);
                if let Some(why) = backends.iter().find_map(|backend| backend.skipped.clone()) {
                    trials.push(absent(&cell, why, arguments));
                    continue;
                }
                compares_anything = true;
                // nextest starts a process for each test, which should run no more than its cell.
                let unit = if arguments.exact { narrowed(unit, &planned) } else { unit.clone() };
                let (suite, shared) = (suite.clone(), shared.clone());
                trials.push(Trial::ignorable_test(name_of(&cell), move || {
                    let plan = Plan {
                        units: vec![unit],
                        pairing: Pairing::WithReference,
                        settled: Vec::new(),
                    };
                    let run = || {
                        with_baselines(Gate::new(&suite), |gate| gate.run(&plan))
                            .map_err(|error| format!("{error:#}"))
                    };
                    verdict(shared.get_or_init(run).as_ref()?, &cell)
                }));
            }
        }
        trials.extend(plan.settled.iter().map(|cell| absent(cell, cell.note.clone(), arguments)));
        if !compares_anything {
            trials
                .push(Trial::test("something is compared", || Err("no cell can run here".into())));
        }
        Ok(trials)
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
