//! `ulpgate sweep`.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use ulpgate_formats::video::ClipFormat;

use crate::case::{Case, Feature, Input};
use crate::commands::Invocation;
use crate::commands::flags::{
    Delivery, GateFlags, JudgeFlags, ReportFlags, Reports, case_of, common,
};
use crate::commands::shrink::command::{FindingFlags, command_line, name_the_manifest, seconds};
use crate::commands::sweep::{Frames, Kind, Source, Sweep, Swept};
use crate::config::selects;
use crate::files::console::say;
use crate::gate::Gate;
use crate::gate::work::Suite;
use crate::report::Grouping;

const USUAL_TIME: Duration = Duration::from_secs(30);

/// Hunt for failures with seeded, generated inputs
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate sweep --vmaf-binary build/tools/vmaf --seconds 60")]
#[command(mut_args = common(&["seed", "seconds", "cases", "vmaf_binary", "ggml", "backends", "features", "case", "min_side", "out", "html_out"]))]
pub struct Args {
    /// The same seed gives the same inputs everywhere [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Start no more inputs after this time [default: 30, without --cases]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    seconds: Option<Duration>,
    /// Try this many inputs
    #[arg(long, value_name = "N")]
    cases: Option<NonZeroUsize>,
    /// Draw only these kinds of input
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    inputs: Vec<Kind>,
    /// Draw only inputs like this case of the manifest; may be repeated
    #[arg(long, value_name = "NAME")]
    case: Vec<String>,
    /// Run this model on the llama.cpp backends, in ways that are drawn [default: tiny models]
    #[arg(long, value_name = "FILE", conflicts_with = "case")]
    gguf: Option<PathBuf>,
    /// The greatest width and height of a frame
    #[arg(long, value_name = "N", default_value_t = 1090)]
    max_side: u16,
    /// Draw clips only in these pixel formats, such as 420,444 or yuv422p10le [default: all]
    #[arg(long, value_name = "FORMAT", value_delimiter = ',')]
    pixfmt: Vec<ClipFormat>,
    /// Draw clips only at these depths [default: 8,10,12,16]
    #[arg(long, value_name = "BITS", value_delimiter = ',')]
    bitdepth: Vec<u32>,
    #[command(flatten)]
    finding: FindingFlags,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    judge: JudgeFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

pub fn run(mut args: Args, invocation: &Invocation, reports: &Reports<'_>) -> Result<Delivery> {
    let sides = args.finding.min_side.get()..=args.max_side.into();
    ensure!(!sides.is_empty(), "--min-side is above --max-side, which is {}", args.max_side);
    let frames = Frames::new(sides, &args.pixfmt, &args.bitdepth)?;
    name_the_manifest(&mut args.gate.engines)?;
    let manifest = args.gate.engines.named_manifest()?;
    let is_bundled = manifest.backends.values().all(|entry| entry.our_kernels().is_some());
    let suite =
        args.gate.engines.suite(manifest, |it| args.judge.tolerances(&args.gate.engines, it))?;
    reports.spare(&args.gate.engines.reads(&suite, None)?)?;
    let runs_models = suite.backends.iter().all(|backend| backend.engine.traits().runs_models);
    ensure!(
        args.gguf.is_none() || runs_models,
        "--gguf is for sweeping a llama.cpp; name one with --ggml"
    );
    ensure!(
        suite.backends.len() > 1 || runs_models,
        "a sweep needs two or more backends to compare"
    );
    let mut left_out = Vec::new();
    let mut sources = match args.gate.engines.manifest.is_none() || is_bundled {
        _ if args.gguf.is_some() => of_model(&args, &suite)?,
        true if args.case.is_empty() => {
            Source::usual(&suite, args.gate.engines.features_and_models()?)
        }
        _ => like_cases(&args, &suite, &mut left_out)?,
    };
    sources.retain(|source| args.inputs.is_empty() || args.inputs.contains(&source.kind()));
    check_all_is_swept(&args, &sources)?;
    check_formats(&frames, &sources, &suite)?;
    ensure!(
        sources.iter().any(|it| it.kind() == Kind::Clips)
            || !(invocation.has("min_side") || invocation.has("max_side")),
        "--min-side and --max-side are for clips, and no chosen case takes those"
    );

    let seed = args.seed.unwrap_or_else(|| RandomState::new().hash_one(()) % 1_000_000);
    say!("sweeping with seed {seed}");
    let Swept { report, to_shrink } = Sweep {
        gate: &Gate { shows_progress: false, findings: &args.finding.out, ..args.gate.of(&suite) },
        sources: &sources,
        left_out: &left_out,
        seed,
        most_inputs: args.cases.map_or(usize::MAX, NonZeroUsize::get),
        time: args.seconds.or(args.cases.is_none().then_some(USUAL_TIME)),
        frames,
        out: &args.finding.out,
        commands: &|verb, case, backends| {
            command_line(invocation, verb, &args.gate.engines, case, backends)
        },
    }
    .run()?;
    let advice = to_shrink.first().map(|_| ["".into(), "To cut a finding down:".into()]);
    let commands = to_shrink.iter().map(|command| format!("  {command}"));
    let afterword = advice.into_iter().flatten().chain(commands).collect();
    Ok(Delivery { afterword, ..Delivery::new(report, Grouping::Feature) })
}

fn of_model(args: &Args, suite: &Suite) -> Result<Vec<Source>> {
    let path = std::path::absolute(args.gguf.clone().unwrap_or_default())?;
    path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    let input = Input::Gguf { path: path.clone(), tensors: None };
    let case = case_of(&path, input, args.gate.engines.features_and_models()?);
    Ok(Source::like(&case, suite)?.into_iter().collect())
}

/// One flag must not quietly cancel what another asks for.
fn check_all_is_swept(args: &Args, sources: &[Source]) -> Result<()> {
    for kind in &args.inputs {
        let name = kind.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default();
        let is_drawn = sources.iter().any(|it| it.kind() == *kind);
        ensure!(is_drawn, "nothing to sweep for --inputs {name}: no chosen case takes those");
    }
    let features = || sources.iter().flat_map(|source| &source.case.features);
    for Feature { name, .. } in args.gate.engines.features_and_models()? {
        ensure!(features().any(|own| is_it(&name, own)), "no chosen case has the feature `{name}`");
    }
    ensure!(!sources.is_empty(), "nothing to sweep: no chosen case takes clips, GGUF or npy files");
    Ok(())
}

fn check_formats(frames: &Frames, sources: &[Source], suite: &Suite) -> Result<()> {
    let clips = || sources.iter().filter(|source| source.kind() == Kind::Clips);
    ensure!(
        !frames.is_narrowed() || clips().next().is_some(),
        "--pixfmt and --bitdepth are for clips, and no chosen case takes those"
    );
    ensure!(
        !frames.names_mono() || clips().all(|source| source.takes_mono(suite)),
        "--pixfmt has 400, which a libvmaf `vmaf` cannot be told to read"
    );
    Ok(())
}

fn is_it(name: &str, own: &Feature) -> bool {
    selects(name, &own.name) || name == own.family
}

/// A source for each chosen case of the manifest. The matches of one wildcard share one, but each
/// case of a matrix has its own.
fn like_cases(args: &Args, suite: &Suite, left_out: &mut Vec<String>) -> Result<Vec<Source>> {
    let mut cases = suite.cases(!args.case.is_empty())?;
    let is_named = |name: &String, case: &Case| selects(name, &case.name) || name == entry_of(case);
    for name in &args.case {
        ensure!(cases.iter().any(|case| is_named(name, case)), "no case is named `{name}`");
    }
    cases.retain(|case| args.case.is_empty() || args.case.iter().any(|name| is_named(name, case)));
    cases.dedup_by(|a, b| entry_of(a) == entry_of(b) && a.variables == b.variables);

    let (names, models) = (args.gate.engines.feature_names(), args.gate.engines.models()?);
    if !names.is_empty() {
        for case in &mut cases {
            if case.features.is_empty() {
                case.features = match suite.backends[0].engine.traits().has_features {
                    true => names.iter().map(|name| Feature::named(name)).collect(),
                    false => vec![Feature::named(entry_of(case))],
                };
            }
            case.features.retain(|own| names.iter().any(|name| is_it(name, own)));
        }
        cases.retain(|case| !case.features.is_empty());
    }
    let mut sources = Vec::new();
    for mut case in cases {
        if case.input.video().is_some() {
            case.features.extend(models.iter().cloned());
        }
        match Source::like(&case, suite)? {
            Some(source) => sources.push(source),
            None if args.case.is_empty() => left_out.push(case.name),
            None => bail!("case `{}` cannot be swept: its input cannot be generated", case.name),
        }
    }
    Ok(sources)
}

fn entry_of(case: &Case) -> &str {
    case.name.split('/').next().unwrap_or_default()
}
