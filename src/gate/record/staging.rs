//! A recording is made in a hidden folder, and takes the place of the old one only when it is whole.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::provenance::{Index, Provenance, Stored, folder_of};
use crate::files;

const HIDDEN: &str = ".ulpgate-";

pub struct Staging {
    root: PathBuf,
    /// Inside `root`, so that a rename can move what it holds.
    scratch: TempDir,
    index: Index,
}

impl Staging {
    pub fn new(root: &Path, index: Index) -> Result<Self> {
        let attempt = || {
            fs::create_dir_all(root)?;
            let _alone = lock(root)?;
            let scratch = tempfile::Builder::new().prefix(HIDDEN).tempdir_in(root)?;
            let staging = Self { root: root.into(), scratch, index };
            staging.users_files(&staging.earlier_folders()?).map(|_| staging)
        };
        attempt().with_context(|| format!("cannot record into {}", root.display()))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where a backend's results go meanwhile.
    pub fn folder_of(&self, backend: &str) -> PathBuf {
        folder_of(&self.scratch.path().join("new"), backend)
    }

    pub fn would_replace(&self) -> bool {
        self.root.join(Index::NAME).exists()
    }

    /// What a commit would replace.
    pub fn earlier(&self) -> Result<Vec<Provenance>> {
        let _alone = lock(&self.root)?;
        self.earlier_folders()?.iter().filter_map(|it| Provenance::read(it).transpose()).collect()
    }

    /// Of two runs at once, the later one's recording stands whole.
    pub fn commit(mut self) -> Result<()> {
        let _alone = lock(&self.root)?;
        let (earlier, aside) = (self.earlier_folders()?, self.scratch.path().join("old"));
        let users_files = self.users_files(&earlier)?;
        // Until the new recording stands, the old one must outlive any failure.
        self.scratch.disable_cleanup(true);
        let swap = || -> Result<()> {
            fs::create_dir(&aside)?;
            for folder in &earlier {
                fs::rename(folder, aside.join(folder.file_name().unwrap_or_default()))?;
            }
            for backend in &self.index.backends {
                fs::rename(self.folder_of(backend), folder_of(&self.root, backend))?;
            }
            for file in &users_files {
                let place = self.root.join(file);
                fs::create_dir_all(place.parent().unwrap_or(&self.root))?;
                fs::rename(aside.join(file), place)?;
            }
            self.index.write(&self.root)
        };
        swap().with_context(|| {
            let [root, scratch] = [&self.root, self.scratch.path()].map(Path::display);
            format!("cannot replace the recording in {root}; what is not there is in {scratch}")
        })?;
        self.scratch.disable_cleanup(false);
        Ok(())
    }

    /// What an earlier recording's folders hold besides its own files, from the root. It stays.
    fn users_files(&self, earlier: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let (new, mut found) = (self.scratch.path().join("new"), Vec::new());
        for folder in earlier {
            ensure!(!folder.is_symlink(), "{} is a link, which would be lost", folder.display());
            let results = Provenance::read(folder)?.into_iter().flat_map(|it| it.results);
            let own = results.filter_map(|entry| entry.kept_in(folder));
            let own: HashSet<_> = own.chain([folder.join(Provenance::NAME)]).collect();
            for entry in WalkDir::new(folder) {
                let entry = entry?;
                if !entry.file_type().is_dir() && !own.contains(entry.path()) {
                    let file = entry.path().strip_prefix(&self.root)?;
                    ensure!(
                        !new.join(file).exists(),
                        "{} is no recorded output, and is in the way of one; move it",
                        entry.path().display()
                    );
                    found.push(file.into());
                }
            }
        }
        Ok(found)
    }

    /// The folders of an earlier recording. Nothing else in the way is ours to replace.
    fn earlier_folders(&self) -> Result<Vec<PathBuf>> {
        let Some(earlier) = Index::read(&self.root)? else {
            let is_ours =
                |entry: fs::DirEntry| entry.file_name().to_string_lossy().starts_with(HIDDEN);
            let is_empty = fs::read_dir(&self.root)?.flatten().all(is_ours);
            ensure!(is_empty, "it is neither empty nor a recording");
            return Ok(Vec::new());
        };
        let is_recorded = |folder: &PathBuf| folder.join(Provenance::NAME).exists();
        let mut folders = Vec::new();
        for backend in &self.index.backends {
            let folder = folder_of(&self.root, backend);
            let is_free = !folder.exists() || is_recorded(&folder);
            ensure!(is_free, "{} is in the way, and is no recording", folder.display());
        }
        let all = earlier.backends.iter().chain(&self.index.backends);
        folders.extend(all.map(|backend| folder_of(&self.root, backend)).filter(is_recorded));
        folders.sort();
        folders.dedup();
        Ok(folders)
    }
}

fn lock(root: &Path) -> Result<fs::File> {
    Ok(files::lock(&root.join(format!("{HIDDEN}lock")))?)
}
