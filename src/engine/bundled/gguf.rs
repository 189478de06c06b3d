//! The bundled engine's GGUF operations.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use ulpgate_formats::gguf::Model;
use ulpgate_formats::gguf::index::{self, Index};
use ulpgate_formats::gguf::operation::Operation;
use ulpgate_formats::output::{Exact, Output, Sum};
use ulpgate_formats::tensor::{self, Tensor};
use ulpgate_judge::{UlpWidth, roundoff};

use super::operations::spelled;
use crate::case::{Feature, Input};
use crate::engine::backend::{Job, WrongBackend};
use crate::engine::vmaf::program::Program;
use crate::process::Launch;

pub fn launch(job: &Job<'_>, engine: &Program) -> Result<Launch> {
    if has_no_work(job) {
        // Given no tensor, the engine would take them all.
        return Ok(job.backend.launch.clone().arg("--version"));
    }
    Ok(command(job, "run")?.args(engine.backend_arguments(job)))
}

/// One output for each of the job's features, after checking which backend ran.
pub fn read(job: &Job<'_>, engine: &Program) -> Result<Vec<Output>> {
    if has_no_work(job) {
        return Ok(vec![Output::default(); job.features.len()]);
    }
    let (index, model) = (Index::read(job.folder)?, Model::open(model_path(job)?)?);
    if index.backend != engine.mode {
        return Err(WrongBackend(format!("it reports `{}`", index.backend)).into());
    }
    let output = |feature| {
        let arrays = arrays(job, &model, &index, feature, |listed| Some(&listed.file))?;
        Ok(Output { device: Some(index.device.clone()), ..Output::of_tensors(arrays) })
    };
    job.features.iter().map(output).collect()
}

/// Runs the f64 reference for the job's one feature, into the job's folder.
pub fn exact(job: &Job<'_>) -> Result<Option<Exact>> {
    let finished = command(job, "reference")?.run()?;
    let said = finished.stderr.text.trim();
    ensure!(finished.exit.success(), "the f64 reference {}: {said}", finished.exit);
    let (index, model) = (Index::read(job.folder)?, Model::open(model_path(job)?)?);
    let read = |file| arrays(job, &model, &index, &job.features[0], file).map(Output::of_tensors);
    let (values, bounds) = (read(|at| Some(&at.file))?, read(|at| at.bound.as_ref())?);
    let feature = &job.features[0];
    let lengths = feature
        .tensors
        .iter()
        .filter_map(|name| model.tensor(name).ok()?.dimensions.first().copied());
    // The shortest rows may use most of their bound.
    let terms = lengths.min().filter(|_| feature.family == "matvec");
    let sum = terms.map(|terms| Sum { terms, roundoff: roundoff(UlpWidth::F32) });
    Ok(Some(Exact { values, bounds, scale: 1.0, sum }))
}

/// A feature that found no tensor has an empty output, which the gate takes for an error.
fn has_no_work(job: &Job<'_>) -> bool {
    job.features.iter().all(|feature| feature.tensors.is_empty())
}

fn model_path<'a>(job: &Job<'a>) -> Result<&'a Path> {
    let Input::Gguf { path, .. } = &job.case.input else { bail!("the case is no GGUF file") };
    Ok(path)
}

fn command(job: &Job<'_>, verb: &str) -> Result<Launch> {
    let features = job.features.iter().filter(|feature| !feature.tensors.is_empty());
    let operations: IndexSet<_> = features.clone().map(spelled).collect();
    let tensors: IndexSet<_> = features.flat_map(|feature| &feature.tensors).collect();
    Ok((job.backend.launch.clone().args(["gguf", verb, "--file"]).arg(model_path(job)?))
        .args(operations.iter().map(|operation| format!("--feature={operation}")))
        .args(tensors.iter().map(|tensor| format!("--tensor={tensor}")))
        .arg("--output")
        .arg(job.folder))
}

/// Every array that the feature owes, in the shape that the model implies. So two backends that
/// leave out the same one do not agree.
fn arrays(
    job: &Job<'_>,
    model: &Model,
    index: &Index,
    feature: &Feature,
    file: fn(&index::Output) -> Option<&String>,
) -> Result<Vec<Tensor>> {
    let spelled = spelled(feature);
    let own = index.outputs.iter().filter(|listed| listed.feature == spelled);
    let files: HashMap<_, _> = own.map(|at| ((&*at.tensor, &*at.part), file(at))).collect();
    let (operation, mut arrays) = (spelled.parse::<Operation>()?, Vec::new());
    for tensor in &feature.tensors {
        for part in operation.parts(model, model.tensor(tensor)?)? {
            let name = match part.name {
                "" => tensor.clone(),
                part => format!("{tensor}/{part}"),
            };
            let file = files.get(&(tensor.as_str(), part.name)).copied().flatten();
            let file = file.with_context(|| format!("its index has no {spelled} of {name}"))?;
            let found = tensor::open(&job.folder.join(file))?.pop();
            let mut array = found.with_context(|| format!("{file} holds no array"))?;
            let (found, owed) = (&array.shape, &part.shape);
            ensure!(found == owed, "{spelled} of {name} has the shape {found:?}, not {owed:?}");
            array.name = name;
            arrays.push(array);
        }
    }
    Ok(arrays)
}
