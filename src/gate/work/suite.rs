//! From a manifest and what the user asked for, to backends that are built and cases that are checked.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use crate::build::{Request, find_checkout, is_checkout};
use crate::case::{Case, entries, fixtures};
use crate::config::manifest::{BackendEntry, FILE_NAME, KnownFailure};
use crate::config::tolerances::{FILE_NAME as TOLERANCES, MayLack};
use crate::config::{Manifest, Tolerances, did_you_mean, pairing};
use crate::engine::{self, Backend, Choices};
use crate::files::cache_dir;
use crate::gate::Entry;
use crate::report::{CellId, Skip};

#[derive(Clone, Debug)]
pub struct Suite {
    pub manifest: Manifest,
    /// The first is the reference, and is never skipped.
    pub backends: Vec<Backend>,
    pub tolerances: Tolerances,
    /// Whether the user chose the backends by name.
    pub are_backends_named: bool,
}

impl Suite {
    /// Builds the chosen backends, and finds out which of them this machine has.
    pub fn prepare(manifest: Manifest, tolerances: Tolerances, choices: &Choices) -> Result<Self> {
        let entries = chosen_entries(&manifest, &choices.backends)?;
        let renames = |rule: &pairing::Rule| rule.is_for_scores() && !rule.entry.ignore;
        let renames_metrics = tolerances.pairing.iter().any(renames);
        let choices = &Choices { renames_metrics, ..choices.clone() };
        let backends = engine::prepare(&entries, &manifest, choices)?;
        let are_backends_named = !choices.backends.is_empty();
        let suite =
            Self { manifest, backends, tolerances: Tolerances::default(), are_backends_named };
        Ok(suite.with_tolerances(tolerances))
    }

    /// Takes a file's tolerances, and adds what the engines, the manifest and the flags bring.
    pub fn with_tolerances(self, mut tolerances: Tolerances) -> Self {
        let Tolerances { pairing, may_lack, .. } = &self.tolerances;
        tolerances.pairing.extend(pairing.iter().filter(|rule| rule.is_of_a_flag).cloned());
        tolerances.may_lack.extend(may_lack.iter().filter(|it| it.backend.is_none()).cloned());
        for backend in &self.backends {
            backend.engine.limits().into_iter().for_each(|rule| tolerances.push(rule));
            let entry = self.manifest.backends.get(&backend.name);
            let metrics = entry.iter().flat_map(|entry| &entry.allow_missing);
            tolerances.may_lack.extend(metrics.map(|it| MayLack::new(it, Some(&backend.name))));
        }
        Self { tolerances, ..self }
    }

    /// The declared failures that select a cell of the case with this name.
    pub fn known_failures(&self, case: &str, id: &CellId, family: &str) -> Vec<&KnownFailure> {
        let selects =
            |it: &&KnownFailure| it.selects(case, [&id.feature, family], id.sides.names());
        self.manifest.known_failures.iter().filter(selects).collect()
    }

    /// Lets an entry end as a known failure, if one is declared for it.
    pub fn with_known_failures(&self, entry: Entry) -> Entry {
        let is_known = !self.known_failures(&entry.case, &entry.id, &entry.family).is_empty();
        entry.allowing(is_known.then_some(Skip::KnownFailure))
    }

    /// The names of those that select none of the entries.
    pub(super) fn unused_known_failures(&self, entries: &[&Entry]) -> Vec<String> {
        let is_unused = |known: &&KnownFailure| {
            !entries.iter().any(|Entry { id, case, family, .. }| {
                // The names of a check's parts are not known before it runs.
                let part = known.feature.as_ref().filter(|_| id.within.is_some());
                known.selects(case, [part.unwrap_or(&id.feature), family], id.sides.names())
            })
        };
        self.manifest.known_failures.iter().filter(is_unused).map(KnownFailure::name).collect()
    }

    /// The manifest's cases, with their inputs generated and checked.
    pub fn cases(&self, extended: bool) -> Result<Vec<Case>> {
        entries::of(&self.manifest, extended)
    }
}

fn chosen_entries(manifest: &Manifest, names: &[String]) -> Result<IndexMap<String, BackendEntry>> {
    ensure!(!manifest.backends.is_empty(), "the manifest has no [backend.NAME]");
    let mut entries = IndexMap::new();
    for name in names {
        let known = manifest.backends.keys().map(String::as_str);
        let entry = manifest.backends.get(name);
        let entry =
            entry.with_context(|| format!("no backend `{name}`{}", did_you_mean(name, known)))?;
        ensure!(entries.insert(name.clone(), entry.clone()).is_none(), "`{name}` is named twice");
    }
    Ok(if names.is_empty() { manifest.backends.clone() } else { entries })
}

/// The suite that ulpgate brings: the checkout's, or else the copy inside this program.
pub fn bundled_manifest(checkout: Option<&Path>) -> Result<Manifest> {
    let folder =
        checkout.map_or_else(fixtures::suite::unpack, |checkout| Ok(checkout.to_owned()))?;
    Manifest::load(&folder.join(FILE_NAME))
}

/// Whether a manifest is the copy that an installed ulpgate brings, and so of no project.
pub fn is_unpacked(manifest: &Manifest) -> Result<bool> {
    Ok(manifest.folder.starts_with(cache_dir()?.join("suite")))
}

/// Whether a manifest is ulpgate's own, unpacked or in its checkout.
pub fn is_bundled(manifest: &Manifest) -> Result<bool> {
    Ok(is_unpacked(manifest)? || is_checkout(&manifest.folder))
}

/// The file of limits that a manifest names or has beside it.
pub fn tolerances_path(manifest: &Manifest) -> Option<PathBuf> {
    let beside = Some(manifest.folder.join(TOLERANCES)).filter(|path| is_there(path));
    manifest.tolerances.as_ref().map(|named| manifest.folder.join(named)).or(beside)
}

/// Fills what the command line left open from the manifest's `[bundled]`.
pub fn with_manifest(mut request: Request, manifest: &Manifest) -> Request {
    let bundled = &manifest.bundled;
    request.checkout = find_checkout(&manifest.folder).or(request.checkout);
    request.compiler =
        request.compiler.or(bundled.compiler.as_ref().map(|c| manifest.folder.join(c)));
    if request.sycl_targets.is_empty() {
        request.sycl_targets.clone_from(&bundled.sycl_targets);
    }
    request.sycl_flags.splice(..0, bundled.sycl_flags.iter().cloned());
    request
}

/// The file of limits of the project that `folder` is in: that of the nearest manifest, unless a
/// tolerances.toml is nearer.
pub fn project_tolerances(folder: &Path) -> Result<Option<PathBuf>> {
    for folder in std::path::absolute(folder)?.ancestors() {
        let [manifest, beside] = [FILE_NAME, TOLERANCES].map(|name| folder.join(name));
        if manifest.exists() {
            return Ok(tolerances_path(&Manifest::load(&manifest)?));
        } else if is_there(&beside) {
            return Ok(Some(beside));
        }
    }
    Ok(None)
}

/// The limits of the current folder's project, or else the same bits.
pub fn nearest_tolerances() -> Result<Tolerances> {
    Tolerances::load_any(project_tolerances(Path::new("."))?.as_deref())
}

/// A link that leads nowhere must be refused, and not passed over for other limits.
fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
