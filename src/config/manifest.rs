//! `ulpgate.toml`: the backends, and the cases to run through them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use toml::Table;
use toml::de::DeTable;
use ulpgate_formats::text;
use ulpgate_formats::video::ClipFormat;
use ulpgate_judge::UlpWidth;

use super::matrix::{Choice, Written};
use super::{did_you_mean, selects_any};
use crate::engine::{AllKeys, BuildKeys, Kind};
use crate::files::digest;
use crate::process::secrets;

pub const FILE_NAME: &str = "ulpgate.toml";

/// What ulpgate runs. Paths are relative to this file.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "ulpgate.toml")]
pub struct Manifest {
    /// The format's version: 1.
    #[serde(rename = "version")]
    _version: u32,
    /// The limits; by default tolerances.toml, if it is there.
    pub tolerances: Option<PathBuf>,
    /// The folder that `ulpgate bless` writes; by default baselines.
    pub baselines: Option<PathBuf>,
    /// A regular expression for the device or platform of each run that `merge` must be given.
    #[serde(default)]
    pub legs: Vec<String>,
    /// How the bundled engines' SYCL library is built.
    #[serde(default)]
    pub bundled: BuildKeys,
    /// The backends by name. The first is the reference.
    #[serde(default, rename = "backend")]
    #[schemars(with = "IndexMap<String, AllKeys>")]
    pub backends: IndexMap<String, BackendEntry>,
    /// Keys for every case that does not state them.
    #[serde(rename = "case_defaults")]
    _case_defaults: Option<CaseEntry>,
    /// The inputs.
    #[serde(default, rename = "case")]
    pub cases: Vec<CaseEntry>,
    /// Cells that are known to fail. The gate fails when one of them passes.
    #[serde(default, rename = "known_failure")]
    pub known_failures: Vec<KnownFailure>,
    /// The absolute path of this file.
    #[serde(skip)]
    pub file: PathBuf,
    /// The absolute folder of this file.
    #[serde(skip)]
    pub folder: PathBuf,
}

