//! Runs a plan: execute, read, judge, report.

mod cache;
mod execute;
mod schedule;
mod verdict;

use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use self::cache::Cache;
pub use self::execute::{Executor, Measured, Outcome, Run, Workspace};
use self::schedule::Task;
pub use self::verdict::{apply_known, failed};
use crate::case::Case;
use crate::engine::Backend;
use crate::plan::{Plan, PlannedCell, Suite, Unit};
use crate::report::{BackendInfo, Cell, Report, wording};

/// What each backend of a unit did, the reference first.
pub struct UnitRuns<'a> {
    pub case: &'a Case,
    pub runs: Vec<(&'a Backend, Run)>,
}

/// Sees each unit's outputs while their files still exist, and may add cells of its own.
pub type Observer<'a> = &'a (dyn Fn(&UnitRuns<'_>) -> Result<Vec<Cell>> + Sync);
/// The command that runs one feature of a case, or with `*` all, on two backends again.
pub type Reproducer<'a> = &'a (dyn Fn(&Case, &str, [&str; 2]) -> String + Sync);

pub struct Gate<'a> {
    pub suite: &'a Suite,
    /// How many times each backend runs.
    pub repeat: usize,
    pub cores: usize,
    pub workspace: Workspace,
    /// Where the reference's results may come from, and go to.
    pub cache: Option<&'a Cache>,
    pub observers: Vec<Observer<'a>>,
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
            cores: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            workspace: Workspace::default(),
            cache: None,
            observers: Vec::new(),
            reproduce: None,
            shows_progress: false,
        }
    }

    pub fn run(&self, plan: &Plan) -> Result<Report> {
        let started = Instant::now();
        let backends = &self.suite.backends;
        let places =
            |(unit, of): (usize, &Unit)| (0..of.backends.len()).map(move |side| (unit, side));
        let jobs: Vec<_> = plan.units.iter().enumerate().flat_map(places).collect();
        let backend_of =
            |&(unit, side): &(usize, usize)| &backends[plan.units[unit].backends[side]];
        let tasks: Vec<_> =
            jobs.iter().map(|job| self.task(job.0, backend_of(job), plan)).collect();
        let slot = |unit: &Unit| Slot { runs: vec![None; unit.backends.len()], cells: Vec::new() };
        let slots: Vec<_> = plan.units.iter().map(|unit| Mutex::new(slot(unit))).collect();
        let infos = Mutex::new((backends.iter().map(describe).collect::<Vec<_>>(), 0.0));
        let progress = self.progress_bar(jobs.len());

        schedule::run(&tasks, self.cores, |index| {
            let (number, side) = jobs[index];
            let (unit, backend) = (&plan.units[number], backend_of(&jobs[index]));
            progress.set_message(wording::one_line(&unit.case.label()));
            let is_told = backend.threads.is_some() || backend.engine.is_bundled();
            let threads = Some(tasks[index].cores).filter(|&cores| is_told && cores > 0);
            let (case, workspace, repeat) = (&unit.case, &self.workspace, self.repeat);
            // The backends under test always run, and so does one that is tested against itself.
            let cache = self.cache.filter(|_| side == 0 && repeat == 1);
            let run = Executor { backend, case, workspace, threads, repeat, cache }.run()?;
            {
                let (infos, seconds) = &mut *infos.lock().expect("nothing panics here");
                learn(&mut infos[unit.backends[side]], backend, &run);
                *seconds += run.seconds;
            }
            progress.inc(1);
            let mut slot = slots[number].lock().expect("a unit is judged once");
            slot.runs[side] = Some(run);
            if slot.runs.iter().all(Option::is_some) {
                let runs = std::mem::take(&mut slot.runs).into_iter().flatten();
                let runs = unit.backends.iter().map(|&index| &backends[index]).zip(runs).collect();
                slot.cells = self.judge(plan, unit, &UnitRuns { case, runs })?;
            }
            Ok(())
        })?;

        let judged =
            slots.into_iter().flat_map(|slot| slot.into_inner().expect("none panicked").cells);
        let mut report = Report::new(judged.chain(plan.settled.iter().cloned()).collect());
        (report.backends, report.engine_seconds) = infos.into_inner().expect("none panicked");
        let skipped =
            |b: &Backend| Some(format!("{} was SKIPPED: {}", b.name, b.skipped.as_ref()?));
        report.warnings = backends.iter().filter_map(skipped).collect();
        report.seconds = started.elapsed().as_secs_f64();
        Ok(report)
    }

    fn task(&self, group: usize, backend: &'a Backend, plan: &Plan) -> Task<'a> {
        // Many units fill the cores side by side; few do so only if each engine takes them all.
        let can_spread =
            backend.engine.vmaf().is_some_and(|v| v.dialect.is_bundled && !v.is_on_device());
        let usual = match backend.is_offloaded {
            true => 0,
            false if can_spread && plan.units.len() < self.cores => self.cores,
            false => 1,
        };
        let lane = backend.is_offloaded.then(|| backend.lock.as_deref().unwrap_or(&backend.name));
        Task { group, cores: backend.threads.unwrap_or(usual), lane }
    }

    fn judge(&self, plan: &Plan, unit: &Unit, runs: &UnitRuns<'_>) -> Result<Vec<Cell>> {
        let planned = plan.cells_of(unit).into_iter();
        let cell = |planned: PlannedCell| {
            self.cell(runs, &planned, planned.sides(unit, &self.suite.backends))
        };
        let declared = &self.suite.manifest.known_failures;
        let cells = planned.map(cell).chain(self.unaccounted(runs));
        let mut cells: Vec<_> =
            cells.map(|cell| verdict::apply_known(cell, &unit.case.name, declared)).collect();
        for observer in &self.observers {
            cells.extend(observer(runs)?);
        }
        Ok(cells)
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
        device: None,
        build,
        skipped: backend.skipped.clone(),
    }
}

/// Takes the device and version that an engine reports.
fn learn(info: &mut BackendInfo, backend: &Backend, run: &Run) {
    if let Some(Measured { output, .. }) = run.outcomes.iter().flatten().flatten().next() {
        info.device = info.device.take().or(output.device.clone());
        if let Some(version) = &output.version {
            info.build = Some(format!("{} ({version})", backend.build));
        }
    }
}
