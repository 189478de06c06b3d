//! Hands models to a program that splits `--model` at every `:` and `=`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::case::{Feature, MODEL_FAMILY, VmafModel};
use crate::engine::backend::Job;
use crate::files::write_bytes;

pub fn has_a_model(job: &Job<'_>) -> bool {
    job.features.iter().any(|feature| feature.model.is_some())
}

fn shares_a_log(job: &Job<'_>) -> bool {
    job.features.iter().filter(|feature| feature.model.is_some()).count() > 1
}

/// The key in the log of the score of a job's model.
pub fn score_key(job: &Job<'_>, index: usize) -> String {
    let chosen = job.features[index].model.as_ref().and_then(VmafModel::chosen_key);
    match shares_a_log(job) {
        true => format!("model{index}"),
        false => chosen.unwrap_or(MODEL_FAMILY).into(),
    }
}

/// The value of `--model` for one of a job's features, if it is a model.
pub fn flag(job: &Job<'_>, index: usize) -> Option<String> {
    let feature = job.features.get(index)?;
    let model = feature.model.as_ref()?;
    let flag = match place_of(feature, job) {
        Place::AsNamed => model.flag(),
        _ if runs_in_its_folder(job) => model.at(&copy_name(index)).flag(),
        Place::Relative(path) => model.at(&path).flag(),
        Place::Copied => model.at(&job.folder.join(copy_name(index))).flag(),
    };
    Some(if shares_a_log(job) { format!("{flag}:name={}", score_key(job, index)) } else { flag })
}

/// Copies the models whose own paths would split.
pub fn stage(job: &Job<'_>) -> Result<()> {
    for (index, feature) in job.features.iter().enumerate() {
        if let Some(file) = awkward_file(feature) {
            write_bytes(&job.folder.join(copy_name(index)), std::fs::read(file)?)?;
        }
    }
    Ok(())
}

/// The last resort, when even a copy's path would split.
pub fn runs_in_its_folder(job: &Job<'_>) -> bool {
    would_split(job.folder) && job.features.iter().any(|it| place_of(it, job) == Place::Copied)
}

#[derive(PartialEq)]
enum Place {
    AsNamed,
    /// From the program's working folder, which leaves out a Windows drive.
    Relative(PathBuf),
    /// Into the job's folder.
    Copied,
}

fn place_of(feature: &Feature, job: &Job<'_>) -> Place {
    let Some(file) = awkward_file(feature) else { return Place::AsNamed };
    let cwd = job.backend.launch.cwd.as_deref().unwrap_or(Path::new("."));
    let [file, cwd] = [file, cwd].map(|path| dunce::canonicalize(path).ok());
    let relative = file.zip(cwd).and_then(|(file, cwd)| pathdiff::diff_paths(file, cwd));
    relative.filter(|path| !would_split(path)).map_or(Place::Copied, Place::Relative)
}

fn awkward_file(feature: &Feature) -> Option<&Path> {
    feature.model.as_ref()?.file().filter(|file| would_split(file))
}

fn would_split(path: &Path) -> bool {
    path.to_string_lossy().contains([':', '='])
}

fn copy_name(index: usize) -> PathBuf {
    format!("model{index}.json").into()
}
