//! A backend that is ready to run, the engine behind it, and one job of it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use regex::Regex;
use ulpgate_formats::output::{Exact, Output};
use ulpgate_formats::scores::ScoreLog;

pub use super::inspection::Inspection;
use crate::case::{Case, Feature};
use crate::config::tolerances::Rule;
use crate::process::{Finished, Launch, secrets};
use crate::report::{Cell, Skip};

/// All that the gate knows of a kind of engine.
pub trait Engine: fmt::Debug + Send + Sync {
    fn traits(&self) -> Traits;

    /// Fails if the engine takes no such case.
    fn check(&self, case: &Case, backend: &str) -> Result<()>;

    /// What of a case its command is not told.
    fn untold(&self, case: &Case, _backend: &Backend) -> Untold {
        Untold { variables: case.left_to_commands.clone(), ..Untold::default() }
    }

    /// What it runs, to tell whether another backend is the same one. `None` if it cannot say.
    fn code(&self, _backend: &Backend) -> Option<Code> {
        None
    }

    /// The case with its features filled in, and cut into parts if it is large. The first of a
    /// case's backends that has an answer decides.
    fn expand(&self, _case: &Case, _backends: &[&Backend]) -> Result<Option<Vec<Case>>> {
        Ok(None)
    }

    /// Whether this build of the engine does not have the feature at all.
    fn lacks(&self, _feature: &Feature) -> bool {
        false
    }

    /// Whether one process can measure both, and its output still say which result is whose.
    fn may_share(&self, case: &Case, features: [&Feature; 2]) -> bool;

    /// How many such cases its device can take at a time.
    fn jobs_at_once(&self, _case: &Case, _cores: usize) -> usize {
        1
    }

    /// Why the engine must not be given this input, though it would not refuse it itself.
    fn would_misread(&self, _case: &Case) -> Option<String> {
        None
    }

    /// Puts into the job's folder whatever its command needs there.
    fn stage(&self, _job: &Job<'_>) -> Result<()> {
        Ok(())
    }

    /// The job's command. It changes nothing, so it also serves to print and to look up a job.
    fn launch(&self, job: &Job<'_>) -> Result<Launch>;

    /// One output for each feature, from a process that exited with 0.
    fn read(&self, job: &Job<'_>, finished: &Finished) -> Result<Vec<Output>>;

    /// Whether a failed process said that it does not measure this, as against going wrong.
    fn was_declined(&self, _finished: &Finished) -> bool {
        false
    }

    /// The exact results of a job's one feature, if the engine can work them out.
    fn exact(&self, _job: &Job<'_>) -> Result<Option<Exact>> {
        Ok(None)
    }

    /// The limits on its features, where the user states none.
    fn limits(&self) -> Vec<Rule> {
        Vec::new()
    }

    /// For a job that has been read: a cell for each of its feature's checks, and one for each
    /// part that they found.
    fn inspect(&self, _inspection: &Inspection<'_>) -> Result<Vec<Cell>> {
        Ok(Vec::new())
    }

    /// Runs a job's one feature again, and decides its near-ties as `toward` seems to have. Gives
    /// the new output and what was decided, if anything was.
    fn settle(&self, _job: &Job<'_>, _toward: &Output) -> Result<Option<(Output, String)>> {
        Ok(None)
    }
}

/// What a backend runs in every job.
#[derive(Clone, Debug, Default)]
pub struct Code {
    /// The libraries that compute, whichever program loads them. With none, its program does.
    pub files: Vec<PathBuf>,
    /// What it is told besides the case.
    pub arguments: Vec<String>,
    /// What picks its results out of all that it gives.
    pub reading: Vec<String>,
}

/// The parts of a case that an engine knows nothing of.
#[derive(Default)]
pub struct Untold {
    /// By their placeholders.
    pub inputs: Vec<&'static str>,
    pub variables: Vec<String>,
    /// The features that its output cannot stand for either.
    pub features: Vec<String>,
}

/// What planning and scheduling may assume of an engine. By default, nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    /// Its `{input}` may then be a pair's reference clip.
    pub gives_pictures: bool,
    /// It is ulpgate's own: it can be told how many threads to use, and reads nothing from the
    /// environment.
    pub is_bundled: bool,
    /// It runs the operations on a GGUF file's tensors.
    pub runs_operations: bool,
    /// It has features of its own, which a case need not name.
    pub has_features: bool,
    /// It runs a GGUF file as a language model, on as many threads as it is told.
    pub runs_models: bool,
    /// It computes on a device, whose driver no digest covers.
    pub is_on_device: bool,
    /// It has no way to be told of 4:0:0.
    pub needs_chroma: bool,
    /// Each of its metrics has a value for every frame.
    pub scores_every_frame: bool,
    /// Its command works from any folder.
    pub is_movable: bool,
}

#[derive(Clone, Debug)]
pub struct Backend {
    pub name: String,
    pub engine: Arc<dyn Engine>,
    /// The program with its environment, folder and time limit, but no argument yet.
    pub launch: Launch,
    /// The cores that a job takes, if the user said.
    pub threads: Option<usize>,
    /// A device to hold, across processes, while a job runs.
    pub lock: Option<String>,
    /// Whether its jobs wait on a device of their own, and so leave the cores to others.
    pub is_offloaded: bool,
    /// What it must print to prove which device ran.
    pub device: Option<Regex>,
    /// Whether it claims a device, and nothing shows that it computed there.
    pub is_unproven: bool,
    /// Whether the manifest says `device = false`.
    pub is_proof_waived: bool,
    /// Whether all that its results depend on is known, so that they may be cached.
    pub is_cacheable: bool,
    /// What the manifest's `depends_on` matches.
    pub depends_on: Vec<PathBuf>,
    /// The manifest's part of the launch's `library_path`.
    pub library_path: Vec<PathBuf>,
    /// A digest of its keys, which tells nothing of the values in its `env`.
    pub definition: String,
    /// What it was built from, as far as that is known.
    pub build: String,
    pub skipped: Option<Absence>,
}

impl Backend {
    /// Whether the reference's very bits may only mean that it fell back to the reference's code.
    pub fn needs_proof_of_device(&self) -> bool {
        self.is_unproven
    }

