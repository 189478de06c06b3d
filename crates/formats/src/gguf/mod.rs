//! GGUF models, whole or split. Opening one reads its headers only.

mod header;
pub mod index;
pub mod operation;
#[cfg(test)]
mod tests;
mod types;
mod writer;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

pub use self::types::{StoredType, TensorType};
pub use self::writer::{Metadata, NewTensor, Split, Writer};
use super::positioned::PositionedFile;

pub const DEFAULT_ALIGNMENT: u32 = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorInfo {
    pub name: String,
    /// In ggml's order: the length of a row comes first.
    pub dimensions: Vec<u64>,
    pub stored: StoredType,
    /// Which of [`Model::files`] holds it.
    pub shard: usize,
    /// From the start of that file.
    pub offset: u64,
}

impl TensorInfo {
    /// Row-major, as numpy has it.
    pub fn shape(&self) -> Vec<u64> {
        self.dimensions.iter().rev().copied().collect()
    }

    pub fn values(&self) -> u64 {
        self.dimensions.iter().product()
    }

    pub fn row_length(&self) -> u64 {
        self.dimensions.first().copied().unwrap_or(1)
    }

    /// Over all the matrices of a tensor of three or four dimensions.
    pub fn rows(&self) -> u64 {
        self.dimensions.iter().skip(1).product()
    }

    /// Fails for a tensor that cannot be decoded.
    pub fn known_type(&self) -> Result<TensorType> {
        let known = match self.stored {
            StoredType::Known(known) => known,
            StoredType::Unknown(id) => bail!("tensor {:?} has the unknown type {id}", self.name),
        };
        let (row, block) = (self.row_length(), known.block_values() as u64);
        ensure!(
            row.is_multiple_of(block),
            "tensor {:?} has rows of {row} values, which are not whole {known} blocks of {block}",
            self.name
        );
        Ok(known)
    }

    /// `None` for a tensor that cannot be decoded.
    pub fn bytes(&self) -> Option<u64> {
        let known = self.known_type().ok()?;
        Some(self.values() / known.block_values() as u64 * known.block_bytes() as u64)
    }
}

/// Any number of threads may read from one model at once.
#[derive(Debug)]
pub struct Model {
    shards: Vec<PositionedFile>,
    tensors: IndexMap<String, TensorInfo>,
}

impl Model {
    /// Opens a file or, given any one shard of a split model, all its shards.
    pub fn open(path: &Path) -> Result<Self> {
        let mut model = Self { shards: Vec::new(), tensors: IndexMap::new() };
        let (file, layout, tensors) = open_one(path)?;
        let Some(count @ 2..) = layout.shards else {
            model.add(file, tensors)?;
            return Ok(model);
        };
        let split = || format!("{} is one of {count} shards", path.display());
        let own = layout.shard.context("it does not say which").with_context(split)?;
        for index in 0..count {
            let path = sibling(path, own, index, count).with_context(split)?;
            let (file, found, tensors) = open_one(&path).with_context(split)?;
            ensure!(
                (found.shard, found.shards) == (Some(index), Some(count))
                    && found.tensors_in_all_shards == layout.tensors_in_all_shards,
                "{} is not shard {} of the same model",
                path.display(),
                index + 1
            );
            model.add(file, tensors)?;
        }
        let found = model.tensors.len() as u64;
        let stated = layout.tensors_in_all_shards.unwrap_or(found);
        ensure!(stated == found, "{}: they hold {found} tensors of {stated}", split());
        Ok(model)
    }

    fn add(&mut self, file: PositionedFile, tensors: Vec<TensorInfo>) -> Result<()> {
        for tensor in tensors {
            let tensor = TensorInfo { shard: self.shards.len(), ..tensor };
            if let Some(twin) = self.tensors.insert(tensor.name.clone(), tensor) {
                bail!("{}: the tensor {:?} appears twice", file.path().display(), twin.name);
            }
        }
        self.shards.push(file);
        Ok(())
    }

    /// The file, or the shards in order.
    pub fn files(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.shards.iter().map(PositionedFile::path)
    }

    /// In the order of the files.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = &TensorInfo> {
        self.tensors.values()
    }

    pub fn tensor(&self, name: &str) -> Result<&TensorInfo> {
        self.tensors.get(name).with_context(|| {
            let nearest = self.tensors.keys().min_by_key(|known| strsim::levenshtein(known, name));
            let hint = nearest.map(|near| format!("; the nearest is {near:?}")).unwrap_or_default();
            format!("{} has no tensor {name:?}{hint}", self.shards[0].path().display())
        })
    }

    /// Fills `buffer` from `offset` bytes into the tensor's data.
    pub fn read_at(&self, tensor: &TensorInfo, offset: u64, buffer: &mut [u8]) -> Result<()> {
        tensor.known_type()?;
        let end = offset.checked_add(buffer.len() as u64);
        ensure!(end.is_some() && end <= tensor.bytes(), "a read runs past {:?}", tensor.name);
        self.shards[tensor.shard].read_exact_at(buffer, tensor.offset + offset)
    }

    /// All of the tensor's data.
    pub fn read(&self, tensor: &TensorInfo) -> Result<Vec<u8>> {
        let too_large = || format!("tensor {:?} does not fit in memory", tensor.name);
        let size = usize::try_from(tensor.bytes().unwrap_or(0)).with_context(too_large)?;
        let mut bytes = bytemuck::allocation::try_zeroed_vec(size).ok().with_context(too_large)?;
        self.read_at(tensor, 0, &mut bytes)?;
        Ok(bytes)
    }
}

fn open_one(path: &Path) -> Result<(PositionedFile, header::Layout, Vec<TensorInfo>)> {
    let file = PositionedFile::open(path)?;
    let (layout, tensors) = header::parse(&file).with_context(|| path.display().to_string())?;
    Ok((file, layout, tensors))
}

/// Shard `index` of the model whose shard `own` is at `path`, as `llama-gguf-split` names them.
fn sibling(path: &Path, own: u64, index: u64, count: u64) -> Result<PathBuf> {
    let ending = |shard: u64| format!("-{:05}-of-{count:05}.gguf", shard.saturating_add(1));
    let name = path.file_name().and_then(|name| name.to_str());
    let stem = (name.and_then(|name| name.strip_suffix(&ending(own))))
        .with_context(|| format!("its name must end in {} to find the others", ending(own)))?;
    Ok(path.with_file_name(stem.to_owned() + &ending(index)))
}
