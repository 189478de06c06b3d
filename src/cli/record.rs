//! `run --record`.

use std::path::PathBuf;

use anyhow::Result;

use crate::gate::{Gate, UnitRuns};
use crate::plan::Plan;
use crate::record::Recorder;
use crate::report::Report;

#[derive(clap::Args)]
pub struct RecordFlags {
    /// Keep every backend's outputs in this folder with their provenance, for `compare`
    #[arg(long, value_name = "DIR", help_heading = "Reports")]
    record: Option<PathBuf>,
}

impl RecordFlags {
    /// Runs the gate through `next`, recording what it sees.
    pub fn around(
        &self,
        gate: Gate<'_>,
        plan: &Plan,
        next: impl FnOnce(Gate<'_>, &Plan) -> Result<Report>,
    ) -> Result<Report> {
        let Some(folder) = &self.record else { return next(gate, plan) };
        let recorder = Recorder::start(folder, &gate.suite.backends, plan)?;
        let keep = |unit: &UnitRuns<'_>| recorder.keep(unit).map(|()| Vec::new());
        let mut gate = gate;
        gate.observers.push(&keep);
        let report = next(gate, plan)?;
        recorder.finish(plan, &report)?;
        Ok(report)
    }
}
