//! The flags that say which engines run and how, shared by every command that runs any.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::build::BuildFlags;
use super::limits::{LimitFlags, ScriptFlags};
use crate::build::{self, find_checkout};
use crate::case::Feature;
use crate::config::{Manifest, Tolerances};
use crate::engine::Choices;
use crate::files::console::say;
use crate::gate::{Cache, Gate, Workspace};
use crate::plan::{Suite, builds, suite};
use crate::process::Launch;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Engines")]
pub struct EngineFlags {
    /// The manifest
    #[arg(long, value_name = "FILE", alias = "config")]
    pub manifest: Option<PathBuf>,
    /// A libvmaf `vmaf` program to gate instead of the manifest's backends. Give it twice to
    /// compare two builds, whose backends are then named MODE@BUILD
    #[arg(long, value_name = "PATH")]
    pub vmaf_binary: Option<Vec<PathBuf>>,
    /// A command that builds that program, run first in the current folder and never by a shell
    #[arg(long, value_name = "COMMAND", requires = "vmaf_binary", value_parser = command)]
    build_with: Vec<Launch>,
    /// The folder of a llama.cpp, installed or built, whose devices are the backends
    #[arg(long, value_name = "PREFIX", conflicts_with = "vmaf_binary")]
    pub ggml: Option<PathBuf>,
    /// Ops that a llama.cpp may compute on another device than the one named
    #[arg(long, value_name = "OP", value_delimiter = ',')]
    allow_fallback: Vec<String>,
    /// The backends that must run; the first is the reference
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    backends: Vec<String>,
    /// Extractors or operations, each with any options: NAME=k=v:k=v
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    features: Vec<String>,
    /// A libvmaf JSON model to score as well; may be repeated
    #[arg(long, value_name = "FILE")]
    model: Vec<String>,
    /// Run each backend this many times; one that disagrees with itself fails
    #[arg(long, value_name = "N")]
    repeat: Option<NonZeroUsize>,
    /// The time that one job may take [default: 600]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<f64>,
    /// The cores to use [default: all]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Compute the reference's results even if they are in the cache
    #[arg(long)]
    no_cache: bool,
    /// Keep the engines' files in this folder
    #[arg(long, value_name = "DIR")]
    workdir: Option<PathBuf>,
    /// Vector instructions that `cpu` leaves unused: 48 stops at AVX2, 56 below it
    #[arg(long, value_name = "BITS")]
    cpumask: Option<u64>,
    /// The SYCL device's index
    #[arg(long, value_name = "N")]
    sycl_device: Option<u32>,
    /// The fork's --gpumask for `cuda`
    #[arg(long, value_name = "N")]
    cuda_device: Option<u32>,
    /// The HIP device's index
    #[arg(long, value_name = "N")]
    hip_device: Option<u32>,
    /// The Metal device's index
    #[arg(long, value_name = "N")]
    metal_device: Option<u32>,
    /// The Vulkan device's index
    #[arg(long, value_name = "N")]
    vulkan_device: Option<u32>,
    #[command(flatten)]
    pub limits: LimitFlags,
    #[command(flatten)]
    script: ScriptFlags,
    #[command(flatten)]
    pub build: BuildFlags,
}

/// A list takes commas, spaces between arguments, and spaces inside one quoted argument.
fn words(list: &[String]) -> Vec<String> {
    list.iter().flat_map(|item| item.split_whitespace()).map(Into::into).collect()
}

fn command(text: &str) -> Result<Launch> {
    // On Windows a backslash is part of a path, and escapes nothing.
    let text = if cfg!(windows) { text.replace('\\', r"\\") } else { text.into() };
    let words = shlex::split(&text).context("a quotation mark is not closed")?;
    ensure!(
        !words.iter().any(|word| ["&&", "||", ";", "|"].contains(&&**word)),
        "no shell runs it; give the flag once for each command"
    );
    let (program, arguments) = words.split_first().context("it names no program")?;
    Ok(Launch::new(program).args(arguments))
}

impl EngineFlags {
    pub fn backend_names(&self) -> Vec<String> {
        words(&self.backends)
    }

    pub fn feature_names(&self) -> Vec<String> {
        words(&self.features)
    }

    pub fn models(&self) -> Result<Vec<Feature>> {
        self.model.iter().map(|model| Feature::of_model(model, Path::new("."))).collect()
    }

