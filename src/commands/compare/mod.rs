//! Judges outputs that are kept in files.

mod bytes;
pub mod command;
mod content;
mod file;
mod folder;
mod listing;
mod logs;
mod recording;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ulpgate_formats::output::Output;
use ulpgate_formats::picture::Layout;
use ulpgate_formats::scores::short_name;
use ulpgate_formats::tensor::{Raw, Tensor};

use self::content::Stated;
use self::recording::Recording;
use crate::config::pairing::Trail;
use crate::config::tolerances::Subject;
use crate::config::{Manifest, Tolerances, selects};
use crate::files::is_same_file;
use crate::gate::assess::{assess, scope};
use crate::gate::{Closed, Entry, Ledger, Plan, Proof, Scope};
use crate::report::{AskedKind, Cell, CellId, Finding, Sides, Skip, Standing, Unjudged};

#[derive(Default)]
pub struct Choices {
    /// The features, metrics or tensors to judge; empty, it selects all.
    pub features: Vec<String>,
    /// The files of two folders to leave out.
    pub ignored: Vec<globset::GlobMatcher>,
    /// For each side, what its files with no header hold.
    pub raw: [Option<Raw>; 2],
    /// The layout of raw frames.
    pub frames: Option<Layout>,
}

/// Judges `b` against `a`: two files, two folders of them, or two recordings.
pub fn compare([a, b]: [&Path; 2], tolerances: &Tolerances, choices: &Choices) -> Result<Closed> {
    for path in [a, b] {
        path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    }
    let [first, second] = [a, b].map(Path::display);
    ensure!(
        !is_same_file(a, b),
        "{first} and {second} are one and the same, which always agrees with itself"
    );
    let (paths, names, request) = ([a, b], names_of([a, b]), Request { tolerances, choices });
    let names = [&*names[0], &*names[1]];
    match ([a.is_dir(), b.is_dir()], [Recording::open(a)?, Recording::open(b)?]) {
        ([true, true], [None, None]) => request.two_folders(paths, names),
        _ if !choices.ignored.is_empty() => bail!("--ignore is for two folders of plain files"),
        ([false, false], _) => request.two_files(paths, names),
        (_, [Some(a), Some(b)]) => request.two_recordings([a, b]),
        ([true, true], [found, _]) => {
            let [is, is_not] = if found.is_some() { [first, second] } else { [second, first] };
            bail!("{is} is a recording and {is_not} is not, so its inputs are unknown")
        }
        _ => bail!("of {first} and {second}, one is a folder and one is a file"),
    }
}

/// Judges two sets of tensors that no file holds, just as it would two files of them.
pub fn compare_tensors(
    case: &str,
    sides: [(&str, Vec<Tensor>); 2],
    tolerances: &Tolerances,
) -> Result<Closed> {
    let names = sides.each_ref().map(|&(name, _)| name);
    let contents = sides.map(|(_, tensors)| content::Content::Tensors(tensors.into()));
    let request = Request { tolerances, choices: &Choices::default() };
    request.run(
        vec![(entry_of(case, names, Proof::of_outputs(None, Vec::new())), contents)],
        false,
        |comparison, contents| {
            comparison.contents(case, contents, names, [None, None]);
            Ok(())
        },
    )
}

/// Of two outputs, whose features are known only once they are read.
fn entry_of(case: &str, names: [&str; 2], proof: Proof) -> Entry {
    let id = CellId::new("", case, Sides::pair(names));
    let entry = Entry::new(id, proof);
    entry.of_family(case, case).allowing([Skip::Ignored])
}

/// The last part of each path, where that tells them apart.
fn names_of(paths: [&Path; 2]) -> [String; 2] {
    match paths.map(Path::file_name) {
        [Some(a), Some(b)] if a != b => [a, b].map(|name| name.display().to_string()),
        _ => paths.map(|path| path.display().to_string()),
    }
}

#[derive(Clone, Copy)]
struct Request<'a> {
    tolerances: &'a Tolerances,
    choices: &'a Choices,
}

impl<'a> Request<'a> {
    fn stated(self) -> [Stated<'a>; 2] {
        let Choices { raw, frames, .. } = self.choices;
        raw.each_ref().map(|raw| Stated { values: raw.as_ref(), frames: frames.as_ref() })
    }

