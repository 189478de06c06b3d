//! What a result depends on besides the engine, in terms that hold in every checkout.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ulpgate_formats::gguf::Model;

use super::{Case, Feature, Input, Video};
use crate::files::digest::{Hasher, Trees};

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

    fn as_text(&self, path: &Path) -> Result<String> {
        let mut hasher = Hasher::new();
        for (names, digest) in self.trees.of(path)?.files() {
            if names.is_empty() {
                return Ok(digest.to_string());
            }
            let names: Vec<_> = names.into_iter().map(quoted).collect();
            hasher.update(format!("[{}]{digest}", names.join(", ")).as_bytes());
        }
        Ok(hasher.finalize().to_string())
    }
}

/// A name as the digests in recordings spell it.
fn quoted(name: &OsStr) -> String {
    let mut text = String::from('"');
    for chunk in name.as_encoded_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '"' | '\\' | '\t' | '\n' | '\r' => text.extend(c.escape_default()),
                // Only the standard library has the table of what does not print on its own.
                _ if c != '\'' && c.escape_debug().len() > 1 => text.extend(c.escape_unicode()),
                _ => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    text + "\""
}

/// A command may be given a GGUF file that is malformed on purpose; it is then one file.
fn shards(path: &Path, input: &Input) -> Vec<PathBuf> {
    let model = matches!(input, Input::Gguf { .. }).then(|| Model::open(path).ok()).flatten();
    model.map_or_else(|| vec![path.into()], |model| model.files().map(Into::into).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The digests are those that release 0.1.0 recorded for these folders.
    #[test]
    fn a_folder_keeps_the_digest_that_recordings_hold() {
        let folder = tempfile::tempdir().unwrap();
        let with = |names: &[&OsStr]| {
            for name in names {
                crate::files::write_bytes(&folder.path().join(name), "x").unwrap();
            }
            Digests::default().as_text(folder.path()).unwrap()
        };
        let names = ["a.txt", "it's b", "sub/é", "sub/e\u{301}", "z\u{a0}\u{200b}"].map(OsStr::new);
        assert_eq!(
            with(&names),
            "a457d341ef2369910a60b6fa6bd45c509fb6659b54f0e62f806cc1f31cf29753"
        );
        #[cfg(target_os = "linux")]
        assert_eq!(
            with(
                &[&b"q\"\\"[..], b"t\t\n\x01\x7f\xff"]
                    .map(std::os::unix::ffi::OsStrExt::from_bytes)
            ),
            "3fbc88275836899fda285505148f2a513bafb3479ab60bbbd50ff417c433ffef"
        );
    }
}
