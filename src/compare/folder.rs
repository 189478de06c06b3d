//! A folder of outputs against another.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use glob::Pattern;
use walkdir::WalkDir;

use super::bytes::first_difference;
use super::file::{is_named_like_an_output, read_both};
use super::{Comparison, logs};
use crate::files::has_extension;
use crate::formats::gguf::Model;
use crate::plan::Wish;
use crate::report::{AskedKind, Cell, Finding, Skip, Status};

type Pair = [Option<PathBuf>; 2];

impl Comparison<'_> {
    pub(super) fn two_folders(
        &mut self,
        roots: [&Path; 2],
        names: [&str; 2],
        ignored: &[Pattern],
    ) -> Result<()> {
        let mut hidden = BTreeSet::new();
        let [a, b] = roots.map(|root| {
            files_in(root, &mut hidden).with_context(|| format!("cannot list {}", root.display()))
        });
        let mut files = [a?, b?];
        if !hidden.is_empty() {
            let hidden = logs::listed(&Vec::from_iter(hidden));
            self.warn(format!("not compared, as their names begin with a dot: {hidden}"));
        }
        ignored.iter().for_each(|pattern| self.ignore(pattern, &mut files, names));
        for (case, pair) in pairs(roots, files)? {
            let cell = Cell::new("", &case, names);
            self.files.extend(self.features.is_empty().then(|| Wish::new(AskedKind::File, &case)));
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
                    self.by_bytes(cell, [a, b], &cause)
                }
                [Err(cause), _] | [_, Err(cause)] => self.error(cell, format!("{cause:#}")),
            }
        }
        Ok(())
    }

    fn ignore(&mut self, pattern: &Pattern, files: &mut [Vec<PathBuf>; 2], names: [&str; 2]) {
        let matches = |file: &mut PathBuf| {
            file.iter().any(|part| pattern.matches(&part.to_string_lossy()))
                || file.ancestors().any(|path| pattern.matches(&slashed(path)))
        };
        let left_out: BTreeSet<_> =
            files.iter_mut().flat_map(|side| side.extract_if(.., matches)).collect();
        if left_out.is_empty() {
            self.warn(format!("--ignore '{pattern}' leaves out no file"));
        }
        for file in left_out {
            let note = format!("left out by --ignore '{pattern}'");
            self.cells.push(Cell::new("", &slashed(&file), names).skipped(Skip::Ignored, note));
        }
    }

    /// Equal files are a skip, since two copies of a README show nothing about an engine.
    fn by_bytes(&mut self, cell: Cell, paths: [&Path; 2], unread: &anyhow::Error) {
        match first_difference(paths) {
            Ok(None) => {
                let note = "the same bytes on both sides, but no scores or tensors";
                self.cells.push(cell.skipped(Skip::SameBytes, note));
            }
            Ok(Some(offset)) => {
                let note = format!(
                    "the files differ from byte {offset}; if they may, leave them out with \
                     --ignore '{}'. They were compared byte for byte because of {unread:#}",
                    Pattern::escape(&cell.feature)
                );
                self.cells.push(cell.ended(Status::Fail, Some(Finding::Drift), note));
            }
            Err(cause) => self.error(cell, format!("{cause:#}")),
        }
    }
}

fn slashed(path: &Path) -> String {
    path.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

/// Files by case. They pair by path less the extension, so that the formats may differ, and by
/// whole path where a side has several such files.
fn pairs(roots: [&Path; 2], files: [Vec<PathBuf>; 2]) -> Result<BTreeMap<String, Pair>> {
    let mut by_stem = BTreeMap::<PathBuf, [Vec<PathBuf>; 2]>::new();
    for (side, files) in files.into_iter().enumerate() {
        for file in files {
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
                let case = slashed(if is_shared { &file } else { &stem });
                let earlier = pairs.entry(case).or_default()[side].replace(roots[side].join(&file));
                if let Some(earlier) = earlier {
                    bail!("{} and {} have the same case name", earlier.display(), file.display());
                }
            }
        }
    }
    Ok(pairs)
}

/// Paths from `root`, less the hidden ones, which it adds to `hidden`.
fn files_in(root: &Path, hidden: &mut BTreeSet<String>) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(root).min_depth(1).follow_links(true).into_iter();
    let mut files = Vec::new();
    let is_shown = |entry: &walkdir::DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        hidden.extend(entry.path().strip_prefix(root).ok().filter(|_| is_hidden).map(slashed));
        !is_hidden
    };
    for entry in entries.filter_entry(is_shown) {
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
