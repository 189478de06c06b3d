//! `ulpgate run`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::flags::{
    BisectFlag, CellFlags, Delivery, GateFlags, JudgeFlags, ReportFlags, Reports, common,
};
use super::invocation::{Invocation, pattern_of};
use crate::case::Case;
use crate::config::manifest::FILE_NAME;
use crate::gate::baseline::{Request, Revision};
use crate::gate::record::Recorder;
use crate::gate::{Cache, Gate, Observer};
use crate::report::Grouping;

/// Build, then gate the suite in ulpgate.toml; with none, the bundled suite
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate run --backends cpu,sycl --html-out report.html")]
#[command(mut_args = common(&[
    "case", "backends", "features", "manifest", "vmaf_binary", "against", "provision", "json_out", "html_out"
]))]
pub struct Args {
    #[command(flatten)]
    cells: CellFlags,
    /// Run only part K of N of the plan; `merge` joins the parts' reports
    #[arg(long, value_name = "K/N", value_parser = part_of)]
    partition: Option<(usize, usize)>,
    /// Also build and run this revision, and report what has changed since
    #[arg(long, value_name = "GIT_REF", conflicts_with = "vmaf_binary")]
    against: Option<String>,
    /// A reviewer accepted that this change weakens the gate of that revision
    #[arg(long, requires = "against")]
    accept_weakening: bool,
    /// Leave the baselines unjudged
    #[arg(long)]
    no_baselines: bool,
    /// Compute the reference's results even if they are in the cache
    #[arg(long)]
    no_cache: bool,
    /// Keep every backend's outputs in this folder with their provenance, for `compare`
    #[arg(long, value_name = "DIR", help_heading = "Reports")]
    record: Option<PathBuf>,
    #[command(flatten)]
    pub bisect: BisectFlag,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    judge: JudgeFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

pub fn run(args: &Args, invocation: &Invocation, reports: &Reports<'_>) -> Result<Delivery> {
    let engines = &args.gate.engines;
    let manifest = engines.nearest_manifest()?;
    ensure!(
        !(args.bisect.is_given() && engines.would_gate_the_installed_engines(&manifest)?),
        "this commit has no {FILE_NAME}, and the bundled engines say nothing of it"
    );
    let suite = engines.suite(manifest, |manifest| args.judge.tolerances(engines, manifest))?;
    let mut work = args.cells.work(&suite, engines)?;
    work.has_baselines = !args.no_baselines;
    reports.spare(
        &[engines.reads(&suite, Some(&work))?, Vec::from_iter(args.record.clone())].concat(),
    )?;
    // Any report may be a leg for `merge`.
    if args.partition.is_some() || invocation.has("json_out") {
        work = work.partition(&suite, args.partition)?;
    }
    let (unselected, models) = (invocation.unselected(), engines.models()?);
    let reproduce = |case: &Case, feature: Option<&str>, backends: [&str; 2]| {
        let mut command = (unselected.clone().with("case", pattern_of(&case.name, false)))
            .with("features", pattern_of(feature.unwrap_or("*"), true));
        for model in models.iter().filter(|model| feature.is_none_or(|it| it == model.name)) {
            command = model.model.iter().fold(command, |it, model| it.with("model", model.flag()));
        }
        command.on_backends(backends).line()
    };
    let cache = (!args.no_cache).then(Cache::open).transpose()?;
    let gate = Gate { reproduce: Some(&reproduce), cache: cache.as_ref(), ..args.gate.of(&suite) };
    let limits = |file: Option<&Path>| args.judge.over(engines, file);
    let revision = args.against.as_deref().map(|revision| {
        let request = Request {
            revision,
            is_weakening_accepted: args.accept_weakening,
            manifest: engines.manifest_name(),
            choices: engines.choices(&suite.manifest),
            is_extended: args.cells.extended,
            names_limits: args.judge.names_a_file(),
            limits: &limits,
        };
        Revision::build(request, &gate, &work)
    });
    let revision = revision.transpose()?;
    let recorder = args.record.as_ref().map(|root| Recorder::start(root, &suite, &work));
    let recorder = recorder.transpose()?;
    let observers: [Option<&dyn Observer>; 2] =
        [revision.as_ref().map(|it| it as _), recorder.as_ref().map(|it| it as _)];
    let mut report =
        Gate { observers: observers.into_iter().flatten().collect(), ..gate }.run(&work)?;
    if args.no_baselines {
        report.about_mut().warn("no baselines were judged (--no-baselines)");
    }
    recorder.map(|recorder| recorder.finish(&report)).transpose()?;
    Ok(Delivery::new(report, Grouping::Feature))
}

fn part_of(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(k, n)| k.parse().ok().zip(n.parse().ok()));
    numbers.filter(|&(part, parts)| (1..=parts).contains(&part)).ok_or("it must be from 1/N to N/N")
}
