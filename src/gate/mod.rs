//! Runs a plan: execute, read, judge, audit.

mod audit;
mod cache;
mod cells;
mod checks;
mod execute;
mod schedule;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use self::audit::{Audited, audit};
pub use self::cache::Cache;
pub use self::execute::{Executor, Run, Workspace};
use self::schedule::Task;
use crate::assess::Outcome;
use crate::case::Case;
use crate::engine::Backend;
use crate::files::console::detail;
use crate::plan::{Ledger, Plan, Suite, Unit};
use crate::report::{BackendInfo, Cell, Partition, Report, wording};

/// The folder for the inputs that show a failure, unless the user names another.
pub const FINDINGS: &str = "ulpgate-findings";

/// What each backend of a unit did, the reference first.
pub struct UnitRuns<'a> {
    pub case: &'a Case,
    pub runs: Vec<(&'a Backend, Run)>,
}

/// A client that takes part in a run.
pub trait Observer: Sync {
    /// Enters the cells that it will add. The audit lets no other pass.
    fn plan(&self, _plan: &Plan, _ledger: &mut Ledger) {}

    /// Sees a unit's outputs while their files still exist, and gives its cells.
    fn see(&self, unit: &UnitRuns<'_>) -> Result<Vec<Cell>>;

    /// Adds to the report before it is audited.
    fn conclude(&self, _report: &mut Report) -> Result<()> {
        Ok(())
    }
}

impl<F: Fn(&UnitRuns<'_>) -> Result<Vec<Cell>> + Sync> Observer for F {
    fn see(&self, unit: &UnitRuns<'_>) -> Result<Vec<Cell>> {
        self(unit)
    }
}

/// The command that runs one feature of a case, or with `*` all, on two backends again.
pub type Reproducer<'a> = &'a (dyn Fn(&Case, &str, [&str; 2]) -> String + Sync);

pub struct Gate<'a> {
    pub suite: &'a Suite,
    /// How many times each backend runs.
    pub repeat: usize,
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
            cores: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            workspace: Workspace::default(),
            findings: Path::new(FINDINGS),
            cache: None,
            observers: Vec::new(),
            reproduce: None,
            shows_progress: false,
        }
    }

    /// All that a run of the plan owes.
    pub fn ledger(&self, plan: &Plan) -> Ledger {
        let mut ledger = plan.ledger(self.suite);
        self.observers.iter().for_each(|observer| observer.plan(plan, &mut ledger));
        ledger
    }

    pub fn run(&self, plan: &Plan) -> Result<Audited> {
        let ledger = self.ledger(plan);
        let mut report = self.execute(plan)?;
        if let Some(mut partition) = plan.partition.clone() {
            partition.cells = ledger.entries.iter().map(|entry| entry.blank().name()).collect();
            partition.settings.insert("--repeat".into(), self.repeat.to_string());
            // Until a revision says otherwise.
            partition.settings.insert("--against".into(), "absent".into());
            if partition.cells.is_empty() {
                let Partition { part, parts, .. } = partition;
                report.warn(format!("part {part}/{parts} is empty: the plan has fewer jobs"));
            }
            report.partition = Some(partition);
        }
        self.observers.iter().try_for_each(|observer| observer.conclude(&mut report))?;
        Ok(audit(&ledger, report))
    }

    fn execute(&self, plan: &Plan) -> Result<Report> {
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
            let traits = backend.engine.traits();
            let is_told = backend.threads.is_some() || traits.is_bundled || traits.runs_models;
            let threads = Some(tasks[index].cores).filter(|&cores| is_told && cores > 0);
            let (case, workspace, repeat) = (&unit.case, &self.workspace, self.repeat);
            // The backends under test always run, and so does one that is tested against itself.
            let cache = self.cache.filter(|_| side == 0 && repeat == 1);
            if side == 0 && cache.is_none() {
                detail!(
                    "cache: it is off for this run, so {} computes {}",
                    backend.name,
                    case.label()
                );
            }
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
        let mut report = Report::new(judged.chain(plan.settled()).collect());
        (report.backends, report.engine_seconds) = infos.into_inner().expect("none panicked");
        let skipped =
            |b: &Backend| Some(format!("{} was SKIPPED: {}", b.name, b.skipped.as_ref()?.why));
        report.warnings = backends.iter().filter_map(skipped).collect();
        report.seconds = started.elapsed().as_secs_f64();
        Ok(report)
    }

    fn task(&self, group: usize, backend: &'a Backend, plan: &Plan) -> Task<'a> {
        // Many units fill the cores side by side; few do so only if each engine takes them all.
        let traits = backend.engine.traits();
        let can_spread = (traits.is_bundled || traits.runs_models) && !traits.is_on_device;
        let usual = match backend.is_offloaded {
            true => 0,
            false if can_spread && plan.units.len() < self.cores => self.cores,
            false => 1,
        };
        let lane = backend.is_offloaded.then(|| backend.lock.as_deref().unwrap_or(&backend.name));
        Task { group, cores: backend.threads.unwrap_or(usual), lane }
    }

    fn judge(&self, plan: &Plan, unit: &Unit, runs: &UnitRuns<'_>) -> Result<Vec<Cell>> {
        let planned = unit.cells(plan.pairing);
        let cells = planned.iter().map(|planned| self.cell(unit, runs, planned));
        let mut cells = self.with_checks(runs, cells.collect::<Result<_>>()?)?;
        cells.extend(self.joint_failures(runs)?);
        for observer in &self.observers {
            cells.extend(observer.see(runs)?);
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