/// The keys that every backend has.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BackendEntry {
    /// The keys of its engine.
    #[serde(skip)]
    pub kind: Option<Kind>,
    /// All its keys as the manifest has them.
    #[serde(skip)]
    pub written: Table,
    /// A command, or a list of commands, to run first.
    pub build: Option<OneOrMany<Vec<String>>>,
    /// Environment variables for the build and the engine.
    pub env: IndexMap<String, String>,
    /// Folders to search for shared libraries first.
    pub library_path: Vec<PathBuf>,
    /// The working folder; by default the manifest's.
    pub cwd: Option<PathBuf>,
    /// The seconds that one job may take; by default 600.
    pub timeout: Option<f64>,
    /// The cores that one job keeps busy.
    pub threads: Option<usize>,
    /// A device that takes one job at a time, across processes.
    pub lock: Option<String>,
    /// A regular expression that the engine's output must match. Its first group names the device.
    /// With false, a backend that has a lock or is named after a device needs no such proof.
    pub device: Option<DeviceProof>,
    /// The systems that have this backend. On others it is skipped.
    pub platforms: Option<Vec<Platform>>,
    /// Whether it may be skipped where its program, toolchain or device is missing.
    pub optional: bool,
    /// Metrics of the reference that this backend does not give; `*` and `?` are wildcards.
    pub allow_missing: Vec<String>,
    /// Every file besides the program and the input that results depend on. Stating it, even
    /// empty, lets the reference's results be cached.
    pub depends_on: Option<Vec<String>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "one value or a list of them; a command is a list of its arguments")]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> OneOrMany<T> {
    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a regular expression, or false")]
pub enum DeviceProof {
    Pattern(String),
    Waived(#[schemars(extend("const" = false))] bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Linux,
    Windows,
    Macos,
}

/// One input. It has at most one of input, reference with distorted, gguf and fixture.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CaseEntry {
    /// Its name in reports and filters.
    #[serde(default)]
    pub name: String,
    /// Variables and their values. Each combination is a case, with {variable} filled in its keys
    /// and in commands.
    #[serde(rename = "matrix")]
    pub _matrix: Option<IndexMap<String, Vec<Choice>>>,
    /// Its own combination.
    #[serde(skip)]
    pub variables: IndexMap<String, String>,
    /// The variables that stand in none of its keys.
    #[serde(skip)]
    pub left_to_commands: Vec<String>,
    /// A file for {input}. With wildcards, each match is a case.
    pub input: Option<String>,
    /// A reference clip: raw YUV, Y4M, or what FFmpeg decodes. With wildcards, each match is a case.
    pub reference: Option<String>,
    /// Its distorted clip; {stem} is the reference's file name without its ending.
    pub distorted: Option<String>,
    /// The width of raw YUV.
    pub width: Option<usize>,
    /// The height of raw YUV.
    pub height: Option<usize>,
    /// 420, 422, 444 or 400, or FFmpeg's name, such as yuv422p10le.
    #[schemars(extend("type" = ["string", "integer"]), with = "Option<String>")]
    pub pixfmt: Option<ClipFormat>,
    /// 8, 10, 12 or 16.
    pub bitdepth: Option<u32>,
    /// Use only this many frames.
    pub frames: Option<usize>,
    /// A GGUF file. With wildcards, each match is a case.
    pub gguf: Option<String>,
    /// A regular expression for the tensors to use.
    pub tensors: Option<String>,
    /// A recipe to generate the input from: NAME.clip.toml, NAME.gguf.toml or NAME.model.toml.
    pub fixture: Option<String>,
    /// The text that a llama.cpp puts through the model.
    pub prompt: Option<String>,
    /// How many tokens it puts through, in place of a prompt; by default 16.
    pub tokens: Option<usize>,
    /// Extractors or operations, each with any options: NAME=k=v:k=v.
    pub features: Option<Vec<String>>,
    /// libvmaf JSON models to score.
    #[serde(default)]
    pub models: Vec<String>,
    /// The only backends that run this case.
    pub backends: Option<Vec<String>>,
    /// Whether it runs only under `run --extended`.
    #[serde(default)]
    pub extended: bool,
    /// Exact results, to tell rounding from a fault.
    pub exact: Option<ExactEntry>,
}

/// Tensor files shaped like the output; {stem} is the input's file name without its ending.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExactEntry {
    /// The exact results, usually in f64.
    pub values: String,
    /// How many terms each result sums.
    pub terms: Option<u64>,
    /// Each result's sum of the terms' magnitudes; by default its own magnitude.
    pub magnitudes: Option<String>,
    /// The format that the engines sum in; by default f32.
    pub summed_in: Option<UlpWidth>,
    /// Each result's own bound, instead of terms and magnitudes.
    pub bounds: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownFailure {
    /// Selects a feature; `*` and `?` are wildcards.
    pub feature: Option<String>,
    /// Selects a case.
    pub case: Option<String>,
    /// Selects the pairs that this backend is in.
    pub backend: Option<String>,
    /// Whether the known verdict is ERROR instead of FAIL.
    #[serde(default)]
    pub error: bool,
    /// What kind of FAIL it is; by default drift.
    pub finding: Option<KnownFinding>,
    /// The largest absolute difference that it excuses. With none, it excuses no error that is as
    /// large as the values themselves, or that has doubled since the revision of --against.
    pub ceiling: Option<f64>,
    /// Why it fails.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KnownFinding {
    Drift,
    NonFinite,
    Nondeterministic,
}

impl KnownFinding {
    pub fn key(self) -> &'static str {
        match self {
            Self::Drift => "drift",
            Self::NonFinite => "non_finite",
            Self::Nondeterministic => "nondeterministic",
        }
    }
}

impl KnownFailure {
    /// Its selectors, as reports name it.
    pub fn name(&self) -> String {
        let stated = [&self.case, &self.feature, &self.backend].into_iter().flatten();
        stated.map(String::as_str).collect::<Vec<_>>().join(" / ")
    }

    /// Equal for entries that excuse the same.
    pub fn fingerprint(&self) -> String {
        let (stated, finding) =
            ([&self.case, &self.feature, &self.backend], self.finding.map(KnownFinding::key));
        serde_json::json!([stated, self.error, finding, self.ceiling]).to_string()
    }

    /// `features` are a cell's feature and its family.
    pub fn selects(&self, case: &str, features: [&str; 2], backends: [&str; 2]) -> bool {
        selects_any(&self.case, &[case])
            && selects_any(&self.feature, &features)
            && selects_any(&self.backend, &backends)
    }
}

impl Manifest {
    pub fn load(path: &Path) -> Result<Self> {
        let text = text::read_configuration(path)?;
        let mut manifest = Self::parse(&text).with_context(|| path.display().to_string())?;
        manifest.file = std::path::absolute(path)?;
        manifest.folder = manifest.file.parent().context("no folder")?.to_owned();
        Ok(manifest)
    }

