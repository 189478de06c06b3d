//! `ulpgate test`: run a CTest or Meson suite without losing a failure.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use regex::Regex;

use crate::commands::exec::seconds;
use crate::commands::flags::{Delivery, ReportFlags, Reports, common};
use crate::commands::test::{Selection, Suite, Test, TimeLimits};
use crate::files::console::{say, show};
use crate::gate::Closed;
use crate::process::DeviceLock;
use crate::report::Grouping;
use crate::report::wording::one_line;

/// Run the tests of a CMake or Meson build folder, and account for every one
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate test build -R sycl --lock gpu0 --junit-out tests.xml")]
#[command(mut_args = common(&["names", "excluded_names", "suites", "jobs", "timeout", "locks", "list", "junit_out"]))]
pub struct Args {
    /// A configured and built CMake or Meson build folder
    build_dir: PathBuf,

    /// Run only the tests whose name matches; may be repeated
    #[arg(short = 'R', long = "filter", value_name = "REGEX")]
    names: Vec<Regex>,

    /// Leave out the tests whose name matches; may be repeated
    #[arg(short = 'E', long = "exclude", value_name = "REGEX")]
    excluded_names: Vec<Regex>,

    /// Run only this Meson suite or CTest label; may be repeated
    #[arg(short = 'L', long = "suite", value_name = "NAME")]
    suites: Vec<String>,

    /// Leave out this suite or label; may be repeated
    #[arg(long = "no-suite", value_name = "NAME")]
    excluded_suites: Vec<String>,

    /// Tests to run at once [default: 1 for CTest, all cores for Meson]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// The most time for any test [default: its own limit, or 600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,

    /// Multiply each test's own time limit
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = factor)]
    timeout_multiplier: f64,

    /// The CMake configuration, such as Release
    #[arg(short = 'C', long, value_name = "NAME")]
    config: Option<String>,

    /// The Meson test setup
    #[arg(long, value_name = "NAME")]
    setup: Option<String>,

    /// Hold this device for the whole run; may be repeated
    #[arg(long = "lock", value_name = "NAME")]
    locks: Vec<String>,

    /// Print the planned tests and run none
    #[arg(long, conflicts_with_all = ["ReportFlags", "jobs", "timeout", "timeout_multiplier", "locks"])]
    pub list: bool,

    #[command(flatten)]
    reports: ReportFlags,
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|factor| *factor > 0.0).ok_or("expected a number above 0")
}

impl Args {
    /// The suite, the chosen tests, and what chose them.
    fn plan(&self) -> Result<(Suite, Vec<Test>, Selection)> {
        let suite = Suite::open(&self.build_dir, self.config.clone(), self.setup.clone())?;
        let listed = suite.list()?;
        let selection = Selection {
            names: self.names.clone(),
            excluded_names: self.excluded_names.clone(),
            suites: self.suites.clone(),
            excluded_suites: self.excluded_suites.clone(),
        };
        Ok((suite, selection.apply(&listed), selection))
    }
}

/// Fails if there is no test to list, or none for some filter.
pub fn list(args: &Args) -> Result<Closed> {
    let (suite, planned, selection) = args.plan()?;
    let plan = suite.plan(&planned, &selection);
    let listed: Vec<_> = plan.entries().map(|entry| entry.blank().agreed()).collect();
    plan.run(|ledger| {
        planned.iter().for_each(|test| show!("{}", one_line(&test.name)));
        listed.into_iter().for_each(|cell| ledger.fold(cell));
        Ok(())
    })
}

pub fn run(args: Args, reports: &Reports<'_>) -> Result<Delivery> {
    let (suite, planned, selection) = args.plan()?;
    reports.spare(&suite.reads(&planned))?;
    let _held = DeviceLock::acquire_all(args.locks)?;
    let limits = TimeLimits { multiplier: args.timeout_multiplier, longest: args.timeout };
    let jobs = args.jobs.unwrap_or_else(|| suite.default_jobs());
    let mut done = 0;
    let report = suite.plan(&planned, &selection).run(|ledger| {
        let ran = suite.run(&planned, jobs, &limits, |test, how| {
            done += 1;
            say!("[{done}/{}] {}: {}", planned.len(), one_line(&test.name), one_line(how));
        })?;
        suite.fold(ledger, &planned, ran);
        Ok(())
    })?;
    Ok(Delivery::new(report, Grouping::Feature))
}
