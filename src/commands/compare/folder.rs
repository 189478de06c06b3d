//! A folder of outputs against another.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::GlobMatcher;
use ulpgate_formats::picture::has_signature;
use ulpgate_formats::tensor::{NAMELESS, Shards};

use super::bytes::first_difference;
use super::content::{
    Content, Stated, is_named_like_an_output, is_named_like_frames, is_named_like_raw,
};
use super::file::subject;
use super::listing::{Listed, drop_indexed_shards, files_in, pairs, slashed};
use super::{Request, entry_of};
use crate::config::pairing::Trail;
use crate::engine::tensors::holds_tensors;
use crate::files::has_extension;
use crate::gate::assess::scope;
use crate::gate::{Closed, Entry, Proof};
use crate::report::wording::some_of;
use crate::report::{Cell, CellId, Finding, Sides, Skip};

/// What is planned for one name.
enum Planned {
    Pair {
        paths: [PathBuf; 2],
        stems: [Option<String>; 2],
    },
    /// Its verdict follows from the listing.
    Settled(Box<Cell>),
}

/// The files that are left out, by name.
type LeftOut = BTreeMap<String, Cell>;

impl<'a> Request<'a> {
    pub(super) fn two_folders(self, roots: [&Path; 2], names: [&str; 2]) -> Result<Closed> {
        let (mut hidden, mut left_out) = (BTreeSet::new(), LeftOut::new());
        let [a, b] = roots.map(|root| {
            files_in(root, &mut hidden).with_context(|| format!("cannot list {}", root.display()))
        });
        let mut files = [a?, b?];
        let hidden = Some(Vec::from_iter(hidden)).filter(|hidden| !hidden.is_empty());
        let hidden = hidden
            .map(|it| format!("not compared, as their names begin with a dot: {}", some_of(&it)));
        let idle =
            self.choices.ignored.iter().filter(|it| !ignore(it, &mut files, names, &mut left_out));
        let idle = idle.map(|pattern| format!("--ignore '{}' leaves out no file", pattern.glob()));
        let warnings: Vec<_> = hidden.into_iter().chain(idle).collect();
        let mut listed = [Vec::new(), Vec::new()];
        for (side, mut files) in files.into_iter().enumerate() {
            drop_indexed_shards(roots[side], &mut files);
            let list = |file| self.list(roots[side], file, side, names, &mut left_out);
            listed[side] = files.into_iter().filter_map(list).collect();
        }
        let pairs = pairs(listed)?;
        // An output goes by its stem, which may be the whole name of a file that is left out.
        pairs.iter().for_each(|(case, _)| _ = left_out.remove(case));
        let left_out = left_out.into_iter();
        let left_out = left_out
            .map(|(name, it)| (entry_of(&name, names, Proof::STATUS), Planned::Settled(it.into())));
        let pairs = pairs.into_iter().map(|(case, pair)| plan(&case, pair, roots, names));
        let mut report =
            self.run(left_out.chain(pairs).collect(), true, |comparison, planned| {
                let id = comparison.entry.clone();
                match planned {
                    Planned::Settled(cell) => comparison.add(*cell),
                    Planned::Pair { paths: [a, b], stems } => {
                        let stated = [self.stated_of(&a, 0), self.stated_of(&b, 1)];
                        match Content::read_both([&a, &b], stated) {
                            [Ok(a), Ok(b)] => {
                                comparison.contents(&id.feature, [a, b], names, stems)
                            }
                            [Err(cause), Err(_)]
                                if stems == [None, None] && !self.must_be_read(&a) =>
                            {
                                comparison.add(by_bytes(Cell::new(id), [&a, &b], &cause));
                            }
                            [Err(cause), _] | [_, Err(cause)] => {
                                comparison.error(id, format!("{cause:#}"))
                            }
                        }
                    }
                }
                Ok(())
            })?;
        report.about_mut().warnings.extend(warnings);
        Ok(report)
    }

