//! `ulpgate test`: run a CTest or Meson suite without losing a failure.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use regex::Regex;

use crate::commands::Invocation;
use crate::commands::exec::seconds;
use crate::commands::flags::{Delivery, LimitFlags, ReportFlags, Reports, common};
use crate::commands::test::{Selection, Suite, Test, Tested, TimeLimits};
use crate::config::Tolerances;
use crate::files::console::{say, show};
use crate::gate::Closed;
use crate::gate::work::suite::project_tolerances;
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
    #[arg(long, conflicts_with_all = ["ReportFlags", "FileFlag", "MetricFlags", "Limit", "jobs", "timeout", "timeout_multiplier", "locks"])]
    pub list: bool,

    #[command(flatten)]
    limits: LimitFlags,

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
    let plan = suite.plan(&planned, &selection, std::iter::empty());
    let listed: Vec<_> = plan.entries().map(|entry| entry.blank().agreed()).collect();
    plan.run(|ledger| {
        planned.iter().for_each(|test| show!("{}", one_line(&test.name)));
        listed.into_iter().for_each(|cell| ledger.fold(cell));
        Ok(())
    })
}

/// That of the build folder's project, or else of the current folder's.
pub fn tolerances_file(build_dir: &Path) -> Result<Option<PathBuf>> {
    project_tolerances(build_dir)?
        .map_or_else(|| project_tolerances(Path::new(".")), |it| Ok(Some(it)))
}

pub fn run(args: Args, invocation: &Invocation, reports: &Reports<'_>) -> Result<Delivery> {
    let (suite, planned, selection) = args.plan()?;
    let tolerances = args
        .limits
        .resolve(|| Tolerances::load_any(tolerances_file(&args.build_dir)?.as_deref()))?;
    reports.spare(&[suite.reads(&planned), Vec::from_iter(tolerances.file.clone())].concat())?;
    let _held = DeviceLock::acquire_all(args.locks)?;
    let limits = TimeLimits { multiplier: args.timeout_multiplier, longest: args.timeout };
    let jobs = args.jobs.unwrap_or_else(|| suite.default_jobs());
    let mut done = 0;
    let Tested { mut report, results, .. } =
        suite.judge((&planned, &selection), &tolerances, 1, || {
            suite.run(&planned, jobs, &limits, |test, how| {
                done += 1;
                say!("[{done}/{}] {}: {}", planned.len(), one_line(&test.name), one_line(how));
            })
        })?;
    let tests: HashMap<_, _> = results.iter().map(|it| (&it.cell.id, &it.case)).collect();
    let unselected = invocation.unselected().without("names excluded_names");
    report.reproduce_by(|cell| match tests.get(&cell.id) {
        Some(test) => {
            Some(unselected.clone().with("filter", format!("^{}$", regex::escape(test))).line())
        }
        None => cell.failure()?.reproduce.clone(),
    });
    Ok(Delivery::new(report, Grouping::Feature))
}
