//! `ulpgate diff`.

use anyhow::{Result, anyhow, bail};

use super::Invocation;
use super::flags::{
    BisectFlag, Delivery, GateFlags, InputFlags, JudgeFlags, Mistake, ReportFlags, Reports, common,
    on_every_pair,
};
use crate::case::{Case, Feature};
use crate::gate::{Cache, Gate};
use crate::report::Grouping;

/// Gate one pair of clips or one GGUF file on every pair of backends
#[derive(clap::Args)]
#[command(
    before_help = "Example: ulpgate diff --vmaf-binary build/tools/vmaf --ref ref.mkv --dist dis.mp4"
)]
#[command(mut_args = common(&[
    "reference", "distorted", "gguf", "vmaf_binary", "ggml", "backends", "features", "tolerances", "json_out", "html_out"
]))]
pub struct Args {
    /// Compute the reference's results even if they are in the cache
    #[arg(long)]
    no_cache: bool,
    #[command(flatten)]
    pub bisect: BisectFlag,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    judge: JudgeFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

pub fn run(args: &Args, invocation: &Invocation, reports: &Reports<'_>) -> Result<Delivery> {
    let engines = &args.gate.engines;
    let case = engines.features_and_models().and_then(|features| args.input.case(features));
    let case = case.map_err(Mistake)?;
    // A llama.cpp can be given generated models.
    if case.is_none() && !engines.ggml.is_given() {
        bail!(Mistake(anyhow!("give --ref and --dist, or --gguf")));
    }
    let is_of_clips = case.as_ref().is_some_and(|case| case.input.video().is_some());
    let grouping = if is_of_clips { Grouping::Metric } else { Grouping::Feature };
    let manifest = engines.named_manifest()?;
    let is_of_each_build = |name: &str| engines.vmaf.builds() > 1 && !name.contains('@');
    // A llama.cpp is judged against f64, and so needs no other.
    if let [only] = &engines.backend_names(&manifest)[..]
        && !engines.ggml.stands_alone(&manifest, only)
        && !is_of_each_build(only)
    {
        bail!(Mistake(anyhow!("--backends needs two or more to compare")));
    }
    if args.bisect.is_given() && engines.would_gate_the_installed_engines(&manifest)? {
        bail!(Mistake(anyhow!(
            "--bisect needs your engine: give --vmaf-binary, --ggml or --manifest"
        )));
    }
    let suite = engines.suite(manifest, |manifest| args.judge.tolerances(engines, manifest))?;
    let cases = match &case {
        Some(case) => vec![case.clone()],
        None => {
            let features = engines.features_and_models()?;
            let with_named = |it: Case| {
                if features.is_empty() { it } else { it.with_features(features.clone()) }
            };
            suite.cases(false)?.into_iter().map(with_named).collect()
        }
    };
    let (work, is_generated) = (on_every_pair(cases, &suite)?, case.is_none());
    reports.spare(&engines.reads(&suite, Some(&work))?)?;
    let unselected = invocation.unselected();
    let reproduce = |case: &Case, feature: Option<&str>, backends: [&str; 2]| {
        let chosen = case.features.iter().filter(|known| feature.is_none_or(|it| it == known.name));
        let model = case.input.files().into_iter().filter(|_| is_generated);
        let command = model.fold(unselected.clone(), |command, file| command.with("gguf", file));
        with_features(command, case, chosen).on_backends(backends).line()
    };
    let cache = (!args.no_cache).then(Cache::open).transpose()?;
    let gate = Gate { reproduce: Some(&reproduce), cache: cache.as_ref(), ..args.gate.of(&suite) };
    Ok(Delivery::new(gate.run(&work)?, grouping))
}

/// Asks for these features of an input. A command's only feature is named after the input's file,
/// and needs no flag.
pub fn with_features<'a>(
    command: Invocation,
    case: &Case,
    features: impl IntoIterator<Item = &'a Feature>,
) -> Invocation {
    features.into_iter().fold(command, |command, feature| match &feature.model {
        Some(model) => command.with("model", model.flag()),
        None if feature.name == case.name
            && feature.name.contains(super::flags::is_a_separator) =>
        {
            command
        }
        None => command.with("features", &feature.name),
    })
}
