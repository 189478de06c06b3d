//! Runs one backend on one case, and accounts for every feature.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use tempfile::TempDir;
use ulpgate_formats::output::Output;

use super::Cache;
use crate::case::{Case, Feature};
use crate::engine::{Backend, Job, WrongBackend};
use crate::files::console::{detail, say, with_heartbeat_after};
use crate::files::{Naming, file_name};
use crate::gate::assess::{Failure, Measured, Outcome, coarser};
use crate::process::{self, DeviceLock, Finished};
use crate::report::{Cell, Finding, Skip};

/// What one backend made of one case.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// One for each of the case's features.
    pub outcomes: Vec<Outcome>,
    /// Whether the features had to run one by one.
    pub ran_singly: bool,
    /// Features that each ran alone, and their failure together.
    pub only_together: Option<(Vec<String>, Outcome)>,
    /// Whether the results are those of an earlier run.
    pub cached: bool,
    pub seconds: f64,
    pub threads: Option<usize>,
    /// The same again, once a cell has failed.
    pub second: OnceLock<Box<Run>>,
}

impl Run {
    /// A feature's own outcome, unless it failed together with others: no such result is kept.
    pub fn gravest<'a>(&'a self, feature: &Feature, own: &'a Outcome) -> &'a Outcome {
        let joint = self.only_together.as_ref().filter(|(names, _)| names.contains(&feature.name));
        joint.map_or(own, |(_, failure)| failure)
    }

    /// A cell for each part of a feature that `now` computes less exactly.
    pub fn coarser_in(&self, now: &Self, case: &Case, names: [&str; 2]) -> Vec<Cell> {
        let of_feature = |(feature, (then, now)): (_, (&Outcome, &Outcome))| {
            Some(coarser(
                (case, feature),
                names,
                [&then.output()?.arithmetic, &now.output()?.arithmetic],
            ))
        };
        let all = case.features.iter().zip(self.outcomes.iter().zip(&now.outcomes));
        all.filter_map(of_feature).flatten().collect()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Workspace {
    /// A folder in which to keep every job's files. With none they are temporary.
    pub keep_in: Option<PathBuf>,
}

impl Workspace {
    /// Always a new, empty folder, so that no output can be left from another run.
    pub fn folder(&self, backend: &str) -> Result<TempDir> {
        let mut builder = tempfile::Builder::new();
        let prefix = format!("ulpgate-{}-", file_name(backend, Naming::Readable));
        builder.prefix(&prefix).disable_cleanup(self.keep_in.is_some());
        let parent = std::path::absolute(self.keep_in.clone().unwrap_or_else(std::env::temp_dir))?;
        std::fs::create_dir_all(&parent)
            .and_then(|()| builder.tempdir_in(&parent))
            .with_context(|| format!("cannot make a folder in {}", parent.display()))
    }
}

/// How a Rust program tells of a panic, and a shell of a child that SIGILL, SIGABRT, SIGBUS, SIGFPE,
/// SIGKILL or SIGSEGV ended.
const CRASH_STATUSES: [i32; 7] = [101, 132, 134, 135, 136, 137, 139];

type Attempt<T> = Result<T, Failure>;

pub struct Executor<'a> {
    pub backend: &'a Backend,
    pub case: &'a Case,
    pub workspace: &'a Workspace,
    pub threads: Option<usize>,
    pub repeat: usize,
    pub cache: Option<&'a Cache>,
}

impl Executor<'_> {
    /// An error is the harness's own trouble; what goes wrong in the engine is a [`Failure`].
    pub fn run(&self) -> Result<Run> {
        let skipped = |feature: &Feature| {
            let unfit = feature.skip.clone().map(|why| Outcome::Skipped(Skip::Unfit, why));
            let (name, absence) = (&self.backend.name, self.backend.skipped.as_ref());
            let lack = feature.lacked_by.contains(name).then(|| {
                Outcome::Skipped(Skip::NoExtractor, format!("{name} does not have this extractor"))
            });
            unfit
                .or(lack)
                .or(absence.map(|it| Outcome::Skipped(it.skip, format!("{name} was skipped"))))
        };
        let all = &self.case.features;
        let features: Vec<_> = all.iter().filter(|it| skipped(it).is_none()).cloned().collect();
        let mut run = Run { threads: self.threads, ..Run::default() };
        let mut outcomes = self.together_or_singly(&features, &mut run)?.into_iter();
        let outcomes = all.iter().map(|feature| skipped(feature).or_else(|| outcomes.next()));
        run.outcomes = outcomes.collect::<Option<_>>().context("a feature has no outcome")?;
        Ok(run)
    }

    fn together_or_singly(&self, features: &[Feature], run: &mut Run) -> Result<Vec<Outcome>> {
        if features.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(what) = self.backend.engine.would_misread(self.case) {
            return Ok(vec![Outcome::declined(what, String::new()); features.len()]);
        }
        let _held = self.backend.lock.as_deref().map(DeviceLock::acquire).transpose()?;
        let failure = match self.repeated(features, run)? {
            Ok(measured) => return Ok(measured.into_iter().map(Outcome::from).collect()),
            Err(failure) if features.len() == 1 => return Ok(vec![Outcome::Failed(failure)]),
            Err(failure) => failure,
        };
        run.ran_singly = true;
        let (mut outcomes, mut survivors) = (Vec::new(), Vec::new());
        for feature in features.chunks(1) {
            outcomes.push(match self.repeated(feature, run)? {
                Ok(mut measured) => {
                    survivors.extend_from_slice(feature);
                    measured.remove(0).into()
                }
                Err(failure) => Outcome::Failed(failure),
            });
        }
        // A crash that the rerun does not repeat still happened, and must not end in green.
        let explains = |alone: &Failure| failure.was_declined || !alone.was_declined;
        let joint = if !outcomes.iter().filter_map(Outcome::failure).any(explains) {
            Some((features, failure))
        } else if survivors.len() > 1 {
            // One feature's failure may have hidden another that only the rest show, together.
            self.once(&survivors, run)?.err().map(|failure| (&survivors[..], failure))
        } else {
            None
        };
        run.only_together = joint.map(|(features, failure)| {
            (features.iter().map(|it| it.name.clone()).collect(), Outcome::Failed(failure))
        });
        Ok(outcomes)
    }

