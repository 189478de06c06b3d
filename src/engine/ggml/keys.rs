//! The manifest's keys for a llama.cpp.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::Manifest;
use crate::config::manifest::BackendEntry;
use crate::engine::Kind;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Keys {
    /// The folder that a llama.cpp is installed or built in.
    pub ggml: PathBuf,
    /// The ops that a llama.cpp may compute on another device; `*` and `?` are wildcards.
    pub allow_fallback: Vec<String>,
    /// Where that vmaf computes (scalar, cpu, sycl, cuda, hip or metal), or that llama.cpp's device,
    /// such as Vulkan0. By default the backend's name.
    pub mode: Option<String>,
}

pub fn entry(prefix: &Path, device: &str) -> BackendEntry {
    let (ggml, mode) = (prefix.into(), Some(device.into()));
    BackendEntry::of(Kind::Ggml(Keys { ggml, mode, ..Keys::default() }))
}

/// The folder of each llama.cpp that a manifest names.
pub fn prefixes(manifest: &Manifest) -> impl Iterator<Item = PathBuf> {
    manifest.backends.values().filter_map(|entry| match &entry.kind {
        Some(Kind::Ggml(keys)) => Some(manifest.folder.join(&keys.ggml)),
        _ => None,
    })
}
