//! Digests of bytes, files and folders. Baselines, recordings and built engines store them, so
//! what goes into each must never change.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
pub use blake3::{Hash, Hasher, OUT_LEN};
use walkdir::WalkDir;

pub fn of_bytes(bytes: impl AsRef<[u8]>) -> Hash {
    blake3::hash(bytes.as_ref())
}

/// Of a list of byte strings, and short enough for Windows' paths.
pub fn of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Hasher::new();
    for part in parts {
        hasher.update(&(part.as_ref().len() as u64).to_le_bytes()).update(part.as_ref());
    }
    hasher.finalize().to_hex()[..32].into()
}

pub fn of_file(path: &Path) -> Result<Hash> {
    File::open(path)
        .and_then(|file| Ok(Hasher::new().update_reader(file)?.finalize()))
        .with_context(|| format!("cannot read {}", path.display()))
}

/// The digest of each file in a folder, by its path from there. A file is a tree of itself alone.
#[derive(Debug)]
pub struct Tree(Vec<(PathBuf, Hash)>);

impl Tree {
    fn read(root: &Path) -> Result<Self> {
        let mut files = Vec::new();
        for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
            let entry = entry.with_context(|| format!("cannot read {}", root.display()))?;
            if entry.file_type().is_file() {
                files.push((entry.path().strip_prefix(root)?.into(), of_file(entry.path())?));
            }
        }
        Ok(Self(files))
    }

    /// Each file's path in parts, which are the same on every platform, and its digest.
    pub fn files(&self) -> impl Iterator<Item = (Vec<&OsStr>, Hash)> {
        self.0.iter().map(|(path, digest)| (path.iter().collect(), *digest))
    }
}

/// Reads each file or folder once, however many ask for it.
#[derive(Default)]
pub struct Trees(Mutex<HashMap<PathBuf, Arc<Tree>>>);

impl Trees {
    pub fn of(&self, root: &Path) -> Result<Arc<Tree>> {
        let mut known = self.0.lock().expect("nothing panics here");
        if !known.contains_key(root) {
            known.insert(root.into(), Tree::read(root)?.into());
        }
        Ok(known[root].clone())
    }

    /// One digest of the names and content of all that is in `roots`.
    pub fn joined<'a>(&self, roots: impl IntoIterator<Item = &'a Path>) -> Result<Hash> {
        let mut hasher = Hasher::new();
        for root in roots {
            for (names, digest) in self.of(root)?.files() {
                names
                    .iter()
                    .for_each(|name| _ = hasher.update(name.as_encoded_bytes()).update(b"/"));
                hasher.update(digest.as_bytes());
            }
        }
        Ok(hasher.finalize())
    }
}
