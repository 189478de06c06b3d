//! A user's libvmaf: Netflix's `vmaf`, or the fork's.

pub(super) mod dialect;
pub mod flags;
mod keys;
pub(super) mod log;
pub(super) mod models;
mod options;
mod probes;
pub(super) mod program;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use ulpgate_formats::output::Output;
use ulpgate_formats::video::Storage;

use self::dialect::{Dialect, NO_SUCH_EXTRACTOR};
pub use self::keys::Keys;
use self::options::Options;
use self::program::Program;
use super::backend::{Backend, Code, Engine, Job, Traits, WrongBackend};
use super::setup::Setup;
use super::{Kind, libvmaf};
use crate::case::{Case, Feature};
use crate::process::{Finished, Launch};

#[derive(Debug)]
struct Vmaf {
    program: Program,
    launch: Launch,
    /// Whether it is `cpu`, and meets `scalar` of a build in which the two cannot differ.
    lacks_vector_code: bool,
    /// The libvmaf that it loads, or else the program that has one inside it.
    code: Vec<PathBuf>,
    options: Options,
    device: Option<String>,
    reads_odd_sizes: OnceLock<bool>,
    /// Shared by the modes of one build.
    absent_extractors: Arc<OnceLock<Vec<&'static str>>>,
    /// Where names may differ between the sides, only a log of its own shows whose a metric is.
    runs_features_singly: bool,
}

pub(super) fn prepare(keys: &Keys, setup: &mut Setup<'_>) -> Result<Arc<dyn Engine>> {
    let is_there = setup.install(&keys.vmaf)?;
    setup.keep_device_code()?;
    let (launch, mode) = (setup.launch.clone(), keys.mode(setup.name));
    let dialect = match is_there {
        true => setup.shared.once(&setup.build, || Dialect::of(&launch))?,
        false => Dialect::default(),
    };
    let mut program = Program::new(setup, dialect, mode, &keys.args)?;
    program.device = program.device.or(keys.usual_device(mode));
    setup.is_offloaded |= program.is_on_device();
    let build = launch.digest();
    let code = match is_there {
        true => setup.shared.once(&build, || Ok(probes::libvmaf_of(&launch)))?,
        false => Vec::new(),
    };
    if program.dialect.is_bundled {
        return Ok(super::bundled::of_program(program, code));
    }
    let others = setup.entries.iter().filter_map(|(name, entry)| match &entry.kind {
        Some(Kind::Vmaf(other)) => Some((other.mode(name), other, entry)),
        _ => None,
    });
    let meets_scalar = others.clone().any(|(mode, other, entry)| {
        let is_alike =
            entry.library_path == setup.entry.library_path && entry.env == setup.entry.env;
        mode == "scalar" && other.vmaf == keys.vmaf && is_alike
    });
    let meets_another_program = others.clone().any(|(_, other, _)| other.vmaf != keys.vmaf);
    Ok(Arc::new(Vmaf {
        lacks_vector_code: mode == "cpu" && meets_scalar && probes::lacks_vector_code(&code),
        device: (mode == "cuda" && is_there).then(|| probes::cuda_device(&launch)).flatten(),
        reads_odd_sizes: OnceLock::new(),
        absent_extractors: setup.shared.once(&build, || Ok(Arc::default()))?,
        runs_features_singly: meets_another_program || setup.choices.renames_metrics,
        options: Options::default(),
        code,
        program,
        launch,
    }))
}

impl Engine for Vmaf {
    fn traits(&self) -> Traits {
        Traits { needs_chroma: true, ..self.program.traits() }
    }

    fn check(&self, case: &Case, backend: &str) -> Result<()> {
        ensure!(case.input.video().is_some(), "backend `{backend}` cannot run this kind of input");
        Ok(())
    }

    fn code(&self, backend: &Backend) -> Option<Code> {
        Some(self.program.code(self.code.clone(), backend))
    }

    fn expand(&self, case: &Case, _: &[&Backend]) -> Result<Option<Vec<Case>>> {
        Ok(Some(vec![case.with_features(libvmaf::resolve(&case.features, true))]))
    }

    /// A twin that is missing is not counted here, since that is how a kernel goes unregistered.
    fn lacks(&self, feature: &Feature) -> bool {
        let ask = || probes::absent_extractors(&self.launch, &self.program.dialect);
        feature.model.is_none()
            && self.absent_extractors.get_or_init(ask).contains(&&*feature.family)
    }

    /// libvmaf drops a feature that a model brings too, whatever its options or its device.
    fn may_share(&self, _: &Case, features: [&Feature; 2]) -> bool {
        !self.runs_features_singly
            && features.iter().all(|feature| feature.model.is_none())
            && libvmaf::may_share_a_log(features)
    }

    fn would_misread(&self, case: &Case) -> Option<String> {
        let has_header = |file: &Path| Storage::of(file).is_ok_and(|found| found == Storage::Y4m);
        if case.input.video()?.is_raw && case.input.files().into_iter().any(has_header) {
            let why = "would read a Y4M clip beside a raw one as raw too; give it two of a kind";
            return Some(why.into());
        }
        let frame = case.geometry().filter(|frame| frame.has_an_odd_subsampled_side())?;
        let is_sound = self.program.dialect.selects_backend
            || *self.reads_odd_sizes.get_or_init(|| probes::reads_odd_sizes(&self.launch));
        (!is_sound).then(|| {
            format!(
                "rounds odd chroma sizes down, and so would read {frame} misaligned; \
                 crop the clips to even sides, or use 4:4:4"
            )
        })
    }

    fn stage(&self, job: &Job<'_>) -> Result<()> {
        models::stage(job)
    }

    fn launch(&self, job: &Job<'_>) -> Result<Launch> {
        Ok(self.program.launch(job, job.case.input.video().context("the case has no clips")?))
    }

    fn read(&self, job: &Job<'_>, finished: &Finished) -> Result<Vec<Output>> {
        if self.lacks_vector_code {
            let why = "this libvmaf was built without vector code, so `cpu` is `scalar` again; \
                       build it with nasm and -Denable_asm=true";
            return Err(WrongBackend(why.into()).into());
        }
        job.features.iter().try_for_each(|feature| self.options.check(self, feature))?;
        let mut outputs = log::read(&self.program, job, finished)?;
        for output in &mut outputs {
            // A twin that is named runs on its device or fails, even if it does not say which.
            let is_proven = self.program.is_on_device() && output.doubt.is_none();
            let unnamed = is_proven.then(|| self.program.mode.clone());
            output.device = output.device.take().or(self.device.clone()).or(unnamed);
        }
        Ok(outputs)
    }

    fn was_declined(&self, finished: &Finished) -> bool {
        finished.exit.code().is_some() && finished.stderr.text.contains(NO_SUCH_EXTRACTOR)
    }
}