    /// Plans the entries, and then judges each by what comes with it.
    fn run<T>(
        self,
        planned: Vec<(Entry, T)>,
        are_files: bool,
        mut judge: impl FnMut(&mut Comparison<'_>, T) -> Result<()>,
    ) -> Result<Closed> {
        let (features, manifest) = (&self.choices.features, Manifest::default());
        let scope = if features.is_empty() { Scope::Whole } else { Scope::Filtered };
        let entries = planned.iter().map(|(entry, _)| entry.clone());
        let mut plan = Plan::new(scope, entries).under(self.tolerances, &manifest);
        for (Entry { id, .. }, _) in planned.iter().filter(|_| are_files && features.is_empty()) {
            plan.ask_for(AskedKind::File, &id.feature, id);
        }
        // A misspelt name among good ones must not leave its values out of a green result.
        let why = "it matches nothing on either side that could be judged";
        features.iter().for_each(|word| plan.await_answer(AskedKind::Feature, word, why));
        plan.run(|ledger| {
            for (Entry { id: entry, .. }, item) in planned {
                let (tolerances, words) = (self.tolerances, HashSet::new());
                judge(
                    &mut Comparison { tolerances, features, words, entry: &entry, ledger },
                    item,
                )?;
                if !features.is_empty() {
                    ledger.pass_over(&entry);
                }
            }
            Ok(())
        })
    }
}

/// The judging of one entry.
struct Comparison<'a> {
    tolerances: &'a Tolerances,
    features: &'a [String],
    /// Those of `features` that select something of the cell in the making.
    words: HashSet<&'a str>,
    entry: &'a CellId,
    ledger: &'a mut Ledger,
}

impl Comparison<'_> {
    /// Whether any of `names` is selected.
    fn wants(&mut self, names: &[&str]) -> bool {
        let matches = |word: &&String| names.iter().any(|name| selects(&short_name(word), name));
        let matching: Vec<_> = self.features.iter().filter(matches).map(String::as_str).collect();
        self.words.extend(&matching);
        self.features.is_empty() || !matching.is_empty()
    }

    /// Narrows both outputs to what is selected, by the names that the pairing rules give. Returns
    /// whether the feature is to be judged.
    fn narrow(
        &mut self,
        subject: &Subject<'_>,
        outputs: &mut [Output; 2],
        tolerances: &Tolerances,
    ) -> bool {
        let (feature, rules) = ([subject.feature, subject.family], &tolerances.pairing);
        for (side, output) in outputs.iter_mut().enumerate() {
            output.series.retain(|name, _| {
                let paired = Trail::of(rules, scope(subject, side), name, None).name;
                self.wants(&[name, &paired, feature[0], feature[1]])
            });
        }
        self.wants(&feature) || outputs.iter().any(|output| !output.series.is_empty())
    }

    fn judge(&self, subject: Subject<'_>, [a, b]: &[Output; 2], tolerances: &Tolerances) -> Cell {
        let subject = Subject { devices: [a.device.as_deref(), b.device.as_deref()], ..subject };
        let cell = assess(&subject, [a, b], tolerances, || Ok(None));
        let is_named =
            |name: &&String| self.features.iter().any(|word| selects(&short_name(word), name));
        let Unjudged { ignored, extra, unpaired, .. } = &cell.unjudged;
        if let Some(name) = ignored.iter().find(|&name| self.features.contains(name)) {
            let note = format!("{name} was asked for, and a [[pair]] rule ignores it");
            return cell.error(Finding::NothingCompared, note);
        }
        let Some(name) = extra.iter().chain(unpaired).find(is_named) else { return cell };
        let note = format!("{name} was asked for, and is missing from {}", subject.backends[0]);
        cell.error(Finding::BadOutput, note)
    }

    fn add(&mut self, cell: Cell) {
        for word in self.words.drain().filter(|_| cell.skip().is_none()) {
            self.ledger.answer(AskedKind::Feature, word, Standing::Judged);
        }
        self.ledger.fold_into(self.entry, cell);
    }

    fn error(&mut self, id: CellId, note: impl AsRef<str>) {
        self.add(Cell::new(id).error(Finding::BadOutput, note));
    }
}
