//! Files as they are at one moment, to tell later whether any has been touched.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::UNIX_EPOCH;

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use super::digest::{self, Hash};

/// A folder with more entries is a disk or a home, and no engine's own.
const MOST_ENTRIES: usize = 50_000;
/// Reading a larger folder on every run would cost more than a cache saves.
const LARGEST_READ: u64 = 256 << 20;

/// Changes whenever a file is written. On Unix it does so even if its time is then set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp([u64; 4]);

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::new)
    }

    fn new(file: &Metadata) -> Self {
        let modified = file.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        #[cfg(unix)]
        let (number, changed) = {
            use std::os::unix::fs::MetadataExt;
            (file.ino(), ((file.ctime() as u64) << 30) + file.ctime_nsec() as u64)
        };
        #[cfg(not(unix))]
        let (number, changed) = (0, 0);
        Self([file.len(), modified.unwrap_or_default().as_nanos() as u64, number, changed])
    }
}

/// The digest of a file, which is read again only once it has been written.
pub fn current_digest(path: &Path) -> Result<Hash> {
    static KNOWN: Mutex<BTreeMap<PathBuf, (Option<Stamp>, Hash)>> = Mutex::new(BTreeMap::new());
    let (known, stamp) = (|| KNOWN.lock().expect("nothing panics here"), Stamp::of(path));
    if let Some(&(_, digest)) = known().get(path).filter(|(then, _)| *then == stamp) {
        return Ok(digest);
    }
    let digest = digest::of_file(path)?;
    known().insert(path.into(), (stamp, digest));
    Ok(digest)
}

/// Whether it came with the machine's packages. A container may have its project in `/usr/src`.
pub fn is_of_the_system(path: &Path) -> bool {
    let folders = ["/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64"];
    folders.iter().any(|folder| path.starts_with(folder))
}

/// Some files, and all the files in some folders.
pub struct Snapshot {
    roots: Vec<(PathBuf, Vec<(PathBuf, Stamp)>)>,
    /// Of their paths and content.
    pub digest: String,
}

impl Snapshot {
    pub fn take(roots: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let listed = roots.into_iter().map(|root| list(&root).map(|files| (root, files)));
        let (roots, mut parts) = (listed.collect::<Result<Vec<_>>>()?, Vec::new());
        for (root, files) in &roots {
            let size: u64 = files.iter().map(|(_, Stamp([size, ..]))| size).sum();
            let is_read = !is_of_the_system(root) && (size <= LARGEST_READ || root.is_file());
            for (file, Stamp(stamp)) in files {
                parts.push(file.as_os_str().as_encoded_bytes().to_vec());
                parts.push(match is_read {
                    true => current_digest(file)?.as_bytes().into(),
                    false => bytemuck::bytes_of(stamp).into(),
                });
            }
        }
        Ok(Self { roots, digest: digest::of_parts(parts) })
    }

    /// Whether no file has been written, added or removed since, even if that was undone.
    pub fn is_current(&self) -> bool {
        self.roots.iter().all(|(root, then)| list(root).is_ok_and(|now| now == *then))
    }
}

fn list(root: &Path) -> Result<Vec<(PathBuf, Stamp)>> {
    let (ours, mut files) = (super::cache_dir()?, Vec::new());
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let counts = |entry: &walkdir::DirEntry| entry.file_name() != ".git" && entry.path() != ours;
    for (count, entry) in walk.filter_entry(counts).enumerate() {
        ensure!(count < MOST_ENTRIES, "{} holds over {MOST_ENTRIES} files", root.display());
        // What cannot be reached, such as the end of a broken link, cannot be read by a job either.
        if let Some(file) = entry.ok().filter(|entry| entry.file_type().is_file()) {
            files.extend(Stamp::of(file.path()).map(|stamp| (file.into_path(), stamp)));
        }
    }
    Ok(files)
}
