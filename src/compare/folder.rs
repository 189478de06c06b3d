//! A folder of outputs against another.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use walkdir::WalkDir;

use super::Comparison;
use super::file::{is_named_like_an_output, read_both};
use crate::files::has_extension;
use crate::formats::gguf::Model;
use crate::report::{Cell, Status};

type Pair = [Option<PathBuf>; 2];

impl Comparison<'_> {
    pub(super) fn two_folders(&mut self, roots: [&Path; 2], names: [&str; 2]) -> Result<()> {
        for (case, pair) in pairs(roots)? {
            let cell = Cell::new("", &case, names);
            let (a, b) = match &pair {
                [Some(a), Some(b)] => (a, b),
                [Some(only), None] | [None, Some(only)] => {
                    let other = names[usize::from(pair[0].is_some())];
                    self.error(cell, format!("{} has no counterpart in {other}", only.display()));
                    continue;
                }
                [None, None] => continue,
            };
            match read_both([a, b]) {
                [Ok(a), Ok(b)] => self.contents(&case, [a, b], names),
                [Err(cause), Err(_)] if !is_named_like_an_output(a) => {
                    self.cells.push(cell.ended(Status::Skip, None, format!("{cause:#}")));
                }
                [Err(cause), _] | [_, Err(cause)] => self.error(cell, format!("{cause:#}")),
            }
        }
        Ok(())
    }
}

/// Files by case. They pair by path less the extension, so that the formats may differ, and by
/// whole path where a side has several such files.
fn pairs(roots: [&Path; 2]) -> Result<BTreeMap<String, Pair>> {
    let mut by_stem = BTreeMap::<PathBuf, [Vec<PathBuf>; 2]>::new();
    for (side, root) in roots.into_iter().enumerate() {
        for file in files_in(root).with_context(|| format!("cannot list {}", root.display()))? {
            let stem =
                if is_named_like_an_output(&file) { file.with_extension("") } else { file.clone() };
            by_stem.entry(stem).or_default()[side].push(file);
        }
    }
    let mut pairs = BTreeMap::<String, Pair>::new();
    for (stem, sides) in by_stem {
        let is_shared = sides.iter().any(|files| files.len() > 1);
        for (side, files) in sides.into_iter().enumerate() {
            for file in files {
                let parts = if is_shared { &file } else { &stem }.iter();
                let case = parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/");
                let earlier = pairs.entry(case).or_default()[side].replace(roots[side].join(&file));
                if let Some(earlier) = earlier {
                    bail!("{} and {} have the same case name", earlier.display(), file.display());
                }
            }
        }
    }
    Ok(pairs)
}

/// Paths from `root`, less hidden files.
fn files_in(root: &Path) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(root).min_depth(1).follow_links(true).into_iter();
    let mut files = Vec::new();
    for entry in
        entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let entry = entry?;
        if !entry.file_type().is_dir() && !is_later_shard(entry.path()) {
            files.push(entry.path().strip_prefix(root)?.to_owned());
        }
    }
    Ok(files)
}

/// The first shard of a split model stands for all of them.
fn is_later_shard(path: &Path) -> bool {
    has_extension(path, &["gguf"])
        && Model::open(path).is_ok_and(|model| model.files().next() != Some(path))
}
