//! Where ulpgate keeps things, and how it writes them.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// More links in a row than this are a loop, as they are to Linux.
const MOST_LINKS: usize = 40;

/// The user's cache: toolchain, built kernels, generated fixtures, device locks.
pub fn cache_dir() -> Result<PathBuf> {
    let chosen = std::env::var_os("ULPGATE_CACHE_DIR").filter(|dir| !dir.is_empty());
    // Asking Windows' shell would load all of its user interface at every start.
    #[cfg(windows)]
    let usual = || std::env::var_os("LOCALAPPDATA").map(PathBuf::from);
    #[cfg(not(windows))]
    let usual = dirs::cache_dir;
    let dir = chosen
        .map(PathBuf::from)
        .or_else(|| Some(usual()?.join("ulpgate")))
        .context("this user has no cache folder; set ULPGATE_CACHE_DIR")?;
    Ok(std::path::absolute(dir)?)
}

/// Whether a file's name ends in any of these, in any case.
pub fn has_extension(path: &Path, any: &[&str]) -> bool {
    path.extension().is_some_and(|found| any.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

/// Waits for the lock file at `path`. Dropping the file frees it, and so does dying.
pub fn lock(path: &Path) -> io::Result<fs::File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let file = fs::File::options().create(true).truncate(false).write(true).open(path)?;
    file.lock()?;
    Ok(file)
}

/// The same for every spelling of one file and every symbolic link to it, whether it exists yet or
/// not. It is where [`write_atomically`] puts the content.
pub fn identity(path: &Path) -> PathBuf {
    resolve(&std::path::absolute(path).unwrap_or_else(|_| path.into()), &mut (0..MOST_LINKS))
}

fn resolve(path: &Path, links_left: &mut impl Iterator) -> PathBuf {
    if let Ok(known) = dunce::canonicalize(path) {
        return known;
    }
    let Some((folder, last)) = path.parent().zip(path.components().next_back()) else {
        return path.into();
    };
    let mut folder = resolve(folder, links_left);
    if last == Component::ParentDir {
        folder.pop();
        return folder;
    }
    match fs::read_link(folder.join(last)) {
        Ok(target) if links_left.next().is_some() => resolve(&folder.join(target), links_left),
        _ => folder.join(last),
    }
}

/// Whether two paths have one [`identity`], or are hard links or mounts of one file or folder.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    // The test opens both, which would wait for ever on a pipe with no writer.
    let can_be_opened = |path: &Path| path.is_file() || path.is_dir();
    identity(a) == identity(b)
        || (can_be_opened(a) && can_be_opened(b) && same_file::is_same_file(a, b).unwrap_or(false))
}

/// Writes a file whole or not at all, through any links, and creates its folder.
///
/// Only a regular file is replaced. Its successor has its mode and, where allowed, its owner, and
/// any other hard link keeps the old content. A pipe, a device or an open descriptor is written to.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let attempt = || match open_stream(path)? {
        Some(stream) => write_all(stream, write),
        None => replace(&identity(path), write),
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// `None` for a regular file, and where there is nothing yet.
fn open_stream(path: &Path) -> Result<Option<Box<dyn Write>>> {
    let is_special = path.metadata().is_ok_and(|found| !found.is_file());
    Ok(match descriptor(path) {
        // Opened anew, a redirected one would have an offset of its own, and be written over.
        Some(1) => Some(Box::new(io::stdout())),
        Some(2) => Some(Box::new(io::stderr())),
        None if !is_special => {
            let last = path.as_os_str().as_encoded_bytes().last();
            let is_a_folder = last.is_some_and(|&last| std::path::is_separator(last.into()));
            ensure!(!is_a_folder, "it names a folder");
            None
        }
        _ => Some(Box::new(fs::File::options().append(true).open(path)?)),
    })
}

/// The open descriptor of this process that a path leads to, as `/dev/stdout` does to 1.
fn descriptor(path: &Path) -> Option<u32> {
    let descriptors = dunce::canonicalize("/dev/fd").ok()?;
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let mut chain = std::iter::successors(std::path::absolute(path).ok(), follow).take(MOST_LINKS);
    let own = chain.find(|link| link.parent().is_some_and(|it| identity(it) == descriptors))?;
    own.file_name()?.to_str()?.parse().ok()
}

fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let earlier = path.symlink_metadata().ok();
    if let Some(earlier) = &earlier {
        ensure!(earlier.is_file(), "it is no regular file, or its links form a loop");
        if earlier.permissions().readonly() {
            // A rename asks only the folder.
            fs::File::options().write(true).open(path).context("it is read-only")?;
        }
    }
    let folder = path.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    // Unlike tempfile's own, a file created this way gets the user's ordinary permissions.
    let mut staged = tempfile::Builder::new().make_in(folder, |name| fs::File::create_new(name))?;
    if let Some(earlier) = &earlier {
        inherit(staged.as_file(), earlier)?;
    }
    write_all(staged.as_file_mut(), write)?;
    if earlier.is_some() {
        // Otherwise a power cut could leave neither.
        staged.as_file().sync_data()?;
    }
    staged.persist(path)?;
    Ok(())
}

/// Done before any content is written, so that a private file's is never open to others.
fn inherit(successor: &fs::File, earlier: &fs::Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and only a member may give it to a group.
        _ = fchown(successor, None, Some(earlier.gid()));
        _ = fchown(successor, Some(earlier.uid()), None);
    }
    // Some mounts give every file one mode, and refuse even to set that.
    if successor.metadata()?.permissions() == earlier.permissions() {
        return Ok(());
    }
    successor.set_permissions(earlier.permissions())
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

#[cfg(test)]
mod tests;
