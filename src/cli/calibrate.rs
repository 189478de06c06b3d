//! `ulpgate calibrate`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::diff::InputFlags;
use super::engines::EngineFlags;
use super::run::CellFlags;
use super::status::{AGREED, FAILED};
use crate::diagnose::calibrate::Calibration;
use crate::files::console::say;
use crate::plan::{Pairing, Plan, Selection, Suite, suite};

/// Measure the devices and propose limits for them, as a diff to tolerances.toml
#[derive(clap::Args)]
pub struct Args {
    /// How many times the largest deviation a new limit is
    #[arg(long, value_name = "FACTOR", default_value_t = 2.0)]
    headroom: f64,
    /// Change the file as well
    #[arg(long)]
    write: bool,
    #[command(flatten)]
    scope: ScopeFlags,
}

/// The cells of `run`, or with an input those of `diff`.
#[derive(clap::Args)]
pub struct ScopeFlags {
    #[command(flatten)]
    cells: CellFlags,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    pub engines: EngineFlags,
}

impl ScopeFlags {
    pub fn prepare(&self) -> Result<(Suite, Plan)> {
        let Self { cells, input, engines } = self;
        let Some(case) = input.case(engines)? else {
            let suite = engines.suite(engines.nearest_manifest()?)?;
            let plan = cells.plan(&suite, engines)?;
            return Ok((suite, plan));
        };
        ensure!(
            cells.filters.is_empty() && cells.case.is_empty(),
            "a FILTER or --case chooses among a manifest's cases, and cannot go with an input"
        );
        let suite = engines.suite(engines.named_manifest()?)?;
        let everything = Selection::default();
        let plan = Plan::new(vec![case], &suite, Pairing::EveryPair, &everything)?;
        Ok((suite, plan))
    }
}

pub fn run(Args { headroom, write, mut scope }: Args) -> Result<i32> {
    ensure!((1.0..=1e6).contains(&headroom), "--headroom must be from 1 to 1000000");
    // The file need not exist yet.
    let named = scope.engines.limits.file.tolerances.take();
    let (suite, plan) = scope.prepare()?;
    ensure!(
        suite.tolerances.rules().iter().all(|rule| !rule.is_forced()),
        "a limit on the command line beats every rule that calibrate could propose"
    );
    let file = match named {
        Some(file) => file,
        None => usual_file(&suite, &scope.engines)?,
    };
    let calibration = Calibration { file: &file, headroom, write };
    Ok(if calibration.run(&scope.engines.gate(&suite), &plan)? { AGREED } else { FAILED })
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
