//! The exit statuses, and the one way to each.

use crate::gate::Closed;

/// Everything planned ran and agreed.
const AGREED: i32 = 0;
/// A cell is FAIL or ERROR, or nothing was compared.
const FAILED: i32 = 1;
/// Usage, configuration, unreadable input, or a named backend that is not there.
pub const COULD_NOT_START: i32 = 2;
/// Under `--bisect`: the commit can be called neither good nor bad.
const UNTESTABLE: i32 = 125;
/// Under `--bisect`: the trouble is not the commit's. Git stops at this status and all above it.
const END_THE_BISECTION: i32 = 128;

/// How a command ends. One that says pass or fail needs a closed ledger for it.
pub enum Ending {
    Verdict(Box<Closed>),
    /// It judges nothing.
    Done,
    /// The status of the user's own command.
    Child(i32),
    Untestable,
    EndTheBisection,
}

impl From<Closed> for Ending {
    fn from(report: Closed) -> Self {
        Self::Verdict(report.into())
    }
}

impl Ending {
    pub fn status(self) -> i32 {
        match self {
            Self::Verdict(report) if report.passed => AGREED,
            Self::Verdict(_) => FAILED,
            Self::Done => AGREED,
            Self::Child(status) => status,
            Self::Untestable => UNTESTABLE,
            Self::EndTheBisection => END_THE_BISECTION,
        }
    }
}
