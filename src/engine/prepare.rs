//! From a manifest's entries to backends that are built, found and probed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use regex::RegexBuilder;

use super::KINDS;
use super::backend::{Absence, Backend, Traits};
use super::setup::{Choices, Setup, Shared};
use crate::case::entries::matches;
use crate::config::{Manifest, word_for};
use crate::config::manifest::BackendEntry;
use crate::process::Launch;
use crate::report::Skip;

const DEFAULT_TIMEOUT: f64 = 600.0;

/// Only an optional backend that is not the reference, and that nobody named, may be missing.
pub fn prepare(
    entries: &IndexMap<String, BackendEntry>,
    manifest: &Manifest,
    choices: &Choices,
) -> Result<Vec<Backend>> {
    let (mut shared, mut backends) = (Shared::default(), Vec::new());
    for (name, entry) in entries {
        let mut prepared = || {
            of_setup(Setup {
                name,
                entry,
                entries,
                manifest,
                choices,
                shared: &mut shared,
                launch: surroundings(entry, &manifest.folder, choices)?,
                build: String::new(),
                is_offloaded: entry.lock.is_some(),
                skipped: on_another_platform(entry),
            })
        };
        let backend = prepared().with_context(|| format!("backend `{name}`"))?;
        if let Some(Absence { why, .. }) = &backend.skipped {
            let may_skip = choices.backends.is_empty() && !backends.is_empty();
            ensure!(may_skip, "backend `{name}` is not available: {why}");
        }
        backends.push(backend);
    }
    Ok(backends)
}

fn of_setup(mut setup: Setup<'_>) -> Result<Backend> {
    let entry = setup.entry;
    let pattern = |text| RegexBuilder::new(text).multi_line(true).crlf(true).build();
    let device = entry.device.as_deref().map(pattern).transpose()?;
    let engine = KINDS.iter().find_map(|kind| kind(&mut setup).transpose());
    let engine = engine.context("it names no engine")??;
    let depends_on = match &setup.skipped {
        Some(Absence { skip: Skip::OptionalBackend, why }) if !entry.optional => {
            anyhow::bail!("it is not available: {why}")
        }
        Some(_) => None,
        None => dependencies(entry, engine.traits(), &setup.manifest.folder)?,
    };
    let Setup { name, launch, build, is_offloaded, skipped, .. } = setup;
    let (name, threads, lock) = (name.into(), entry.threads, entry.lock.clone());
    Ok(Backend {
        name,
        engine,
        launch,
        threads,
        lock,
        is_offloaded,
        device,
        depends_on,
        build,
        skipped,
    })
}

fn on_another_platform(entry: &BackendEntry) -> Option<Absence> {
    let here = std::env::consts::OS;
    let is_here = |platform| word_for(platform) == here;
    (!entry.platforms.as_ref()?.iter().any(is_here)).then(|| Absence {
        skip: Skip::OtherPlatform,
        why: format!("its `platforms` leave out {here}"),
    })
}

/// A device's driver is never known. The bundled engine's host code is all in its program.
fn dependencies(entry: &BackendEntry, of: Traits, folder: &Path) -> Result<Option<Vec<PathBuf>>> {
    match &entry.depends_on {
        _ if of.is_on_device => Ok(None),
        None => Ok(entry.bundled.as_ref().map(|_| Vec::new())),
        Some(patterns) => {
            let found = patterns.iter().map(|pattern| matches(folder, pattern));
            Ok(Some(found.collect::<Result<Vec<_>>>().context("`depends_on`")?.concat()))
        }
    }
}

fn surroundings(entry: &BackendEntry, folder: &Path, choices: &Choices) -> Result<Launch> {
    let seconds = choices.timeout.or(entry.timeout).unwrap_or(DEFAULT_TIMEOUT);
    let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero());
    let cwd = entry.cwd.as_ref().map_or_else(|| folder.into(), |cwd| folder.join(cwd));
    Ok(Launch {
        env: entry.env.iter().map(|(name, value)| (name.into(), value.into())).collect(),
        library_path: entry.library_path.iter().map(|path| folder.join(path)).collect(),
        // A user's `vmaf` named on the command line has no manifest, and stays where it is.
        cwd: Some(cwd).filter(|cwd| !cwd.as_os_str().is_empty()),
        timeout: Some(timeout.context("a time limit must be a number of seconds above 0")?),
        ..Launch::new("")
    })
}
