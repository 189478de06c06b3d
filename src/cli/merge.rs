//! `ulpgate merge`.

use std::path::PathBuf;

use anyhow::Result;

use super::outputs::OutputFlags;
use crate::merge;
use crate::report::Grouping;

/// Join the reports of `run --partition` into one verdict
#[derive(clap::Args)]
pub struct Args {
    /// Every part's JSON report
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    #[command(flatten)]
    outputs: OutputFlags,
}

pub fn run(args: Args) -> Result<i32> {
    let legs = args.reports.iter().map(|path| Ok((path.clone(), merge::read(path)?)));
    args.outputs.deliver(&merge::merge(legs.collect::<Result<_>>()?), Grouping::Feature)
}
