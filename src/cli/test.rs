//! `ulpgate test`: run a CTest or Meson suite without losing a failure.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use regex::Regex;

use super::exec::seconds;
use super::outputs::{Delivery, OutputFlags};
use super::status::{AGREED, FAILED};
use crate::files::console::{say, show};
use crate::process::DeviceLock;
use crate::report::Grouping;
use crate::report::wording::one_line;
use crate::test_runner::{self, Selection, Suite, Test, TimeLimits};

/// Run the tests of a CMake or Meson build folder, and account for every one
#[derive(clap::Args)]
pub struct Args {
    /// A configured and built CMake or Meson build folder
    build_dir: PathBuf,

    /// Run only the tests whose name matches; may be repeated
    #[arg(short = 'R', long = "filter", visible_alias = "name", value_name = "REGEX")]
    names: Vec<Regex>,

    /// Leave out the tests whose name matches; may be repeated
    #[arg(short = 'E', long = "exclude", value_name = "REGEX")]
    excluded_names: Vec<Regex>,

    /// Run only this Meson suite or CTest label; may be repeated
    #[arg(short = 'L', long = "suite", visible_alias = "label", value_name = "NAME")]
    suites: Vec<String>,

    /// Leave out this suite or label; may be repeated
    #[arg(long = "no-suite", value_name = "NAME")]
    excluded_suites: Vec<String>,

    /// Tests to run at once [default: 1 for CTest, one a processor for Meson]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// The limit of a test that has none, and the most for any [default: its own, or 600]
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
    #[arg(long)]
    list: bool,

    #[command(flatten)]
    outputs: OutputFlags,
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|factor| *factor > 0.0).ok_or("expected a number above 0")
}

impl Args {
    /// The suite, the chosen tests, and the filters that match none.
    fn plan(&self) -> Result<(Suite, Vec<Test>, Vec<String>)> {
        let suite = Suite::open(&self.build_dir, self.config.clone(), self.setup.clone())?;
        let listed = suite.list()?;
        let selection = Selection {
            names: self.names.clone(),
            excluded_names: self.excluded_names.clone(),
            suites: self.suites.clone(),
            excluded_suites: self.excluded_suites.clone(),
        };
        let unmatched = selection.unmatched(&listed).into_iter().map(Into::into).collect();
        Ok((suite, selection.apply(&listed), unmatched))
    }
}

pub fn run(args: Args) -> Result<i32> {
    if !args.list {
        return args.outputs.clone().around(|| run_tests(args));
    }
    let (_, planned, unmatched) = args.plan()?;
    planned.iter().for_each(|test| show!("{}", one_line(&test.name)));
    Ok(if planned.is_empty() || !unmatched.is_empty() { FAILED } else { AGREED })
}

fn run_tests(args: Args) -> Result<Delivery> {
    let (started, (suite, planned, unmatched)) = (Instant::now(), args.plan()?);
    let _held = DeviceLock::acquire_all(args.locks)?;
    let limits = TimeLimits { multiplier: args.timeout_multiplier, longest: args.timeout };
    let jobs = args.jobs.unwrap_or_else(|| suite.default_jobs());
    let mut done = 0;
    let outcomes = suite.run(&planned, jobs, &limits, |test, how| {
        done += 1;
        say!("[{done}/{}] {}: {}", planned.len(), one_line(&test.name), one_line(how));
    })?;

    let seconds = started.elapsed().as_secs_f64();
    let report = test_runner::report(&suite, &planned, outcomes, &unmatched, seconds);
    Ok(Delivery::new(report, Grouping::Feature))
}
