//! The files that describe a recording, and where its outputs lie.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use crate::files::write_atomically;
use crate::formats::scores::LOG_LIMIT;
use crate::formats::text;
use crate::formats::video::Geometry;
use crate::report::BackendInfo;

const VERSION: u32 = 1;

/// At the top of a recording.
#[derive(Serialize, Deserialize)]
pub(super) struct Index {
    pub backends: Vec<String>,
}

/// In each backend's folder, which can therefore be moved on its own.
#[derive(Serialize, Deserialize)]
pub(super) struct Provenance {
    pub ulpgate_version: String,
    pub platform: String,
    pub environment: BTreeMap<String, String>,
    pub backend: BackendInfo,
    /// False from the start of the run until all that it was asked for has run.
    pub complete: bool,
    pub results: Vec<Entry>,
}

/// One feature of one case.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub case: String,
    /// The case's name in reports, which tells the parts of a large one apart.
    pub label: String,
    pub feature: String,
    pub family: String,
    pub geometry: Option<Geometry>,
    pub device: Option<String>,
    pub inputs: Inputs,
    pub outcome: Kept,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kept {
    Scores { blake3: String, decimals: Option<u32> },
    Tensors { blake3: String },
    Failed(String),
    Skipped(String),
}

impl Entry {
    pub const SCORES: &str = "json";
    pub const TENSORS: &str = "safetensors";

    pub fn file_in(&self, folder: &Path, extension: &str) -> PathBuf {
        folder
            .join(file_name(&self.label))
            .join(format!("{}.{extension}", file_name(&self.feature)))
    }
}

/// `name` itself if every file system takes it, and otherwise something like it that is its alone.
pub(super) fn file_name(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let stem = name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    let is_device = ["con", "prn", "aux", "nul", "com", "lpt"]
        .contains(&stem.trim_end_matches(|c: char| c.is_ascii_digit()));
    let is_word = |part: &str| !part.is_empty() && part.chars().all(is_plain);
    if name.len() <= 60 && name.split('.').all(is_word) && !is_device {
        return name.into();
    }
    format!(
        "{:.40}-{:.12}",
        name.replace(|c| !is_plain(c), "_"),
        blake3::hash(name.as_bytes()).to_hex().as_str()
    )
}

/// A versioned JSON file with a fixed name.
pub(super) trait Stored: Serialize + DeserializeOwned {
    const NAME: &str;

    fn write(&self, folder: &Path) -> Result<()> {
        #[derive(Serialize)]
        struct Versioned<T> {
            version: u32,
            #[serde(flatten)]
            content: T,
        }
        write_atomically(&folder.join(Self::NAME), |out| {
            serde_json::to_writer_pretty(
                &mut *out,
                &Versioned { version: VERSION, content: self },
            )?;
            Ok(writeln!(out)?)
        })
    }

    /// `None` if the folder has no such file.
    fn read(folder: &Path) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let path = folder.join(Self::NAME);
        let parse = || {
            let text = std::io::read_to_string(text::open(&path, LOG_LIMIT)?)?;
            let Header { version } = serde_json::from_str(&text)?;
            ensure!(
                version == VERSION,
                "it is version {version}, and this ulpgate reads version {VERSION}"
            );
            Ok(serde_json::from_str(&text)?)
        };
        path.exists().then(parse).transpose().with_context(|| path.display().to_string())
    }
}

impl Stored for Index {
    const NAME: &str = "ulpgate-recording.json";
}

impl Stored for Provenance {
    const NAME: &str = "ulpgate-provenance.json";
}
