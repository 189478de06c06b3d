//! Does a suite's work: execute, read, judge, and fold into the ledger.

pub mod assess;
pub mod baseline;
mod cache;
mod cells;
mod checks;
mod execute;
mod ledger;
pub mod pairs;
pub mod record;
mod rerun;
mod schedule;
pub mod work;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use self::cache::Cache;
pub use self::execute::{Executor, Run, Workspace};
pub use self::ledger::{Closed, Entry, Ledger, Plan, Proof, Scope};
use self::schedule::Task;
use crate::case::Case;
use crate::engine::Backend;
use crate::files::console::detail;
use crate::gate::assess::Outcome;
use crate::gate::baseline::Baselines;
use crate::gate::work::{Suite, Unit, Work};
use crate::report::{About, BackendInfo, Cell, Partition, wording};

/// The folder for the inputs that show a failure, unless the user names another.
pub const FINDINGS: &str = "ulpgate-findings";

/// What each backend of a unit did, the reference first.
pub struct UnitRuns<'a> {
    pub case: &'a Case,
    pub runs: Vec<(&'a Backend, Run)>,
}

/// A client that takes part in a run.
pub trait Observer: Sync {
    /// The cells that it will add. The ledger lets no other pass.
    fn entries(&self, _work: &Work) -> Vec<Entry> {
        Vec::new()
    }

    /// Sees a unit's outputs while their files still exist, and may add to its cells.
    fn see(&self, unit: &UnitRuns<'_>, cells: &mut Vec<Cell>) -> Result<()>;

    /// Has the last word before the ledger is closed.
    fn conclude(&self, _ledger: &mut Ledger) -> Result<()> {
        Ok(())
    }
}

impl<F: Fn(&UnitRuns<'_>) -> Result<()> + Sync> Observer for F {
    fn see(&self, unit: &UnitRuns<'_>, _cells: &mut Vec<Cell>) -> Result<()> {
        self(unit)
    }
}

/// The command that runs one feature of a case, or else all, on two backends again.
pub type Reproducer<'a> = &'a (dyn Fn(&Case, Option<&str>, [&str; 2]) -> String + Sync);

#[derive(Clone)]
pub struct Gate<'a> {
    pub suite: &'a Suite,
    /// How many times each backend runs.
    pub repeat: usize,
    /// Whether the backends of a cell that fails run once more.
    pub retries: bool,
    pub cores: usize,
    pub workspace: Workspace,
    /// Where an engine's reproducers are kept.
    pub findings: &'a Path,
    /// Where the reference's results may come from, and go to.
    pub cache: Option<&'a Cache>,
    pub observers: Vec<&'a dyn Observer>,
    pub reproduce: Option<Reproducer<'a>>,
    /// Whether a terminal shows a progress bar.
    pub shows_progress: bool,
}

/// A unit's runs as they come in, and then its cells.
struct Slot {
    runs: Vec<Option<Run>>,
    cells: Vec<Cell>,
}

impl<'a> Gate<'a> {
    pub fn new(suite: &'a Suite) -> Self {
        Self {
            suite,
            repeat: 1,
            retries: true,
            cores: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            workspace: Workspace::default(),
            findings: Path::new(FINDINGS),
            cache: None,
            observers: Vec::new(),
            reproduce: None,
            shows_progress: false,
        }
    }

