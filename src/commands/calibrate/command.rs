//! `ulpgate calibrate`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use regex::Regex;

use super::Calibration;
use super::measure::Run;
use crate::build::is_checkout;
use crate::commands::flags::{EngineFlags, FileFlag, GateFlags, MetricFlags, ScopeFlags, common};
use crate::commands::test::command::tolerances_file;
use crate::commands::test::{self, Selection, TimeLimits};
use crate::config::tolerances::FILE_NAME;
use crate::config::{Manifest, Tolerances};
use crate::gate::Closed;
use crate::gate::work::{Suite, suite};

/// Measure the devices and propose limits for them, as a diff to tolerances.toml
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate calibrate --backends cpu,gpu --write")]
#[command(mut_args = common(&["write", "headroom", "tests", "case", "backends", "features", "manifest", "tolerances"]))]
pub struct Args {
    /// How many times the largest deviation a new limit is
    #[arg(long, value_name = "FACTOR", default_value_t = 2.0)]
    headroom: f64,
    /// Change the file as well
    #[arg(long)]
    write: bool,
    /// Measure the C and C++ tests of this CMake or Meson build folder
    #[arg(long, value_name = "BUILD_DIR", conflicts_with_all = ["case", "extended", "reference", "gguf", "manifest", "backends", "features", "model", "timeout", "VmafFlags", "GgmlFlags", "BuildFlags"])]
    tests: Option<PathBuf>,
    #[command(flatten)]
    scope: ScopeFlags,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    file: FileFlag,
    #[command(flatten)]
    metrics: MetricFlags,
}

pub fn run(Args { headroom, write, tests, scope, gate, file, metrics }: Args) -> Result<Closed> {
    ensure!((1.0..=1e6).contains(&headroom), "--headroom must be from 1 to 1000000");
    // The calibration reads the file itself, which need not exist yet.
    let with_flags =
        |mut tolerances: Tolerances| metrics.apply(&mut tolerances).map(|()| tolerances);
    let calibrate = |usual: PathBuf, measure: &dyn Fn(&Tolerances, usize) -> Result<Run>| {
        let (file, workspace) =
            (&file.tolerances.clone().unwrap_or(from_here(usual)), gate.engines.workspace());
        Calibration { file, headroom, write, repeat: gate.repeat(), workspace }.run(measure)
    };
    let Some(folder) = tests else {
        let (suite, work) = scope.prepare(&gate.engines, |_| with_flags(Tolerances::default()))?;
        let usual = usual_file(&suite, &gate.engines)?;
        return calibrate(usual, &|limits, runs| Run::of(&gate.of(&suite), &work, limits, runs));
    };
    let suite = test::Suite::open(&folder, None, None)?;
    let names = scope
        .filters()
        .iter()
        .map(|it| Regex::new(&regex::escape(it)))
        .collect::<Result<_, _>>()?;
    let selection = Selection { names, ..Selection::default() };
    let (planned, times) =
        (selection.apply(&suite.list()?), TimeLimits { multiplier: 1.0, longest: None });
    let run =
        || suite.run(&planned, gate.jobs().unwrap_or(suite.default_jobs()), &times, |_, _| {});
    calibrate(tolerances_file(&folder)?.unwrap_or(FILE_NAME.into()), &|limits, runs| {
        let limits = with_flags(limits.clone())?;
        Ok(Run::of_tests(suite.judge((&planned, &selection), &limits, runs, run)?, limits))
    })
}

/// Where a project has none, the one that it would read.
fn usual_file(suite: &Suite, engines: &EngineFlags) -> Result<PathBuf> {
    let manifest = &suite.manifest;
    let is_of_no_project = engines.manifest.is_none() && suite::is_bundled(manifest)?;
    let nearest = Manifest::nearest()?.and_then(|it| Some(it.parent()?.to_owned()));
    let folder = if is_of_no_project {
        nearest.filter(|it| !is_checkout(it))
    } else {
        Some(manifest.folder.clone())
    };
    let file = engines.tolerances_file(manifest)?;
    Ok(file.unwrap_or_else(|| folder.unwrap_or_default().join(FILE_NAME)))
}

fn from_here(file: PathBuf) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    file.strip_prefix(here).unwrap_or(&file).into()
}
