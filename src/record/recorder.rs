//! Keeps a run's outputs with their provenance.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use super::log;
use super::provenance::{Entry, Index, Kept, Provenance, Stored, folder_of};
use crate::case::{Digests, Feature, Inputs};
use crate::engine::Backend;
use crate::files::{digest, write_atomically};
use crate::formats::output::{Output, Series};
use crate::formats::tensor::write_safetensors;
use crate::gate::{Measured, Outcome, UnitRuns};
use crate::plan::Plan;
use crate::report::{BackendInfo, Report};

pub struct Recorder {
    root: PathBuf,
    /// By case and feature, with their place in the plan. Taken before any engine runs.
    planned: HashMap<(String, String), (usize, Inputs)>,
    /// By backend.
    entries: Mutex<HashMap<String, Vec<(usize, Entry)>>>,
}

impl Recorder {
    /// Replaces any recording in `root` by one that is marked incomplete.
    pub fn start(root: &Path, backends: &[Backend], plan: &Plan) -> Result<Self> {
        let (digests, mut planned) = (Digests::default(), HashMap::new());
        for case in plan.units.iter().map(|unit| &unit.case) {
            for feature in &case.features {
                let place = (planned.len(), digests.by_role(case, feature)?);
                planned.insert((case.label(), feature.name.clone()), place);
            }
        }
        clear(root).with_context(|| format!("cannot record into {}", root.display()))?;
        let names = || backends.iter().map(|backend| backend.name.clone());
        Index { backends: names().collect() }.write(root)?;
        let recorder = Self { root: root.into(), planned, entries: Mutex::default() };
        let unknown = names().map(|name| BackendInfo { name, ..BackendInfo::default() });
        recorder
            .describe(&Report { backends: unknown.collect(), ..Report::new(Vec::new()) }, false)?;
        Ok(recorder)
    }

    pub fn keep(&self, unit: &UnitRuns<'_>) -> Result<()> {
        for (backend, run) in &unit.runs {
            for (feature, outcome) in unit.case.features.iter().zip(&run.outcomes) {
                let label = unit.case.label();
                let key = (label.clone(), feature.name.clone());
                let (place, inputs) =
                    self.planned.get(&key).context("an unplanned result")?.clone();
                let measured = outcome.as_ref().and_then(|outcome| outcome.as_ref().ok());
                let mut entry = Entry {
                    case: unit.case.name.clone(),
                    label,
                    feature: feature.name.clone(),
                    family: feature.family.clone(),
                    geometry: unit.case.geometry(),
                    device: measured.and_then(|measured| measured.output.device.clone()),
                    inputs,
                    outcome: Kept::Failed(String::new()),
                };
                entry.outcome = match &run.only_together {
                    Some(failure) => Kept::Failed(format!("{} with other features", failure.what)),
                    None => self.store(&entry, backend, feature, outcome.as_ref())?,
                };
                let mut entries = self.entries.lock().expect("nothing panics here");
                entries.entry(backend.name.clone()).or_default().push((place, entry));
            }
        }
        Ok(())
    }

    fn store(
        &self,
        entry: &Entry,
        backend: &Backend,
        feature: &Feature,
        outcome: Option<&Outcome>,
    ) -> Result<Kept> {
        Ok(match outcome {
            None => {
                Kept::Skipped(feature.skip.clone().or(backend.skipped.clone()).unwrap_or_default())
            }
            Some(Err(failure)) if failure.was_declined && feature.is_implied => {
                Kept::Skipped("it does not measure this input".into())
            }
            Some(Err(failure)) => Kept::Failed(failure.what.clone()),
            Some(Ok(Measured { runs_differing: 1.., .. })) => {
                Kept::Failed("was nondeterministic".into())
            }
            Some(Ok(Measured { output, .. })) => {
                write(entry, &folder_of(&self.root, &backend.name), output)?
            }
        })
    }

    pub fn finish(self, plan: &Plan, report: &Report) -> Result<()> {
        // Such a cell stands for a name that selected nothing.
        self.describe(report, !plan.settled.iter().any(|cell| cell.status.fails()))
    }

    fn describe(&self, report: &Report, complete: bool) -> Result<()> {
        let mut entries = self.entries.lock().expect("nothing panics here");
        for backend in &report.backends {
            let mut results = entries.remove(&backend.name).unwrap_or_default();
            results.sort_by_key(|(place, _)| *place);
            let provenance = Provenance {
                ulpgate_version: report.ulpgate_version.clone(),
                platform: report.platform.clone(),
                environment: report.environment.clone(),
                backend: backend.clone(),
                complete,
                results: results.into_iter().map(|(_, entry)| entry).collect(),
            };
            provenance.write(&folder_of(&self.root, &backend.name))?;
        }
        Ok(())
    }
}

/// Removes the folders of an earlier recording, and nothing that is not one.
fn clear(root: &Path) -> Result<()> {
    let Some(earlier) = Index::read(root)? else {
        let is_empty = !root.exists() || fs::read_dir(root)?.next().is_none();
        ensure!(is_empty, "it is neither empty nor a recording");
        return Ok(());
    };
    let folders = earlier.backends.iter().map(|backend| folder_of(root, backend));
    for folder in folders.filter(|folder| folder.join(Provenance::NAME).exists()) {
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}

fn write(entry: &Entry, folder: &Path, output: &Output) -> Result<Kept> {
    let (mut metrics, mut tensors) = (Vec::new(), Vec::new());
    for (name, series) in &output.series {
        match series {
            Series::Scores(scores) => metrics.push((name, scores)),
            Series::Tensor(tensor) => {
                let mut tensor = tensor.clone();
                tensor.name.clone_from(name);
                tensors.push(tensor);
            }
        }
    }
    if tensors.is_empty() {
        let path = entry.file_in(folder, Entry::SCORES);
        write_atomically(&path, |out| log::write(out, &metrics))?;
        let decimals = metrics.first().and_then(|(_, scores)| scores.decimals);
        return Ok(Kept::Scores { blake3: digest::of_file(&path)?.to_string(), decimals });
    }
    ensure!(metrics.is_empty(), "{} gave both scores and tensors", entry.feature);
    let path = entry.file_in(folder, Entry::TENSORS);
    write_atomically(&path, |out| write_safetensors(out, &tensors))?;
    Ok(Kept::Tensors { blake3: digest::of_file(&path)?.to_string() })
}
