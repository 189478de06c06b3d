//! The suite of another revision, built in its own tree.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::worktree::Worktree;
use crate::config::Manifest;
use crate::engine::{Absence, Backend, Choices};
use crate::plan::Suite;
use crate::report::Skip;

pub fn suite_in(
    worktree: &Worktree,
    name: &str,
    today: &Suite,
    file: &OsStr,
    mut choices: Choices,
) -> Result<Suite> {
    let folder = worktree
        .counterpart(&today.manifest.folder)
        .context("the manifest is outside the repository")?;
    // The revision knows best how it is built, unless it is older than the manifest.
    let mut entries = match folder.join(file) {
        path if path.exists() => Manifest::load(&path)?.backends,
        _ => today.manifest.backends.clone(),
    };
    std::fs::create_dir_all(&folder)?;
    let reference = &today.backends[0].name;
    ensure!(entries.contains_key(reference), "its manifest has no backend `{reference}`");
    let running = today.backends.iter().filter(|backend| backend.skipped.is_none());
    let backends = running.filter_map(|backend| entries.swap_remove_entry(&backend.name)).collect();
    let mut manifest = today.manifest.clone();
    (manifest.backends, manifest.folder) = (backends, folder);
    // A backend that the user named must run at the revision too, if it is there at all.
    choices.backends.retain(|named| manifest.backends.contains_key(named));
    let checkout = choices.build.checkout.as_deref().and_then(|own| worktree.counterpart(own));
    let is_bundled = manifest.backends.values().any(|entry| entry.bundled.is_some());
    let builds_own_engine = is_bundled && checkout.is_some();
    if builds_own_engine {
        (choices.build.checkout, choices.build.prebuilt) = (checkout, None);
    }
    keep_cargo_apart(&mut manifest, builds_own_engine)?;
    let mut suite = Suite::prepare(manifest, today.tolerances.clone(), &choices)?;
    let in_place_of = |now: &Backend| {
        let then = suite.backends.iter().find(|then| then.name == now.name).cloned();
        then.unwrap_or_else(|| Backend {
            skipped: Some(Absence {
                skip: Skip::OptionalBackend,
                why: format!("{name} does not have it"),
            }),
            ..now.clone()
        })
    };
    suite.backends = today.backends.iter().map(in_place_of).collect();
    Ok(suite)
}

/// In a shared target folder, cargo would later take the revision's build for the user's own.
fn keep_cargo_apart(manifest: &mut Manifest, builds_own_engine: bool) -> Result<()> {
    let is_shared =
        |name: &&str| std::env::var_os(name).is_some_and(|to| Path::new(&to).is_absolute());
    for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"].into_iter().filter(is_shared) {
        ensure!(!builds_own_engine, "unset {name}, or its engine would replace today's");
        for entry in manifest.backends.values_mut() {
            entry.env.entry(name.into()).or_insert_with(|| "target".into());
        }
    }
    Ok(())
}
