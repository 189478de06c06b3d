//! The flags that say which engines run, how, and by which limits.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::limits::{LimitFlags, ScriptFlags};
use super::words;
use crate::build::{find_checkout, is_checkout};
use crate::case::Feature;
use crate::config::manifest::{BackendEntry, FILE_NAME};
use crate::config::{Manifest, Tolerances, script_limits};
use crate::engine::Choices;
use crate::engine::bundled::flags::BuildFlags;
use crate::engine::ggml::flags::GgmlFlags;
use crate::engine::vmaf::flags::VmafFlags;
use crate::files::console::say;
use crate::gate::work::{Suite, Work, reads, suite};
use crate::gate::{Gate, Workspace};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Engines")]
pub struct EngineFlags {
    /// The manifest
    #[arg(long, value_name = "FILE")]
    pub manifest: Option<PathBuf>,
    /// The backends that must run; the first is the reference
    #[arg(long, value_name = "NAME", num_args = 1..)]
    backends: Vec<String>,
    /// Extractors or operations, each with any options: NAME=k=v:k=v
    #[arg(long, value_name = "NAME", num_args = 1..)]
    features: Vec<String>,
    /// A libvmaf JSON model to score as well; may be repeated
    #[arg(long, value_name = "FILE")]
    model: Vec<String>,
    /// The time that one job may take [default: 600]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<f64>,
    /// Keep the engines' files in this folder
    #[arg(long, value_name = "DIR")]
    workdir: Option<PathBuf>,
    #[command(flatten)]
    pub vmaf: VmafFlags,
    #[command(flatten)]
    pub ggml: GgmlFlags,
    #[command(flatten)]
    build: BuildFlags,
}

