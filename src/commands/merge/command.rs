//! `ulpgate merge`.

use std::path::PathBuf;

use anyhow::Result;

use crate::commands::flags::{Delivery, ReportFlags, Reports};
use crate::commands::merge;
use crate::report::Grouping;

/// Join the reports of several devices, or of `run --partition`, into one verdict
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate merge part-*.json --html-out report.html")]
pub struct Args {
    /// The JSON report of every leg and part
    #[arg(required = true, value_name = "REPORT")]
    parts: Vec<PathBuf>,
    #[command(flatten)]
    reports: ReportFlags,
}

pub fn run(args: &Args, reports: &Reports<'_>) -> Result<Delivery> {
    reports.spare(&args.parts)?;
    Ok(Delivery::new(merge::merge(&args.parts)?, Grouping::Feature))
}
