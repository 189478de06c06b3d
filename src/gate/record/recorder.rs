//! Keeps a run's outputs with their provenance.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use ulpgate_formats::output::{Output, Series};
use ulpgate_formats::tensor::write_safetensors;

use super::log;
use super::provenance::{Entry, Index, Kept, Provenance, Stored};
use super::staging::Staging;
use crate::case::{Digests, Feature, Inputs};
use crate::files::console::say;
use crate::files::{digest, write_atomically};
use crate::gate::assess::{Outcome, verdict};
use crate::gate::work::{Selection, Suite, Work};
use crate::gate::{Closed, Observer, UnitRuns};
use crate::report::{Cell, CellId, Finding, Standing, Status};

pub struct Recorder {
    staging: Staging,
    /// By case and feature, with their place in the plan. Taken before any engine runs.
    planned: HashMap<(String, String), (usize, Inputs)>,
    /// By backend.
    entries: Mutex<HashMap<String, Vec<(usize, Entry)>>>,
}

impl Recorder {
    pub fn start(root: &Path, suite: &Suite, work: &Work) -> Result<Self> {
        let (digests, mut planned) = (Digests::default(), HashMap::new());
        for case in work.units.iter().map(|unit| &unit.case) {
            for feature in &case.features {
                let place = (planned.len(), digests.by_role(case, feature)?);
                planned.insert((case.label(), feature.name.clone()), place);
            }
        }
        let index = Index { backends: suite.backends.iter().map(|it| it.name.clone()).collect() };
        let staging = Staging::new(root, index)?;
        let recorder = Self { staging, planned, entries: Mutex::default() };
        if let Some(result) = recorder.would_lose(suite, work)? {
            bail!(
                "the recording in {} holds {result}, which this run leaves out; record into \
                 another folder, or delete that one",
                root.display()
            );
        }
        Ok(recorder)
    }

    /// An earlier result that only a narrower choice drops. What the manifest dropped may go.
    fn would_lose(&self, suite: &Suite, work: &Work) -> Result<Option<String>> {
        let is_narrowed =
            work.partition.is_some() || work.selection.as_ref().is_some_and(Selection::is_filtered);
        for Provenance { backend, results, .. } in self.staging.earlier()? {
            let is_left_out = !suite.backends.iter().any(|it| it.name == backend.name);
            let is_lost = |entry: &&Entry| match is_left_out {
                true => suite.manifest.backends.contains_key(&backend.name),
                false => {
                    let key = (entry.label.clone(), entry.feature.clone());
                    is_narrowed && !self.planned.contains_key(&key)
                }
            };
            let mut kept = results.iter().filter(|it| it.kept_in(self.staging.root()).is_some());
            if let Some(Entry { label, feature, .. }) = kept.find(is_lost) {
                return Ok(Some(format!("{label} / {feature} of {}", backend.name)));
            }
        }
        Ok(None)
    }

    fn keep(&self, entry: &Entry, backend: &str, feature: &Feature, of: &Outcome) -> Result<Kept> {
        let mut kept = None;
        // With no name, a failure's note continues a sentence.
        let blank = Cell::new(CellId::default());
        let cell = verdict(blank.clone(), feature, [("", of)], |[output]| {
            kept = Some(write(entry, &self.staging.folder_of(backend), output)?);
            Ok(blank.agreed())
        })?;
        Ok(match (cell.status(), kept) {
            (Status::Ok, Some(kept)) => kept,
            (Status::Skip, _) => Kept::Skipped(cell.note),
            _ => Kept::Failed(cell.note.trim_start().into()),
        })
    }

    /// Puts the recording in place. One that lacks something never replaces another.
    pub fn finish(self, report: &Closed) -> Result<()> {
        let complete = report.asked.iter().all(|asked| asked.standing != Standing::Undone);
        let mut entries = self.entries.into_inner().expect("none panicked");
        // A failure that the manifest declares is part of the whole.
        let has_stopped = |cell: &Cell| {
            cell.finding() != Some(Finding::NoEvidence)
                && (cell.status() == Status::Error || !cell.stops().is_empty())
        };
        let is_whole = complete && !report.failures().any(has_stopped);
        if !is_whole && self.staging.would_replace() {
            let root = self.staging.root().display();
            say!("{root} keeps its earlier recording, as this run did not do all that was asked");
            return Ok(());
        }
        for backend in &report.about.backends {
            let mut results = entries.remove(&backend.name).unwrap_or_default();
            results.sort_by_key(|(place, _)| *place);
            let provenance = Provenance {
                ulpgate_version: report.about.ulpgate_version.clone(),
                platform: report.about.platform.clone(),
                environment: report.about.environment.clone(),
                backend: backend.clone(),
                complete,
                results: results.into_iter().map(|(_, entry)| entry).collect(),
            };
            provenance.write(&self.staging.folder_of(&backend.name))?;
        }
        self.staging.commit()
    }
}

impl Observer for Recorder {
    fn see(&self, unit: &UnitRuns<'_>, _cells: &mut Vec<Cell>) -> Result<()> {
        for (backend, run) in &unit.runs {
            for (feature, outcome) in unit.case.features.iter().zip(&run.outcomes) {
                let label = unit.case.label();
                let key = (label.clone(), feature.name.clone());
                let (place, inputs) =
                    self.planned.get(&key).context("an unplanned result")?.clone();
                let mut entry = Entry {
                    case: unit.case.name.clone(),
                    label,
                    feature: feature.name.clone(),
                    family: feature.family.clone(),
                    geometry: unit.case.geometry(),
                    device: outcome.output().and_then(|output| output.device.clone()),
                    inputs,
                    outcome: Kept::Failed(String::new()),
                };
                entry.outcome =
                    self.keep(&entry, &backend.name, feature, run.gravest(feature, outcome))?;
                let mut entries = self.entries.lock().expect("nothing panics here");
                entries.entry(backend.name.clone()).or_default().push((place, entry));
            }
        }
        Ok(())
    }
}

fn write(entry: &Entry, folder: &Path, output: &Output) -> Result<Kept> {
    let copy = |from: &Path, extension| -> Result<String> {
        let path = entry.file_in(folder, extension);
        write_atomically(&path, |out| Ok(std::io::copy(&mut File::open(from)?, out).map(drop)?))?;
        Ok(digest::of_file(&path)?.to_string())
    };
    let (mut metrics, mut tensors) = (Vec::new(), Vec::new());
    for (name, series) in &output.series {
        match series {
            Series::Scores(scores) => metrics.push((name, scores)),
            // One file holds all of such an output.
            Series::Pictures(pictures) => {
                let (extension, layout) = (pictures.extension(), pictures.layout.clone());
                let blake3 = copy(&pictures.path, extension)?;
                return Ok(Kept::Pictures { blake3, extension: extension.into(), layout });
            }
            Series::Checksums(stream) => {
                return Ok(Kept::Checksums { blake3: copy(&stream.path, Entry::CHECKSUMS)? });
            }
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
