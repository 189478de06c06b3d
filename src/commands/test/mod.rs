//! Runs an existing CTest or Meson suite with its own tool, and adds what the tool cannot see.
//!
//! `list -> select -> run -> judge -> cells`: every planned test gets exactly one outcome. The tool
//! orders the tests, sets them up and judges them. It starts each through a stand-in, which waits
//! for all of the test's processes. A test passes only if the tool and the stand-in both say so.

mod cells;
pub mod command;
mod ctest;
mod exchange;
mod judge;
mod meson;
mod results;
mod select;
mod stand_in;
mod tap;
mod values;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
pub use cells::Tested;
pub use judge::Outcome;
pub use select::Selection;
pub use stand_in::stand_in_if_asked;

use self::exchange::{Exchange, Order};
use self::judge::Verdict;
use crate::files::console::detail;
use crate::process::{Exit, Finished, Launch, Streams, Supervision, interrupted};
use crate::report::Status;

/// The time limit of a test that has none of its own.
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(600);
/// How often progress is shown, and how long the tool's end waits for the tests' daemons.
const GLANCE: Duration = Duration::from_millis(200);

/// One test as its build system describes it.
#[derive(Clone, Debug, Default)]
pub struct Test {
    pub name: String,
    /// Its place in the listing. Names need not be unique.
    number: usize,
    /// Meson's suites or CTest's labels.
    suites: Vec<String>,
    /// CTest's command for it, which is empty if CTest did not find the program.
    command: Vec<String>,
    folder: Option<PathBuf>,
    /// The program that Meson builds for it.
    built: Option<PathBuf>,
    time_limit: TimeLimit,
    rules: judge::Rules,
    /// Why the build system would not run it.
    disabled: Option<String>,
    excluded_by_setup: bool,
    fixtures: Fixtures,
    /// Whether the filters leave out another test of its program.
    has_unplanned_siblings: bool,
}

#[derive(Clone, Debug, Default)]
struct Fixtures {
    required: Vec<String>,
    set_up: Vec<String>,
    cleaned_up: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
enum TimeLimit {
    #[default]
    Unstated,
    Unlimited,
    Seconds(f64),
}

impl TimeLimit {
    /// To both build systems, zero or less means no limit.
    fn stated(seconds: f64) -> Self {
        if seconds > 0.0 { Self::Seconds(seconds) } else { Self::Unlimited }
    }
}

/// The user's changes to the tests' own time limits.
pub struct TimeLimits {
    pub multiplier: f64,
    /// For a test with no limit of its own, and the most for any.
    pub longest: Option<Duration>,
}

impl TimeLimits {
    fn of(&self, test: &Test) -> Option<Duration> {
        let scaled = |seconds: f64| Duration::try_from_secs_f64(seconds * self.multiplier).ok();
        match test.time_limit {
            TimeLimit::Unstated => self.longest.or(scaled(DEFAULT_TIME_LIMIT.as_secs_f64())),
            TimeLimit::Unlimited => self.longest,
            TimeLimit::Seconds(own) => scaled(own).into_iter().chain(self.longest).min(),
        }
    }
}

/// A build folder and the way to list its tests.
pub struct Suite {
    folder: PathBuf,
    system: System,
}

enum System {
    CTest { config: Option<String> },
    Meson { setup: Option<String> },
}

impl Suite {
    /// `config` is a CMake configuration; `setup` is a Meson test setup.
    pub fn open(folder: &Path, config: Option<String>, setup: Option<String>) -> Result<Self> {
        let shown = folder.display();
        let folder = dunce::canonicalize(folder).with_context(|| format!("cannot open {shown}"))?;
        let has = |name| folder.join(name).exists();
        let system = if has("meson-private") {
            ensure!(config.is_none(), "--config is for CMake, and {shown} is a Meson build");
            System::Meson { setup }
        } else if has("CTestTestfile.cmake") || has("CMakeCache.txt") {
            ensure!(setup.is_none(), "--setup is for Meson, and {shown} is a CMake build");
            System::CTest { config: ctest::configuration(&folder, config)? }
        } else {
            bail!("{shown} is not a build folder: it has no CTestTestfile.cmake or meson-private");
        };
        Ok(Self { folder, system })
    }

