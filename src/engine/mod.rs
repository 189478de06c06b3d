//! How to call each kind of engine, and how to read what it gives.

mod backend;
pub mod bundled;
pub mod command;
pub mod tensors;
pub mod vmaf;

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail, ensure};

pub use self::backend::{Backend, Choices, Workshop};
use self::command::Command;
use self::vmaf::Vmaf;
use crate::case::{Case, Feature, Input};
use crate::formats::output::{Exact, Output};
use crate::formats::scores::ScoreLog;
use crate::process::{Finished, Launch};

#[derive(Clone, Debug)]
pub enum Engine {
    /// A user's `vmaf`, or the bundled engine.
    Vmaf(Vmaf),
    Command(Command),
}

impl Engine {
    pub fn vmaf(&self) -> Option<&Vmaf> {
        if let Self::Vmaf(vmaf) = self { Some(vmaf) } else { None }
    }

    fn command(&self) -> Option<&Command> {
        if let Self::Command(command) = self { Some(command) } else { None }
    }

    pub fn is_bundled(&self) -> bool {
        self.vmaf().is_some_and(|vmaf| vmaf.dialect.is_bundled)
    }
}

/// One process: some features of a case on one backend, writing into an empty folder.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub backend: &'a Backend,
    pub case: &'a Case,
    pub features: &'a [Feature],
    pub folder: &'a Path,
    /// The cores that it is given, for an engine that can be told.
    pub threads: Option<usize>,
}

/// The error of an engine that finished well, but somewhere else than it was asked to run.
#[derive(Debug)]
pub struct WrongBackend(pub String);

impl fmt::Display for WrongBackend {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "ran on the wrong backend: {}", self.0)
    }
}

impl std::error::Error for WrongBackend {}

impl Job<'_> {
    pub fn launch(&self) -> Result<Launch> {
        match (&self.backend.engine, &self.case.input) {
            (Engine::Command(command), _) => command.launch(self),
            (Engine::Vmaf(vmaf), Input::Video(video)) => Ok(vmaf.launch(self, video)),
            (Engine::Vmaf(vmaf), _) => bundled::launch(self, vmaf),
        }
    }

    /// One output for each feature, from a process that exited with 0.
    pub fn read(&self, finished: &Finished) -> Result<Vec<Output>> {
        let mut outputs = match (&self.backend.engine, &self.case.input) {
            (Engine::Command(command), _) => self.share_out(command.read(self, finished)?),
            (Engine::Vmaf(vmaf), Input::Video(_)) => vmaf.read(self, finished)?,
            (Engine::Vmaf(vmaf), _) => bundled::read(self, vmaf)?,
        };
        if let Some(pattern) = &self.backend.device {
            let reported = outputs.first().and_then(|output| output.device.as_deref());
            let said = [&finished.stdout.text, &finished.stderr.text, reported.unwrap_or("")];
            let found = said.into_iter().find_map(|text| pattern.captures(text));
            let found = found.ok_or_else(|| {
                WrongBackend(format!("nothing that it printed matches `{pattern}`"))
            })?;
            let device = found.get(1).unwrap_or(found.get_match()).as_str().trim().to_owned();
            outputs.iter_mut().for_each(|output| output.device = Some(device.clone()));
        }
        Ok(outputs)
    }

    /// Whether a failed process said that it does not measure this, as against going wrong.
    pub fn was_declined(&self, finished: &Finished) -> bool {
        self.backend.engine.vmaf().is_some_and(|vmaf| vmaf.was_declined(finished))
    }

    /// Gives each metric of a process to the features that it belongs to. None is dropped.
    fn share_out(&self, whole: Output) -> Vec<Output> {
        let heir = self.features.iter().find(|f| f.model.is_some()).unwrap_or(&self.features[0]);
        let is_claimed = |metric: &str| self.features.iter().any(|f| vmaf::claims(f, metric));
        let share = |feature: &Feature| {
            whole.subset(|metric| {
                vmaf::claims(feature, metric) || (feature == heir && !is_claimed(metric))
            })
        };
        self.features.iter().map(share).collect()
    }

    /// A log must hold every frame of the input, and no other.
    fn check_frames(&self, log: &ScoreLog) -> Result<()> {
        let Some(video) = self.case.input.video() else { return Ok(()) };
        let (found, wanted) = (log.frames.len(), video.frames);
        ensure!(found == wanted, "it reported {found} frames of the input's {wanted}");
        // FFmpeg's filters count from 1.
        let counts_from = if self.backend.engine.command().is_some() { 0..=1 } else { 0..=0 };
        let (first, last) = (log.frames[0], log.frames[found - 1]);
        ensure!(
            counts_from.contains(&first) && last - first == wanted as u64 - 1,
            "it numbered the input's {wanted} frames from {first} to {last}"
        );
        Ok(())
    }
}

/// Checks that the backends can run a case and fills in its features. A large input becomes
/// several parts.
pub fn expand(mut case: Case, backends: &[&Backend]) -> Result<Vec<Case>> {
    for backend in backends {
        match (&backend.engine, &case.input) {
            (Engine::Command(command), _) => command.check(&case, &backend.name)?,
            (Engine::Vmaf(_), Input::Video(_)) => {}
            (engine, Input::Gguf { .. }) if engine.is_bundled() => {}
            _ => bail!("backend `{}` cannot run this kind of input", backend.name),
        }
    }
    let dialect = backends.iter().find_map(|backend| Some(&backend.engine.vmaf()?.dialect));
    match (dialect, &case.input) {
        (Some(_), Input::Gguf { .. }) => {
            let all_bundled = backends.iter().all(|backend| backend.engine.is_bundled());
            ensure!(all_bundled, "the bundled engines and a command cannot share a GGUF case");
            return bundled::expand(case);
        }
        (Some(dialect), _) => case.features = vmaf::resolve(&case.features, dialect),
        (None, _) if case.features.is_empty() => {
            // The cases of one wildcard share a feature, and so a row and a limit.
            let name = case.name.split('/').next().unwrap_or_default();
            case.features.push(Feature {
                name: name.into(),
                family: name.into(),
                ..Feature::default()
            });
        }
        (None, _) => {}
    }
    let mut seen = std::collections::HashSet::new();
    for feature in &case.features {
        ensure!(seen.insert(&feature.name), "`{}` is named twice", feature.name);
    }
    Ok(vec![case])
}

/// Splits a case's features into as few processes as keep their results apart.
pub fn batches(case: &Case, backends: &[&Backend]) -> Vec<Case> {
    let mut commands = backends.iter().filter_map(|backend| backend.engine.command());
    let one_at_a_time = commands.any(Command::takes_a_feature);
    let may_share = |a: &Feature, b: &Feature| {
        !one_at_a_time && (case.input.video().is_none() || vmaf::may_share_a_log(a, b))
    };
    let mut batches: Vec<Vec<Feature>> = Vec::new();
    for feature in &case.features {
        match batches.iter_mut().find(|batch| batch.iter().all(|other| may_share(feature, other))) {
            Some(batch) => batch.push(feature.clone()),
            None => batches.push(vec![feature.clone()]),
        }
    }
    batches.into_iter().map(|features| case.with_features(features)).collect()
}

/// The exact results of a job's one feature, if the case has any. May run an engine.
pub fn exact(job: &Job<'_>) -> Result<Option<Exact>> {
    match (&job.case.exact, &job.case.input) {
        (Some(files), _) => Exact::read(&files.values, &files.bounds, files.scale).map(Some),
        (None, Input::Gguf { .. }) if job.backend.engine.is_bundled() => bundled::exact(job),
        _ => Ok(None),
    }
}
