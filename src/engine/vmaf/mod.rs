//! A user's libvmaf: Netflix's `vmaf`, or the fork's.

pub(super) mod dialect;
pub(super) mod log;
pub(super) mod models;
pub(super) mod probes;
pub(super) mod program;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use ulpgate_formats::output::Output;
use ulpgate_formats::video::Storage;

use self::dialect::NO_SUCH_EXTRACTOR;
use self::program::{Program, mode_of};
use super::backend::{Backend, Engine, Job, Traits, WrongBackend};
use super::libvmaf;
use super::setup::Setup;
use crate::case::{Case, Feature};
use crate::config::manifest::BackendEntry;
use crate::process::{Finished, Launch};

#[derive(Debug)]
struct Vmaf {
    program: Program,
    launch: Launch,
    /// Where `cpu` meets `scalar` of the same build: whether the two can differ at all.
    has_vector_code: Option<Option<bool>>,
    device: Option<String>,
    reads_odd_sizes: OnceLock<bool>,
    /// Shared by the modes of one build.
    absent_extractors: Arc<OnceLock<Vec<&'static str>>>,
    /// Where names may differ between the sides, only a log of its own shows whose a metric is.
    runs_features_singly: bool,
}

pub fn prepare(setup: &mut Setup<'_>) -> Result<Option<Arc<dyn Engine>>> {
    let Some(path) = &setup.entry.vmaf else { return Ok(None) };
    let (program, launch) = (Program::installed(setup, path)?, setup.launch.clone());
    let is = |mode: &str| program.mode == mode && setup.skipped.is_none();
    let build_of = |it: &BackendEntry| format!("{:?}", (&it.vmaf, &it.library_path, &it.env));
    let build = build_of(setup.entry);
    let meets_scalar = (setup.entries.iter())
        .any(|(name, other)| build_of(other) == build && mode_of(name, other) == "scalar");
    let meets_another_program =
        setup.entries.values().any(|other| other.vmaf.as_ref().is_some_and(|other| other != path));
    Ok(Some(Arc::new(Vmaf {
        has_vector_code: (is("cpu") && meets_scalar).then(|| probes::has_vector_code(&launch)),
        device: is("cuda").then(|| probes::cuda_device(&launch)).flatten(),
        reads_odd_sizes: OnceLock::new(),
        absent_extractors: setup.shared.once(&build, || Ok(Arc::default()))?,
        runs_features_singly: meets_another_program || setup.choices.renames_metrics,
        program,
        launch,
    })))
}

impl Engine for Vmaf {
    fn traits(&self) -> Traits {
        Traits { needs_chroma: true, ..self.program.traits() }
    }

    fn check(&self, case: &Case, backend: &str) -> Result<()> {
        ensure!(case.input.video().is_some(), "backend `{backend}` cannot run this kind of input");
        Ok(())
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
        let doubt = match self.has_vector_code {
            Some(Some(false)) => {
                let why = "this libvmaf was built without vector code, so `cpu` is `scalar` again; \
                           build it with nasm and -Denable_asm=true";
                return Err(WrongBackend(why.into()).into());
            }
            Some(None) => Some(
                "nothing shows that this libvmaf has vector code, without which `cpu` is `scalar` \
                 again; to confirm it, name a build that keeps its symbols",
            ),
            _ => None,
        };
        let mut outputs = log::read(&self.program, job, finished)?;
        for output in &mut outputs {
            output.device = output.device.take().or(self.device.clone());
            output.doubt = output.doubt.take().or(doubt.map(Into::into));
        }
        Ok(outputs)
    }

    fn was_declined(&self, finished: &Finished) -> bool {
        finished.exit.code().is_some() && finished.stderr.text.contains(NO_SUCH_EXTRACTOR)
    }
}
