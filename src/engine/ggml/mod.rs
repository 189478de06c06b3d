//! A device of a user's llama.cpp. Its feature is the logits of one way to run a model, and on the
//! way it checks every node of the graph.

pub mod doctor;
pub mod flags;
pub mod keys;
mod logits;
mod nodes;
mod probe;
mod scenarios;
mod wording;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ulpgate_formats::gguf::Model;
use ulpgate_formats::output::{Output, Series};
use ulpgate_formats::tensor;
use ulpgate_ggml::findings::{Files, Findings};
use ulpgate_ggml::scenario::{FAMILY, Scenario};
use ulpgate_ggml::{Device, DeviceKind};

use self::keys::Keys;
use self::probe::Probe;
pub use self::probe::devices;
use super::backend::{Backend, Code, Engine, Inspection, Job, Traits};
use super::choices::Flag;
use super::setup::Setup;
use crate::case::{Case, Feature, Input};
use crate::config::did_you_mean;
use crate::config::tolerances::Rule;
use crate::process::{Finished, Launch};
use crate::report::Cell;

/// For models up to this size, starting a GPU's driver takes longer than the work, and several
/// processes fit into any GPU's memory.
const SMALL_MODEL: u64 = 256 << 20;
const SMALL_MODELS_AT_ONCE: usize = 6;

#[derive(Debug)]
struct Ggml {
    prefix: PathBuf,
    /// The manifest, if it gives the backend an `env`.
    env_from: Option<PathBuf>,
    /// The ops that may run on another device.
    may_fall_back: Vec<String>,
    /// `None` where the backend is skipped.
    found: Option<Found>,
}

#[derive(Debug)]
struct Found {
    probe: Probe,
    version: String,
    device: Device,
}

pub fn prepare(keys: &Keys, setup: &mut Setup<'_>) -> Result<Arc<dyn Engine>> {
    setup.heeded.extend([Flag::AllowFallback, Flag::Engines]);
    let prefix = setup.manifest.folder.join(&keys.ggml);
    let device = keys.mode.as_deref().unwrap_or(setup.name);
    let found = if setup.run_build()? { find(setup, &prefix, device)? } else { None };
    let may_fall_back = [&keys.allow_fallback[..], &setup.choices.allow_fallback].concat();
    let env_from = (!setup.entry.env.is_empty()).then(|| setup.manifest.file.clone());
    Ok(Arc::new(Ggml { prefix, env_from, may_fall_back, found }))
}

fn find(setup: &mut Setup<'_>, prefix: &Path, wanted: &str) -> Result<Option<Found>> {
    if !prefix.exists() {
        setup.lacks(format!("there is no folder {}", prefix.display()));
        return Ok(None);
    }
    let (key, request) = (prefix.display().to_string(), &setup.choices.build);
    let probe = setup.shared.once(&key, || Probe::build(prefix, request))?;
    probe.attach(&mut setup.launch);
    setup.build = format!("llama.cpp at {key}");
    let launch = &setup.launch;
    let listed = setup.shared.once(&launch.digest(), || probe.devices(launch))?;
    let Some(device) = listed.devices.iter().find(|it| it.name.eq_ignore_ascii_case(wanted)) else {
        let names = || listed.devices.iter().map(|device| &*device.name);
        let (all, hint) = (names().collect::<Vec<_>>().join(", "), did_you_mean(wanted, names()));
        setup.lacks(format!("{key} has no device `{wanted}`, only {all}{hint}"));
        return Ok(None);
    };
    setup.is_offloaded |= device.kind == DeviceKind::Gpu;
    probe.check_loaded(device, &setup.launch)?;
    Ok(Some(Found { probe, version: listed.version, device: device.clone() }))
}

impl Ggml {
    fn found(&self) -> Result<&Found> {
        self.found.as_ref().context("the backend is not on this machine")
    }

    fn command(&self, job: &Job<'_>, verb: &str) -> Result<Launch> {
        let Found { probe, device, .. } = self.found()?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = job.threads.unwrap_or(cores.div_ceil(self.jobs_at_once(job.case, cores)));
        let mut launch = (job.backend.launch.clone().args(probe.arguments()))
            .args([verb, "--device", &device.name, "--file"])
            .arg(model_of(job.case)?)
            .args(["--threads", &threads.to_string(), "--output"])
            .arg(job.folder)
            .args(job.case.prompt.as_ref().map(|prompt| prompt.flag()))
            .args(job.features.iter().map(|feature| format!("--way={}", feature.options)));
        // The limit is for each way, though one process runs them all.
        launch.timeout =
            launch.timeout.map(|limit| limit.saturating_mul(job.features.len() as u32));
        Ok(launch)
    }