    fn system_name(&self) -> &'static str {
        match self.system {
            System::CTest { .. } => "ctest",
            System::Meson { .. } => "meson",
        }
    }

    /// As many as the build system would run at once: its suites are written to expect that.
    pub fn default_jobs(&self) -> NonZeroUsize {
        match self.system {
            System::CTest { .. } => NonZeroUsize::MIN,
            System::Meson { .. } => {
                std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
            }
        }
    }

    pub fn list(&self) -> Result<Vec<Test>> {
        match &self.system {
            System::CTest { config } => ctest::list(&self.folder, config.as_deref()),
            System::Meson { setup } => meson::list(&self.folder, setup.as_deref()),
        }
        .with_context(|| format!("cannot list the tests in {}", self.folder.display()))
    }

    /// The build's own description of its tests, and the files that their commands name.
    pub fn reads(&self, tests: &[Test]) -> Vec<PathBuf> {
        let own =
            ["CTestTestfile.cmake", "CMakeCache.txt", "build.ninja", "meson-private", "meson-info"];
        let named = tests.iter().flat_map(|test| {
            let folder = test.folder.as_ref().unwrap_or(&self.folder);
            test.command.iter().map(|word| folder.join(word)).chain(test.built.clone())
        });
        named.filter(|path| path.is_file()).chain(own.map(|name| self.folder.join(name))).collect()
    }

    /// Has the tool run `tests`, and tells `ended` how each one's processes end.
    pub fn run(
        &self,
        tests: &[Test],
        jobs: NonZeroUsize,
        limits: &TimeLimits,
        ended: impl FnMut(&Test, &str) + Send,
    ) -> Result<Ran> {
        if tests.is_empty() {
            return Ok(Ran::default());
        }
        let scratch = tempfile::tempdir()?;
        let exchange = Exchange::create(scratch.path())?;
        let job = Job { folder: &self.folder, tests, jobs, limits, exchange: &exchange };
        let (tool, verdicts) = showing_progress(&job, ended, || match &self.system {
            System::CTest { config } => ctest::run(&job, config.as_deref()),
            System::Meson { setup } => meson::run(&job, setup.as_deref()),
        })?;
        let (name, output) = (self.system_name(), &tool.stdout.text);
        detail!("{output}");
        let never_started = verdicts.iter().all(Option::is_none)
            && !tests.iter().any(|test| exchange.has_started(test.number));
        ensure!(
            !never_started || interrupted() || tests.iter().all(|test| test.disabled.is_some()),
            "{name} ran no test and {}\n{output}",
            tool.exit
        );

        let is_complete = tests
            .iter()
            .zip(&verdicts)
            .all(|(test, said)| said.is_some() || test.disabled.is_some());
        let outcome_of = |(test, verdict): (&Test, Option<Verdict>)| match (
            &test.disabled,
            verdict,
            exchange.witnessed(test.number),
        ) {
            (Some(reason), None | Some(Verdict { status: Status::Skip, .. }), None) => {
                Outcome::new(Status::Skip, reason)
            }
            (_, None, None) if interrupted() => Outcome::new(Status::Error, "not run: interrupted"),
            (_, verdict, seen) => judge::judge(&test.rules, verdict, seen),
        };
        let mut outcomes: Vec<_> = tests.iter().zip(verdicts).map(outcome_of).collect();
        name_failed_setups(&job, &mut outcomes);
        // A process that a test left behind is on that test's account, not on the tool's.
        let passed = matches!(tool.exit, Exit::Status(0) | Exit::HandedOver(_));
        let explained = is_complete && outcomes.iter().any(|outcome| outcome.verdict.fails());
        let objection = (!passed && !explained && !interrupted()).then(|| Outcome {
            output: judge::end_of(output).into(),
            ..Outcome::new(Status::Error, format!("{name} {}", tool.exit))
        });
        Ok(Ran { outcomes, objection, files: Some((exchange, scratch)) })
    }
}

