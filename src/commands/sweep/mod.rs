//! Hunts for failures with seeded, generated inputs.

mod batching;
pub mod command;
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
use super::shrink::suspect::fault_of;
use super::shrink::{Commands, folder};
use crate::case::{Case, Input};
use crate::files::console::say;
use crate::gate::work::{Pairing, Selection, Work};
use crate::gate::{Closed, Entry, Gate, Ledger, Plan, Proof, Scope};
use crate::report::wording::counted;
use crate::report::{AskedKind, Cell, CellId, Finding, Skip, Standing};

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
    pub report: Closed,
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
    /// How many inputs gave nothing to compare, and why the last one did not.
    wasted: (usize, String),
    batching: Batching,
}

impl Sweep<'_> {
    pub fn run(&self) -> Result<Swept> {
        let mut progress = Progress::default();
        let mut report = self.plan().run(|ledger| self.hunt(&mut progress, ledger))?;
        let Progress { tried, tally, wasted: (wasted, why), .. } = progress;
        let (count, seed) = (tried.len(), self.seed);
        let idle = (wasted > 0).then(|| format!(", besides {wasted} that gave nothing to compare"));
        let (inputs, idle) = (counted(count - wasted, "input"), idle.unwrap_or_default());
        say!("tried {inputs}{idle}: --seed {seed} --cases {count} repeats this");
        let faults = faults::of(self, &tally);
        let (cells, to_shrink) = findings::gather(self, &faults, &tally, &tried)?;
        report.retell(cells);
        if 2 * wasted > count && report.passed {
            let why = format!(
                "{wasted} of its {count} inputs gave nothing to compare; on the last, {why}"
            );
            report.fail("the sweep", &why);
        }
        Ok(Swept { report, to_shrink })
    }

    /// Which features an input has is drawn with it, so a sweep owes each source some verdict.
    fn plan(&self) -> Plan<'_> {
        let suite = self.gate.suite;
        let entry = |(place, source): (usize, &Source)| {
            Entry::new(self.id_of(place), Proof::GIVEN).of_family(&source.case.name, "")
        };
        let mut plan = Plan::new(Scope::Whole, self.sources.iter().enumerate().map(entry))
            .under(&suite.tolerances, &suite.manifest);
        for backend in suite.backends.iter().filter(|_| suite.are_backends_named) {
            plan.await_answer(AskedKind::Backend, &backend.name, "none of its cells was judged");
        }
        for name in self.left_out {
            plan.leave_unused(
                AskedKind::Case,
                name,
                "it was not swept: its input cannot be generated",
            );
        }
        plan
    }

    fn id_of(&self, source: usize) -> CellId {
        CellId::named(&self.sources[source].case.name)
    }

    fn hunt(&self, progress: &mut Progress, ledger: &mut Ledger) -> Result<()> {
        let started = Instant::now();
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        ledger.about.seed = Some(self.seed);
        while let count @ 1.. = self.next_round(progress.tried.len(), started.elapsed()) {
            let done = progress.tried.len();
            self.round(done..done + count, progress, ledger)?;
            let found = faults::of(self, &progress.tally).len();
            spinner.set_message(format!("{} inputs, {}", done + count, counted(found, "finding")));
        }
        for source in progress.tried.len()..self.sources.len() {
            let note = "the budget ended before its first input";
            ledger.fold(Cell::new(self.id_of(source)).error(Finding::NothingCompared, note));
        }
        Ok(())
    }

    /// Rounds start small, so that the first teach the later ones how to batch.
    fn next_round(&self, done: usize, elapsed: Duration) -> usize {
        let count = (done / 2).clamp(1, LARGEST_ROUND).min(self.most_inputs - done);
        let Some(time) = self.time.filter(|_| done > 0) else { return count };
        let affordable = time.saturating_sub(elapsed).div_duration_f64(elapsed) * done as f64;
        // Inputs differ in cost, so only half of what should fit is risked.
        count.min((affordable / 2.0).ceil() as usize)
    }

    fn round(
        &self,
        numbers: Range<usize>,
        progress: &mut Progress,
        ledger: &mut Ledger,
    ) -> Result<()> {
        let (suite, pairing) = (self.gate.suite, Pairing::WithReference);
        let scratch = self.gate.workspace.folder("sweep")?;
        let (mut work, mut cases) = (Work::of_units(Vec::new(), pairing), Vec::new());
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
            let mut own = Work::of_units(Vec::new(), pairing);
            own.add(case.clone(), &suite.backends, &Selection::default())?;
            for mut unit in own.units {
                unit.case.part = case.part;
                work.units.extend(progress.batching.split(unit));
            }
            for mut entry in own.unpaired {
                entry.id.case = case.label();
                work.unpaired.push(entry);
            }
            progress.tried.push(Tried { summary: drawn.summary, facts: drawn.facts, bytes });
            cases.push(case);
        }
        let (about, all) = self.gate.run(&work)?.into_parts();
        for (number, case) in numbers.zip(&cases) {
            let (label, source) = (case.label(), number % self.sources.len());
            let cells: Vec<_> = all.iter().filter(|cell| cell.id.case == label).collect();
            progress.tally.record(source, number, &cells, &work, suite);
            if let Some(frame) = case.geometry() {
                cells.iter().for_each(|cell| progress.batching.learn(cell, frame));
            }
            let shows_something =
                |cell: &&Cell| cell.skip().is_none_or(|it| it == Skip::KnownFailure);
            let cells: Vec<_> = cells.into_iter().map(as_swept).collect();
            if let Some(last) =
                cells.last().filter(|_| !cells.iter().any(|it| shows_something(&it)))
            {
                progress.wasted = (progress.wasted.0 + 1, last.note.clone());
            }
            for cell in cells {
                for backend in cell.id.sides.names().into_iter().filter(|_| shows_something(&&cell))
                {
                    ledger.answer(AskedKind::Backend, backend, Standing::Judged);
                }
                ledger.sample(&self.id_of(source), cell);
            }
        }
        let known = &mut ledger.about;
        known.backends.resize(about.backends.len(), Default::default());
        for (known, now) in known.backends.iter_mut().zip(about.backends) {
            if known.device.is_none() && known.unconfirmed.is_none() {
                *known = now;
            }
        }
        known.warnings.extend(about.warnings);
        known.engine_seconds += about.engine_seconds;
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

/// Nobody chose a drawn input, so it is no failure that both sides refuse one, that one shows
/// nothing, or that a known failure spares one. Too many of the first two fail the sweep.
fn as_swept(cell: &Cell) -> Cell {
    match cell.finding().filter(|_| cell.fails() && fault_of(cell).is_none()) {
        Some(Finding::UnexpectedPass) => cell.clone().agreed(),
        Some(_) => cell.clone().skipped(Skip::Unmeasurable, ""),
        None => cell.clone(),
    }
}
