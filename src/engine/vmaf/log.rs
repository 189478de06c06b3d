//! Reads a `vmaf` program's log, and checks what it says of where the program ran.

use anyhow::{Result, ensure};
use ulpgate_formats::output::Output;
use ulpgate_formats::scores::{self, ScoreLog};

use super::dialect::{DEVICE_IS, FELL_BACK};
use super::models::{has_a_model, score_key};
use super::program::{LOG, Program};
use crate::case::MODEL_FAMILY;
use crate::engine::backend::{Job, WrongBackend};
use crate::engine::libvmaf::{claims, share_out};
use crate::process::Finished;

/// One output for each of the job's features.
pub fn read(program: &Program, job: &Job<'_>, finished: &Finished) -> Result<Vec<Output>> {
    let streams = [finished.stderr.verbatim(), finished.stdout.verbatim()];
    let printed =
        || streams.iter().flat_map(|text| text.lines()).filter(|_| program.is_on_device());
    if let Some(line) = printed().find(|line| line.contains(FELL_BACK)) {
        return Err(WrongBackend(format!("it fell back: {}", line.trim())).into());
    }
    let path = job.folder.join(LOG);
    ensure!(path.exists(), "it exited with 0 but wrote no output");
    let log = scores::read(&path)?;
    let doubt = check_backends(program, job, &log)?;
    job.check_frames(&log, &[0])?;
    let mut whole = Output { doubt, ..Output::of_log(log) };
    let announced = || printed().find_map(|line| Some(line.split_once(DEVICE_IS)?.1.trim().into()));
    whole.device = whole.device.or_else(announced);
    if let Some(witness) = program.witness(job).filter(|witness| witness.family == "psnr") {
        whole.series.retain(|metric, _| !claims(&witness, metric));
    }
    let mut of_models = Vec::new();
    for (index, feature) in job.features.iter().enumerate().filter(|(_, f)| f.model.is_some()) {
        let key = score_key(job, index);
        ensure!(whole.series.contains_key(&key), "its log has no score of {}", feature.name);
        // A bootstrap model adds keys such as `_bagging`. All have one name, whatever ran beside.
        let is_own = |name: &String, _: &mut _| {
            name.strip_prefix(&key).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
        };
        let own = whole.series.extract_if(.., is_own);
        let renamed = |(name, series): (String, _)| (name.replacen(&key, MODEL_FAMILY, 1), series);
        of_models.push((index, own.map(renamed).collect::<Vec<_>>()));
    }
    let mut outputs = share_out(job.features, &whole);
    of_models.into_iter().for_each(|(index, scores)| outputs[index].series.extend(scores));
    Ok(outputs)
}

/// Returns what the log leaves in doubt.
fn check_backends(
    program: &Program,
    job: &Job<'_>,
    log: &ScoreLog,
) -> Result<Option<String>, WrongBackend> {
    let mut ran = log.feature_backends.iter().flatten().peekable();
    if ran.peek().is_some() {
        return match ran.find(|ran| !ran.backend.eq_ignore_ascii_case(program.backend())) {
            Some(ran) => Err(WrongBackend(format!("{} ran on {}", ran.extractor, ran.backend))),
            None => Ok(None),
        };
    }
    if program.dialect.is_bundled {
        return Err(WrongBackend("its log does not say where it ran".into()));
    }
    // A twin that is named runs or fails. A model's features are chosen for it.
    if !program.is_on_device() || !has_a_model(job) {
        return Ok(None);
    }
    if let Some(mask) = program.own_value("--gpumask").filter(|&mask| mask != "0") {
        return Err(WrongBackend(format!("`--gpumask {mask}` keeps a model on the CPU")));
    }
    let doubt = "its log does not say where a model's features ran, and one with no twin runs on \
                 the CPU; to confirm it, gate those features by name too, or use a build that \
                 writes `feature_backends`";
    // Netflix's refuses such a model.
    Ok(program.dialect.is_fork().then(|| doubt.into()))
}
