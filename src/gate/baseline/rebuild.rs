//! The suite of another revision, built in its own tree.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use super::worktree::Worktree;
use crate::config::Manifest;
use crate::config::manifest::BackendEntry;
use crate::engine::{Absence, Backend, Built, Choices, are_the_same_files, is_of_a_venv};
use crate::files::{cache_dir, current_digest, identity};
use crate::gate::work::Suite;
use crate::process::reads::{is_code, is_library, script_text};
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
    // One that today lacks is tried too, since the change may be why.
    let may_be_absent = |name| entries.get(name).is_some_and(|entry: &BackendEntry| entry.optional);
    let wanted = today.backends.iter().filter(|it| it.skipped.is_none() || may_be_absent(&it.name));
    let running = Vec::from_iter(wanted).into_iter();
    let backends = running.filter_map(|backend| entries.swap_remove_entry(&backend.name)).collect();
    let mut manifest = today.manifest.clone();
    (manifest.backends, manifest.folder) = (backends, folder);
    // A backend that the user named must run at the revision too, if it is there at all.
    choices.backends.retain(|named| manifest.backends.contains_key(named));
    let checkout = choices.build.checkout.as_deref().and_then(|own| worktree.counterpart(own));
    let has_our_kernels = manifest.backends.values().any(|entry| entry.our_kernels().is_some());
    let builds_own_engine = has_our_kernels && checkout.is_some();
    if builds_own_engine {
        (choices.build.checkout, choices.build.prebuilt) = (checkout, None);
    }
    keep_cargo_apart(&mut manifest, builds_own_engine)?;
    choices.are_reused = true;
    let built: Vec<_> = today.backends.iter().map(|now| Built::of(now, UNIX_EPOCH)).collect();
    let mut suite = Suite::prepare(manifest, today.tolerances.clone(), &choices)?;
    built.iter().try_for_each(|now| now.check_spared_by(name))?;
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
    for then in references(&suite).filter(|then| then.skipped.is_none()) {
        if let Some(path) = todays_code_in(then, worktree) {
            bail!(
                "today would be compared with today: at {name}, backend `{}` still runs {}; name \
                 it by a path from the manifest, through no link, with a `build` that makes it",
                then.name,
                path.display()
            );
        }
    }
    Ok(suite)
}

/// The backends whose results then are held against those of today.
fn references(suite: &Suite) -> impl Iterator<Item = &Backend> {
    let is_first = |backend: &Backend, only: &Vec<String>| {
        let first = suite.backends.iter().find(|other| only.contains(&other.name));
        first.is_some_and(|first| first.name == backend.name)
    };
    let lists = suite.manifest.cases.iter().filter_map(|case| case.backends.as_ref());
    let rest = suite.backends.iter().skip(1);
    suite
        .backends
        .iter()
        .take(1)
        .chain(rest.filter(move |it| lists.clone().any(|only| is_first(it, only))))
}

/// Code in the user's own tree that a backend of the revision would run. Data there, such as a
/// model that is not committed, is an input that both may share.
fn todays_code_in(then: &Backend, worktree: &Worktree) -> Option<PathBuf> {
    let mut paths = then.code_files();
    // A committed launcher may spell out the path of today's program.
    let scripts = paths.iter().filter(|file| worktree.holds(file)).map(|file| script_text(file));
    let scripts: Vec<_> = scripts.collect();
    let words =
        scripts.iter().flat_map(|text| text.lines()).filter(|it| !it.trim().starts_with('#'));
    let words =
        words.flat_map(|line| line.split(['\'', '"']).chain(line.split([' ', '\t', '=', ';'])));
    paths.extend(words.map(PathBuf::from).filter(|path| path.is_absolute() && is_code(path)));
    paths.extend(then.named_paths());
    paths.extend(then.files_read());
    let is_todays = |path: &PathBuf| {
        let Some(committed) = worktree.counterpart(path) else { return false };
        if path.is_dir() {
            // Libraries, or sources for an interpreter. A downloaded model may have scripts too.
            let is_committed = |file| worktree.counterpart(file).is_some_and(|it| it.exists());
            let files = WalkDir::new(path).max_depth(2).into_iter().flatten();
            let files: Vec<_> = files.map(|entry| entry.into_path()).collect();
            files.iter().any(|file| is_library(file) || is_code(file) && is_committed(file))
        } else if is_code(path) {
            !is_of_a_venv(path)
        } else {
            committed.is_file() && current_digest(path).ok() != current_digest(&committed).ok()
        }
    };
    // What ulpgate keeps is of neither revision, and nor is the engine that was installed with it.
    let engine = format!("ulpgate-engine{}", std::env::consts::EXE_SUFFIX);
    let ours = [cache_dir().ok(), std::env::current_exe().ok().map(|it| it.with_file_name(engine))];
    paths.retain(|path| !ours.iter().flatten().any(|ours| path.starts_with(ours)));
    paths.into_iter().find(is_todays).map(|path| identity(&path))
}

/// A program that both trees share may still run the revision's code, as an interpreter does.
/// For such a one, this gives the revision's backend with the revision's files out of its reach,
/// in the empty folder `nowhere`. If its results are then the same, it reads nothing of them.
pub fn blinded(worktree: &Worktree, [then, now]: [&Backend; 2], nowhere: &Path) -> Option<Backend> {
    let code = |backend: &Backend| {
        let files = backend.engine.code(backend).map(|code| code.files).filter(|it| !it.is_empty());
        files.unwrap_or_else(|| vec![backend.launch.program.clone()])
    };
    are_the_same_files(&code(then), &code(now)).then(|| {
        let mut blind = then.clone();
        blind.launch.cwd = Some(nowhere.into());
        blind.launch.library_path.retain(|path| !worktree.holds(path));
        blind
    })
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
