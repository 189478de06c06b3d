//! A case: one input, checked and ready, and what to measure of it.

mod decode;
mod digests;
pub mod entries;
pub mod fixtures;
mod model;
mod sealed;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use regex::Regex;
use ulpgate_formats::video::{Clip, Geometry, Stated};
pub use ulpgate_ggml::Prompt;

pub use self::digests::{Digests, Inputs};
pub use self::model::{MODEL_FAMILY, VmafModel};

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    /// Which piece this is, from 1, of an input too large to run at once.
    pub part: Option<usize>,
    pub input: Input,
    /// Left empty, the plan fills in what the engines measure by default.
    pub features: Vec<Feature>,
    /// The only backends that run it.
    pub backends: Option<Vec<String>>,
    pub exact: Option<ExactFiles>,
    /// Its values in the matrix that it is from.
    pub variables: IndexMap<String, String>,
    /// The variables that chose nothing of it, and so matter only if a command takes them.
    pub left_to_commands: Vec<String>,
    /// What a language model is given, if the user said.
    pub prompt: Option<Prompt>,
}

impl Case {
    pub fn new(name: impl Into<String>, input: Input, features: Vec<Feature>) -> Self {
        let (name, variables) = (name.into(), IndexMap::new());
        Self {
            name,
            part: None,
            input,
            features,
            backends: None,
            exact: None,
            variables,
            left_to_commands: Vec::new(),
            prompt: None,
        }
    }

    /// Its name in reports.
    pub fn label(&self) -> String {
        self.part.map_or_else(|| self.name.clone(), |part| format!("{} (part {part})", self.name))
    }

    pub fn with_features(&self, features: Vec<Feature>) -> Self {
        Self { features, ..self.clone() }
    }

    pub fn runs_on(&self, backend: &str) -> bool {
        self.backends.as_ref().is_none_or(|only| only.iter().any(|name| name == backend))
    }

    pub fn geometry(&self) -> Option<Geometry> {
        self.input.video().map(|video| video.geometry)
    }
}

/// Paths are absolute, since engines run in folders of their own.
#[derive(Clone, Debug)]
pub enum Input {
    /// The command needs none.
    Nothing,
    File(PathBuf),
    Video(Video),
    Gguf {
        path: PathBuf,
        tensors: Option<Regex>,
    },
}

impl Input {
    /// The pattern for the tensors to use, of a GGUF file.
    pub fn tensors(&self) -> Option<&Regex> {
        if let Self::Gguf { tensors, .. } = self { tensors.as_ref() } else { None }
    }

    pub fn video(&self) -> Option<&Video> {
        if let Self::Video(video) = self { Some(video) } else { None }
    }

    /// The files that it names. A split GGUF model has further shards beside this one.
    pub fn files(&self) -> Vec<&Path> {
        match self {
            Self::Nothing => Vec::new(),
            Self::File(path) | Self::Gguf { path, .. } => vec![path],
            Self::Video(video) => vec![&video.reference, &video.distorted],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Video {
    pub reference: PathBuf,
    pub distorted: PathBuf,
    pub geometry: Geometry,
    /// The frames that every engine must report.
    pub frames: usize,
    /// Whether a file holds more than those.
    pub is_limited: bool,
    /// Whether a file has no header, so that engines must be told the geometry.
    pub is_raw: bool,
}

impl Video {
    /// A compressed clip gives way to its decoded copy.
    pub fn open(
        reference: &Path,
        distorted: &Path,
        stated: Stated,
        limit: Option<usize>,
    ) -> Result<Self> {
        let clips = decode::open_pair([reference, distorted], stated, limit)?;
        let sides = [&clips.reference, &clips.distorted];
        let (asked, held) = (limit.unwrap_or(clips.frames), clips.frames);
        ensure!(
            asked == held,
            "{asked} frames were asked for, but {} and {} hold only {held}",
            reference.display(),
            distorted.display()
        );
        Ok(Self {
            reference: std::path::absolute(clips.reference.path())?,
            distorted: std::path::absolute(clips.distorted.path())?,
            geometry: clips.geometry(),
            frames: clips.frames,
            is_limited: sides.iter().any(|clip| clip.frame_count() > clips.frames),
            is_raw: sides.iter().any(|clip| !clip.is_y4m()),
        })
    }

    /// Reads every frame that counts, so it is for the cases that are going to run.
    pub fn check_samples(&self) -> Result<()> {
        [&self.reference, &self.distorted]
            .into_iter()
            .try_for_each(|path| Clip::open(path, self.geometry.into())?.check_samples(self.frames))
    }
}

/// One thing that engines compute: an extractor with options, a model, or a tensor operation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Feature {
    /// Its name in reports and in `--features`.
    pub name: String,
    /// The extractor or operation; `vmaf` for a model.
    pub family: String,
    /// `k=v:k=v`, or nothing.
    pub options: String,
    pub model: Option<VmafModel>,
    /// Nobody asked for it by name, so it may be skipped where no backend can measure the input.
    pub is_implied: bool,
    /// For a tensor operation, the tensors that it runs on.
    pub tensors: Vec<String>,
    /// Another feature of the same case that each backend must also agree with.
    pub twin: Option<String>,
    /// Why it cannot run at all.
    pub skip: Option<String>,
    /// The backends that do not have it, and so are not asked for it.
    pub lacked_by: Vec<String>,
    /// The cells that each backend owes on its own.
    pub checks: &'static [Check],
    /// Whether those are all, since it has no output to hold against another backend's.
    pub is_unpaired: bool,
}

/// Something that an engine checks while it computes a feature.
#[derive(Debug, PartialEq)]
pub struct Check {
    pub name: &'static str,
    /// What stands in the place of the other backend.
    pub against: &'static str,
}

impl Feature {
    /// From `NAME[=k=v:k=v]`.
    pub fn named(name: &str) -> Self {
        let (family, options) = name.split_once('=').unwrap_or((name, ""));
        Self {
            name: name.into(),
            family: family.into(),
            options: options.into(),
            ..Self::default()
        }
    }

    /// A model, as [`VmafModel::parse`] takes it.
    pub fn of_model(text: &str, folder: &Path) -> Result<Self> {
        let model = VmafModel::parse(text, folder)?;
        let (name, family) = (model.name(), MODEL_FAMILY.into());
        let options = model.file().map(|_| model.options()).unwrap_or_default();
        Ok(Self { name, family, options, model: Some(model), ..Self::default() })
    }
}

/// A user's exact results, and what bounds an engine's distance from them.
#[derive(Clone, Debug)]
pub struct ExactFiles {
    pub values: PathBuf,
    pub bounds: PathBuf,
    /// What each element of `bounds` is multiplied by.
    pub scale: f64,
    pub sum: Option<ulpgate_formats::output::Sum>,
}
