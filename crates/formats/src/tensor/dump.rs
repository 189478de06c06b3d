//! Tells a file's format by its content, and lists its tensors in order.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::{Shards, Tensor, archive, npy, npz, safetensors, torch, wav};
use crate::positioned::PositionedFile;

/// What a file of tensors holds.
#[derive(Debug, Default)]
pub struct Dump {
    pub tensors: Vec<Tensor>,
    /// The names of its notes on the run, such as timings and versions. They are no results.
    pub unjudged: Vec<String>,
}

impl From<Vec<Tensor>> for Dump {
    fn from(tensors: Vec<Tensor>) -> Self {
        Self { tensors, unjudged: Vec::new() }
    }
}

/// Reads an npy, npz, safetensors, PyTorch or WAV file, or an index of shards.
pub fn read(path: &Path) -> Result<Dump> {
    if Shards::stem(path).is_some() { Ok(Shards::read(path)?.open()) } else { read_one(path) }
}

/// The tensors of [`read`].
pub fn open(path: &Path) -> Result<Vec<Tensor>> {
    Ok(read(path)?.tensors)
}

/// Whether a file's first 32 bytes are those of a format that [`read`] knows for certain.
pub fn has_signature(start: &[u8]) -> bool {
    start.starts_with(npy::MAGIC)
        || start.starts_with(b"PK\x03\x04")
        || torch::is_old_format(start)
        || wav::begins(start)
}

pub(super) fn read_one(path: &Path) -> Result<Dump> {
    let file = PositionedFile::open(path)?;
    let mut start = vec![0; file.size().min(32) as usize];
    file.read_exact_at(&mut start, 0)?;
    let list = || {
        let mut dump: Dump = match start[..] {
            [] => bail!("the file is empty"),
            _ if start.starts_with(npy::MAGIC) => npy::open(path, file.size())?.into(),
            _ if wav::begins(&start) => vec![wav::open(&file)?].into(),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
                let archive = archive::open(path)?;
                match torch::folder_in(&archive) {
                    Some(folder) => torch::open(archive, &folder, path)?,
                    None => npz::open(archive, path)?.into(),
                }
            }
            _ if torch::is_old_format(&start) => torch::open_old(path, file.size())?,
            _ if start.get(8) == Some(&b'{') => safetensors::open(&file)?.into(),
            _ if start.starts_with(b"version https://git-lfs") => {
                bail!("it is a Git LFS pointer; `git lfs pull` fetches the file")
            }
            _ => bail!("it is not an npy, npz, safetensors, PyTorch or WAV file"),
        };
        let mut names = HashSet::new();
        if let Some(twin) = dump.tensors.iter().find(|tensor| !names.insert(&tensor.name)) {
            bail!("the name {} appears twice", twin.name);
        }
        undo_alphabetical_order(&mut dump.tensors);
        Ok(dump)
    };
    list().with_context(|| path.display().to_string())
}

/// Puts `blk.2` before `blk.10`.
pub(super) fn sort_naturally(tensors: &mut [Tensor]) {
    tensors.sort_by(|a, b| alphanumeric_sort::compare_str(&a.name, &b.name));
}

/// The order of a file is that in which its tensors were made, unless its writer sorted them.
pub fn undo_alphabetical_order(tensors: &mut [Tensor]) {
    if tensors.is_sorted_by_key(|tensor| &tensor.name) {
        sort_naturally(tensors);
    }
}
