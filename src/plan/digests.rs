//! Digests of inputs, by which baselines, the cache and partitions know that one has changed.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use blake3::{Hash, Hasher};
use walkdir::WalkDir;

use super::{Case, Feature, Input, Video};
use crate::formats::gguf::Model;

/// Reads each file once, however many features and parts use it.
#[derive(Default)]
pub struct Digests {
    known: Mutex<HashMap<PathBuf, Hash>>,
}

impl Digests {
    /// Covers content and how it is read, and no path, so that it is the same in every checkout.
    pub fn of_feature(&self, case: &Case, feature: &Feature) -> Result<String> {
        let mut hasher = Hasher::new();
        let model = feature.model.as_deref().and_then(|flag| flag.strip_prefix("path="));
        for path in case.input.files().into_iter().chain(model.map(Path::new)) {
            let is_gguf = matches!(case.input, Input::Gguf { .. });
            hasher.update(self.of_path(path, is_gguf)?.as_bytes());
        }
        if let Some(Video { geometry: frame, frames, .. }) = case.input.video() {
            let (width, height, depth) = (frame.width, frame.height, frame.bit_depth);
            hasher.update(format!("{width} {height} {} {depth} {frames}", frame.chroma).as_bytes());
        }
        hasher.update(feature.tensors.join("\0").as_bytes());
        Ok(hasher.finalize().to_string())
    }

    /// Of a file, or of all the files in a folder.
    pub fn of_file(&self, path: &Path) -> Result<Hash> {
        self.of_path(path, false)
    }

    fn of_path(&self, path: &Path, is_gguf: bool) -> Result<Hash> {
        let mut known = self.known.lock().expect("nothing panics here");
        if let Some(&digest) = known.get(path) {
            return Ok(digest);
        }
        let mut hasher = Hasher::new();
        // A command may be given a GGUF file that is malformed on purpose; it is then one file.
        let model = is_gguf.then(|| Model::open(path).ok()).flatten();
        for path in model.as_ref().map_or(vec![path], |model| model.files().collect()) {
            add_content(&mut hasher, path)
                .with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(*known.entry(path.into()).or_insert(hasher.finalize()))
    }
}

/// Adds a file, or all the files in a folder with their names.
fn add_content(hasher: &mut Hasher, root: &Path) -> Result<()> {
    for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            for name in entry.path().strip_prefix(root)? {
                hasher.update(name.as_encoded_bytes()).update(b"/");
            }
            hasher.update(
                Hasher::new().update_reader(File::open(entry.path())?)?.finalize().as_bytes(),
            );
        }
    }
    Ok(())
}
