//! One mode of a program with libvmaf's command line, and the command of a job on it.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::dialect::Dialect;
use super::models::{self, has_a_model};
use crate::case::{Feature, Video};
use crate::engine::backend::{Backend, Code, Job, Traits};
use crate::engine::choices::Flag;
use crate::engine::libvmaf;
use crate::engine::setup::Setup;
use crate::process::Launch;

pub const LOG: &str = "scores.json";
pub const EVERY_BIT: &str = "4294967295";

#[derive(Clone, Debug)]
pub struct Program {
    pub dialect: Dialect,
    /// One of the dialect's modes.
    pub mode: String,
    /// Which device of that mode; the engine's own choice if none.
    pub device: Option<u32>,
    /// The user's own arguments.
    pub args: Vec<String>,
}

impl Program {
    pub fn new(
        setup: &mut Setup<'_>,
        dialect: Dialect,
        mode: &str,
        args: &[String],
    ) -> Result<Self> {
        let is_skipped = setup.skipped.is_some();
        ensure!(
            is_skipped || dialect.modes().contains(&mode),
            "{} has no `{mode}`, only {}",
            setup.build,
            dialect.modes().join(", ")
        );
        let device = setup.choices.devices.get(mode).copied();
        let mut program = Self { dialect, mode: mode.into(), device, args: args.into() };
        if let Some(mask) = setup.choices.cpumask.filter(|_| mode == "cpu") {
            program.args.extend(["--cpumask".into(), mask.to_string()]);
            setup.heeded.insert(Flag::Cpumask);
        }
        let is_open = program.own_value(&program.device_flag()).is_none();
        if is_open && (program.dialect.selects_backend || is_skipped) {
            setup.heeded.insert(Flag::Device(mode.into()));
        }
        Ok(program)
    }

    /// `files` are what computes.
    pub fn code(&self, files: Vec<PathBuf>, backend: &Backend) -> Code {
        let mut arguments = self.arguments(false, backend.threads);
        // Netflix's is told of a device only by the names of its twins.
        arguments.extend(self.is_on_device().then(|| format!("--mode={}", self.mode)));
        Code { files, arguments, reading: Vec::new() }
    }

    fn device_flag(&self) -> String {
        if self.mode == "cuda" { "--gpumask".into() } else { format!("--{}_device", self.mode) }
    }

    pub fn traits(&self) -> Traits {
        Traits {
            has_features: true,
            is_on_device: self.is_on_device(),
            scores_every_frame: self.own_value("--subsample").is_none(),
            // The user's own arguments may be relative to the folder that it runs in.
            is_movable: self.args.is_empty(),
            ..Traits::default()
        }
    }

    pub fn is_on_device(&self) -> bool {
        !matches!(&*self.mode, "scalar" | "cpu")
    }

    /// What the engine calls this mode: libvmaf's scalar path is its `cpu` with nothing allowed.
    pub fn backend(&self) -> &str {
        if self.mode == "scalar" && !self.dialect.is_bundled { "cpu" } else { &self.mode }
    }

    /// The value that the user's own arguments give a flag.
    pub fn own_value(&self, flag: &str) -> Option<&str> {
        let next = self.args.iter().skip(1).map(String::as_str).chain([""]);
        let value = |(own, next)| match str::strip_prefix(own, flag)? {
            "" => Some(next),
            rest => rest.strip_prefix('='),
        };
        self.args.iter().map(String::as_str).zip(next).filter_map(value).last()
    }

    /// The arguments that say where to compute.
    pub fn backend_arguments(&self, job: &Job<'_>) -> Vec<String> {
        self.arguments(has_a_model(job), job.threads)
    }

    pub fn arguments(&self, has_a_model: bool, threads: Option<usize>) -> Vec<String> {
        let Dialect { is_bundled, selects_backend, has_gpumask, .. } = self.dialect;
        let mut arguments = Vec::new();
        let mut add = |flag: &str, value: &str| {
            if self.own_value(flag).is_none() {
                arguments.extend([flag.to_owned(), value.into()]);
            }
        };
        if selects_backend {
            add("--backend", self.backend());
        } else if has_gpumask && !self.is_on_device() {
            // A CUDA build of Netflix's takes the GPU unless told not to.
            add("--gpumask", EVERY_BIT);
        }
        if self.mode == "scalar" && !is_bundled {
            add("--cpumask", EVERY_BIT);
        }
        match self.device.filter(|_| selects_backend) {
            // Any bit of the mask keeps a model's features on the CPU.
            Some(_) if self.mode == "cuda" && has_a_model => add("--gpumask", "0"),
            Some(device) => add(&self.device_flag(), &device.to_string()),
            None => {}
        }
        if let Some(threads) = threads {
            add("--threads", &threads.to_string());
        }
        arguments.extend(self.args.iter().cloned());
        arguments
    }

    pub fn launch(&self, job: &Job<'_>, video: &Video) -> Launch {
        let mut launch = job.backend.launch.clone();
        launch = launch.arg("--reference").arg(&video.reference);
        launch = launch.arg("--distorted").arg(&video.distorted);
        let frame = video.geometry;
        if video.is_raw {
            launch = launch
                .args(["--width", &frame.width.to_string(), "--height", &frame.height.to_string()])
                .args(["--pixel_format", &frame.chroma.to_string()])
                .args(["--bitdepth", &frame.bit_depth.to_string()]);
        }
        if video.is_limited {
            launch = launch.args(["--frame_cnt", &video.frames.to_string()]);
        }
        for (index, feature) in job.features.iter().chain(&self.witness(job)).enumerate() {
            launch = match models::flag(job, index) {
                Some(flag) => launch.args(["--model", &flag]),
                None => launch.args(["--feature", &self.spell(feature)]),
            };
        }
        if models::runs_in_its_folder(job) {
            launch = launch.cwd(job.folder);
        }
        if !has_a_model(job) {
            launch = launch.arg("--no_prediction");
        }
        if self.dialect.has_precision {
            launch = launch.args(["--precision", "max"]);
        }
        launch = launch.args(self.backend_arguments(job));
        launch.args(["--json", "--output"]).arg(job.folder.join(LOG))
    }

    /// A model cannot name twins, and libvmaf built for no device scores it on the CPU without a
    /// word. One twin beside it makes such a build fail.
    pub fn witness(&self, job: &Job<'_>) -> Option<Feature> {
        let family = if self.dialect.selects_backend { "psnr" } else { "motion" };
        (has_a_model(job) && self.is_on_device() && !self.dialect.is_bundled)
            .then(|| Feature::named(family))
    }

    pub fn spell(&self, feature: &Feature) -> String {
        let name = match self.is_on_device() {
            true => libvmaf::twin(&feature.family, &self.mode),
            false => feature.family.clone(),
        };
        match &*feature.options {
            // The fork's `motion` and its twins differ in their default for this.
            "" if self.dialect.is_fork() && feature.family == "motion" => {
                format!("{name}=debug=false")
            }
            "" => name,
            options => format!("{name}={options}"),
        }
    }
}
