//! Baselines and `run --against`.

use anyhow::Result;

use crate::gate::Gate;
use crate::plan::Plan;
use crate::report::Report;

#[derive(clap::Args)]
pub struct RegressionFlags {}

impl RegressionFlags {
    /// Runs the gate through `next`. It may add an observer first, and amend the report after.
    pub fn around(
        &self,
        gate: Gate<'_>,
        plan: &Plan,
        _engines: &super::engines::EngineFlags,
        next: impl FnOnce(Gate<'_>, &Plan) -> Result<Report>,
    ) -> Result<Report> {
        next(gate, plan)
    }
}