    /// Whether it uses as many cores as a job is given.
    pub fn takes_any_threads(&self) -> bool {
        let traits = self.engine.traits();
        traits.is_bundled || traits.runs_models
    }
}

/// Why this machine does not have a backend.
#[derive(Clone, Debug)]
pub struct Absence {
    pub skip: Skip,
    pub why: String,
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

/// A reader quotes what it could not read.
fn without_secrets(error: anyhow::Error) -> anyhow::Error {
    match error.downcast() {
        Ok(WrongBackend(how)) => WrongBackend(secrets::hide(&how)).into(),
        Err(error) => anyhow::Error::msg(secrets::hide(&format!("{error:#}"))),
    }
}

impl Job<'_> {
    pub fn launch(&self) -> Result<Launch> {
        self.backend.engine.launch(self)
    }

    pub fn run(&self) -> Result<Finished> {
        self.backend.engine.stage(self)?;
        self.launch()?.run()
    }

    /// One output for each feature, from a process that exited with 0.
    pub fn read(&self, finished: &Finished) -> Result<Vec<Output>> {
        let mut outputs = self.backend.engine.read(self, finished).map_err(without_secrets)?;
        let (given, owed) = (outputs.len(), self.features.len());
        ensure!(given == owed, "it gave {given} results for {owed} features");
        if let Some(pattern) = &self.backend.device {
            let reported = outputs.iter().find_map(|output| output.device.as_deref());
            let said =
                [finished.stdout.verbatim(), finished.stderr.verbatim(), reported.unwrap_or("")];
            let found = said.into_iter().find_map(|text| pattern.captures(text));
            let found = found.ok_or_else(|| {
                WrongBackend(format!("nothing that it printed matches `{pattern}`"))
            })?;
            let device = found.get(1).unwrap_or(found.get_match()).as_str().trim().to_owned();
            outputs.iter_mut().for_each(|output| output.device = Some(device.clone()));
        }
        if self.backend.device.is_some() || self.backend.is_proof_waived {
            outputs.iter_mut().for_each(|output| output.doubt = None);
        }
        for Output { device, version, unjudged, .. } in &mut outputs {
            let notes = device.iter_mut().chain(version).chain(unjudged);
            notes.for_each(|note| *note = secrets::hide_tokens(note));
        }
        Ok(outputs)
    }

    /// The exact results of the job's one feature, if the case has any. May run an engine.
    pub fn exact(&self) -> Result<Option<Exact>> {
        match &self.case.exact {
            Some(files) => {
                Exact::read(&files.values, &files.bounds, files.scale, files.sum).map(Some)
            }
            None => self.backend.engine.exact(self),
        }
    }

    /// A log must hold every frame of the input, and no other, numbered from one of `firsts`.
    pub(super) fn check_frames(&self, log: &ScoreLog, firsts: &[u64]) -> Result<()> {
        let Some(video) = self.case.input.video() else { return Ok(()) };
        let (found, wanted) = (log.frames.len(), video.frames);
        ensure!(found == wanted, "it reported {found} frames of the input's {wanted}");
        let (first, last) = (log.frames[0], log.frames[found - 1]);
        ensure!(
            firsts.contains(&first) && last - first == wanted as u64 - 1,
            "it numbered the input's {wanted} frames from {first} to {last}"
        );
        Ok(())
    }
}
