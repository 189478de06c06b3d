//! `ulpgate-engine`: a `vmaf` for clips, and the GGUF operations for tensors.

pub mod doctor;
pub mod flags;
mod gguf;
mod keys;
mod operations;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Deserialize;
use ulpgate_formats::output::{Exact, Output};

pub use self::keys::{BuildKeys, Keys};
use super::backend::{Backend, Code, Engine, Job, Traits};
use super::choices::Flag;
use super::libvmaf;
use super::setup::Setup;
use super::vmaf::dialect::Dialect;
use super::vmaf::program::Program;
use super::vmaf::{log, models};
use crate::build::{self, Engines, Request};
use crate::case::{Case, Feature, Input};
use crate::config::manifest::BackendEntry;
use crate::process::{Finished, Launch};

/// The engine's exit status for an input that an extractor does not measure.
const DECLINED: i32 = 3;

#[derive(Debug)]
struct Bundled {
    program: Program,
    /// What computes: the engine, or the library behind a `vmaf` that stands for it.
    code: Vec<PathBuf>,
}

/// The user may also name our engine as their `vmaf`.
pub(super) fn of_program(program: Program, code: Vec<PathBuf>) -> Arc<dyn Engine> {
    Arc::new(Bundled { program, code })
}

pub fn prepare(keys: &Keys, setup: &mut Setup<'_>) -> Result<Arc<dyn Engine>> {
    setup.heeded.insert(Flag::Engines);
    setup.heeded.extend((keys.bundled == "sycl").then_some(Flag::SyclBuild));
    let program = Program::new(setup, Dialect::BUNDLED, &keys.bundled, &keys.args)?;
    if !setup.run_build()? {
        return Ok(of_program(program, Vec::new()));
    }
    // `bless` leaves a backend unbuilt by giving it no platform.
    let is_wanted =
        |entry: &&BackendEntry| entry.platforms.as_ref().is_none_or(|it| !it.is_empty());
    let sycl = setup.entries.values().filter(is_wanted).any(|it| it.our_kernels() == Some("sycl"));
    let request = Request { sycl, ..setup.choices.build.clone() };
    let engines = setup.shared.once("", || build::engines(&request))?;
    setup.launch.program.clone_from(&engines.program);
    setup.build = engines.program.display().to_string();
    if program.is_on_device()
        && let Some(missing) = attach_device(setup, &engines, program.device)?
    {
        // Whoever asks for the toolchain to be installed means SYCL to run.
        ensure!(!request.provision, "it is not available: {missing}");
        setup.lacks(missing);
    }
    Ok(of_program(program, vec![engines.program]))
}

/// Returns what this machine lacks to run the SYCL kernels, if anything.
fn attach_device(
    setup: &mut Setup<'_>,
    engines: &Engines,
    index: Option<u32>,
) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Device {
        #[serde(rename = "type")]
        kind: String,
    }
    let sycl = match &engines.sycl {
        Ok(sycl) => sycl,
        Err(why) => return Ok(Some(why.clone())),
    };
    setup.build += &format!(", kernels by {}", sycl.identity);
    setup.launch.env.splice(..0, sycl.env.iter().cloned());
    setup.launch.library_path.extend(sycl.library_path.iter().cloned());
    let listing = build::succeed(&setup.launch.clone().arg("devices"))?;
    let devices: Vec<Device> = serde_json::from_str(listing.stdout.verbatim())?;
    let offered =
        index.map_or(&devices[..], |n| devices.get(n as usize..=n as usize).unwrap_or(&[]));
    setup.is_offloaded |= offered.iter().any(|device| device.kind != "cpu");
    Ok(offered.is_empty().then(|| {
        let which = index.map(|index| format!(" {index}")).unwrap_or_default();
        format!("the SYCL runtime has no device{which}; `ulpgate doctor` says what it sees")
    }))
}

impl Engine for Bundled {
    fn traits(&self) -> Traits {
        Traits { is_bundled: true, runs_operations: true, ..self.program.traits() }
    }

    fn check(&self, case: &Case, backend: &str) -> Result<()> {
        let is_known = matches!(case.input, Input::Video(_) | Input::Gguf { .. });
        ensure!(is_known, "backend `{backend}` cannot run this kind of input");
        Ok(())
    }

    fn code(&self, backend: &Backend) -> Option<Code> {
        Some(self.program.code(self.code.clone(), backend))
    }

    fn expand(&self, case: &Case, backends: &[&Backend]) -> Result<Option<Vec<Case>>> {
        if case.input.video().is_some() {
            return Ok(Some(vec![case.with_features(libvmaf::resolve(&case.features, true))]));
        }
        let are_alike = backends.iter().all(|backend| backend.engine.traits().runs_operations);
        ensure!(are_alike, "the bundled engines and another cannot share a GGUF case");
        operations::expand(case.clone()).map(Some)
    }

    fn may_share(&self, case: &Case, features: [&Feature; 2]) -> bool {
        case.input.video().is_none() || libvmaf::may_share_a_log(features)
    }

    fn stage(&self, job: &Job<'_>) -> Result<()> {
        models::stage(job)
    }

    fn launch(&self, job: &Job<'_>) -> Result<Launch> {
        match job.case.input.video() {
            Some(video) => Ok(self.program.launch(job, video)),
            None => gguf::launch(job, &self.program),
        }
    }

    fn read(&self, job: &Job<'_>, finished: &Finished) -> Result<Vec<Output>> {
        match job.case.input.video() {
            Some(_) => log::read(&self.program, job, finished),
            None => gguf::read(job, &self.program),
        }
    }

    fn was_declined(&self, finished: &Finished) -> bool {
        finished.exit.code() == Some(DECLINED)
    }

    fn exact(&self, job: &Job<'_>) -> Result<Option<Exact>> {
        if job.case.input.video().is_some() { Ok(None) } else { gguf::exact(job) }
    }
}
