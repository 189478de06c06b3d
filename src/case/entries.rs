//! Turns a manifest's entries into cases: wildcards matched, fixtures generated, inputs checked.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use ulpgate_formats::output::Sum;
use ulpgate_formats::video::Stated;
use ulpgate_judge::{UlpWidth, roundoff, summation_bound};

use super::{Case, ExactFiles, Feature, Input, Prompt, Video, sealed};
use crate::case::fixtures::Generated;
use crate::config::Manifest;
use crate::config::manifest::{CaseEntry, ExactEntry};

pub fn of(manifest: &Manifest, extended: bool) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for entry in manifest.cases.iter().filter(|entry| extended || !entry.extended) {
        let of_entry = of_entry(entry, &manifest.folder);
        cases.extend(of_entry.with_context(|| format!("case `{}`", entry.name))?);
    }
    Ok(cases)
}

pub fn of_entry(entry: &CaseEntry, folder: &Path) -> Result<Vec<Case>> {
    let named = entry.features.iter().flatten().map(|name| Ok(Feature::named(name)));
    let models = entry.models.iter().map(|model| Feature::of_model(model, folder));
    let features = named.chain(models).collect::<Result<Vec<_>>>()?;
    let case = |name: String, file: &Path| -> Result<Case> {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let beside = |pattern: &str| folder.join(pattern.replace("{stem}", &stem));
        Ok(Case {
            backends: entry.backends.clone(),
            variables: entry.variables.clone(),
            left_to_commands: entry.left_to_commands.clone(),
            prompt: entry.prompt.clone().map(Prompt::Text).or(entry.tokens.map(Prompt::Tokens)),
            exact: entry.exact.as_ref().map(|exact| exact_files(exact, beside)).transpose()?,
            ..Case::new(name, input(entry, file, beside)?, features.clone())
        })
    };
    let inputs = [&entry.input, &entry.reference, &entry.gguf, &entry.fixture];
    let pattern = inputs.into_iter().flatten().next().map_or("", String::as_str);
    if !pattern.contains(['*', '?', '[']) || folder.join(pattern).exists() {
        return Ok(vec![case(entry.name.clone(), &folder.join(pattern))?]);
    }
    let files = matches(folder, pattern)?;
    // A match is named by what the wildcards stand for, and all after it.
    let fixed = Path::new(pattern).components();
    let fixed =
        fixed.take_while(|part| !part.as_os_str().to_string_lossy().contains(['*', '?', '[']));
    let root = folder.join(fixed.collect::<PathBuf>());
    let name = |file: &Path| {
        let rest = file.strip_prefix(&root).unwrap_or(file).to_string_lossy();
        format!("{}/{}", entry.name, rest.replace(std::path::MAIN_SEPARATOR, "/"))
    };
    files.iter().map(|file| case(name(file), file)).collect()
}

pub fn matches(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let whole = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let files = glob::glob(&whole.to_string_lossy())?.collect::<Result<Vec<_>, _>>()?;
    ensure!(!files.is_empty(), "no file matches `{pattern}` in {}", folder.display());
    Ok(files)
}

fn input(entry: &CaseEntry, file: &Path, beside: impl Fn(&str) -> PathBuf) -> Result<Input> {
    let tensors = entry.tensors.as_deref().map(Regex::new).transpose()?;
    let input = if let Some(distorted) = &entry.distorted {
        let stated = Stated::new([entry.width, entry.height], entry.pixfmt, entry.bitdepth)?;
        Input::Video(Video::open(file, &beside(distorted), stated, entry.frames)?)
    } else if entry.fixture.is_some() {
        match sealed::generated(file)? {
            Generated::Gguf(path) => Input::Gguf { path, tensors },
            Generated::Clips { reference, distorted, geometry } => {
                Input::Video(Video::open(&reference, &distorted, geometry.into(), entry.frames)?)
            }
        }
    } else if entry.gguf.is_some() {
        Input::Gguf { path: existing(file.into())?, tensors }
    } else if entry.input.is_some() {
        Input::File(existing(file.into())?)
    } else {
        Input::Nothing
    };
    ensure!(entry.frames.is_none() || input.video().is_some(), "`frames` goes with clips");
    let is_gguf = matches!(input, Input::Gguf { .. });
    ensure!(entry.tensors.is_none() || is_gguf, "`tensors` goes with a GGUF file");
    Ok(input)
}

fn exact_files(entry: &ExactEntry, beside: impl Fn(&str) -> PathBuf) -> Result<ExactFiles> {
    let bounds = entry.bounds.as_ref().or(entry.magnitudes.as_ref()).unwrap_or(&entry.values);
    let width = entry.summed_in.unwrap_or(UlpWidth::F32);
    Ok(ExactFiles {
        values: existing(beside(&entry.values))?,
        bounds: existing(beside(bounds))?,
        scale: entry.terms.map_or(1.0, |terms| summation_bound(terms, width)),
        sum: entry.terms.map(|terms| Sum { terms, roundoff: roundoff(width) }),
    })
}

fn existing(path: PathBuf) -> Result<PathBuf> {
    path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(path)
}
