//! `ulpgate bench`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tabled::builder::Builder;
use tabled::settings::Style;
use ulpgate_formats::text;

use super::diff::InputFlags;
use super::engines::EngineFlags;
use super::status::{AGREED, FAILED};
use crate::case::Case;
use crate::diagnose::bench::{self, Timings};
use crate::engine::Absence;
use crate::files::console::show;
use crate::files::write_bytes;
use crate::plan::{Pairing, Plan, Selection};
use crate::report::Number;
use crate::report::wording::{figure, one_line};

/// Time each backend in milliseconds a frame
#[derive(clap::Args)]
pub struct Args {
    /// The threads that each engine is told to use [default: its own choice]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Write the timings as JSON
    #[arg(long, value_name = "FILE")]
    json_out: Option<PathBuf>,
    /// Fail on a slowdown against the timings in this file
    #[arg(long, value_name = "FILE", alias = "against")]
    baseline: Option<PathBuf>,
    /// The largest ratio to the baseline that passes
    #[arg(long, value_name = "RATIO", default_value_t = 1.25, requires = "baseline")]
    max_slowdown: f64,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    engines: EngineFlags,
}

pub fn run(args: Args) -> Result<i32> {
    let baseline = args.baseline.as_deref().map(read).transpose()?;
    let scratch = tempfile::tempdir()?;
    let case = match args.input.case(&args.engines)? {
        Some(case) => case,
        None => bench::generated_case(scratch.path(), args.engines.features_and_models()?)?,
    };
    let geometry = case.geometry().map(|geometry| geometry.to_string());
    if let Some(then) = baseline.as_ref().filter(|then| Some(&then.geometry) != geometry.as_ref()) {
        anyhow::bail!("the baseline is of {} frames, and these clips are not", then.geometry);
    }
    let suite = args.engines.suite(args.engines.named_manifest()?)?;
    let plan = Plan::new(vec![case], &suite, Pairing::WithReference, &Selection::default())?;
    let mut cases: Vec<(String, Case)> = Vec::new();
    for case in plan.units.iter().map(|unit| &unit.case) {
        cases.extend(
            case.features.iter().map(|f| (f.name.clone(), case.with_features(vec![f.clone()]))),
        );
    }
    let threads = args.threads.map(NonZeroUsize::get);
    let timings = bench::measure(&args.engines.gate(&suite), &cases, threads)?;
    let passed = print(&timings, baseline.as_ref(), args.max_slowdown);
    for backend in &suite.backends {
        if let Some(Absence { why, .. }) = &backend.skipped {
            show!("WARNING: {}", one_line(&format!("{} was SKIPPED: {why}", backend.name)));
        }
    }
    if let Some(path) = &args.json_out {
        write_bytes(path, serde_json::to_string_pretty(&timings)? + "\n")?;
    }
    Ok(if passed { AGREED } else { FAILED })
}

fn read(path: &Path) -> Result<Timings> {
    let content = text::read_configuration(path)?;
    let timings: Timings = serde_json::from_str(&content)
        .with_context(|| format!("{} is not from `bench --json-out`", path.display()))?;
    let version = timings.schema_version;
    ensure!(version == bench::VERSION, "{} is of the unknown version {version}", path.display());
    Ok(timings)
}

/// Prints the table, and says whether every row is within the slowdown.
fn print(timings: &Timings, baseline: Option<&Timings>, most: f64) -> bool {
    let mut table = Builder::new();
    let header = ["feature", "backend", "device", "ms/frame"];
    table.push_record(header.into_iter().chain(baseline.map(|_| "against the baseline")));
    let mut passed = true;
    for row in &timings.rows {
        let verdict = baseline.map(|then| {
            let slowdown = then.slowdown(row);
            let is_within = slowdown.as_ref().is_ok_and(|&ratio| ratio <= most);
            passed &= is_within;
            let found = slowdown.map_or_else(|why| why, |ratio| format!("{ratio:.2}x"));
            format!("{} {found}", if is_within { "OK" } else { "FAIL" })
        });
        let is_timed = row.ms_per_frame > 0.0;
        let time = if is_timed { figure(Number(row.ms_per_frame)) } else { "too quick".into() };
        let device = row.device.as_deref().unwrap_or("not reported");
        let texts = [&row.feature, &row.backend, device, &time];
        table.push_record(texts.into_iter().chain(verdict.as_deref()).map(one_line));
    }
    show!(
        "{} frames of {}\n\n{}",
        timings.frames,
        timings.geometry,
        table.build().with(Style::psql())
    );
    passed
}
