//! Built files, addressed by a digest of everything that went into them.
//!
//! An entry is a folder with a lock and one product. The product gets there by a rename, so it is
//! whole or absent however a build ends; the lock makes concurrent builds share the work.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::files;

/// The size to which the built files are trimmed, and likewise the runtime's device code.
const BUDGET: u64 = 1 << 30;

/// An entry used this recently may belong to a gate that is still running.
const IN_USE: Duration = Duration::from_secs(3600);

/// Where the SYCL runtime keeps what it has compiled for a device.
pub fn device_code_folder() -> Result<PathBuf> {
    Ok(files::cache_dir()?.join("device-code-v1"))
}

pub struct Store(PathBuf);

impl Store {
    pub fn open() -> Result<Self> {
        Ok(Self(files::cache_dir()?.join("build-v1")))
    }

    /// The product stored under `key`. If there is none, `make` gets an empty folder and has to
    /// leave it there as `output`.
    pub fn get_or_make(
        &self,
        key: &str,
        output: &str,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let entry = self.0.join(key);
        let product = entry.join(output.rsplit('/').next().unwrap_or(output));
        let unwritable = || format!("cannot write in {}", entry.display());
        let lock = files::lock(&entry.join("lock")).with_context(unwritable)?;
        lock.set_modified(SystemTime::now()).with_context(unwritable)?;
        if !product.is_file() {
            let work = tempfile::tempdir_in(&entry).with_context(unwritable)?;
            make(work.path())?;
            let made = work.path().join(output);
            // Otherwise a power cut can leave an empty file under the final name.
            let synced = File::options().write(true).open(&made).and_then(|file| file.sync_all());
            synced.with_context(|| format!("the compiler left no {output}"))?;
            fs::rename(made, &product).with_context(unwritable)?;
        }
        Ok(product)
    }

    pub fn trim(&self) -> Result<()> {
        trim(&self.0, 1, BUDGET);
        // The runtime's layout is device/image/..
        trim(&device_code_folder()?, 2, BUDGET);
        Ok(())
    }
}

/// Removes the least recently used folders `depth` below `root` until the rest fit `budget`.
/// Another process may be doing the same, so what cannot be read or removed is passed over.
fn trim(root: &Path, depth: usize, budget: u64) {
    let mut entries = Vec::new();
    for entry in WalkDir::new(root).min_depth(depth).max_depth(depth).into_iter().flatten() {
        let (mut used, mut size) = (SystemTime::UNIX_EPOCH, 0);
        let inside = WalkDir::new(entry.path()).into_iter().flatten();
        for file in inside.filter_map(|file| file.metadata().ok()).filter(|file| file.is_file()) {
            used = used.max(file.modified().unwrap_or(used));
            size += file.len();
        }
        entries.push((used, size, entry.into_path()));
    }
    entries.sort();
    let mut total: u64 = entries.iter().map(|(_, size, _)| size).sum();
    for (used, size, path) in entries {
        let idle = used.elapsed().is_ok_and(|idle| idle > IN_USE);
        if total > budget && size > 0 && idle && fs::remove_dir_all(path).is_ok() {
            total -= size;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn a_failed_step_stores_nothing_and_concurrent_ones_share_one_run() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store(folder.path().into());
        let half_made = store.get_or_make("key", "a.o", |work| {
            fs::write(work.join("a.o"), "half")?;
            anyhow::bail!("interrupted")
        });
        assert!(half_made.is_err());

        let runs = AtomicUsize::new(0);
        let make = |work: &Path| {
            runs.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(50));
            Ok(fs::write(work.join("a.o"), "whole")?)
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let product = store.get_or_make("key", "a.o", make).unwrap();
                    assert_eq!(fs::read(product).unwrap(), b"whole");
                });
            }
        });
        assert_eq!(runs.into_inner(), 1);
    }

    #[test]
    fn trimming_takes_the_oldest_first_and_spares_what_is_in_use() {
        let folder = tempfile::tempdir().unwrap();
        for (name, hours) in [("oldest", 9), ("old", 5), ("fresh", 0)] {
            let file = files::lock(&folder.path().join(name).join("product")).unwrap();
            file.set_len(100).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
        }
        let left = || ["oldest", "old", "fresh"].map(|name| folder.path().join(name).exists());
        trim(folder.path(), 1, 250);
        assert_eq!(left(), [false, true, true]);
        trim(folder.path(), 1, 0);
        assert_eq!(left(), [false, false, true]);
    }
}
