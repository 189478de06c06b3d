//! What a result depends on besides the engine, in terms that hold in every checkout.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ulpgate_formats::gguf::Model;

use super::{Case, Feature, Input, Video};
use crate::files::digest::{Hash, Hasher, Trees};

/// By role, such as `reference clip`: a file's digest or a setting.
pub type Inputs = BTreeMap<String, String>;

/// Reads each file once, however many features and parts use it.
#[derive(Default)]
pub struct Digests {
    trees: Trees,
}

impl Digests {
    /// All in one digest, as baselines store it.
    pub fn of_feature(&self, case: &Case, feature: &Feature) -> Result<String> {
        let mut hasher = Hasher::new();
        let model = feature.model.as_ref();
        for path in case.input.files().into_iter().chain(model.and_then(|model| model.file())) {
            let shards = shards(path, &case.input);
            hasher.update(self.trees.joined(shards.iter().map(PathBuf::as_path))?.as_bytes());
        }
        if let Some(Video { geometry: frame, frames, .. }) = case.input.video() {
            let (width, height, depth) = (frame.width, frame.height, frame.bit_depth);
            hasher.update(format!("{width} {height} {} {depth} {frames}", frame.chroma).as_bytes());
        }
        if let Some(prompt) = &case.prompt {
            hasher.update(prompt.to_string().as_bytes());
        }
        hasher.update(feature.tensors.join("\0").as_bytes());
        Ok(hasher.finalize().to_string())
    }

    /// One by one, as recordings store them.
    pub fn by_role(&self, case: &Case, feature: &Feature) -> Result<Inputs> {
        let mut inputs = Inputs::new();
        let mut add = |role: &str, value: String| inputs.insert(role.into(), value);
        match &case.input {
            Input::Nothing => {}
            Input::Video(video) => {
                add("reference clip", self.as_text(&video.reference)?);
                add("distorted clip", self.as_text(&video.distorted)?);
                add("frames", format!("{} of {}", video.frames, video.geometry));
            }
            Input::File(path) | Input::Gguf { path, .. } => {
                let shards = shards(path, &case.input).into_iter().map(|at| self.as_text(&at));
                add("input", shards.collect::<Result<Vec<_>>>()?.join(" "));
            }
        }
        if let Some(model) = &feature.model {
            add("model", model.file().map_or_else(|| Ok(model.flag()), |at| self.as_text(at))?);
        }
        if let Some(prompt) = &case.prompt {
            add("prompt", prompt.to_string());
        }
        if !feature.options.is_empty() {
            add("options", feature.options.clone());
        }
        Ok(inputs)
    }

    /// Of a file, or of all the files in a folder.
    pub fn of_file(&self, path: &Path) -> Result<Hash> {
        self.trees.joined([path])
    }

    fn as_text(&self, path: &Path) -> Result<String> {
        let mut hasher = Hasher::new();
        for (names, digest) in self.trees.of(path)?.files() {
            if names.is_empty() {
                return Ok(digest.to_string());
            }
            hasher.update(format!("{names:?}{digest}").as_bytes());
        }
        Ok(hasher.finalize().to_string())
    }
}

/// A command may be given a GGUF file that is malformed on purpose; it is then one file.
fn shards(path: &Path, input: &Input) -> Vec<PathBuf> {
    let model = matches!(input, Input::Gguf { .. }).then(|| Model::open(path).ok()).flatten();
    model.map_or_else(|| vec![path.into()], |model| model.files().map(Into::into).collect())
}
