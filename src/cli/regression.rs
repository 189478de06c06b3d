//! Baselines and `run --against`.

use std::path::Path;

use anyhow::Result;

use super::engines::EngineFlags;
use crate::baseline::{Revision, with_baselines};
use crate::config::manifest::FILE_NAME;
use crate::gate::Gate;
use crate::plan::Plan;
use crate::report::Report;

#[derive(clap::Args)]
pub struct RegressionFlags {
    /// Also build and run this revision, and report what has changed since
    #[arg(long, value_name = "GIT_REF", conflicts_with = "vmaf_binary")]
    against: Option<String>,
    /// Leave the baselines unjudged
    #[arg(long)]
    no_baselines: bool,
}

impl RegressionFlags {
    /// Runs the gate through `next`, with the cells that judge the reference against its past.
    pub fn around(
        &self,
        gate: Gate<'_>,
        plan: &Plan,
        engines: &EngineFlags,
        next: impl FnOnce(Gate<'_>, &Plan) -> Result<Report>,
    ) -> Result<Report> {
        let run = |gate: Gate<'_>| {
            if !self.no_baselines {
                return with_baselines(gate, |gate| next(gate, plan));
            }
            let mut report = next(gate, plan)?;
            report.warnings.push("no baselines were judged (--no-baselines)".into());
            Ok(report)
        };
        let Some(name) = &self.against else { return run(gate) };
        let file =
            engines.manifest.as_deref().and_then(Path::file_name).unwrap_or(FILE_NAME.as_ref());
        let choices = engines.choices(&gate.suite.manifest);
        Revision::build(name, gate.suite, file, choices)?.compare(gate, plan, run)
    }
}