    /// Only a file named like raw values is taken for them, and never a README.
    fn stated_of(self, path: &Path, side: usize) -> Stated<'a> {
        let (Stated { values, frames }, is_raw) = (self.stated()[side], is_named_like_raw(path));
        let holds_frames = is_named_like_frames(path) || (is_raw && values.is_none());
        Stated { values: values.filter(|_| is_raw), frames: frames.filter(|_| holds_frames) }
    }

    /// Two outputs that are empty or cut short alike are no harmless copies. Only notes may be empty.
    fn must_be_read(self, path: &Path) -> bool {
        const NOTES: [&str; 9] =
            ["txt", "log", "md", "err", "stderr", "stdout", "lock", "done", "py"];
        let is_a_note = path.extension().is_none() || has_extension(path, &NOTES);
        has_extension(path, &["y4m", "png", "pth", "framemd5", "framecrc"])
            || self.stated_of(path, 0).frames.is_some()
            || has_signature(path).unwrap_or(true)
            || (!is_a_note && path.metadata().is_ok_and(|found| found.len() == 0))
    }

    /// `None` for a file that a pairing rule ignores.
    fn list(
        self,
        root: &Path,
        file: PathBuf,
        side: usize,
        names: [&str; 2],
        left_out: &mut LeftOut,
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
        let mut cell = Cell::new(CellId::new("", &case, Sides::pair(names)));
        cell.rules.pairing = trail.rules.iter().map(|rule| rule.source.clone()).collect();
        cell.unjudged.ignored.push(case.clone());
        left_out.insert(case, cell.skipped(Skip::Ignored, "left out by a [[pair]] rule"));
        None
    }
}

fn plan(
    case: &str,
    pair: [Option<Listed>; 2],
    roots: [&Path; 2],
    names: [&str; 2],
) -> (Entry, Planned) {
    let path = |side: usize| Some(roots[side].join(&pair[side].as_ref()?.file));
    match [path(0), path(1)] {
        [Some(a), Some(b)] => {
            // Each file stands for an input of its own.
            let proof = Proof::of_outputs(Some([&a, &b]), vec![case.into()]).among_files();
            let entry = entry_of(case, names, proof).allowing([Skip::SameBytes]);
            (entry, Planned::Pair { paths: [a, b], stems: pair.map(|listed| listed?.stem) })
        }
        [a, b] => {
            let (entry, other) =
                (entry_of(case, names, Proof::STATUS), names[usize::from(a.is_some())]);
            let note =
                format!("{} has no counterpart in {other}", a.or(b).unwrap_or_default().display());
            let cell = entry.blank().error(Finding::BadOutput, note);
            (entry, Planned::Settled(cell.into()))
        }
    }
}

/// Takes out the files that a pattern matches, and says whether there were any.
fn ignore(
    pattern: &GlobMatcher,
    files: &mut [Vec<PathBuf>; 2],
    names: [&str; 2],
    left_out: &mut LeftOut,
) -> bool {
    let matches = |file: &mut PathBuf| {
        file.iter().any(|part| pattern.is_match(part))
            || file.ancestors().any(|it| pattern.is_match(it))
    };
    let matching: Vec<_> = files.iter_mut().flat_map(|side| side.extract_if(.., matches)).collect();
    for name in matching.iter().map(|file| slashed(file)) {
        let cell = Cell::new(CellId::new("", &name, Sides::pair(names)));
        let note = format!("left out by --ignore '{}'", pattern.glob());
        left_out.insert(name, cell.skipped(Skip::Ignored, note));
    }
    !matching.is_empty()
}

/// Equal files are a skip, since two copies of a README show nothing about an engine.
fn by_bytes(cell: Cell, paths: [&Path; 2], unread: &anyhow::Error) -> Cell {
    match first_difference(paths) {
        Ok(None) => {
            cell.skipped(Skip::SameBytes, "the same bytes on both sides, but no scores or tensors")
        }
        Ok(Some(offset)) => {
            let note = format!(
                "the files differ from byte {offset}; if they may, leave them out with \
                 --ignore '{}'. They were compared byte for byte because of {unread:#}",
                globset::escape(&cell.id.feature)
            );
            cell.failed(Finding::Drift, note)
        }
        Err(cause) => cell.error(Finding::BadOutput, format!("{cause:#}")),
    }
}