    fn repeated(&self, features: &[Feature], run: &mut Run) -> Result<Attempt<Vec<Measured>>> {
        let mut variants = vec![IndexMap::<_, (usize, Output)>::new(); features.len()];
        for round in 1..=self.repeat {
            let outputs = match self.once(features, run)? {
                Ok(outputs) => outputs,
                Err(failure) if round == 1 => return Ok(Err(failure)),
                Err(failure) => {
                    let what = format!("{} in run {round} of {}", failure.what, self.repeat);
                    return Ok(Err(Failure { what, was_declined: false, ..failure }));
                }
            };
            for (seen, output) in variants.iter_mut().zip(outputs) {
                let digest = (self.repeat > 1).then(|| output.digest()).transpose()?;
                seen.entry(digest).or_insert((0, output)).0 += 1;
            }
        }
        let measured = |mut seen: IndexMap<_, (usize, Output)>| {
            seen.sort_by(|_, a, _, b| b.0.cmp(&a.0));
            let runs_differing = self.repeat - seen[0].0;
            // The rarest result is the one worth judging.
            seen.pop().map(|(_, (_, output))| Measured {
                output,
                runs: self.repeat,
                runs_differing,
            })
        };
        Ok(Ok(variants.into_iter().filter_map(measured).collect()))
    }

    fn once(&self, features: &[Feature], run: &mut Run) -> Result<Attempt<Vec<Output>>> {
        let folder = Arc::new(self.workspace.folder(&self.backend.name)?);
        let Self { backend, case, threads, .. } = *self;
        let job = Job { backend, case, features, folder: folder.path(), threads };
        let with_files = |outputs: Vec<Output>| {
            let keep = |output| Output { folder: Some(folder.clone()), ..output };
            outputs.into_iter().map(keep).collect()
        };
        let entry = self.cache.map(|cache| cache.entry(&job)).transpose()?.flatten();
        if let Some(entry) = &entry {
            if let Ok(outputs) = entry.restore(job.folder).and_then(|earlier| job.read(&earlier)) {
                detail!("cache: {} is from an earlier run", describe(&job));
                run.cached = true;
                return Ok(Ok(with_files(outputs)));
            }
            detail!("cache: {} is not there, so it runs and is kept", describe(&job));
            // Nothing that was half restored may pass for the engine's own output.
            std::fs::remove_dir_all(job.folder).and_then(|()| std::fs::create_dir(job.folder))?;
        }
        // An engine that hangs would otherwise leave the run silent until its time limit.
        let doing = format!("waiting for {}, which --timeout can end", describe(&job));
        let finished = with_heartbeat_after(Duration::from_secs(60), &doing, || job.run())?;
        ensure!(!process::interrupted(), "interrupted");
        run.seconds += finished.elapsed.as_secs_f64();
        let failure = |finding, what| Failure {
            finding,
            status: (!finished.exit.success()).then(|| finished.exit.shell_status()),
            what,
            printed: last_words(&finished),
            was_declined: backend.engine.was_declined(&finished),
        };
        if !finished.exit.success() {
            let finding = match finished.exit.code() {
                Some(status) if CRASH_STATUSES.contains(&status) => Finding::Crash,
                Some(_) => Finding::Refused,
                None if finished.exit.timed_out() => Finding::TimeOut,
                None => Finding::Crash,
            };
            return Ok(Err(failure(finding, finished.exit.to_string())));
        }
        Ok(match job.read(&finished) {
            Ok(outputs) => {
                if let Some(Err(error)) = entry.map(|entry| entry.store(job.folder, &finished)) {
                    say!("warning: a result was not cached: {error:#}");
                }
                Ok(with_files(outputs))
            }
            Err(error) if error.is::<WrongBackend>() => {
                Err(failure(Finding::WrongBackend, error.to_string()))
            }
            Err(error) => {
                Err(failure(Finding::BadOutput, format!("gave no usable output: {error:#}")))
            }
        })
    }
}

fn describe(job: &Job<'_>) -> String {
    format!("{} on {}", job.case.label(), job.backend.name)
}

fn last_words(finished: &Finished) -> String {
    const LINES: usize = 12;
    const LINE_LENGTH: usize = 400;
    let text =
        [&finished.stderr.text, &finished.stdout.text].into_iter().find(|t| !t.trim().is_empty());
    let lines = text.into_iter().flat_map(|text| text.split(['\r', '\n']).rev());
    let mut last: Vec<_> = lines.filter(|line| !line.trim().is_empty()).take(LINES).collect();
    last.reverse();
    last.iter()
        .map(|line| format!("{:.LINE_LENGTH$}", console::strip_ansi_codes(line)))
        .collect::<Vec<_>>()
        .join("\n")
}