    /// All that a run of the work owes.
    pub fn plan(&self, work: &Work) -> Plan<'a> {
        let baselines = Baselines::new(self, work);
        let observers = self.observers.iter().copied().chain([&baselines as _]);
        let mut plan = work.plan(self.suite, observers.flat_map(|it| it.entries(work)).collect());
        baselines.ask(&mut plan);
        plan
    }

    pub fn run(&self, work: &Work) -> Result<Closed> {
        let (plan, baselines) = (self.plan(work), Baselines::new(self, work));
        let partition = work.partition.as_ref().map(|(partition, _)| Partition {
            cells: plan.entries().map(|entry| entry.id.to_string()).collect(),
            ..partition.clone()
        });
        let mut gate: Gate<'_> = self.clone();
        gate.observers.push(&baselines);
        plan.run(|ledger| {
            if let Some(Partition { part, parts, .. }) =
                partition.as_ref().filter(|it| it.cells.is_empty() && !it.is_whole)
            {
                ledger.about.warn(format!("part {part}/{parts} is empty: the plan has fewer jobs"));
            }
            ledger.about.partition = partition;
            ledger.about.set("--repeat", &self.repeat.to_string());
            // Until a revision says otherwise.
            ledger.about.set("--against", "absent");
            let cells = gate.execute(work, &mut ledger.about)?;
            cells.into_iter().chain(work.settled()).for_each(|cell| ledger.fold(cell));
            gate.observers.iter().try_for_each(|observer| observer.conclude(ledger))
        })
    }

    /// Closes the whole work's ledger on the cells of its units, each of which was run on its own.
    pub fn gather(
        &self,
        work: &Work,
        cells_of: impl Fn(usize) -> Result<Vec<Cell>>,
    ) -> Result<Closed> {
        self.plan(work).run(|ledger| {
            for unit in 0..work.units.len() {
                cells_of(unit)?.into_iter().for_each(|cell| ledger.fold(cell));
            }
            work.settled().for_each(|cell| ledger.fold(cell));
            Baselines::new(self, work).conclude(ledger)
        })
    }

    fn execute(&self, work: &Work, about: &mut About) -> Result<Vec<Cell>> {
        let backends = &self.suite.backends;
        let places =
            |(unit, of): (usize, &Unit)| (0..of.backends.len()).map(move |side| (unit, side));
        let jobs: Vec<_> = work.units.iter().enumerate().flat_map(places).collect();
        let backend_of =
            |&(unit, side): &(usize, usize)| &backends[work.units[unit].backends[side]];
        let at_once = |job: &(usize, usize)| {
            backend_of(job).engine.jobs_at_once(&work.units[job.0].case, self.cores)
        };
        // One large job must have its device to itself.
        let lanes = jobs.iter().filter(|job| backend_of(job).is_offloaded).map(at_once).min();
        let task =
            |job: &(usize, usize)| self.task(job.0, backend_of(job), work, lanes.unwrap_or(1));
        let tasks: Vec<_> = jobs.iter().map(task).collect();
        let slot = |unit: &Unit| Slot { runs: vec![None; unit.backends.len()], cells: Vec::new() };
        let slots: Vec<_> = work.units.iter().map(|unit| Mutex::new(slot(unit))).collect();
        about.backends = backends.iter().map(describe).collect();
        let skipped =
            |b: &Backend| Some(format!("{} was SKIPPED: {}", b.name, b.skipped.as_ref()?.why));
        about.warnings.extend(backends.iter().filter_map(skipped));
        let (about, progress) = (Mutex::new(about), self.progress_bar(jobs.len()));

        schedule::run(&tasks, self.cores, |index| {
            let (number, side) = jobs[index];
            let (unit, backend) = (&work.units[number], backend_of(&jobs[index]));
            progress.set_message(wording::one_line(&unit.case.label()));
            let is_told = backend.threads.is_some() || backend.takes_any_threads();
            let threads = Some(tasks[index].cores).filter(|&cores| is_told && cores > 0);
            let (case, workspace, repeat) = (&unit.case, &self.workspace, self.repeat);
            let cache = self.cache_for(unit, side);
            let run = Executor { backend, case, workspace, threads, repeat, cache }.run()?;
            {
                let mut about = about.lock().expect("nothing panics here");
                learn(&mut about.backends[unit.backends[side]], backend, &run);
                about.engine_seconds += run.seconds;
            }
            progress.inc(1);
            let mut slot = slots[number].lock().expect("a unit is judged once");
            slot.runs[side] = Some(run);
            if slot.runs.iter().all(Option::is_some) {
                let runs = std::mem::take(&mut slot.runs).into_iter().flatten();
                let runs = unit.backends.iter().map(|&index| &backends[index]).zip(runs).collect();
                slot.cells = self.judge(work, unit, &UnitRuns { case, runs })?;
            }
            Ok(())
        })?;
        Ok(slots.into_iter().flat_map(|it| it.into_inner().expect("none panicked").cells).collect())
    }

    /// A backend under test always runs. The reference is one if it is repeated, or runs alone.
    fn cache_for(&self, unit: &Unit, side: usize) -> Option<&'a Cache> {
        let backends = || unit.backends.iter().map(|&index| &self.suite.backends[index]);
        let has_candidate = backends().skip(1).any(|backend| backend.skipped.is_none());
        let cache = self.cache.filter(|_| side == 0 && self.repeat == 1 && has_candidate);
        if let Some(reference) = backends().next().filter(|_| side == 0 && cache.is_none()) {
            let (name, case) = (&reference.name, unit.case.label());
            detail!("cache: it is off for this run, so {name} computes {case}");
        }
        cache
    }

    fn task(&self, group: usize, backend: &'a Backend, work: &Work, lanes: usize) -> Task<'a> {
        // Many units fill the cores side by side; few do so only if each engine takes them all.
        let can_spread = backend.takes_any_threads() && !backend.engine.traits().is_on_device;
        let usual = match backend.is_offloaded {
            true => 0,
            false if can_spread && work.units.len() < self.cores => self.cores,
            false => 1,
        };
        let lane =
            backend.lock.as_deref().map_or((&*backend.name, group % lanes), |lock| (lock, 0));
        let lane = backend.is_offloaded.then_some(lane);
        Task { group, cores: backend.threads.unwrap_or(usual), lane }
    }

    fn judge(&self, work: &Work, unit: &Unit, runs: &UnitRuns<'_>) -> Result<Vec<Cell>> {
        let planned = unit.cells(work.pairing);
        let cells = planned.iter().map(|planned| self.cell(unit, runs, planned));
        let mut cells = self.with_checks(runs, cells.collect::<Result<_>>()?)?;
        cells.extend(self.joint_failures(runs)?.into_iter().chain(self.coarser_builds(runs)));
        self.observers.iter().try_for_each(|observer| observer.see(runs, &mut cells))?;
        Ok(cells)
    }

    /// Gives a cell that fails the command that runs it again.
    pub fn add_reproducer(
        &self,
        cell: &mut Cell,
        case: &Case,
        feature: Option<&str>,
        on: [&str; 2],
    ) {
        cell.detail(|it| it.reproduce = self.reproduce.map(|command| command(case, feature, on)));
    }

    /// indicatif draws nothing unless standard error is a terminal, so logs stay plain.
    fn progress_bar(&self, jobs: usize) -> ProgressBar {
        if !self.shows_progress {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed} {wide_msg}");
        let bar = ProgressBar::new(jobs as u64).with_finish(ProgressFinish::AndClear);
        bar.with_style(style.expect("a valid template"))
    }
}

fn describe(backend: &Backend) -> BackendInfo {
    let build = Some(backend.build.clone()).filter(|build| !build.is_empty());
    BackendInfo {
        name: backend.name.clone(),
        build,
        skipped: backend.skipped.as_ref().map(|absence| absence.why.clone()),
        is_bundled: backend.engine.traits().is_bundled,
        ..BackendInfo::default()
    }
}

/// Takes the device and version that an engine reports.
fn learn(info: &mut BackendInfo, backend: &Backend, run: &Run) {
    for output in run.outcomes.iter().filter_map(Outcome::output) {
        info.device = info.device.take().or_else(|| output.device.clone());
        info.unconfirmed = info.unconfirmed.take().or_else(|| output.doubt.clone());
        if let Some(version) = &output.version {
            info.build = Some(format!("{} ({version})", backend.build));
            info.version = Some(version.clone());
        }
    }
}
