//! Cuts a failing cell's input down while the same failure persists.

pub mod array;
pub mod clip;
pub mod command;
pub mod folder;
pub mod search;
pub mod suspect;
mod weights;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use self::search::{Axis, Cut};
use self::suspect::{STEADY_RUNS, Suspect, fault_of, in_words};
use crate::case::{Case, Input};
use crate::files::console::say;
use crate::files::has_extension;
use crate::gate::Gate;
use crate::report::{Cell, Finding, Metric, MetricKind, Status, Stop, Worst, wording};

/// The command line that runs a case on two backends: `diff` or `shrink`, if it takes that input.
pub type Commands<'a> = &'a dyn Fn(&str, &Case, [&str; 2]) -> Option<String>;

/// An input seen as a box, any part of which is an input too.
pub trait Cutter {
    fn axes(&self) -> Vec<Axis>;

    /// Writes files named `stem` with an extension.
    fn write(&self, cut: &Cut, stem: &Path) -> Result<Input>;

    fn describe(&self, cut: &Cut) -> String;

    /// A first cut that the place of the worst value suggests.
    fn guess(&self, _worst: &Worst) -> Option<Cut> {
        None
    }

    /// The same input in plainer formats, each with its name, from the most wanted.
    fn plainer(&self) -> Vec<(&'static str, Box<dyn Cutter>)> {
        Vec::new()
    }

    /// A way to go on cutting what is left.
    fn finer(&self, _cut: &Cut) -> Option<Box<dyn Cutter>> {
        None
    }
}

fn span(kept: &Range<usize>, length: usize) -> String {
    format!("{}..{} of {length}", kept.start, kept.end)
}

/// What must stay the same.
struct Symptom {
    finding: Finding,
    metric: Option<String>,
    /// Of pictures, the first plane that fails.
    plane: Option<String>,
    /// Which sides stopped, and by what signal or status.
    ending: Option<Vec<Stop>>,
}

impl Symptom {
    fn of(cell: &Cell, metric: Option<&str>) -> Result<Self> {
        let finding = fault_of(cell).context("the cell shows no fault")?;
        let has_metric = matches!(finding, Finding::Drift | Finding::NonFinite);
        let worst = cell.worst_metric().map(|worst| &*worst.name).filter(|_| has_metric);
        let has_ending = matches!(finding, Finding::Crash | Finding::Refused | Finding::TimeOut);
        let ending = has_ending.then(|| cell.stops().to_vec());
        let plane =
            cell.metrics.iter().flat_map(failing_planes).next().filter(|_| has_metric).cloned();
        let symptom = Self { finding, metric: metric.or(worst).map(Into::into), plane, ending };
        let (name, metric) = (&cell.id, metric.unwrap_or_default());
        ensure!(symptom.shows_in(cell), "`{metric}` is not among the failing metrics of {name}");
        Ok(symptom)
    }

    fn shows_in(&self, cell: &Cell) -> bool {
        let fails = |name: &String| {
            let own = cell.metrics.iter().find(|metric| metric.name == *name);
            own.is_some_and(|metric| metric.status.fails())
        };
        fault_of(cell) == Some(self.finding)
            && self.metric.as_ref().is_none_or(fails)
            && self.plane.as_ref().is_none_or(|plane| {
                cell.metrics.iter().flat_map(failing_planes).any(|own| own == plane)
            })
            && self.ending.as_ref().is_none_or(|ending| *ending == cell.stops())
    }
}

/// Where only the PSNR fails, that is each plane that differs.
fn failing_planes(metric: &Metric) -> impl Iterator<Item = &String> {
    let planes = metric.picture.iter().flat_map(|picture| &picture.planes);
    planes.filter(|plane| plane.failing > 0 || metric.failing == 0).map(|plane| &plane.name)
}

pub struct Shrink<'a> {
    pub gate: &'a Gate<'a>,
    /// The metric that must go on failing; by default the worst.
    pub metric: Option<&'a str>,
    /// The shortest side that a frame may be cut to.
    pub least_side: usize,
    pub time: Duration,
    /// The folder in which the finding gets one of its own.
    pub out: &'a Path,
    pub commands: Commands<'a>,
}

pub struct Shrunk {
    /// The failure on the small input.
    pub cell: Cell,
    pub folder: PathBuf,
}

