//! A checkpoint in several files, with the index that Hugging Face's libraries write.

use std::collections::BTreeSet;
use std::io::BufReader;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use indexmap::IndexMap;
use serde::Deserialize;

use super::unique::Unique;
use super::{Dump, Tensor, sort_naturally};
use crate::text;

const LARGEST_INDEX: u64 = 100 << 20;

#[derive(Deserialize)]
pub struct Shards {
    /// Each tensor's file.
    weight_map: Unique<PathBuf>,
    #[serde(skip)]
    folder: PathBuf,
}

impl Shards {
    /// `model` for `model.safetensors.index.json`, and `None` for a path that names no index.
    pub fn stem(path: &Path) -> Option<PathBuf> {
        let name = path.file_name()?.to_str()?.strip_suffix(".index.json")?;
        let (stem, format) = name.rsplit_once('.')?;
        matches!(format, "safetensors" | "bin" | "pt").then(|| path.with_file_name(stem))
    }

    pub fn read(index: &Path) -> Result<Self> {
        let input = BufReader::new(text::open(index, LARGEST_INDEX)?);
        let parse = || {
            let shards: Self = serde_json::from_reader(input).context("it is no valid index")?;
            for file in shards.weight_map.0.values() {
                let is_within = file.components().all(|part| matches!(part, Component::Normal(_)));
                ensure!(is_within, "the shard {} is outside its folder", file.display());
            }
            Ok(Self { folder: index.parent().context("it has no folder")?.into(), ..shards })
        };
        parse().with_context(|| index.display().to_string())
    }

    pub fn files(&self) -> BTreeSet<PathBuf> {
        self.weight_map.0.values().map(|file| self.folder.join(file)).collect()
    }

    /// Every tensor that the index or a shard names. A lost shard costs only its own.
    pub(super) fn open(&self) -> Dump {
        let (mut found, mut faults) = (IndexMap::new(), IndexMap::new());
        let mut dump = Dump::default();
        for file in self.files() {
            let shard = super::read_one(&file).unwrap_or_else(|cause| {
                faults.insert(file, format!("{cause:#}"));
                Dump::default()
            });
            dump.unjudged.extend(shard.unjudged);
            for tensor in shard.tensors {
                let twice = || Tensor::unreadable(&tensor.name, anyhow!("two shards hold it"));
                let entry = found.entry(tensor.name.clone()).and_modify(|first| *first = twice());
                entry.or_insert(tensor);
            }
        }
        for (name, file) in &self.weight_map.0 {
            let file = self.folder.join(file);
            let cause = match faults.get(&file) {
                Some(cause) => anyhow!("{cause}"),
                None if found.contains_key(name) => continue,
                None => anyhow!("the index lists it in {}, which lacks it", file.display()),
            };
            found.insert(name.clone(), Tensor::unreadable(name, cause));
        }
        dump.tensors.extend(found.into_values());
        sort_naturally(&mut dump.tensors);
        dump
    }
}
