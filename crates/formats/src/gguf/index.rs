//! The list that a GGUF engine writes after its last array: what ran, where, and into which file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Index {
    pub version: u32,
    pub backend: String,
    pub device: String,
    pub outputs: Vec<Output>,
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Output {
    /// As it was spelled to the engine.
    pub feature: String,
    pub tensor: String,
    pub part: String,
    /// An npy file beside the index.
    pub file: String,
    /// With a reference: an npy file of how far from it each value may be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<String>,
}

/// An operation that does not fit a tensor.
#[derive(Debug, Serialize, Deserialize)]
pub struct Skipped {
    pub feature: String,
    pub tensor: String,
    pub reason: String,
}

impl Index {
    pub const VERSION: u32 = 1;
    pub const FILE: &str = "index.json";

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(Self::FILE);
        let read = || {
            let index: Self = serde_json::from_slice(&std::fs::read(&path)?)?;
            ensure!(index.version == Self::VERSION, "its version is {}", index.version);
            Ok(index)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        crate::files::write_bytes(&folder.join(Self::FILE), serde_json::to_vec_pretty(self)?)
    }
}
