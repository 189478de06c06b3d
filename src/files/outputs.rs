//! Keeps what a command writes apart from what it reads.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{identity, is_same_file};

/// Such as `/dev/stdout`.
pub fn is_a_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Fails if the file that `flag` names is one of `reads`, or is there already in one of them.
pub fn ensure_apart<'a>(
    output: &Path,
    flag: &str,
    reads: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let (own, exists) = (identity(output), output.is_file());
    let is_hit = |read: &PathBuf| match read.is_dir() {
        true => exists && own.starts_with(identity(read)),
        false => is_same_file(read, output),
    };
    ensure!(
        is_a_stream(output) || !reads.into_iter().any(is_hit),
        "{} is both an input and {flag}; give each a file of its own",
        output.display()
    );
    Ok(())
}
