//! A folder of outputs against another.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use glob::Pattern;
use ulpgate_formats::tensor::{NAMELESS, Shards};

use super::bytes::first_difference;
use super::content::{
    Content, Stated, is_named_like_an_output, is_named_like_frames, is_named_like_raw,
};
use super::file::subject;
use super::listing::{Listed, drop_indexed_shards, files_in, pairs, slashed};
use super::{Comparison, logs};
use crate::assess::scope;
use crate::config::pairing::Trail;
use crate::engine::tensors::holds_tensors;
use crate::files::has_extension;
use crate::plan::Wish;
use crate::report::{AskedKind, Cell, Finding, Skip, Status};

impl<'a> Comparison<'a> {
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
        let mut listed = [Vec::new(), Vec::new()];
        for (side, mut files) in files.into_iter().enumerate() {
            drop_indexed_shards(roots[side], &mut files);
            let list = |file| self.list(roots[side], file, side, names);
            listed[side] = files.into_iter().filter_map(list).collect();
        }
        for (case, pair) in pairs(listed)? {
            let cell = Cell::new("", &case, names);
            self.files.extend(self.features.is_empty().then(|| Wish::new(AskedKind::File, &case)));
            let path = |side: usize| Some(roots[side].join(&pair[side].as_ref()?.file));
            let (a, b) = match [path(0), path(1)] {
                [Some(a), Some(b)] => (a, b),
                [Some(only), None] | [None, Some(only)] => {
                    let other = names[usize::from(pair[0].is_some())];
                    self.error(cell, format!("{} has no counterpart in {other}", only.display()));
                    continue;
                }
                [None, None] => continue,
            };
            let stems = pair.map(|listed| listed?.stem);
            match Content::read_both([&a, &b], [self.stated_of(&a, 0), self.stated_of(&b, 1)]) {
                [Ok(a), Ok(b)] => self.contents(&case, [a, b], names, stems),
                [Err(cause), Err(_)] if stems == [None, None] && !self.is_a_clip(&a) => {
                    self.by_bytes(cell, [&a, &b], &cause)
                }
                [Err(cause), _] | [_, Err(cause)] => self.error(cell, format!("{cause:#}")),
            }
        }
        Ok(())
    }

    /// Only a file named like raw values is taken for them, and never a README.
    fn stated_of(&self, path: &Path, side: usize) -> Stated<'a> {
        let (Stated { values, frames }, is_raw) = (self.stated[side], is_named_like_raw(path));
        let holds_frames = is_named_like_frames(path) || (is_raw && values.is_none());
        Stated { values: values.filter(|_| is_raw), frames: frames.filter(|_| holds_frames) }
    }

    /// Two clips that are cut short alike are no harmless copies.
    fn is_a_clip(&self, path: &Path) -> bool {
        has_extension(path, &["y4m", "framemd5", "framecrc"])
            || self.stated_of(path, 0).frames.is_some()
    }

    /// `None` for a file that a pairing rule ignores.
    fn list(
        &mut self,
        root: &Path,
        file: PathBuf,
        side: usize,
        names: [&str; 2],
    ) -> Option<Listed> {
        let path = root.join(&file);
        let stated = self.stated_of(&path, side);
        let is_output = is_named_like_an_output(&path)
            || stated.values.is_some()
            || (has_extension(&path, &["bin", "pth"]) && holds_tensors(&path).unwrap_or(false));
        if !is_output {
            return Some(Listed { case: slashed(&file), stem: None, file });
        }
        let stem = slashed(&Shards::stem(&file).unwrap_or_else(|| file.with_extension("")));
        let feature = stem.split('/').next().unwrap_or_default();
        let scope = scope(&subject(&stem, feature, names), side);
        let trail = Trail::of(&self.tolerances.pairing, scope, NAMELESS, Some(&stem));
        let is_affected = trail.is_ignored() || trail.alias.as_ref() != Some(&stem);
        let is_nameless =
            || Content::read(&path, stated).is_ok_and(|content| content.is_nameless());
        if !is_affected || !is_nameless() {
            return Some(Listed { case: stem.clone(), stem: Some(stem), file });
        }
        let case = trail.alias.clone()?;
        if !trail.is_ignored() {
            return Some(Listed { case, stem: Some(stem), file });
        }
        if self.left_out.insert(case.clone()) {
            let pairing = trail.rules.iter().map(|rule| rule.source.clone()).collect();
            let cell = Cell { pairing, ignored: vec![case.clone()], ..Cell::new("", &case, names) };
            self.cells.push(cell.skipped(Skip::Ignored, "left out by a [[pair]] rule"));
        }
        None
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
