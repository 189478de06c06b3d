//! Holds today's engines to the gate as the base defined it, to find what passes only by a weakening.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use super::Request;
use super::store::Store;
use super::weakenings::{self, changed_keys};
use super::worktree::Worktree;
use crate::case::{Case, entries};
use crate::config::manifest::BackendEntry;
use crate::config::{Manifest, Tolerances};
use crate::engine::Choices;
use crate::files::console::say;
use crate::gate::Gate;
use crate::gate::work::{Suite, Unit, Work, suite};
use crate::report::{Cell, Change, Finding};

/// The keys that say where a backend computes, and so make it another backend.
const PLACE: [&str; 3] = ["mode", "bundled", "allow_fallback"];

pub struct BaseGate {
    pub manifest: Manifest,
    /// With all that today's engines and flags add.
    pub tolerances: Tolerances,
    stated: Tolerances,
    cases: Vec<Case>,
    pub weakenings: Vec<Change>,
    /// Whether it may fail what today's gate passes.
    pub is_stricter: bool,
    /// Today's files of the baselines that were blessed anew.
    pub moved_baselines: HashSet<PathBuf>,
}

impl BaseGate {
    /// `None` if the base has no manifest and no limits.
    pub fn read(
        worktree: &Worktree,
        today: &Suite,
        work: &Work,
        request: &Request<'_>,
    ) -> Result<Option<Self>> {
        let own = &today.manifest;
        let folder =
            worktree.counterpart(&own.folder).context("the manifest is outside the repository")?;
        let file = folder.join(request.manifest);
        let mut manifest = if file.exists() { Manifest::load(&file)? } else { own.clone() };
        manifest.folder = folder;
        let limits = match &today.tolerances.file {
            Some(named) if request.names_limits => {
                worktree.counterpart(named).filter(|it| it.exists()).or(Some(named.clone()))
            }
            _ => suite::tolerances_path(&manifest).map(|path| in_either(path, [&manifest, own])),
        };
        if !file.exists() && limits.as_ref().is_none_or(|it| !worktree.holds(it)) {
            return Ok(None);
        }
        let stated = (request.limits)(limits.as_deref())?;
        let bare = Suite {
            manifest: manifest.clone(),
            tolerances: Tolerances::default(),
            ..today.clone()
        };
        let tolerances = bare.with_tolerances(stated.clone()).tolerances;

        let mut cases = Vec::new();
        for entry in manifest.cases.iter().filter(|it| request.is_extended || !it.extended) {
            // An input that is not committed is only in today's tree.
            let found = entries::of_entry(entry, &manifest.folder)
                .or_else(|_| entries::of_entry(entry, &own.folder));
            cases.extend(found.with_context(|| format!("case `{}`", entry.name))?);
        }
        let mut all = weakenings::of_limits([&tolerances, &today.tolerances]);
        all.extend(weakenings::of_manifests([&manifest, own]));
        all.extend(weakenings::of_cases([&cases, &today.cases(request.is_extended)?])?);
        let baselines = work.has_baselines.then(|| weakenings::of_baselines([&manifest, own]));
        let (moved, changes): (HashSet<_>, Vec<_>) =
            baselines.transpose()?.unwrap_or_default().into_iter().unzip();
        all.extend(changes);
        let is_stricter =
            !all.is_empty() || tolerances.fingerprint() != today.tolerances.fingerprint();
        Ok(Some(Self {
            manifest,
            tolerances,
            stated,
            cases,
            is_stricter,
            weakenings: all,
            moved_baselines: moved,
        }))
    }

