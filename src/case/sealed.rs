//! Inputs that ulpgate made and keeps in its cache, each with its digest beside it. Both sides
//! would agree on one that was cut short or overwritten there.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use crate::case::fixtures::{self, Generated};
use crate::files::{cache_dir, current_digest, lock, write_bytes};

pub fn seal(file: &Path) -> Result<()> {
    write_bytes(&seal_of(file), current_digest(file)?.to_hex().as_bytes())
}

pub fn is_intact(file: &Path) -> bool {
    let stored = fs::read_to_string(seal_of(file)).ok().zip(current_digest(file).ok());
    stored.is_some_and(|(stored, digest)| stored == *digest.to_hex())
}

pub fn seal_of(file: &Path) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(".blake3");
    name.into()
}

/// The files of a recipe, made again unless they are as they were made.
pub fn generated(recipe: &Path) -> Result<Generated> {
    // Another run must not find a file between its making and its seal. A cache that cannot be
    // written has no such run.
    let (_alone, started) = (lock(&cache_dir()?.join("fixtures.lock")).ok(), SystemTime::now());
    let mut generated = fixtures::generate(recipe)?;
    let files = match &generated {
        Generated::Clips { reference, distorted, .. } => vec![reference.clone(), distorted.clone()],
        Generated::Gguf(path) => vec![path.clone()],
    };
    if files.iter().all(|file| is_intact(file)) {
        return Ok(generated);
    }
    let is_new = |file: &PathBuf| {
        let written = file.metadata().and_then(|file| file.modified());
        written.is_ok_and(|at| (started..=SystemTime::now()).contains(&at))
    };
    if !files.iter().all(is_new) {
        files.iter().try_for_each(fs::remove_file)?;
        generated = fixtures::generate(recipe)?;
    }
    files.iter().try_for_each(|file| seal(file))?;
    Ok(generated)
}
