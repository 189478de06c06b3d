//! `ulpgate shrink`, and what it shares with `sweep`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::diff::InputFlags;
use super::engines::EngineFlags;
use super::outputs::{Delivery, OutputFlags};
use super::reproduce;
use super::run::CellFlags;
use crate::case::{Case, Feature, Input};
use crate::config::Manifest;
use crate::diagnose::shrink::suspect::{Suspect, fault_of};
use crate::diagnose::shrink::{FINDINGS, Shrink, Shrunk};
use crate::files::console::say;
use crate::files::has_extension;
use crate::gate::audit;
use crate::plan::{Entry, Ledger, Pairing, Plan, Selection};
use crate::report::{Grouping, Report};

/// Cut a failing input down while the same failure persists
#[derive(clap::Args)]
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
    #[arg(long, visible_alias = "input", value_name = "FILE", conflicts_with_all = ["reference", "gguf"])]
    npy: Option<PathBuf>,
    #[command(flatten)]
    engines: EngineFlags,
    #[command(flatten)]
    pub outputs: OutputFlags,
}

#[derive(clap::Args)]
pub struct FindingFlags {
    /// The least width and height of a frame
    #[arg(long, value_name = "N", default_value = "1")]
    pub min_side: NonZeroUsize,
    /// The folder in which each finding gets a new one
    #[arg(long, value_name = "DIR", default_value = FINDINGS)]
    pub out: PathBuf,
}

pub fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

pub fn run(mut args: Args) -> Result<Delivery> {
    name_the_manifest(&mut args.engines)?;
    let (engines, filters) = (&args.engines, &args.cells.filters);
    let named = match &args.npy {
        Some(path) => {
            path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let input = Input::File(std::path::absolute(path)?);
            Some(Case::new(name, input, engines.features_and_models()?))
        }
        None => args.input.case(engines)?,
    };
    let manifest =
        if named.is_some() { engines.named_manifest() } else { engines.nearest_manifest() };
    let suite = engines.suite(manifest?)?;
    anyhow::ensure!(
        !suite.backends.iter().all(|backend| backend.engine.traits().runs_models),
        "a model is not shrunk; `diff` and `run` shrink the first wrong node of a llama.cpp as they find it"
    );
    let plan = match named {
        // The manifest's case has the variables and features, and only its input is replaced.
        Some(Case { input, .. }) if !args.cells.case.is_empty() => {
            let mut cases = suite.cases(true)?;
            cases.iter_mut().for_each(|case| (case.input, case.exact) = (input.clone(), None));
            let (cases_named, features) = (args.cells.case.clone(), engines.feature_names());
            let selection = Selection {
                filters: filters.clone(),
                cases: cases_named,
                features,
                ..Selection::default()
            };
            Plan::new(cases, &suite, Pairing::WithReference, &selection)?
        }
        Some(case) => {
            let selection = Selection { filters: filters.clone(), ..Selection::default() };
            Plan::new(vec![case], &suite, Pairing::WithReference, &selection)?
        }
        None => args.cells.plan(&suite, engines)?,
    };
    let gate = engines.gate(&suite);
    let (started, report) = (std::time::Instant::now(), gate.run(&plan)?);
    let faulty = report.cells.iter().filter(|cell| fault_of(cell).is_some());
    let suspects = faulty.filter_map(|cell| Some((Suspect::of(cell, &plan, &suite)?, cell)));
    let suspects: Vec<_> = suspects.collect();
    // Values that differ come before errors.
    let Some((suspect, cell)) = suspects.iter().min_by_key(|(_, cell)| cell.status) else {
        say!("nothing to shrink: no cell shows a fault of a backend");
        return Ok(Delivery::new(report, Grouping::Feature));
    };
    let Shrunk { cell, folder } = Shrink {
        gate: &gate,
        metric: args.metric.as_deref(),
        least_side: args.finding.min_side.get(),
        time: args.seconds,
        out: &args.finding.out,
        commands: &|verb, case, backends| command_line(verb, engines, filters, case, backends),
    }
    .run(suspect, (*cell).clone())?;
    let mut small = Report {
        cells: vec![cell],
        seconds: started.elapsed().as_secs_f64(),
        ..Report::clone(&report)
    };
    if suspects.len() > 1 {
        let more = suspects.len() - 1;
        small.warnings.push(format!("{more} more failed; choose with --features and --backends"));
    }
    let ledger = Ledger { entries: vec![Entry::of(&small.cells[0])], ..Ledger::default() };
    let afterword =
        format!("the small input and the engine's commands are in {}", folder.display());
    let delivery = Delivery::new(audit(&ledger, small), Grouping::Feature);
    Ok(Delivery { afterword: vec![afterword], ..delivery })
}