/// What became of a suite.
#[derive(Default)]
pub struct Ran {
    /// One for each planned test, in their order.
    outcomes: Vec<Outcome>,
    /// The tool's failure of the run as a whole, where no test accounts for it.
    objection: Option<Outcome>,
    files: Option<(Exchange, tempfile::TempDir)>,
}

impl Ran {
    /// The folder of what a test handed over, if anything.
    fn results(&self, test: &Test) -> Option<PathBuf> {
        let folder = self.files.as_ref()?.0.results(test.number);
        folder.join("0").exists().then_some(folder)
    }
}

/// What a tool is to run.
struct Job<'a> {
    folder: &'a Path,
    tests: &'a [Test],
    jobs: NonZeroUsize,
    limits: &'a TimeLimits,
    exchange: &'a Exchange,
}

impl Job<'_> {
    fn order_for(&self, test: &Test) -> Order {
        let is_setup = !test.fixtures.set_up.is_empty();
        Order {
            time_limit: self.limits.of(test),
            is_setup,
            may_keep_output: is_setup && !matches!(test.time_limit, TimeLimit::Seconds(_)),
            built: test.built.clone(),
            ctest: None,
        }
    }
}

impl Test {
    fn program(&self) -> Option<PathBuf> {
        self.built.clone().or(self.command.first().map(Into::into))
    }

    /// Whether it prepares or clears up for other tests, and so proves nothing by passing.
    fn is_fixture(&self) -> bool {
        !self.fixtures.set_up.is_empty() || !self.fixtures.cleaned_up.is_empty()
    }
}

fn showing_progress<T>(
    job: &Job,
    mut ended: impl FnMut(&Test, &str) + Send,
    work: impl FnOnce() -> T,
) -> T {
    let (working, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut pending: Vec<_> = job.tests.iter().collect();
            let mut goes_on = true;
            while goes_on {
                goes_on = done.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout);
                pending.retain(|test| {
                    let Some(how) = job.exchange.ended(test.number) else { return true };
                    ended(
                        test,
                        &how.exit.map_or_else(|obstacle| obstacle, |exit| exit.to_string()),
                    );
                    false
                });
            }
        });
        let _working = working;
        work()
    })
}

/// CTest says only that some fixture failed.
fn name_failed_setups(job: &Job, outcomes: &mut [Outcome]) {
    let failed = job.tests.iter().zip(&*outcomes).filter(|(_, outcome)| outcome.verdict.fails());
    let setups: Vec<_> = failed.map(|(test, _)| test).filter(|test| test.is_fixture()).collect();
    for (test, outcome) in job.tests.iter().zip(outcomes) {
        let serves = |setup: &&&Test| {
            setup.fixtures.set_up.iter().any(|fixture| test.fixtures.required.contains(fixture))
        };
        let blocked = outcome.verdict.fails() && !job.exchange.has_started(test.number);
        if let Some(setup) = setups.iter().find(serves).filter(|_| blocked) {
            outcome.note = format!("not run: its setup {} failed", setup.name);
        }
    }
}

/// Runs the tool that runs a suite. The daemons that its tests left have been judged already.
fn run_tool(tool: &Launch) -> Result<Finished> {
    let how = Supervision { streams: Streams::Merged, linger: GLANCE, expects_daemons: true };
    Ok(tool.run_and_list_daemons(&how)?.0)
}

/// Runs the tool that lists a suite.
fn listing_from(tool: &Launch) -> Result<Finished> {
    let listed = tool.clone().timeout(DEFAULT_TIME_LIMIT).run_with(&Supervision::default())?;
    let (name, Finished { exit, stdout, stderr, .. }) = (tool.program.display(), &listed);
    ensure!(exit.success(), "{name} {exit}\n{}{}", stdout.text, stderr.text);
    ensure!(stdout.dropped == 0, "{name}'s listing is past the limit of 16 MiB");
    Ok(listed)
}
