//! `ulpgate calibrate`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::commands::calibrate::Calibration;
use crate::commands::flags::{EngineFlags, FileFlag, GateFlags, MetricFlags, ScopeFlags, common};
use crate::config::Tolerances;
use crate::files::console::say;
use crate::gate::Closed;
use crate::gate::work::{Suite, suite};

/// Measure the devices and propose limits for them, as a diff to tolerances.toml
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate calibrate --backends cpu,gpu --write")]
#[command(mut_args = common(&["write", "headroom", "case", "backends", "features", "manifest", "tolerances"]))]
pub struct Args {
    /// How many times the largest deviation a new limit is
    #[arg(long, value_name = "FACTOR", default_value_t = 2.0)]
    headroom: f64,
    /// Change the file as well
    #[arg(long)]
    write: bool,
    #[command(flatten)]
    scope: ScopeFlags,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    file: FileFlag,
    #[command(flatten)]
    metrics: MetricFlags,
}

pub fn run(Args { headroom, write, scope, gate, file, metrics }: Args) -> Result<Closed> {
    ensure!((1.0..=1e6).contains(&headroom), "--headroom must be from 1 to 1000000");
    // The calibration reads the file itself, which need not exist yet.
    let (suite, work) = scope.prepare(&gate.engines, |_| {
        let mut of_flags = Tolerances::default();
        metrics.apply(&mut of_flags).map(|()| of_flags)
    })?;
    let file = file.tolerances.map_or_else(|| usual_file(&suite, &gate.engines), Ok)?;
    Calibration { file: &file, headroom, write }.run(&gate.of(&suite), &work)
}

fn usual_file(suite: &Suite, engines: &EngineFlags) -> Result<PathBuf> {
    let (manifest, name) = (&suite.manifest, Path::new("tolerances.toml"));
    let is_built_in = engines.has_script_limits(manifest)?
        || (engines.manifest.is_none() && suite::is_unpacked(manifest)?);
    if is_built_in {
        say!("calibrating ./tolerances.toml, which this gate reads only with --tolerances");
        return Ok(name.into());
    }
    let file = suite::tolerances_path(manifest).unwrap_or_else(|| manifest.folder.join(name));
    Ok(file.strip_prefix(std::env::current_dir()?).unwrap_or(&file).into())
}