impl Shrink<'_> {
    pub fn run(&self, suspect: &Suspect, first: Cell) -> Result<Shrunk> {
        let (started, original) = (Instant::now(), &suspect.unit.case);
        let mut cutter = cutter_of(original, self.least_side)?;
        let runs = self.gate.repeat.max(STEADY_RUNS);
        let again = suspect.retry(self.gate, original, runs)?;
        let wavers = |cell: &Cell| cell.finding() == Some(Finding::Nondeterministic);
        let first = again.filter(wavers).unwrap_or(first);
        let symptom = Symptom::of(&first, self.metric)?;
        let of_metric = symptom.metric.as_ref().map(|name| format!(" in {name}"));
        let kept = format!("{}{}", in_words(symptom.finding), of_metric.unwrap_or_default());
        say!("{}", wording::one_line(&format!("shrinking {}: {kept}", first.id)));

        let scratch = self.gate.workspace.folder("shrink")?;
        let stem = folder::stem(scratch.path(), &original.name);
        let (mut best, mut trials, mut is_late) = (None, 0, false);
        let mut try_out = |cutter: &dyn Cutter, cut: &Cut| -> Result<Trial> {
            is_late = started.elapsed() > self.time;
            if is_late {
                return Ok(Trial::Unknown);
            }
            trials += 1;
            let found = self.trial(suspect, &suspect.on(cutter.write(cut, &stem)?)?, &symptom)?;
            Ok(found.map_or_else(
                |other| other,
                |cell| {
                    best = Some(cell);
                    Trial::Fails
                },
            ))
        };
        // A metric of another format is another number, but a filter's picture is the same one.
        let is_of_pictures = first
            .metrics
            .iter()
            .any(|it| matches!(it.kind(), MetricKind::Pictures | MetricKind::Checksums));
        let mut others = Vec::new();
        if is_of_pictures {
            (cutter, others) = plainest(cutter, &mut try_out)?;
        }
        let mut fails =
            |cutter: &dyn Cutter, cut: &Cut| try_out(cutter, cut).map(|it| it == Trial::Fails);
        let cut = loop {
            let axes = cutter.axes();
            let own = first.metrics.iter().find(|m| Some(&m.name) == symptom.metric.as_ref());
            let start = match own.and_then(|metric| cutter.guess(metric.worst.as_ref()?)) {
                Some(guess) if fails(&*cutter, &guess)? => guess,
                _ => search::whole(&axes),
            };
            let cut = search::minimise(&axes, start, |cut| fails(&*cutter, cut))?;
            match cutter.finer(&cut) {
                Some(finer) => cutter = finer,
                None => break cut,
            }
        };
        let mut cell = match best {
            Some(cell) => cell,
            None => (self.trial(suspect, &suspect.on(cutter.write(&cut, &stem)?)?, &symptom)?)
                .ok()
                .with_context(|| {
                    format!("the {kept} does not come back, even on a whole copy of the input")
                })?,
        };
        let stop = if is_late { ", when the time ran out" } else { "" };
        cell.id.case.clone_from(&original.name);
        cell.remark(format!(
            "the {kept} persists on {}; {trials} trials{stop}",
            cutter.describe(&cut)
        ));
        let endings = [
            (Trial::Agrees, "it did not show as"),
            (Trial::FailsOtherwise, "it failed in another way as"),
            (Trial::Unknown, "nothing was compared as"),
        ];
        for (ending, words) in endings {
            let formats = Vec::from_iter(others.iter().filter(|it| it.1 == ending).map(|it| it.0));
            if !formats.is_empty() {
                cell.remark(format!("{words} {}", formats.join(" or ")));
            }
        }

        let name = format!("{}-{}-small", cell.family, in_words(symptom.finding));
        let folder = folder::new_folder(self.out, &name)?;
        let small = suspect.on(cutter.write(&cut, &folder::stem(&folder, &original.name))?)?;
        folder::document(&folder, &mut cell, suspect, &small, self.gate.suite, self.commands)?;
        Ok(Shrunk { cell, folder })
    }

    /// One run turns most cuts away. The rest must be steady, or drift could slide into a race.
    fn trial(
        &self,
        suspect: &Suspect,
        case: &Case,
        symptom: &Symptom,
    ) -> Result<Result<Cell, Trial>> {
        let shown = |runs| -> Result<_> {
            Ok(match suspect.retry(self.gate, case, runs)? {
                Some(cell) if symptom.shows_in(&cell) => Ok(cell),
                Some(cell) if cell.status() == Status::Ok => Err(Trial::Agrees),
                Some(cell) if cell.differs() => Err(Trial::FailsOtherwise),
                _ => Err(Trial::Unknown),
            })
        };
        if symptom.finding != Finding::Nondeterministic
            && let other @ Err(_) = shown(1)?
        {
            return Ok(other);
        }
        shown(self.gate.repeat.max(STEADY_RUNS))
    }
}

/// What another input showed of a failure.
#[derive(Clone, Copy, PartialEq)]
enum Trial {
    Fails,
    Agrees,
    FailsOtherwise,
    /// No values were compared, as when a side refused it.
    Unknown,
}

type Formats = Vec<(&'static str, Trial)>;

/// The plainest format in which the whole input fails, and what became of the others.
fn plainest(
    mut cutter: Box<dyn Cutter>,
    mut try_out: impl FnMut(&dyn Cutter, &Cut) -> Result<Trial>,
) -> Result<(Box<dyn Cutter>, Formats)> {
    let mut others = Formats::new();
    while let Some((name, plainer)) =
        cutter.plainer().into_iter().find(|it| others.iter().all(|other| other.0 != it.0))
    {
        match try_out(&*plainer, &search::whole(&plainer.axes()))? {
            Trial::Fails => cutter = plainer,
            other => others.push((name, other)),
        }
    }
    Ok((cutter, others))
}

fn cutter_of(case: &Case, least_side: usize) -> Result<Box<dyn Cutter>> {
    Ok(match &case.input {
        Input::Video(video) => Box::new(clip::ClipCutter::open(video, !video.is_raw, least_side)?),
        Input::File(path) if has_extension(path, &["y4m"]) => {
            Box::new(clip::ClipCutter::of_y4m(path, least_side)?)
        }
        Input::File(path) if has_extension(path, &["npy"]) => {
            Box::new(array::Array::read(path, usize::MAX)?)
        }
        Input::File(path) if !has_extension(path, &["gguf"]) => {
            bail!("cannot cut {}: only clips, GGUF and npy files can be", path.display())
        }
        Input::File(path) | Input::Gguf { path, .. } => {
            let feature = case.features.last().context("the case has no feature")?;
            Box::new(weights::TensorChooser::open(path, feature)?)
        }
        Input::Nothing => bail!("case `{}` has no input to cut", case.name),
    })
}
