//! Judges outputs that are kept in files.

mod bytes;
mod content;
mod file;
mod folder;
mod listing;
mod logs;
mod recording;

use std::collections::HashSet;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use ulpgate_formats::output::Output;
use ulpgate_formats::picture::Layout;
use ulpgate_formats::scores::short_name;
use ulpgate_formats::tensor::{Raw, Tensor};

use self::content::Stated;
use self::recording::Recording;
use crate::assess::{assess, scope};
use crate::config::pairing::Trail;
use crate::config::tolerances::Subject;
use crate::config::{Manifest, Tolerances, selects};
use crate::gate::{Audited, audit};
use crate::plan::{Entry, Ledger, Wish, limits};
use crate::report::picture::keep_few_previews;
use crate::report::{AskedKind, BackendInfo, Cell, Fate, Finding, Report, Skip, Status};

#[derive(Default)]
pub struct Choices {
    /// The features, metrics or tensors to judge; empty, it selects all.
    pub features: Vec<String>,
    /// The files of two folders to leave out.
    pub ignored: Vec<glob::Pattern>,
    /// For each side, what its files with no header hold.
    pub raw: [Option<Raw>; 2],
    /// The layout of raw frames.
    pub frames: Option<Layout>,
}

/// Judges `b` against `a`: two files, two folders of them, or two recordings.
pub fn compare([a, b]: [&Path; 2], tolerances: &Tolerances, choices: &Choices) -> Result<Audited> {
    let started = Instant::now();
    let mut comparison = Comparison::new(tolerances, choices);
    let real = |path: &Path| {
        dunce::canonicalize(path).with_context(|| format!("cannot read {}", path.display()))
    };
    if real(a)? == real(b)? {
        comparison.warn(format!("{} is being compared with itself", a.display()));
    }
    let (paths, names) = ([a, b], names_of([a, b]));
    let names = [&*names[0], &*names[1]];
    match ([a.is_dir(), b.is_dir()], [Recording::open(a)?, Recording::open(b)?]) {
        ([true, true], [None, None]) => comparison.two_folders(paths, names, &choices.ignored)?,
        _ if !choices.ignored.is_empty() => bail!("--ignore is for two folders of plain files"),
        ([false, false], _) => comparison.two_files(paths, names)?,
        (_, [Some(a), Some(b)]) => comparison.two_recordings([a, b])?,
        ([true, true], [found, _]) => {
            let [is, is_not] = if found.is_some() { [a, b] } else { [b, a] }.map(Path::display);
            bail!("{is} is a recording and {is_not} is not, so its inputs are unknown")
        }
        _ => bail!("of {} and {}, one is a folder and one is a file", a.display(), b.display()),
    }
    Ok(comparison.into_report(started.elapsed().as_secs_f64()))
}

/// Judges two sets of tensors that no file holds, just as it would two files of them.
pub fn compare_tensors(
    case: &str,
    sides: [(&str, Vec<Tensor>); 2],
    tolerances: &Tolerances,
) -> Audited {
    let (started, choices) = (Instant::now(), Choices::default());
    let mut comparison = Comparison::new(tolerances, &choices);
    let names = sides.each_ref().map(|&(name, _)| name);
    let contents = sides.map(|(_, tensors)| content::Content::Tensors(tensors.into()));
    comparison.contents(case, contents, names, [None, None]);
    comparison.into_report(started.elapsed().as_secs_f64())
}

/// The last part of each path, where that tells them apart.
fn names_of(paths: [&Path; 2]) -> [String; 2] {
    match paths.map(Path::file_name) {
        [Some(a), Some(b)] if a != b => [a, b].map(|name| name.display().to_string()),
        _ => paths.map(|path| path.display().to_string()),
    }
}

/// A report in the making.
struct Comparison<'a> {
    tolerances: &'a Tolerances,
    features: &'a [String],
    stated: [Stated<'a>; 2],
    /// Those of `features` that selected something.
    used: HashSet<&'a str>,
    /// The files of two folders, each of which some cell must be of.
    files: Vec<Wish>,
    /// The cases of two folders that pairing rules ignore.
    left_out: HashSet<String>,
    cells: Vec<Cell>,
    sides: Vec<BackendInfo>,
    warnings: Vec<String>,
}

impl<'a> Comparison<'a> {
    fn new(tolerances: &'a Tolerances, choices: &'a Choices) -> Self {
        Self {
            tolerances,
            features: &choices.features,
            stated: choices
                .raw
                .each_ref()
                .map(|raw| Stated { values: raw.as_ref(), frames: choices.frames.as_ref() }),
            used: HashSet::new(),
            files: Vec::new(),
            left_out: HashSet::new(),
            cells: Vec::new(),
            sides: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Whether any of `names` is selected.
    fn wants(&mut self, names: &[&str]) -> bool {
        let matches = |word: &&String| names.iter().any(|name| selects(&short_name(word), name));
        let matching: Vec<_> = self.features.iter().filter(matches).map(String::as_str).collect();
        self.used.extend(&matching);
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
        // What only B has is merely listed, unless the user asked for it by name.
        let is_named =
            |name: &&String| self.features.iter().any(|word| selects(&short_name(word), name));
        if let Some(name) = cell.ignored.iter().find(|&name| self.features.contains(name)) {
            let note = format!("{name} was asked for, and a [[pair]] rule ignores it");
            return cell.ended(Status::Error, Some(Finding::NothingCompared), note);
        }
        let Some(name) = cell.extra_metrics.iter().find(is_named) else { return cell };
        let note = format!("{name} was asked for, and is missing from {}", cell.backend_a);
        cell.ended(Status::Error, Some(Finding::BadOutput), note)
    }

    fn add(&mut self, cell: Cell) {
        self.cells.push(cell);
        if self.cells.len().is_multiple_of(256) {
            keep_few_previews(&mut self.cells);
        }
    }

    fn error(&mut self, cell: Cell, note: impl AsRef<str>) {
        self.cells.push(cell.ended(Status::Error, Some(Finding::BadOutput), note));
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn into_report(self, seconds: f64) -> Audited {
        let entry =
            |cell| Entry::of(cell).allowing([Skip::Recorded, Skip::Ignored, Skip::SameBytes]);
        let entries: Vec<_> = self.cells.iter().map(entry).collect();
        // A misspelt name among good ones must not leave its values out of a green result.
        let words = self.features.iter().map(|word| {
            let fate = if self.used.contains(word.as_str()) { Fate::Judged } else { Fate::Undone };
            Wish::new(AskedKind::Feature, word).settled(fate, "it matches nothing on either side")
        });
        let of_limits = limits::wishes(self.tolerances, &Manifest::default(), &entries);
        let wishes = self.files.into_iter().chain(words).chain(of_limits).collect();
        let (backends, warnings) = (self.sides, self.warnings);
        let report = Report { backends, warnings, seconds, ..Report::new(self.cells) };
        audit(&Ledger { entries, wishes, is_part: false }, report)
    }
}
