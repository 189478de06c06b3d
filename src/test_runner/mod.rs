//! Runs an existing CTest or Meson suite from the build system's own listing.
//!
//! `list -> select -> schedule -> judge -> cells`: every planned test gets exactly one outcome.

mod cells;
mod cmake_regex;
mod ctest;
mod judge;
mod meson;
mod schedule;
mod select;
mod tap;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

pub use cells::report;
pub use judge::Outcome;
pub use select::Selection;

use crate::process::{Finished, LINGER, Launch, Streams, Supervision};
use crate::report::Status;

/// The time limit of a test that has none of its own.
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(600);
/// A fixture's setup often starts a server, and every test that needs it is waiting.
const SETUP_LINGER: Duration = Duration::from_secs(2);

/// One test as its build system describes it.
#[derive(Clone, Debug)]
pub struct Test {
    pub name: String,
    /// Meson's suites or CTest's labels.
    suites: Vec<String>,
    /// Its program is empty if CTest did not find it.
    launch: Launch,
    time_limit: TimeLimit,
    rules: judge::Rules,
    /// Why the build system would not run it.
    disabled: Option<String>,
    required_files: Vec<PathBuf>,
    needs: schedule::Needs,
    /// A property of it that ulpgate does not apply.
    unapplied: Option<&'static str>,
}

#[derive(Clone, Copy, Debug)]
enum TimeLimit {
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

    /// Gives each of `tests` its outcome, and shows each to `finished` as it comes.
    pub fn run(
        &self,
        tests: &[Test],
        jobs: NonZeroUsize,
        limits: &TimeLimits,
        finished: impl FnMut(&Test, &Outcome),
    ) -> Result<Vec<Outcome>> {
        let run_one = |test: &Test| {
            self.run_one(test, limits)
                .unwrap_or_else(|error| Outcome::new(Status::Error, format!("{error:#}")))
        };
        schedule::run(tests, jobs.get(), run_one, finished)
    }

    fn run_one(&self, test: &Test, limits: &TimeLimits) -> Result<Outcome> {
        if let Some(missing) = test.required_files.iter().find(|file| !file.exists()) {
            bail!("not run: it needs {}, which does not exist", missing.display());
        }
        let mut launch = self.launch_of(test)?;
        launch.timeout = limits.of(test);
        let is_setup = !test.needs.fixtures_set_up.is_empty();
        let finished = launch.run_with(&Supervision {
            streams: if test.rules.speaks_tap { Streams::Captured } else { Streams::Merged },
            linger: if is_setup { SETUP_LINGER } else { LINGER },
            expects_daemons: is_setup,
        })?;
        Ok(judge::judge(&test.rules, &finished))
    }

    fn launch_of(&self, test: &Test) -> Result<Launch> {
        if test.has_program() {
            return Ok(test.launch.clone());
        }
        // An earlier test may have built it since the listing.
        let listed = if test.needs.follows_others() { self.list()? } else { Vec::new() };
        let again = listed.into_iter().find(|again| again.name == test.name && again.has_program());
        Ok(again.context("not run: CTest cannot find its program; is it built?")?.launch)
    }
}

impl Test {
    /// Whether it prepares or clears up for other tests, and so proves nothing by passing.
    fn is_fixture(&self) -> bool {
        !self.needs.fixtures_set_up.is_empty() || !self.needs.fixtures_cleaned_up.is_empty()
    }

    fn has_program(&self) -> bool {
        !self.launch.program.as_os_str().is_empty()
    }
}

/// The output of the tool that lists a suite.
fn listing_from(tool: &Launch) -> Result<String> {
    let Finished { exit, stdout, stderr, .. } =
        tool.clone().timeout(DEFAULT_TIME_LIMIT).run_with(&Supervision::default())?;
    let name = tool.program.display();
    ensure!(exit.success(), "{name} {exit}\n{}{}", stdout.text, stderr.text);
    ensure!(stdout.dropped == 0, "{name}'s listing is past the limit of 16 MiB");
    Ok(stdout.text)
}