/// `diff` looks for no manifest, so the commands that are printed must name the one in use.
pub fn name_the_manifest(engines: &mut EngineFlags) -> Result<()> {
    if engines.manifest.is_none() && engines.vmaf_binary.is_none() && engines.ggml.is_none() {
        engines.manifest = Manifest::nearest()?;
    }
    Ok(())
}

/// The flags of `sweep` and `shrink` that are not passed on. Each takes one value.
const OWN_FLAGS: &str = "--seed --seconds --budget --cases --inputs --max-side --min-side --out \
    --metric --npy --input --ref --reference --dist --distorted --width --height --pixfmt --pixel-format \
    --bitdepth --frames --gguf --tensors --manifest --config";

/// This process's command line as another subcommand's, on one case. `diff` takes no single file,
/// and knows no case of a manifest.
pub fn command_line(
    subcommand: &str,
    engines: &EngineFlags,
    filters: &[String],
    case: &Case,
    backends: [&str; 2],
) -> Option<String> {
    // No flag gives a matrix's values, and --features splits a filter graph at its commas.
    let is_split = |feature: &Feature| feature.model.is_none() && feature.name.contains([',', ' ']);
    let needs_its_case = !case.variables.is_empty() || case.features.iter().any(is_split);
    if needs_its_case && subcommand != "shrink" {
        return None;
    }
    let mut own = reproduce::own_command(filters).into_iter();
    let mut command = vec![own.next()?, subcommand.into()];
    if needs_its_case {
        command.extend(case.features.iter().map(|feature| (&feature.name).into()));
        command.extend(["--case".into(), (&case.name).into()]);
    }
    own.next();
    while let Some(argument) = own.next() {
        let text = argument.to_string_lossy();
        match OWN_FLAGS.split(' ').find(|&flag| text.split('=').next() == Some(flag)) {
            Some(flag) if flag == text => _ = own.next(),
            None if text != "--extended" => command.push(argument),
            _ => {}
        }
    }
    let here = std::env::current_dir().unwrap_or_default();
    let short = |path: &Path| OsString::from(path.strip_prefix(&here).unwrap_or(path));
    let mut add = |flag: &str, value: OsString| command.extend([flag.into(), value]);
    engines.manifest.iter().for_each(|path| add("--manifest", short(path)));
    match &case.input {
        Input::Video(video) => {
            add("--ref", short(&video.reference));
            add("--dist", short(&video.distorted));
            add("--width", video.geometry.width.to_string().into());
            add("--height", video.geometry.height.to_string().into());
            add("--pixfmt", video.geometry.chroma.to_string().into());
            add("--bitdepth", video.geometry.bit_depth.to_string().into());
        }
        Input::Gguf { path, .. } => add("--gguf", short(path)),
        Input::File(path) if subcommand == "shrink" => {
            add(if has_extension(path, &["npy"]) { "--npy" } else { "--input" }, short(path));
        }
        Input::File(_) | Input::Nothing => return None,
    }
    for feature in case.features.iter().filter(|_| !needs_its_case) {
        match &feature.model {
            Some(model) => add("--model", model.flag().into()),
            None => add("--features", (&feature.name).into()),
        }
    }
    Some(reproduce::line(&command, &[], backends))
}
