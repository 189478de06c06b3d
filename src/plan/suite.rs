//! From a manifest and what the user asked for, to backends that are built and cases that are checked.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use crate::build::{Request, find_checkout};
use crate::case::{Case, entries};
use crate::config::manifest::BackendEntry;
use crate::config::{Manifest, Tolerances, did_you_mean};
use crate::engine::{Backend, Choices, Workshop};
use crate::fixtures;

#[derive(Clone, Debug)]
pub struct Suite {
    pub manifest: Manifest,
    /// The first is the reference, and is never skipped.
    pub backends: Vec<Backend>,
    pub tolerances: Tolerances,
}

impl Suite {
    /// Builds the chosen backends, and finds out which of them this machine has.
    pub fn prepare(manifest: Manifest, tolerances: Tolerances, choices: &Choices) -> Result<Self> {
        let entries = chosen_entries(&manifest, &choices.backends)?;
        let mut workshop = Workshop::new(&manifest, choices, &entries);
        let mut backends = Vec::new();
        for (name, entry) in &entries {
            let backend =
                workshop.prepare(name, entry).with_context(|| format!("backend `{name}`"))?;
            if let Some(why) = &backend.skipped {
                let may_skip = choices.backends.is_empty() && !backends.is_empty();
                ensure!(may_skip, "backend `{name}` is not available: {why}");
            }
            backends.push(backend);
        }
        Ok(Self { manifest, backends, tolerances })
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
    Manifest::load(&folder.join(crate::config::manifest::FILE_NAME))
}

/// The file of limits that a manifest names or has beside it.
pub fn tolerances_path(manifest: &Manifest) -> Option<PathBuf> {
    let beside = Some(manifest.folder.join("tolerances.toml")).filter(|path| path.exists());
    manifest.tolerances.as_ref().map(|named| manifest.folder.join(named)).or(beside)
}

/// A backend for each of `names`, or for the usual modes, of one `vmaf` program.
pub fn backends_of_vmaf(
    program: &Path,
    names: &[String],
) -> Result<IndexMap<String, BackendEntry>> {
    let found = which::which(program).or_else(|_| which::which(Path::new(".").join(program)));
    let program = found.ok().with_context(|| format!("no program at {}", program.display()))?;
    let entry =
        BackendEntry { vmaf: Some(std::path::absolute(program)?), ..BackendEntry::default() };
    let usual = ["scalar", "cpu"].map(String::from);
    let names = if names.is_empty() { &usual } else { names };
    Ok(names.iter().map(|name| (name.clone(), entry.clone())).collect())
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
