//! `ulpgate-engine`: a `vmaf` for clips, and the GGUF operations for tensors.

mod gguf;
mod operations;

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Deserialize;
use ulpgate_formats::output::{Exact, Output};

use super::backend::{Backend, Engine, Job, Traits};
use super::libvmaf;
use super::setup::Setup;
use super::vmaf::dialect::Dialect;
use super::vmaf::program::Program;
use super::vmaf::{log, models};
use crate::build::{self, Engines, Request};
use crate::case::{Case, Feature, Input};
use crate::process::{Finished, Launch};

/// The engine's exit status for an input that an extractor does not measure.
const DECLINED: i32 = 3;

#[derive(Debug)]
struct Bundled(Program);

pub fn prepare(setup: &mut Setup<'_>) -> Result<Option<Arc<dyn Engine>>> {
    let program = match (&setup.entry.bundled, &setup.entry.vmaf) {
        (Some(_), _) => built(setup)?,
        // The user may name our engine as their `vmaf`.
        (_, Some(path)) => Program::installed(setup, path)?,
        _ => return Ok(None),
    };
    Ok(program.dialect.is_bundled.then(|| Arc::new(Bundled(program)) as _))
}

fn built(setup: &mut Setup<'_>) -> Result<Program> {
    if !setup.run_build()? {
        return Program::new(setup, Dialect::BUNDLED);
    }
    let sycl = setup.entries.values().any(|entry| entry.bundled.as_deref() == Some("sycl"));
    let request = Request { sycl, ..setup.choices.build.clone() };
    let engines = setup.shared.once("", || build::engines(&request))?;
    setup.launch.program.clone_from(&engines.program);
    setup.build = engines.program.display().to_string();
    let program = Program::new(setup, Dialect::BUNDLED)?;
    if program.is_on_device()
        && let Some(missing) = attach_device(setup, &engines, program.device)?
    {
        // Whoever asks for the toolchain to be installed means SYCL to run.
        ensure!(!request.provision, "it is not available: {missing}");
        setup.lacks(missing);
    }
    Ok(program)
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
        Traits { is_bundled: true, ..self.0.traits() }
    }

    fn check(&self, case: &Case, backend: &str) -> Result<()> {
        let is_known = matches!(case.input, Input::Video(_) | Input::Gguf { .. });
        ensure!(is_known, "backend `{backend}` cannot run this kind of input");
        Ok(())
    }

    fn expand(&self, case: &Case, backends: &[&Backend]) -> Result<Option<Vec<Case>>> {
        if case.input.video().is_some() {
            return Ok(Some(vec![case.with_features(libvmaf::resolve(&case.features, true))]));
        }
        let all_bundled = backends.iter().all(|backend| backend.engine.traits().is_bundled);
        ensure!(all_bundled, "the bundled engines and another cannot share a GGUF case");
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
            Some(video) => Ok(self.0.launch(job, video)),
            None => gguf::launch(job, &self.0),
        }
    }

    fn read(&self, job: &Job<'_>, finished: &Finished) -> Result<Vec<Output>> {
        match job.case.input.video() {
            Some(_) => log::read(&self.0, job, finished),
            None => gguf::read(job, &self.0),
        }
    }

    fn was_declined(&self, finished: &Finished) -> bool {
        finished.exit.code() == Some(DECLINED)
    }

    fn exact(&self, job: &Job<'_>) -> Result<Option<Exact>> {
        if job.case.input.video().is_some() { Ok(None) } else { gguf::exact(job) }
    }
}
