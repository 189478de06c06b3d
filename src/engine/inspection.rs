//! What an engine needs to make cells of its own.

use std::path::Path;

use super::backend::Job;
use crate::case::Check;
use crate::config::Tolerances;
use crate::report::Cell;

/// What an engine is given to make the cells of one feature's checks.
pub struct Inspection<'a> {
    pub job: Job<'a>,
    pub tolerances: &'a Tolerances,
    /// The folder for files that are to outlast the run.
    pub findings: &'a Path,
    pub blank: &'a dyn Fn(&Check) -> Cell,
    /// Applies the known failures to a part, and adds the command that runs it again.
    pub finish: &'a dyn Fn(Cell) -> Cell,
}
