//! `ulpgate diff`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use regex::Regex;
use ulpgate_formats::video::{PixelFormat, Stated};

use super::bisect::{BisectFlag, Mistake};
use super::engines::EngineFlags;
use super::outputs::{Delivery, OutputFlags};
use super::reproduce;
use crate::case::{Case, Input, Prompt, Video};
use crate::gate::Gate;
use crate::plan::{Pairing, Plan, Selection};
use crate::report::Grouping;

/// Gate one pair of clips or one GGUF file on every pair of backends: ours, or with --vmaf-binary
/// or --ggml your own
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub bisect: BisectFlag,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    engines: EngineFlags,
    #[command(flatten)]
    pub outputs: OutputFlags,
}

/// The flags that name one input.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Input")]
pub struct InputFlags {
    /// The reference clip: raw YUV, Y4M, or anything that the `ffmpeg` on the PATH decodes
    #[arg(long = "ref", visible_alias = "reference", value_name = "FILE", requires = "distorted")]
    reference: Option<PathBuf>,
    /// The distorted clip
    #[arg(long = "dist", visible_alias = "distorted", value_name = "FILE", requires = "reference")]
    distorted: Option<PathBuf>,
    /// The width of raw YUV
    #[arg(long, requires = "reference")]
    width: Option<usize>,
    /// The height of raw YUV
    #[arg(long, requires = "reference")]
    height: Option<usize>,
    /// 420, 422, 444 or 400, or FFmpeg's name, such as yuv422p10le [default: 420]
    #[arg(long, visible_alias = "pixel-format", requires = "reference")]
    pixfmt: Option<PixelFormat>,
    /// 8, 10, 12 or 16 [default: 8]
    #[arg(long, requires = "reference")]
    bitdepth: Option<u32>,
    /// Use only this many frames
    #[arg(long, value_name = "N", requires = "reference")]
    frames: Option<usize>,
    /// A GGUF model, or any shard of a split one
    #[arg(long, value_name = "FILE", conflicts_with = "reference")]
    gguf: Option<PathBuf>,
    /// Use only the tensors whose names match
    #[arg(long, value_name = "REGEX", requires = "gguf")]
    tensors: Option<Regex>,
    /// The text that a llama.cpp puts through the model
    #[arg(long, value_name = "TEXT", requires = "gguf", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// How many tokens it puts through, in place of a prompt [default: 16]
    #[arg(long, value_name = "N", requires = "gguf", conflicts_with = "prompt")]
    tokens: Option<usize>,
}

impl InputFlags {
    /// The input as a case named after its file, if the flags name one.
    pub fn case(&self, engines: &EngineFlags) -> Result<Option<Case>> {
        let (file, input) = if let Some(path) = &self.gguf {
            (path, Input::Gguf { path: std::path::absolute(path)?, tensors: self.tensors.clone() })
        } else if let Some((reference, distorted)) =
            self.reference.as_ref().zip(self.distorted.as_ref())
        {
            let stated = Stated::new([self.width, self.height], self.pixfmt, self.bitdepth)?;
            (distorted, Input::Video(Video::open(reference, distorted, stated, self.frames)?))
        } else {
            return Ok(None);
        };
        let name = Path::file_stem(file).unwrap_or_default().to_string_lossy();
        let prompt = Prompt::of(self.prompt.as_deref(), self.tokens);
        Ok(Some(Case { prompt, ..Case::new(name, input, engines.features_and_models()?) }))
    }
}

pub fn run(args: Args) -> Result<Delivery> {
    let case = args.input.case(&args.engines);
    let case =
        case.and_then(|it| it.context("give --ref and --dist, or --gguf")).map_err(Mistake)?;
    let grouping = if case.input.video().is_some() { Grouping::Metric } else { Grouping::Feature };
    let (manifest, names) = (args.engines.named_manifest()?, args.engines.backend_names());
    // A llama.cpp is judged against f64, and so needs no other.
    let is_ggml = |name| {
        args.engines.ggml.is_some()
            || manifest.backends.get(name).is_some_and(|it| it.ggml.is_some())
    };
    let is_of_each_build = |name: &str| {
        args.engines.vmaf_binary.as_ref().is_some_and(|all| all.len() > 1) && !name.contains('@')
    };
    if matches!(&names[..], [only] if !is_ggml(only) && !is_of_each_build(only)) {
        bail!(Mistake(anyhow!("--backends needs two or more to compare")));
    }
    if args.bisect.is_given() && args.engines.would_gate_the_installed_engines(&manifest)? {
        bail!(Mistake(anyhow!(
            "--bisect needs your engine: give --vmaf-binary, --ggml or --manifest"
        )));
    }
    let suite = args.engines.suite(manifest)?;
    let plan = Plan::new(vec![case], &suite, Pairing::EveryPair, &Selection::default())?;
    let command = reproduce::own_command(&[]);
    let reproduce = |case: &Case, feature: &str, backends: [&str; 2]| {
        let chosen = case.features.iter().filter(|known| known.name == feature || feature == "*");
        let flags = chosen.flat_map(|known| match &known.model {
            Some(model) => ["--model".into(), model.flag()],
            None => ["--features".into(), known.name.clone()],
        });
        reproduce::line(&command, &flags.collect::<Vec<_>>(), backends)
    };
    let cache = args.engines.cache()?;
    let gate =
        Gate { reproduce: Some(&reproduce), cache: cache.as_ref(), ..args.engines.gate(&suite) };
    Ok(Delivery::new(gate.run(&plan)?, grouping))
}
