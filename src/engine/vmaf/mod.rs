//! Programs with libvmaf's command line: Netflix's `vmaf`, the fork's, and `ulpgate-engine`.

mod features;

use std::time::Duration;

use anyhow::{Result, ensure};

pub use self::features::{claims, may_share_a_log, resolve};
use super::{Job, WrongBackend};
use crate::case::{Feature, Video};
use crate::formats::output::Output;
use crate::formats::scores::{self, ScoreLog};
use crate::process::{Finished, Launch};

const LOG: &str = "scores.json";
const EVERY_BIT: &str = "4294967295";
/// The bundled engine's exit status for an input that an extractor does not measure.
const DECLINED: i32 = 3;

/// Which flags a program has.
#[derive(Clone, Debug, Default)]
pub struct Dialect {
    pub is_bundled: bool,
    /// It has `--backend`, as the fork does.
    pub selects_backend: bool,
    has_precision: bool,
    has_gpumask: bool,
}

impl Dialect {
    pub const BUNDLED: Self =
        Self { is_bundled: true, selects_backend: true, has_precision: true, has_gpumask: false };

    /// Reads a program's usage. Netflix's has no `--help`, but prints its usage as it fails.
    pub fn of(program: &Launch) -> Result<Self> {
        let finished = program.clone().arg("--help").timeout(Duration::from_secs(20)).run()?;
        let usage = finished.stdout.text + &finished.stderr.text;
        Ok(Self {
            is_bundled: usage.contains("a scalar, a vectorised and a SYCL backend"),
            selects_backend: usage.contains("--backend"),
            has_precision: usage.contains("--precision"),
            has_gpumask: usage.contains("--gpumask"),
        })
    }

    pub fn modes(&self) -> &'static [&'static str] {
        match self {
            Self { is_bundled: true, .. } => &["scalar", "cpu", "sycl"],
            Self { selects_backend: true, .. } => {
                &["scalar", "cpu", "sycl", "cuda", "hip", "metal", "vulkan"]
            }
            _ => &["scalar", "cpu", "cuda"],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Vmaf {
    pub dialect: Dialect,
    /// One of the dialect's modes.
    pub mode: String,
    /// Which device of that mode; the engine's own choice if none.
    pub device: Option<u32>,
    /// The user's own arguments.
    pub args: Vec<String>,
}

impl Vmaf {
    pub fn is_on_device(&self) -> bool {
        !matches!(&*self.mode, "scalar" | "cpu")
    }

    /// What the engine calls this mode: libvmaf's scalar path is its `cpu` with nothing allowed.
    fn backend(&self) -> &str {
        if self.mode == "scalar" && !self.dialect.is_bundled { "cpu" } else { &self.mode }
    }

    /// The arguments that say where to compute.
    pub fn backend_arguments(&self, threads: Option<usize>) -> Vec<String> {
        let Dialect { is_bundled, selects_backend, has_gpumask, .. } = self.dialect;
        let mut arguments = Vec::new();
        let mut add = |flag: &str, value: &str| {
            if !self.args.iter().any(|own| own == flag) {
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
        if let Some(device) = self.device.filter(|_| selects_backend) {
            let flag =
                if self.mode == "cuda" { "--gpumask" } else { &format!("--{}_device", self.mode) };
            add(flag, &device.to_string());
        }
        if let Some(threads) = threads {
            add("--threads", &threads.to_string());
        }
        arguments.extend(self.args.iter().cloned());
        arguments
    }

    pub(super) fn launch(&self, job: &Job<'_>, video: &Video) -> Launch {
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
        let models = job.features.iter().filter(|feature| feature.model.is_some()).count();
        for feature in job.features.iter().chain(&self.witness(job)) {
            launch = match feature.model.as_ref().map(|model| model.flag()) {
                Some(flag) if models == 1 => launch.args(["--model", &flag]),
                Some(flag) => {
                    let key = features::key_of_model(feature);
                    launch.args(["--model", &format!("{flag}:name={key}")])
                }
                None => launch.args(["--feature", &self.spell(feature)]),
            };
        }
        if models == 0 {
            launch = launch.arg("--no_prediction");
        }
        if self.dialect.has_precision {
            launch = launch.args(["--precision", "max"]);
        }
        launch = launch.args(self.backend_arguments(job.threads));
        launch.args(["--json", "--output"]).arg(job.folder.join(LOG))
    }

    /// A model cannot name twins, and libvmaf built for no device scores it on the CPU without a
    /// word. One twin beside it makes such a build fail.
    fn witness(&self, job: &Job<'_>) -> Option<Feature> {
        let only_models = job.features.iter().all(|feature| feature.model.is_some());
        let family = if self.dialect.selects_backend { "psnr" } else { "motion" };
        (only_models && self.is_on_device() && !self.dialect.is_bundled)
            .then(|| Feature::named(family))
    }

    fn spell(&self, feature: &Feature) -> String {
        let name = match self.is_on_device() {
            true => features::twin(&feature.family, &self.mode),
            false => feature.family.clone(),
        };
        let is_fork = self.dialect.selects_backend && !self.dialect.is_bundled;
        match &*feature.options {
            // The fork's `motion` and its twins differ in their default for this.
            "" if is_fork && feature.family == "motion" => format!("{name}=debug=false"),
            "" => name,
            options => format!("{name}={options}"),
        }
    }

    pub(super) fn read(&self, job: &Job<'_>, finished: &Finished) -> Result<Vec<Output>> {
        let printed = || finished.stderr.text.lines().chain(finished.stdout.text.lines());
        if let Some(line) = printed().find(|line| self.is_on_device() && line.contains("using CPU"))
        {
            return Err(WrongBackend(format!("it fell back: {}", line.trim())).into());
        }
        let path = job.folder.join(LOG);
        ensure!(path.exists(), "it exited with 0 but wrote no output");
        let mut log = scores::read(&path)?;
        self.check_backends(&log)?;
        job.check_frames(&log)?;
        if log.device.is_none() && self.is_on_device() {
            log.device =
                printed().find_map(|line| Some(line.split_once("using device:")?.1.trim().into()));
        }
        let mut whole = Output::of_log(log);
        if let Some(witness) = self.witness(job).filter(|witness| witness.family == "psnr") {
            whole.series.retain(|metric, _| !claims(&witness, metric));
        }
        let mut outputs = job.share_out(whole);
        for (feature, output) in
            job.features.iter().zip(&mut outputs).filter(|(f, _)| f.model.is_some())
        {
            // A model's score has one name, whatever else ran beside it.
            if let Some(score) = output.series.shift_remove(&features::key_of_model(feature)) {
                output.series.insert(feature.family.clone(), score);
            }
            ensure!(
                output.series.contains_key(&feature.family),
                "its log has no score of {}",
                feature.name
            );
        }
        Ok(outputs)
    }

    fn check_backends(&self, log: &ScoreLog) -> Result<(), WrongBackend> {
        let mut ran = log.feature_backends.iter().flatten().peekable();
        if self.dialect.is_bundled && ran.peek().is_none() {
            return Err(WrongBackend("its log does not say where it ran".into()));
        }
        match ran.find(|ran| !ran.backend.eq_ignore_ascii_case(self.backend())) {
            Some(ran) => Err(WrongBackend(format!("{} ran on {}", ran.extractor, ran.backend))),
            None => Ok(()),
        }
    }

    pub(super) fn was_declined(&self, finished: &Finished) -> bool {
        match finished.exit.code() {
            Some(code) if self.dialect.is_bundled => code == DECLINED,
            Some(_) => finished.stderr.text.contains("problem loading feature extractor"),
            None => false,
        }
    }
}