    /// What `--features` and `--model` name, for a command that has one input and no case.
    pub fn features_and_models(&self) -> Result<Vec<Feature>> {
        let named = self.feature_names().into_iter().map(|name| Feature::named(&name));
        Ok(named.chain(self.models()?).collect())
    }

    /// `--manifest`, or else the bundled one.
    pub fn named_manifest(&self) -> Result<Manifest> {
        match &self.manifest {
            Some(path) => Manifest::load(path),
            None => suite::bundled_manifest(find_checkout(Path::new(".")).as_deref()),
        }
    }

    /// `--manifest`, the nearest ulpgate.toml, or else the bundled one.
    pub fn nearest_manifest(&self) -> Result<Manifest> {
        match self.manifest.clone().map_or_else(Manifest::nearest, |path| Ok(Some(path)))? {
            Some(path) => Manifest::load(&path),
            None => {
                say!("no ulpgate.toml here or above: using the bundled suite");
                self.named_manifest()
            }
        }
    }

    pub fn choices(&self, manifest: &Manifest) -> Choices {
        // The gate script names a device even when the user does not.
        let usual = |index| self.vmaf_binary.as_ref().and(Some(index));
        let devices = [
            ("sycl", self.sycl_device.or(usual(0))),
            ("cuda", self.cuda_device.or(usual(1))),
            ("hip", self.hip_device.or(usual(0))),
            ("metal", self.metal_device.or(usual(0))),
            ("vulkan", self.vulkan_device.or(usual(0))),
        ];
        Choices {
            backends: self.backend_names(),
            timeout: self.timeout,
            devices: devices.into_iter().filter_map(|(mode, n)| Some((mode.into(), n?))).collect(),
            cpumask: self.cpumask,
            allow_fallback: words(&self.allow_fallback),
            build: suite::with_manifest(self.build.request(), manifest),
            ..Choices::default()
        }
    }

    /// A user's `vmaf` is held to the gate script's limits, unless their project has its own.
    pub fn has_script_limits(&self, manifest: &Manifest) -> Result<bool> {
        let has_own = !suite::is_bundled(manifest)? && suite::tolerances_path(manifest).is_some();
        Ok(self.vmaf_binary.is_some() && self.manifest.is_none() && !has_own)
    }

    /// Reads the limits, then builds the backends.
    pub fn suite(&self, mut manifest: Manifest) -> Result<Suite> {
        let has_script_limits = self.has_script_limits(&manifest)?;
        let mut tolerances = self.limits.resolve(|| match suite::tolerances_path(&manifest) {
            _ if has_script_limits || self.script.names_a_gpu() => self.script.tolerances(),
            Some(path) => Tolerances::load(&path),
            None => Ok(Tolerances::default()),
        })?;
        self.script.apply(&mut tolerances);
        let mut choices = self.choices(&manifest);
        for step in &self.build_with {
            say!("building: {}", step.command_line());
            build::succeed_slowly("building", step)?;
        }
        if let Some(programs) = &self.vmaf_binary {
            manifest.backends = builds::backends(programs, &choices.backends)?;
            if programs.len() > 1 && !choices.backends.is_empty() {
                choices.backends = manifest.backends.keys().cloned().collect();
            }
            manifest.cases.iter_mut().for_each(|case| case.backends = None);
        }
        if let Some(prefix) = &self.ggml {
            suite::with_ggml(&mut manifest, prefix, &choices)?;
        }
        let has_ggml = manifest.backends.values().any(|entry| entry.ggml.is_some());
        ensure!(has_ggml || self.allow_fallback.is_empty(), "--allow-fallback is for a llama.cpp");
        Suite::prepare(manifest, tolerances, &choices)
    }

    /// Whether the bundled engines would run, and no checkout builds them.
    pub fn would_gate_the_installed_engines(&self, manifest: &Manifest) -> Result<bool> {
        Ok(self.vmaf_binary.is_none() && self.ggml.is_none() && suite::is_unpacked(manifest)?)
    }

    pub fn cache(&self) -> Result<Option<Cache>> {
        (!self.no_cache).then(Cache::open).transpose()
    }

    pub fn gate<'a>(&self, suite: &'a Suite) -> Gate<'a> {
        let usual = Gate::new(suite);
        Gate {
            repeat: self.repeat.map_or(1, NonZeroUsize::get),
            cores: self.jobs.map_or(usual.cores, NonZeroUsize::get),
            workspace: Workspace { keep_in: self.workdir.clone() },
            shows_progress: true,
            ..usual
        }
    }
}
