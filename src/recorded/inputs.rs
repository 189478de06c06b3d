//! What a result depends on besides the engine, in terms that hold on any machine.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::formats::gguf::Model;
use crate::plan::{Case, Feature, Input};

/// By role, such as `reference`: a file's digest or a setting.
pub(super) type Inputs = BTreeMap<String, String>;

pub(super) fn digest_of(path: &Path) -> Result<String> {
    let digest = || {
        Ok::<_, std::io::Error>(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize())
    };
    Ok(digest().with_context(|| format!("cannot read {}", path.display()))?.to_string())
}

/// Reads each file once, however many features share it.
#[derive(Default)]
pub(super) struct Digests(HashMap<PathBuf, String>);

impl Digests {
    pub(super) fn inputs_of(&mut self, case: &Case, feature: &Feature) -> Result<Inputs> {
        let mut inputs = Inputs::new();
        let mut add = |role: &str, value: String| inputs.insert(role.into(), value);
        match &case.input {
            Input::Nothing => {}
            Input::File(path) => _ = add("input", self.of(path)?),
            Input::Video(video) => {
                add("reference clip", self.of(&video.reference)?);
                add("distorted clip", self.of(&video.distorted)?);
                add("frames", format!("{} of {}", video.frames, video.geometry));
            }
            Input::Gguf { path, .. } => _ = add("input", self.of_model(path)?),
        }
        if let Some(model) = &feature.model {
            let file = model.strip_prefix("path=").map(|path| self.of(path.as_ref()));
            add("model", file.transpose()?.unwrap_or_else(|| model.clone()));
        }
        if !feature.options.is_empty() {
            add("options", feature.options.clone());
        }
        Ok(inputs)
    }

    fn of(&mut self, path: &Path) -> Result<String> {
        self.remembered(
            path,
            || if path.is_dir() { digest_of_folder(path) } else { digest_of(path) },
        )
    }

    fn of_model(&mut self, path: &Path) -> Result<String> {
        self.remembered(path, || {
            Ok(Model::open(path)?.files().map(digest_of).collect::<Result<Vec<_>>>()?.join(" "))
        })
    }

    fn remembered(
        &mut self,
        path: &Path,
        digest: impl FnOnce() -> Result<String>,
    ) -> Result<String> {
        if !self.0.contains_key(path) {
            self.0.insert(path.into(), digest()?);
        }
        Ok(self.0[path].clone())
    }
}

fn digest_of_folder(root: &Path) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    for entry in walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            let parts: Vec<_> = entry.path().strip_prefix(root)?.iter().collect();
            hasher.update(format!("{parts:?}{}", digest_of(entry.path())?).as_bytes());
        }
    }
    Ok(hasher.finalize().to_string())
}
