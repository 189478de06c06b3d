//! Hunts for failures with seeded, generated inputs.

mod batching;
mod contrast;
mod draw;
mod faults;
mod findings;
mod frames;
mod models;
mod random;
mod source;
mod tally;

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};

use self::batching::Batching;
use self::contrast::Fact;
use self::draw::Drawn;
pub use self::frames::Frames;
use self::random::Random;
pub use self::source::{Kind, Source};
use self::tally::Tally;
use super::shrink::{Commands, folder};
use crate::case::{Case, Input};
use crate::files::console::say;
use crate::gate::{Audited, Gate, audit};
use crate::plan::{Entry, Ledger, Pairing, Plan, Selection, Wish, limits};
use crate::report::wording::counted;
use crate::report::{AskedKind, Cell, Fate, Report};

/// The most inputs that are on disk and in one plan at a time.
const LARGEST_ROUND: usize = 32;

pub struct Sweep<'a> {
    pub gate: &'a Gate<'a>,
    /// They take turns. There is at least one.
    pub sources: &'a [Source],
    /// The chosen cases whose input cannot be generated.
    pub left_out: &'a [String],
    pub seed: u64,
    pub most_inputs: usize,
    pub time: Option<Duration>,
    pub frames: Frames,
    /// The folder in which each finding gets one of its own.
    pub out: &'a Path,
    pub commands: Commands<'a>,
}

pub struct Swept {
    /// A cell for each fault, and one for each feature and pair that has none.
    pub report: Audited,
    /// The command that shrinks each fault's example.
    pub to_shrink: Vec<String>,
}

/// What is remembered of an input. Its number is enough to make it again.
struct Tried {
    summary: String,
    facts: Vec<Fact>,
    bytes: u64,
}

#[derive(Default)]
struct Progress {
    tried: Vec<Tried>,
    tally: Tally,
    batching: Batching,
    /// It gathers what the rounds say of the backends, and no cells.
    report: Report,
}

impl Sweep<'_> {
    pub fn run(&self) -> Result<Swept> {
        let (started, mut progress) = (Instant::now(), Progress::default());
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        while let count @ 1.. = self.next_round(progress.tried.len(), started.elapsed()) {
            let done = progress.tried.len();
            self.round(done..done + count, &mut progress)?;
            let found = faults::of(self, &progress.tally).len();
            spinner.set_message(format!("{} inputs, {}", done + count, counted(found, "finding")));
        }
        drop(spinner);
        let Progress { tried, tally, report: rounds, .. } = progress;
        let (count, seed) = (tried.len(), self.seed);
        say!("tried {}: --seed {seed} --cases {count} repeats this", counted(count, "input"));
        let faults = faults::of(self, &tally);
        let (cells, to_shrink) = findings::gather(self, &faults, &tally, &tried)?;
        // Each round has been audited, with its skips. What is left is what was asked of them all.
        let entry = |cell: &Cell| Entry::of(cell).allowing(cell.skip);
        let (suite, entries) = (self.gate.suite, cells.iter().map(entry).collect::<Vec<_>>());
        let mut wishes = limits::wishes(&suite.tolerances, &suite.manifest, &entries);
        let named = suite.backends.iter().filter(|_| suite.are_backends_named);
        let echoes = || faults.iter().flat_map(|fault| &fault.echoes);
        wishes.extend(named.map(|backend| {
            let wish = Wish::new(AskedKind::Backend, &backend.name);
            // An echo was judged, though it has no cell of its own.
            let has_echo = echoes().any(|key| key.backends.contains(&backend.name));
            if has_echo { wish.settled(Fate::Judged, "") } else { wish }
        }));
        wishes.extend(self.left_out.iter().map(|name| {
            let why = "it was not swept: its input cannot be generated";
            Wish::new(AskedKind::Case, name).settled(Fate::Unused, why)
        }));
        let Report { backends, warnings, engine_seconds, .. } = rounds;
        let seconds = started.elapsed().as_secs_f64();
        let report = Report {
            backends,
            warnings,
            engine_seconds,
            seconds,
            seed: Some(seed),
            ..Report::new(cells)
        };
        Ok(Swept { report: audit(&Ledger { entries, wishes, is_part: false }, report), to_shrink })
    }

    /// Rounds start small, so that the first teach the later ones how to batch.
    fn next_round(&self, done: usize, elapsed: Duration) -> usize {
        let count = (done / 2).clamp(1, LARGEST_ROUND).min(self.most_inputs - done);
        let Some(time) = self.time.filter(|_| done > 0) else { return count };
        let affordable = time.saturating_sub(elapsed).div_duration_f64(elapsed) * done as f64;
        // Inputs differ in cost, so only half of what should fit is risked.
        count.min((affordable / 2.0).ceil() as usize)
    }

    fn round(&self, numbers: Range<usize>, progress: &mut Progress) -> Result<()> {
        let (suite, pairing) = (self.gate.suite, Pairing::WithReference);
        let scratch = self.gate.workspace.folder("sweep")?;
        let (mut plan, mut cases) = (Plan::of_units(Vec::new(), pairing), Vec::new());
        for number in numbers.clone() {
            let (source, drawn) = self.draw(number);
            let at = scratch.path().join(number.to_string());
            let input = drawn.write(&folder::stem(&at, &source.case.name))?;
            let sizes = input.files().into_iter().map(|file| Ok(file.metadata()?.len()));
            let bytes = sizes.sum::<Result<u64>>()?;
            // The name stays the source's, since limits and `{case}` go by it.
            let mut case = Case { input, part: Some(number + 1), ..source.case.clone() };
            if case.features.is_empty() || source.is_a_model() {
                case.features = drawn.operations;
            }
            let mut own = Plan::of_units(Vec::new(), pairing);
            own.add(case.clone(), &suite.backends, &Selection::default())?;
            for mut unit in own.units {
                unit.case.part = case.part;
                plan.units.extend(progress.batching.split(unit));
            }
            let unpaired = own.unpaired.into_iter();
            plan.unpaired.extend(unpaired.map(|entry| Entry { label: case.label(), ..entry }));
            progress.tried.push(Tried { summary: drawn.summary, facts: drawn.facts, bytes });
            cases.push(case);
        }
        let report = self.gate.run(&plan)?.into_draft();
        for (number, case) in numbers.zip(&cases) {
            let label = case.label();
            let cells: Vec<_> = report.cells.iter().filter(|cell| cell.case == label).collect();
            progress.tally.record(number % self.sources.len(), number, &cells, &plan, suite);
            if let Some(frame) = case.geometry() {
                cells.iter().for_each(|cell| progress.batching.learn(cell, frame));
            }
        }
        let all = &mut progress.report;
        all.backends.resize(report.backends.len(), Default::default());
        for (known, now) in all.backends.iter_mut().zip(report.backends) {
            if known.device.is_none() && known.unconfirmed.is_none() {
                *known = now;
            }
        }
        (all.warnings, all.engine_seconds) =
            (report.warnings, all.engine_seconds + report.engine_seconds);
        Ok(())
    }

    fn draw(&self, number: usize) -> (&Source, Drawn) {
        let source = &self.sources[number % self.sources.len()];
        let mut random = Random::for_input(self.seed, number);
        (source, source.draw(&mut random, &self.frames, self.gate.suite))
    }

    /// Makes an input again.
    fn write(&self, number: usize, at: &Path) -> Result<Input> {
        let (source, drawn) = self.draw(number);
        drawn.write(&folder::stem(at, &source.case.name))
    }
}