    /// The cells that fail under it.
    pub fn failures(&self, today: &Gate<'_>, work: &Work, choices: &Choices) -> Result<Vec<Cell>> {
        say!("the gate has changed, so today's engines also run under the earlier one");
        let (own, mut backends, mut is_redefined) =
            (&today.suite.manifest.backends, IndexMap::new(), false);
        let is_chosen =
            |name: &&String| choices.backends.is_empty() || choices.backends.contains(name);
        for (name, old) in self.manifest.backends.iter().filter(|(name, _)| is_chosen(name)) {
            let Some(new) = own.get(name) else {
                // The base's steps are never run in the user's own tree.
                let steps = |entry: &BackendEntry| entry.written.get("build").cloned();
                let is_built =
                    old.build.is_none() || own.values().any(|it| steps(it) == steps(old));
                ensure!(is_built, "backend `{name}` is gone, and nothing builds it");
                backends.insert(name.clone(), old.clone());
                continue;
            };
            is_redefined |= changed_keys([old, new]).next().is_some();
            backends.insert(name.clone(), as_strict_as(old, new));
        }
        let failures = self.run(backends.clone(), today, work, choices)?;
        if !failures.is_empty() || !is_redefined {
            return Ok(failures);
        }
        // An engine may no longer take its old command. If it does, that must still give right values.
        backends
            .iter_mut()
            .for_each(|(name, entry)| entry.clone_from(&self.manifest.backends[name]));
        let failures = self.run(backends, today, work, choices).unwrap_or_default();
        Ok(failures.into_iter().filter(Cell::differs).collect())
    }

    fn run(
        &self,
        mut backends: IndexMap<String, BackendEntry>,
        today: &Gate<'_>,
        like: &Work,
        choices: &Choices,
    ) -> Result<Vec<Cell>> {
        backends.values_mut().for_each(|entry| entry.build = None);
        let mut choices = Choices { are_reused: true, ..choices.clone() };
        choices.backends.retain(|name| backends.contains_key(name));
        let mut manifest = today.suite.manifest.clone();
        (manifest.backends, manifest.cases) = (backends, self.manifest.cases.clone());
        manifest.known_failures.clone_from(&self.manifest.known_failures);
        manifest.baselines = Some(Store::of(&self.manifest).folder);
        let suite = Suite::prepare(manifest, self.stated.clone(), &choices)?;

        let mut work = Work::new(
            self.cases.clone(),
            &suite,
            like.pairing,
            like.selection.clone().unwrap_or_default(),
        )?;
        work.has_baselines = like.has_baselines;
        if let Some((partition, elsewhere)) = like.partition.as_ref().filter(|it| it.0.parts > 1) {
            // What no part has today falls to the first.
            let others: HashSet<_> = elsewhere.iter().map(|entry| &entry.id.case).collect();
            let own: HashSet<_> = like.units.iter().map(|unit| unit.case.label()).collect();
            work.units.retain(|Unit { case, .. }| {
                own.contains(&case.label())
                    || partition.part == 1 && !others.contains(&case.label())
            });
            work.selection = None;
        }
        let gate = Gate { suite: &suite, observers: Vec::new(), cache: None, ..today.clone() };
        let (_, cells) = gate.run(&work)?.into_parts();
        // Names that match nothing are today's to answer for, and a mended failure is no weakening.
        let counts = |cell: &Cell| match cell.finding().filter(|_| cell.fails()) {
            None | Some(Finding::UnexpectedPass) => false,
            Some(finding) => !cell.id.case.is_empty() || finding == Finding::NoEvidence,
        };
        Ok(cells.into_iter().filter(counts).collect())
    }
}

/// A file that the base names and does not hold is not committed, and so is today's too.
fn in_either(path: PathBuf, [then, now]: [&Manifest; 2]) -> PathBuf {
    let named = then.tolerances.as_deref().unwrap_or(Path::new(""));
    if path.exists() { path } else { now.folder.join(named) }
}

/// Today's way to start a backend, with all that the base asked of it.
fn as_strict_as(old: &BackendEntry, new: &BackendEntry) -> BackendEntry {
    let has_moved = changed_keys([old, new]).any(|key| PLACE.contains(&key.as_str()));
    BackendEntry {
        kind: if has_moved { old } else { new }.kind.clone(),
        optional: old.optional,
        lock: old.lock.clone().or(new.lock.clone()),
        platforms: old.platforms.clone(),
        device: old.device.clone().or(new.device.clone().filter(|_| new.can_report_a_device())),
        allow_missing: old.allow_missing.clone(),
        ..new.clone()
    }
}
