//! The copy of the repository's own suite that an installed ulpgate runs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use include_dir::{Dir, include_dir};

use crate::files::{cache_dir, write_bytes};

static FIXTURES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/fixtures");
const MANIFEST: &[u8] = include_bytes!("../../ulpgate.toml");
const TOLERANCES: &[u8] = include_bytes!("../../tolerances.toml");

/// Writes the suite into the cache, and returns its folder.
pub fn unpack() -> Result<PathBuf> {
    let fixtures = FIXTURES.files().map(|f| (Path::new("fixtures").join(f.path()), f.contents()));
    let configuration = [("ulpgate.toml".into(), MANIFEST), ("tolerances.toml".into(), TOLERANCES)];
    let files: Vec<(PathBuf, &[u8])> = fixtures.chain(configuration).collect();
    let mut hasher = blake3::Hasher::new();
    files.iter().for_each(|(_, content)| _ = hasher.update(content));
    let folder = cache_dir()?.join("suite").join(&hasher.finalize().to_hex()[..16]);
    for (name, content) in files {
        let path = folder.join(name);
        if !std::fs::read(&path).is_ok_and(|found| found == content) {
            write_bytes(&path, content)?;
        }
    }
    Ok(folder)
}
