//! Finds the files of two folders, and which of them are counterparts.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ulpgate_formats::gguf::Model;
use ulpgate_formats::tensor::Shards;
use walkdir::WalkDir;

use crate::engine::tensors::is_named_like_tensors;
use crate::files::has_extension;

#[derive(Clone)]
pub(super) struct Listed {
    /// From its folder.
    pub file: PathBuf,
    /// For an output, that path less its extension.
    pub stem: Option<String>,
    /// What it pairs by: its stem as the pairing rules leave it, or else its path.
    pub case: String,
}

pub(super) fn slashed(path: &Path) -> String {
    path.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

/// Paths from `root`, less the hidden ones, which it adds to `hidden`.
pub(super) fn files_in(root: &Path, hidden: &mut BTreeSet<String>) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(root).min_depth(1).follow_links(true).into_iter();
    let mut files = Vec::new();
    let is_shown = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().as_encoded_bytes();
        // A module with no name gives `.weight.npy`. macOS puts `._NAME` beside any file.
        let is_an_output = is_named_like_tensors(entry.path()) && !name.starts_with(b"._");
        let is_hidden = name.starts_with(b".") && !is_an_output;
        hidden.extend(entry.path().strip_prefix(root).ok().filter(|_| is_hidden).map(slashed));
        !is_hidden
    };
    for entry in entries.filter_entry(is_shown) {
        let entry = entry?;
        if !entry.file_type().is_dir() && !is_later_shard(entry.path()) {
            files.push(entry.path().strip_prefix(root)?.to_owned());
        }
    }
    files.sort();
    Ok(files)
}

/// The first shard of a split GGUF model stands for all of them.
fn is_later_shard(path: &Path) -> bool {
    has_extension(path, &["gguf"])
        && Model::open(path).is_ok_and(|model| model.files().next() != Some(path))
}

/// An index stands for its shards.
pub(super) fn drop_indexed_shards(root: &Path, files: &mut Vec<PathBuf>) {
    let indices = files.iter().filter(|file| Shards::stem(file).is_some());
    let indices = indices.filter_map(|index| Shards::read(&root.join(index)).ok());
    let shards: HashSet<_> = indices.flat_map(|index| index.files()).collect();
    files.retain(|file| !shards.contains(&root.join(file)) || Shards::stem(file).is_some());
}

/// Files by case, in natural order. Where a side has several of one case, they pair by whole path.
pub(super) fn pairs(sides: [Vec<Listed>; 2]) -> Result<Vec<(String, [Option<Listed>; 2])>> {
    let mut by_case = BTreeMap::<String, [Vec<Listed>; 2]>::new();
    for (side, files) in sides.into_iter().enumerate() {
        for listed in files {
            by_case.entry(listed.case.clone()).or_default()[side].push(listed);
        }
    }
    let mut pairs = BTreeMap::<String, [Option<Listed>; 2]>::new();
    for (case, sides) in by_case {
        let is_shared = sides.iter().any(|files| files.len() > 1);
        for (side, files) in sides.into_iter().enumerate() {
            for listed in files {
                let (file, case) = (slashed(&listed.file), case.clone());
                let case = if is_shared { file.clone() } else { case };
                if let Some(earlier) = pairs.entry(case).or_default()[side].replace(listed) {
                    bail!("{} and {file} have the same case name", earlier.file.display());
                }
            }
        }
    }
    let mut pairs = Vec::from_iter(pairs);
    pairs.sort_by(|a, b| alphanumeric_sort::compare_str(&a.0, &b.0));
    Ok(pairs)
}