    fn parse(text: &str) -> Result<Self> {
        let mut manifest: Self = super::parse(text)?;
        let document = DeTable::parse(text)?;
        let tables = document.get_ref().get("backend").and_then(|all| all.get_ref().as_table());
        for (name, table) in tables.into_iter().flatten() {
            let name: &str = name.get_ref();
            let entry = &mut manifest.backends[name];
            entry.written = Table::deserialize(table.clone().into_deserializer())?;
            entry.kind = Some(Kind::read(name, &entry.written, table, text)?);
        }
        let kinds = manifest.backends.values().filter_map(|backend| backend.kind.as_ref());
        let commands: Vec<_> = kinds.flat_map(Kind::templates).map(String::as_str).collect();
        manifest.cases = toml::from_str::<Written>(text)?.cases(&commands)?;
        manifest.check()?;
        for (backend, entry) in &manifest.backends {
            entry.env.iter().for_each(|(name, value)| secrets::register(backend, name, value));
        }
        Ok(manifest)
    }

    /// The manifest in the current folder or the nearest one above it.
    pub fn nearest() -> Result<Option<PathBuf>> {
        let here = std::env::current_dir()?;
        Ok(here.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.exists()))
    }

    fn check(&self) -> Result<()> {
        for (name, backend) in &self.backends {
            backend.check().with_context(|| format!("backend `{name}`"))?;
        }
        let of_cases = self.cases.iter().flat_map(|case| case.backends.iter().flatten());
        for name in of_cases {
            let known = self.backends.keys().map(String::as_str);
            ensure!(
                self.backends.contains_key(name),
                "no backend `{name}`{}",
                did_you_mean(name, known)
            );
        }
        for case in &self.cases {
            case.check().with_context(|| format!("case `{}`", case.name))?;
        }
        for leg in &self.legs {
            regex::Regex::new(leg).context("`legs`")?;
        }
        for known in &self.known_failures {
            let selects = known.feature.is_some() || known.case.is_some();
            ensure!(selects, "a known failure needs a `feature` or a `case`");
            ensure!(!known.reason.trim().is_empty(), "a known failure needs a reason");
            ensure!(
                !known.error || known.finding.is_none(),
                "`finding` is for a FAIL, not an `error`"
            );
            let is_sound = |ceiling: f64| ceiling.is_finite() && ceiling > 0.0 && !known.error;
            ensure!(
                known.ceiling.is_none_or(is_sound),
                "`ceiling` is a number above 0, and is for a FAIL"
            );
        }
        Ok(())
    }
}

fn count(stated: &[bool]) -> usize {
    stated.iter().filter(|&&stated| stated).count()
}

impl BackendEntry {
    /// A backend that a flag names, and so has no other keys.
    pub fn of(kind: Kind) -> Self {
        Self { kind: Some(kind), ..Self::default() }
    }

    /// Differs when its keys do. It holds no path of a program on this machine.
    pub fn digest(&self) -> String {
        let keys = self.written.iter().filter(|(key, _)| !["vmaf", "env"].contains(&key.as_str()));
        let keys: BTreeSet<_> = keys.map(|(key, value)| format!("{key} = {value}")).collect();
        let env: BTreeSet<_> = self.env.iter().map(|(name, to)| format!("{name}={to}")).collect();
        // Too few digits to confirm a guess at a value.
        let env = digest::of_parts(env)[..4].to_owned();
        digest::of_parts(keys.into_iter().chain([env]))[..12].into()
    }

    fn check(&self) -> Result<()> {
        let mut steps = self.build.iter().flat_map(OneOrMany::as_slice);
        ensure!(steps.all(|words| !words.is_empty()), "a command needs a program");
        ensure!(self.threads != Some(0), "`threads` must be 1 or more");
        let is_true = matches!(self.device, Some(DeviceProof::Waived(true)));
        ensure!(
            !is_true,
            "`device` is a pattern for what the engine prints of its device, or false"
        );
        Ok(())
    }
}

impl CaseEntry {
    fn check(&self) -> Result<()> {
        let inputs = [&self.input, &self.reference, &self.gguf, &self.fixture].map(Option::is_some);
        ensure!(count(&inputs) <= 1, "it takes one of `input`, `reference`, `gguf` and `fixture`");
        ensure!(self.prompt.is_none() || self.tokens.is_none(), "it takes `prompt` or `tokens`");
        let is_pair = self.reference.is_some();
        ensure!(is_pair == self.distorted.is_some(), "`reference` and `distorted` go together");
        let sized = self.width.or(self.height).is_some();
        ensure!(
            is_pair || !(sized || self.pixfmt.is_some() || self.bitdepth.is_some()),
            "`width`, `height`, `pixfmt` and `bitdepth` go with `reference`"
        );
        if let Some(exact) = &self.exact {
            let by_terms = exact.terms.is_some();
            let sound =
                by_terms != exact.bounds.is_some() && (by_terms || exact.magnitudes.is_none());
            ensure!(sound, "`exact` needs either `terms`, with any `magnitudes`, or `bounds`");
        }
        Ok(())
    }
}
