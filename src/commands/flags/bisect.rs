//! The exit statuses that `git bisect run` understands. It takes every status from 1 to 124 for a
//! bad commit, so only a commit that has shown the fault may get one.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;

use super::reports::Undelivered;
use crate::commands::Ending;
use crate::files::console::say;
use crate::gate::Closed;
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

impl BisectFlag {
    pub fn is_given(self) -> bool {
        self.bisect.is_some()
    }

    /// Gives a run the statuses of a bisection, if the flag is given.
    pub fn around(self, run: impl FnOnce() -> Result<Closed>) -> Result<Ending> {
        let Some(sought) = self.bisect else { return run().map(Into::into) };
        let stop =
            || (Ending::EndTheBisection, "stopping, as no commit is to blame for this".into());
        let skip = |why| (Ending::Untestable, format!("skipping this commit: {why}"));
        // A panic's own status would read as a bad commit.
        let (ending, words) = match catch_unwind(AssertUnwindSafe(run)) {
            Ok(Ok(report)) => match sought.obstacle(&report) {
                Some(why) => skip(why),
                None if report.passed => (report.into(), "this commit is good".into()),
                None => (report.into(), "this commit is bad".into()),
            },
            Ok(Err(error)) => {
                say!("error: {error:#}");
                let is_ours = error.is::<Mistake>() || error.is::<Undelivered>();
                if is_ours { stop() } else { skip("the run could not start") }
            }
            Err(_) => stop(),
        };
        if !crate::process::interrupted() {
            say!("bisect: {words}");
        }
        Ok(ending)
    }
}

impl Sought {
    /// Why a commit can be called neither good nor bad.
    fn obstacle(self, report: &Report) -> Option<&'static str> {
        let has_stopped = |cell: &Cell| {
            let proves_nothing = [Finding::NothingCompared, Finding::NoEvidence].map(Some);
            cell.status() == Status::Error && !proves_nothing.contains(&cell.finding())
        };
        let is_any = |test: &dyn Fn(&Cell) -> bool| report.cells.iter().any(test);
        if is_any(&Cell::differs) || (self == Self::Any && is_any(&has_stopped)) {
            None
        } else if is_any(&has_stopped) {
            Some("an ERROR may hide the difference; to look for the ERROR itself, use --bisect=any")
        } else if !report.passed {
            Some("no values differ, but it did not pass")
        } else {
            is_any(&|cell| cell.skip() == Some(Skip::OptionalBackend)).then_some(
                "the fault may be in the backend that did not run; name the others with --backends",
            )
        }
    }
}