    fn output(&self, folder: &Path, feature: &Feature) -> Result<Output> {
        let (Found { version, device, .. }, files) = (self.found()?, files_of(folder, feature)?);
        let findings = Findings::read(&files)?;
        if findings.left_out.is_some() {
            return Ok(Output { declined: findings.left_out, ..Output::default() });
        }
        // Whoever only records the logits must not take another device's for this one's.
        nodes::check_something_ran(&findings, device)?;
        let output =
            if feature.is_unpaired { Output::default() } else { read_logits(&files, &findings)? };
        let arithmetic = nodes::arithmetic(&findings, device);
        let (device, version) = (Some(device.description.clone()), Some(format!("ggml {version}")));
        Ok(Output { device, version, arithmetic, ..output })
    }
}

fn model_of(case: &Case) -> Result<&Path> {
    let Input::Gguf { path, .. } = &case.input else { bail!("the case is no GGUF file") };
    Ok(path)
}

fn files_of(folder: &Path, feature: &Feature) -> Result<Files> {
    Ok(Files::of(folder, &feature.options.parse::<Scenario>()?))
}

fn read_logits(files: &Files, findings: &Findings) -> Result<Output> {
    let mut logits = tensor::open(&files.logits())?.pop().context("there are no logits")?;
    logits.name = if findings.are_embeddings { scenarios::EMBEDDINGS } else { FAMILY }.into();
    Ok(Output::of_tensors([logits]))
}

impl Engine for Ggml {
    fn traits(&self) -> Traits {
        let is_on_device = self.found.as_ref().is_some_and(|it| it.device.kind == DeviceKind::Gpu);
        let traits = Traits { has_features: true, is_movable: true, ..Traits::default() };
        Traits { is_on_device, runs_models: true, ..traits }
    }

    fn code(&self, backend: &Backend) -> Option<Code> {
        let device = &self.found.as_ref()?.device;
        let threads = backend.threads.map(|count| format!("--threads={count}"));
        Some(Code {
            files: device.libraries.iter().map(Into::into).collect(),
            arguments: [format!("--device={}", device.name)].into_iter().chain(threads).collect(),
            ..Code::default()
        })
        .filter(|code| !code.files.is_empty())
    }

    fn check(&self, case: &Case, backend: &str) -> Result<()> {
        let Input::Gguf { tensors, .. } = &case.input else {
            bail!("backend `{backend}` is a llama.cpp, and runs only GGUF models");
        };
        ensure!(tensors.is_none(), "a llama.cpp runs the whole model, so it takes no `tensors`");
        Ok(())
    }

    fn expand(&self, case: &Case, backends: &[&Backend]) -> Result<Option<Vec<Case>>> {
        let are_alike = backends.iter().all(|backend| backend.engine.traits().runs_models);
        ensure!(are_alike, "a llama.cpp and another kind of engine cannot share a case");
        let has_a_gpu =
            backends.iter().any(|it| it.engine.traits().is_on_device || it.skipped.is_some());
        Ok(Some(vec![case.with_features(scenarios::of(case, model_of(case)?, has_a_gpu)?)]))
    }

    fn may_share(&self, _case: &Case, _features: [&Feature; 2]) -> bool {
        true
    }

    fn jobs_at_once(&self, case: &Case, cores: usize) -> usize {
        let size = |model: Model| model.tensors().filter_map(|it| it.bytes()).sum::<u64>();
        let is_small = model_of(case).and_then(Model::open).is_ok_and(|it| size(it) <= SMALL_MODEL);
        if is_small { (cores / 2).clamp(1, SMALL_MODELS_AT_ONCE) } else { 1 }
    }

    fn launch(&self, job: &Job<'_>) -> Result<Launch> {
        self.command(job, if job.features[0].is_unpaired { "replay" } else { "run" })
    }

    fn read(&self, job: &Job<'_>, _finished: &Finished) -> Result<Vec<Output>> {
        job.features.iter().map(|feature| self.output(job.folder, feature)).collect()
    }

    fn limits(&self) -> Vec<Rule> {
        scenarios::limits()
    }

    fn inspect(&self, inspection: &Inspection<'_>) -> Result<Vec<Cell>> {
        nodes::cells(self, inspection)
    }

    fn settle(&self, job: &Job<'_>, toward: &Output) -> Result<Option<(Output, String)>> {
        let Some(Series::Tensor(logits)) = toward.series.values().next() else { return Ok(None) };
        let path = job.folder.join("toward.f32");
        crate::files::write_atomically(&path, |out| logits.write_values(out))?;
        crate::build::succeed(&self.command(job, "settle")?.arg("--toward").arg(path))?;
        let files = files_of(job.folder, &job.features[0])?;
        let findings = Findings::read(&files)?;
        let settled = (read_logits(&files, &findings)?, wording::ties(&findings.ties));
        Ok((!findings.ties.is_empty()).then_some(settled))
    }
}
