//! `ulpgate merge`.

use std::path::PathBuf;

use anyhow::Result;

use super::outputs::{Delivery, OutputFlags};
use crate::merge;
use crate::report::Grouping;

/// Join the reports of `run --partition` into one verdict
#[derive(clap::Args)]
pub struct Args {
    /// Every part's JSON report
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    #[command(flatten)]
    pub outputs: OutputFlags,
}

pub fn run(args: Args) -> Result<Delivery> {
    Ok(Delivery::new(merge::merge(&args.reports)?, Grouping::Feature))
}
