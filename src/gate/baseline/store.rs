//! The folder of baselines: a folder for each case, and in it a file for each feature.

use std::collections::{BTreeMap, HashSet};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Deserializer, Serialize, de};
use ulpgate_formats::output::Arithmetic;
use ulpgate_formats::scores::LOG_LIMIT;
use ulpgate_formats::text;

use super::snapshot::Snapshot;
use crate::case::{Case, Feature};
use crate::config::Manifest;
use crate::files::{Naming, file_name};
use crate::gate::work::Suite;

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    /// First in the file, so that a later version is named before its keys are called unknown.
    #[serde(deserialize_with = "known_version")]
    version: u32,
    pub case: String,
    pub feature: String,
    /// The backend that gave the results.
    pub backend: String,
    /// The digest of what it was given.
    pub input: String,
    pub results: Snapshot,
    /// Of every backend that tells it, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub arithmetic: BTreeMap<String, Arithmetic>,
}

fn known_version<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    match u32::deserialize(input)? {
        VERSION => Ok(VERSION),
        other => Err(de::Error::custom(format!(
            "it is version {other}, and this ulpgate reads version {VERSION}"
        ))),
    }
}

impl Baseline {
    pub fn new(
        case: &Case,
        feature: &Feature,
        backend: &str,
        input: String,
        results: Snapshot,
    ) -> Self {
        let (case, feature) = (case.name.clone(), feature.name.clone());
        let (backend, arithmetic) = (backend.into(), BTreeMap::new());
        Self { version: VERSION, case, feature, backend, input, results, arithmetic }
    }

    fn read(path: &Path) -> Result<Self> {
        serde_json::from_reader(BufReader::new(text::open(path, LOG_LIMIT)?))
            .with_context(|| path.display().to_string())
    }

    pub fn text(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)?)
    }
}

pub struct Store {
    pub folder: PathBuf,
}

impl Store {
    pub fn of(manifest: &Manifest) -> Self {
        Self {
            folder: manifest
                .folder
                .join(manifest.baselines.as_deref().unwrap_or("baselines".as_ref())),
        }
    }

    pub fn path(&self, case: &Case, feature: &Feature) -> PathBuf {
        let part = case.part.map(|part| format!(".part{part}")).unwrap_or_default();
        self.folder_of(&case.name)
            .join(format!("{}{part}.json", file_name(&feature.name, Naming::Baseline)))
    }

    pub fn folder_of(&self, case: &str) -> PathBuf {
        self.folder.join(file_name(case, Naming::Baseline))
    }

    /// `None` if there is no such file.
    pub fn read(&self, case: &Case, feature: &Feature) -> Result<Option<Baseline>> {
        let path = self.path(case, feature);
        if !path.exists() {
            return Ok(None);
        }
        let baseline = Baseline::read(&path)?;
        ensure!(
            baseline.case == case.name && baseline.feature == feature.name,
            "{}: it belongs to {} / {}",
            path.display(),
            baseline.case,
            baseline.feature
        );
        Ok(Some(baseline))
    }

    /// The baselines at the paths that `wanted` accepts. Other files are the user's own.
    pub fn find(
        &self,
        wanted: impl Fn(&Path) -> bool,
    ) -> impl Iterator<Item = (PathBuf, Baseline)> {
        let files =
            walkdir::WalkDir::new(&self.folder).min_depth(2).max_depth(2).sort_by_file_name();
        let paths = files.into_iter().flatten().map(|entry| entry.into_path());
        paths.filter(move |path| wanted(path)).filter_map(|path| {
            let baseline = Baseline::read(&path).ok()?;
            Some((path, baseline))
        })
    }

    /// The baselines of cases that the suite no longer has.
    pub fn orphans(&self, suite: &Suite) -> Result<Vec<(PathBuf, Baseline)>> {
        let folders: HashSet<_> =
            suite.cases(false)?.iter().map(|case| self.folder_of(&case.name)).collect();
        // Extended cases go by their entries' names: listing them would generate their inputs.
        let is_extended = |name: &str| {
            let rests = suite.manifest.cases.iter().filter(|entry| entry.extended);
            let mut rests = rests.filter_map(|entry| name.strip_prefix(&entry.name));
            rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let found = self.find(|path| path.parent().is_some_and(|folder| !folders.contains(folder)));
        Ok(found.filter(|(_, baseline)| !is_extended(&baseline.case)).collect())
    }
}
