//! Keeps decoded clips in the cache, so that the engines' commands in a report work afterwards.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::case::sealed::{is_intact, seal_of};
use crate::files::{Naming, cache_dir, file_name};

/// What earlier runs may leave. A run itself takes as much as its clips need.
const BUDGET: u64 = 4 << 30;

/// Every process that uses the folder shares this lock until it ends.
static IN_USE: Mutex<Option<File>> = Mutex::new(None);

/// Where the decoded form of `source` belongs. `key` covers all that it depends on.
pub fn place(source: &Path, key: &str, extension: &str) -> Result<PathBuf> {
    let folder = cache_dir()?.join("decoded");
    let mut lock = IN_USE.lock().expect("nothing panics here");
    if lock.is_none() {
        *lock = Some(enter(&folder).with_context(|| format!("cannot use {}", folder.display()))?);
    }
    let stem =
        file_name(&source.file_stem().unwrap_or_default().to_string_lossy(), Naming::Readable);
    Ok(folder.join(format!("{stem}-{key}.{extension}")))
}

/// Whether it is there as it was decoded. If so, it is now the last to be removed.
pub fn renew(place: &Path) -> bool {
    let touch = |path: &Path| {
        let file = File::options().write(true).open(path);
        file.and_then(|file| file.set_modified(SystemTime::now())).is_ok()
    };
    is_intact(place) && touch(place) && touch(&seal_of(place))
}

fn enter(folder: &Path) -> std::io::Result<File> {
    fs::create_dir_all(folder)?;
    let mut options = File::options();
    options.create(true).truncate(false).read(true).write(true);
    let lock = options.open(folder.with_extension("lock"))?;
    if lock.try_lock().is_ok() {
        crate::files::trim(folder, BUDGET);
        lock.unlock()?;
    }
    lock.lock_shared()?;
    Ok(lock)
}
