//! The files that describe a recording, and where its outputs lie.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ulpgate_formats::picture::Layout;
use ulpgate_formats::scores::LOG_LIMIT;
use ulpgate_formats::text;
use ulpgate_formats::video::Geometry;

use crate::case::Inputs;
use crate::files::{Naming, file_name, write_atomically};
use crate::report::BackendInfo;

const VERSION: u32 = 1;

/// At the top of a recording.
#[derive(Serialize, Deserialize)]
pub struct Index {
    pub backends: Vec<String>,
}

/// In each backend's folder, which can therefore be moved on its own.
#[derive(Serialize, Deserialize)]
pub struct Provenance {
    pub ulpgate_version: String,
    pub platform: String,
    pub environment: BTreeMap<String, String>,
    pub backend: BackendInfo,
    /// Whether its run did all that it was asked.
    pub complete: bool,
    pub results: Vec<Entry>,
}

/// One feature of one case.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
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
pub enum Kept {
    Scores {
        blake3: String,
        decimals: Option<u32>,
    },
    Tensors {
        blake3: String,
    },
    /// The engine's own file, with this ending.
    Pictures {
        blake3: String,
        extension: String,
        layout: Layout,
    },
    Checksums {
        blake3: String,
    },
    Failed(String),
    Skipped(String),
}

impl Entry {
    pub const SCORES: &str = "json";
    pub const TENSORS: &str = "safetensors";
    pub const CHECKSUMS: &str = "txt";

    /// The file that holds its output, if it has one.
    pub fn kept_in(&self, folder: &Path) -> Option<PathBuf> {
        let extension = match &self.outcome {
            Kept::Scores { .. } => Self::SCORES,
            Kept::Tensors { .. } => Self::TENSORS,
            Kept::Pictures { extension, .. } => extension,
            Kept::Checksums { .. } => Self::CHECKSUMS,
            Kept::Failed(_) | Kept::Skipped(_) => return None,
        };
        Some(self.file_in(folder, extension))
    }

    pub fn file_in(&self, folder: &Path, extension: &str) -> PathBuf {
        let [case, feature] = [&self.label, &self.feature].map(|n| file_name(n, Naming::Recording));
        folder.join(case).join(format!("{feature}.{}", file_name(extension, Naming::Recording)))
    }
}

/// The folder of a backend in a whole recording.
pub fn folder_of(root: &Path, backend: &str) -> PathBuf {
    root.join(file_name(backend, Naming::Recording))
}

/// A versioned JSON file with a fixed name.
pub trait Stored: Serialize + DeserializeOwned {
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