impl EngineFlags {
    /// A name of the manifest's that stands alone is not split.
    pub fn backend_names(&self, manifest: &Manifest) -> Vec<String> {
        let names = |item: &[String]| match manifest.backends.contains_key(&item[0]) {
            true => item.to_vec(),
            false => words(item),
        };
        self.backends.chunks(1).flat_map(names).collect()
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

    /// Whether a flag names the user's engine, in the place of a manifest's backends.
    pub fn names_an_engine(&self) -> bool {
        self.vmaf.builds() > 0 || self.ggml.is_given()
    }

    /// For an input that a flag names: `--manifest`, a project's with an engine that takes any such
    /// input, or else the bundled one.
    pub fn named_manifest(&self) -> Result<Manifest> {
        if let Some(path) = &self.manifest {
            return Manifest::load(path);
        }
        let nearest = Manifest::nearest()?.filter(|_| !self.names_an_engine());
        let nearest = nearest.map(|path| Manifest::load(&path)).transpose()?;
        nearest
            .filter(|it| it.backends.values().any(BackendEntry::takes_any_input))
            .map_or_else(bundled, Ok)
    }

    /// `--manifest`, the nearest ulpgate.toml, or else the bundled one.
    pub fn nearest_manifest(&self) -> Result<Manifest> {
        match self.manifest.clone().map_or_else(Manifest::nearest, |path| Ok(Some(path)))? {
            Some(path) => Manifest::load(&path),
            None => {
                say!("no ulpgate.toml here or above: using the bundled suite");
                bundled()
            }
        }
    }

    pub fn manifest_name(&self) -> &Path {
        Path::new(self.manifest.as_deref().and_then(Path::file_name).unwrap_or(FILE_NAME.as_ref()))
    }

    pub fn choices(&self, manifest: &Manifest) -> Choices {
        let mut choices = Choices {
            backends: self.backend_names(manifest),
            timeout: self.timeout,
            build: suite::with_manifest(self.build.request(), manifest),
            ..Choices::default()
        };
        self.vmaf.choose(&mut choices);
        self.ggml.choose(&mut choices);
        choices
    }

    /// The project's file of limits. ulpgate's own checkout is no project of a user's engine.
    pub fn tolerances_file(&self, manifest: &Manifest) -> Result<Option<PathBuf>> {
        if self.manifest.is_some() || !suite::is_bundled(manifest)? {
            return Ok(suite::tolerances_path(manifest));
        }
        let is_ours = |file: &PathBuf| file.parent().is_some_and(is_checkout);
        Ok(suite::project_tolerances(Path::new("."))?
            .filter(|it| !(self.names_an_engine() && is_ours(it))))
    }

    /// The limits in `file`. With none, a user's `vmaf` has those of the gate script.
    pub fn tolerances_in(&self, file: Option<&Path>) -> Result<Tolerances> {
        match file {
            None if self.vmaf.builds() > 0 && self.manifest.is_none() => {
                script_limits::tolerances(None, None)
            }
            _ => Tolerances::load_any(file),
        }
    }

    /// The limits where no flag names any.
    pub fn usual_tolerances(&self, manifest: &Manifest) -> Result<Tolerances> {
        self.tolerances_in(self.tolerances_file(manifest)?.as_deref())
    }

    /// Reads the limits, then builds the backends.
    pub fn suite(
        &self,
        mut manifest: Manifest,
        tolerances: impl FnOnce(&Manifest) -> Result<Tolerances>,
    ) -> Result<Suite> {
        let (tolerances, mut choices) = (tolerances(&manifest)?, self.choices(&manifest));
        self.vmaf.take_over(&mut manifest, &mut choices)?;
        self.ggml.take_over(&mut manifest, &mut choices)?;
        Suite::prepare(manifest, tolerances, &choices)
    }

    /// All that is known to be read, whether or not this run chooses it.
    pub fn reads(&self, suite: &Suite, work: Option<&Work>) -> Result<Vec<PathBuf>> {
        let models = self.models()?.into_iter().filter_map(|it| Some(it.model?.file()?.to_owned()));
        let manifest = suite.manifest.folder.join(self.manifest_name());
        Ok(reads::of(&manifest, suite, work)?.into_iter().chain(models).collect())
    }

    /// Whether the bundled engines would run, and no checkout builds them.
    pub fn would_gate_the_installed_engines(&self, manifest: &Manifest) -> Result<bool> {
        Ok(!self.names_an_engine() && suite::is_unpacked(manifest)?)
    }

    pub fn workspace(&self) -> Workspace {
        Workspace { keep_in: self.workdir.clone() }
    }
}

fn bundled() -> Result<Manifest> {
    suite::bundled_manifest(find_checkout(Path::new(".")).as_deref())
}

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Engines")]
pub struct GateFlags {
    /// Run each backend this many times; one that disagrees with itself fails
    #[arg(long, value_name = "N")]
    repeat: Option<NonZeroUsize>,
    /// The cores to use [default: all]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    pub engines: EngineFlags,
}

impl GateFlags {
    pub fn repeat(&self) -> usize {
        self.repeat.map_or(1, NonZeroUsize::get)
    }

    pub fn jobs(&self) -> Option<NonZeroUsize> {
        self.jobs
    }

    pub fn of<'a>(&self, suite: &'a Suite) -> Gate<'a> {
        let usual = Gate::new(suite);
        Gate {
            repeat: self.repeat(),
            cores: self.jobs.map_or(usual.cores, NonZeroUsize::get),
            workspace: self.engines.workspace(),
            shows_progress: true,
            ..usual
        }
    }
}

/// All the flags that choose or replace the limits on engines.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct JudgeFlags {
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    script: ScriptFlags,
}

impl JudgeFlags {
    pub fn tolerances(&self, engines: &EngineFlags, manifest: &Manifest) -> Result<Tolerances> {
        let file = match &self.limits.file.tolerances {
            Some(named) => Some(named.clone()),
            None => engines.tolerances_file(manifest)?,
        };
        self.over(engines, file.as_deref())
    }

    /// The same with another file, such as that of an earlier revision.
    pub fn over(&self, engines: &EngineFlags, file: Option<&Path>) -> Result<Tolerances> {
        let mut tolerances = self.limits.over(match self.script.names_a_gpu() {
            true => self.script.tolerances(file)?,
            false => engines.tolerances_in(file)?,
        })?;
        self.script.apply(&mut tolerances);
        Ok(tolerances)
    }

    pub fn names_a_file(&self) -> bool {
        self.limits.file.tolerances.is_some()
    }
}
