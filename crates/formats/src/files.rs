//! Where ulpgate keeps things, and how it writes them.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The user's cache: toolchain, built kernels, generated fixtures, device locks.
pub fn cache_dir() -> Result<PathBuf> {
    let chosen = std::env::var_os("ULPGATE_CACHE_DIR").filter(|dir| !dir.is_empty());
    let dir = chosen
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("ulpgate")))
        .context("this user has no cache folder; set ULPGATE_CACHE_DIR")?;
    Ok(std::path::absolute(dir)?)
}

/// Whether a file's name ends in any of these, in any case.
pub fn has_extension(path: &Path, any: &[&str]) -> bool {
    path.extension().is_some_and(|found| any.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

/// Waits for the lock file at `path`. Dropping the file frees it, and so does dying.
pub fn lock(path: &Path) -> std::io::Result<fs::File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let file = fs::File::options().create(true).truncate(false).write(true).open(path)?;
    file.lock()?;
    Ok(file)
}

/// The same for every spelling of one file, whether it exists yet or not.
pub fn identity(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolved = |known: &Path| {
        let rest = path.strip_prefix(known).ok()?.components();
        Some(rest.fold(dunce::canonicalize(known).ok()?, |mut path, part| {
            match part {
                std::path::Component::ParentDir => _ = path.pop(),
                part => path.push(part),
            }
            path
        }))
    };
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.clone())
}

/// Writes `path` whole or not at all, creating its folder.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let attempt = || -> Result<()> {
        // A rename would replace the link or the device (`/dev/stdout`) instead of writing to it.
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return write_all(fs::OpenOptions::new().append(true).open(path)?, write);
        }
        let path = dunce::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        // Unlike tempfile's own, a file created this way gets the user's ordinary permissions.
        let mut staged =
            tempfile::Builder::new().make_in(folder, |name| fs::File::create_new(name))?;
        write_all(staged.as_file_mut(), write)?;
        staged.persist(&path)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// [`write_atomically`] for content that is already in memory.
pub fn write_bytes(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    write_atomically(path, |out| Ok(out.write_all(content.as_ref())?))
}

fn write_all(file: impl Write, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut buffered = BufWriter::with_capacity(1 << 16, file);
    write(&mut buffered)?;
    Ok(buffered.flush()?)
}
