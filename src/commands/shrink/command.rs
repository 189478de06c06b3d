//! `ulpgate shrink`, and what it shares with `sweep`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::case::{Case, Feature, Input};
use crate::commands::diff::with_features;
use crate::commands::flags::{
    CellFlags, Delivery, EngineFlags, GateFlags, InputFlags, JudgeFlags, ReportFlags, Reports,
    case_of, common, is_a_separator,
};
use crate::commands::invocation::{Invocation, pattern_of};
use crate::commands::shrink::suspect::{Suspect, fault_of};
use crate::commands::shrink::{Shrink, Shrunk};
use crate::config::Manifest;
use crate::files::console::say;
use crate::gate::FINDINGS;
use crate::gate::work::{Pairing, Selection, Work};
use crate::report::Grouping;

/// Cut a failing input down while the same failure persists
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate shrink --case softmax --backends cpu,gpu")]
#[command(mut_args = common(&["case", "reference", "distorted", "file", "vmaf_binary", "backends", "features", "metric", "min_side", "out"]))]
pub struct Args {
    #[command(flatten)]
    cells: CellFlags,
    /// The metric that must go on failing [default: the worst]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Stop with the smallest input so far after this time
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = seconds)]
    seconds: Duration,
    #[command(flatten)]
    finding: FindingFlags,
    #[command(flatten)]
    input: InputFlags,
    /// An npy array or a Y4M clip for the {input} of the manifest's commands
    #[arg(long = "input", value_name = "FILE", conflicts_with_all = ["reference", "gguf"])]
    file: Option<PathBuf>,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    judge: JudgeFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

#[derive(clap::Args)]
pub struct FindingFlags {
    /// The least width and height of a frame
    #[arg(long, value_name = "N", default_value = "1")]
    pub min_side: NonZeroUsize,
    /// Where each finding gets a folder
    #[arg(long, value_name = "DIR", default_value = FINDINGS)]
    pub out: PathBuf,
}

pub fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

pub fn run(mut args: Args, invocation: &Invocation, reports: &Reports<'_>) -> Result<Delivery> {
    name_the_manifest(&mut args.gate.engines)?;
    let engines = &args.gate.engines;
    let named = match &args.file {
        Some(path) => {
            path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            let input = Input::File(std::path::absolute(path)?);
            Some(case_of(path, input, engines.features_and_models()?))
        }
        None => args.input.case(engines.features_and_models()?)?,
    };
    let manifest =
        if named.is_some() { engines.named_manifest() } else { engines.nearest_manifest() };
    let suite = engines.suite(manifest?, |it| args.judge.tolerances(engines, it))?;
    anyhow::ensure!(
        !suite.backends.iter().all(|backend| backend.engine.traits().runs_models),
        "a model is not shrunk; `diff` and `run` shrink the first wrong node of a llama.cpp as they find it"
    );
    let work = match named {
        // The manifest's case has the variables and features, and only its input is replaced.
        Some(Case { input, .. }) if !args.cells.case.is_empty() => {
            let mut cases = suite.cases(true)?;
            cases.iter_mut().for_each(|case| (case.input, case.exact) = (input.clone(), None));
            let selection =
                Selection { features: engines.feature_names(), ..args.cells.selection() };
            Work::new(cases, &suite, Pairing::WithReference, selection)?
        }
        Some(case) => {
            let selection =
                Selection { is_narrowed: !case.features.is_empty(), ..args.cells.selection() };
            Work::new(vec![case], &suite, Pairing::WithReference, selection)?
        }
        None => args.cells.work(&suite, engines)?,
    };
    reports.spare(&engines.reads(&suite, Some(&work))?)?;
    let gate = args.gate.of(&suite);
    let (started, mut report) = (std::time::Instant::now(), gate.run(&work)?);
    let faulty = report.cells.iter().filter(|cell| fault_of(cell).is_some());
    let suspects = faulty.filter_map(|cell| Some((Suspect::of(cell, &work, &suite)?, cell)));
    let suspects: Vec<_> = suspects.collect();
    // Values that differ come before errors.
    let Some((suspect, cell)) = suspects.iter().min_by_key(|(_, cell)| cell.status()) else {
        say!("nothing to shrink: no cell shows a fault of a backend");
        return Ok(Delivery::new(report, Grouping::Feature));
    };
    let Shrunk { cell, folder } = Shrink {
        gate: &gate,
        metric: args.metric.as_deref(),
        least_side: args.finding.min_side.get(),
        time: args.seconds,
        out: &args.finding.out,
        commands: &|verb, case, backends| command_line(invocation, verb, engines, case, backends),
    }
    .run(suspect, (*cell).clone())?;
    let more = suspects.len() - 1;
    report.retell(vec![cell]);
    report.about_mut().seconds = started.elapsed().as_secs_f64();
    if more > 0 {
        report
            .about_mut()
            .warn(format!("{more} more failed; choose with --features and --backends"));
    }
    let afterword =
        format!("the small input and the engine's commands are in {}", folder.display());
    Ok(Delivery { afterword: vec![afterword], ..Delivery::new(report, Grouping::Feature) })
}

/// `diff` passes over some manifests, so the commands that are printed must name the one in use.
pub fn name_the_manifest(engines: &mut EngineFlags) -> Result<()> {
    if engines.manifest.is_none() && !engines.names_an_engine() {
        engines.manifest = Manifest::nearest()?;
    }
    Ok(())
}

/// The flags of `sweep` and `shrink` that describe their inputs or their search.
const OF_THE_SEARCH: &str = "seconds min_side out metric extended file reference distorted width height \
                             pixfmt bitdepth frames gguf tensors manifest";

/// The same request of another command, on one case. `diff` takes no single file, and knows no case
/// of a manifest.
pub fn command_line(
    invocation: &Invocation,
    verb: &str,
    engines: &EngineFlags,
    case: &Case,
    backends: [&str; 2],
) -> Option<String> {
    // No flag gives a matrix's values, and --features splits a filter graph at its commas.
    let is_split = |it: &Feature| it.model.is_none() && it.name.contains(is_a_separator);
    let needs_its_case = !case.variables.is_empty() || case.features.iter().any(is_split);
    if needs_its_case && verb != "shrink" {
        return None;
    }
    let mut command = invocation.unselected().without(OF_THE_SEARCH).for_command(verb);
    if needs_its_case {
        command = case.features.iter().fold(command, |it, feature| it.with_filter(&feature.name));
        command = command.with("case", pattern_of(&case.name, false));
    }
    let here = std::env::current_dir().unwrap_or_default();
    let short = |path: &Path| path.strip_prefix(&here).unwrap_or(path).to_owned();
    command = engines.manifest.iter().fold(command, |it, path| it.with("manifest", short(path)));
    command = match &case.input {
        Input::Video(video) => (command.with("ref", short(&video.reference)))
            .with("dist", short(&video.distorted))
            .with("width", video.geometry.width.to_string())
            .with("height", video.geometry.height.to_string())
            .with("pixfmt", video.geometry.chroma.to_string())
            .with("bitdepth", video.geometry.bit_depth.to_string()),
        Input::Gguf { path, .. } => command.with("gguf", short(path)),
        Input::File(path) if verb == "shrink" => command.with("input", short(path)),
        Input::File(_) | Input::Nothing => return None,
    };
    let features = case.features.iter().filter(|_| !needs_its_case);
    Some(with_features(command, case, features).on_backends(backends).line())
}
