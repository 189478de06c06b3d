//! The exit statuses that `git bisect run` understands. It takes every status from 1 to 124 for a
//! bad commit, so only a commit that has shown the fault may get one.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;

use super::outputs::{Delivery, OutputFlags};
use super::status::{AGREED, COULD_NOT_START, END_THE_BISECTION, FAILED, UNTESTABLE};
use crate::files::console::say;
use crate::report::{Cell, Finding, Report, Skip, Status};

#[derive(clap::Args, Clone, Copy, Debug)]
pub struct BisectFlag {
    /// Exit as `git bisect run` needs: 1 for a bad commit, 125 for one that cannot be judged, such
    /// as one that does not build, and 128 for a mistake in the command
    #[arg(long, value_name = "BAD", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "values")]
    bisect: Option<Sought>,
}

/// What makes a commit bad.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Sought {
    /// Values differ. This is the default
    Values,
    /// Values differ, or an engine crashes, hangs, refuses or gives bad output
    Any,
}

/// An error that would be the same at every commit.
#[derive(Debug)]
pub struct Mistake(pub anyhow::Error);

impl fmt::Display for Mistake {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#}", self.0)
    }
}

impl std::error::Error for Mistake {}

enum Step {
    Good,
    Bad,
    Skip(&'static str),
    End,
}

impl BisectFlag {
    pub fn is_given(self) -> bool {
        self.bisect.is_some()
    }

    /// Whether a command line that does not parse has the flag.
    pub fn is_among(arguments: &[std::ffi::OsString]) -> bool {
        arguments.iter().any(|it| it.to_string_lossy().split('=').next() == Some("--bisect"))
    }

    /// [`OutputFlags::around`], with the statuses of a bisection if the flag is given.
    pub fn around(
        self,
        outputs: &OutputFlags,
        work: impl FnOnce() -> Result<Delivery>,
    ) -> Result<i32> {
        let Some(sought) = self.bisect else { return outputs.around(work) };
        let mut step = Step::End;
        let noting_the_step = || {
            let delivery = work();
            step = match &delivery {
                Ok(delivery) => sought.step(&delivery.report),
                Err(error) if error.is::<Mistake>() => Step::End,
                Err(_) => Step::Skip("the run could not start"),
            };
            delivery
        };
        // A panic's own status would read as a bad commit.
        match catch_unwind(AssertUnwindSafe(|| outputs.around(noting_the_step))) {
            Ok(Ok(COULD_NOT_START)) | Err(_) => step = Step::End,
            Ok(Ok(_)) => {}
            Ok(Err(error)) => say!("error: {error:#}"),
        }
        let (status, words) = match step {
            Step::Good => (AGREED, "this commit is good".into()),
            Step::Bad => (FAILED, "this commit is bad".into()),
            Step::Skip(why) => (UNTESTABLE, format!("skipping this commit: {why}")),
            Step::End => (END_THE_BISECTION, "stopping, as no commit is to blame for this".into()),
        };
        if !crate::process::interrupted() {
            say!("bisect: {words}");
        }
        Ok(status)
    }
}

impl Sought {
    fn step(self, report: &Report) -> Step {
        let has_stopped = |cell: &Cell| {
            cell.status == Status::Error
                && cell.finding.is_some_and(|it| it != Finding::NothingCompared)
        };
        let differs = |cell: &Cell| {
            cell.status == Status::Fail && cell.finding != Some(Finding::UnexpectedPass)
        };
        let is_any = |test: &dyn Fn(&Cell) -> bool| report.cells.iter().any(test);
        let why = if is_any(&differs) || (self == Self::Any && is_any(&has_stopped)) {
            return Step::Bad;
        } else if is_any(&has_stopped) {
            "an ERROR may hide the difference; to look for the ERROR itself, use --bisect=any"
        } else if !report.passed {
            "no values differ, but it did not pass"
        } else if is_any(&|cell| cell.skip == Some(Skip::OptionalBackend)) {
            "the fault may be in the backend that did not run; name the others with --backends"
        } else {
            return Step::Good;
        };
        Step::Skip(why)
    }
}
