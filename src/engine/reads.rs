//! The files that a backend is known to read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use ulpgate_formats::tensor::Shards;

use super::backend::Backend;
use crate::files::digest::{self, Trees};
use crate::files::{cache_dir, identity, is_of_the_system};
use crate::process::Launch;
use crate::process::reads::{is_code, libraries_in};

impl Backend {
    /// Its program, and the files and folders that its keys name. A folder that it runs in holds
    /// the reports too, and is left out.
    pub fn files_read(&self) -> Vec<PathBuf> {
        let mut paths = self.own_code();
        paths.extend(self.named_paths());
        paths.extend(self.depends_on.iter().cloned());
        for folder in &self.library_path {
            paths.extend(libraries_in(folder).into_iter().chain([folder.clone()]));
        }
        let here = identity(self.launch.cwd.as_deref().unwrap_or(Path::new(".")));
        paths.retain(|path| path.is_file() || path.is_dir() && !here.starts_with(identity(path)));
        Vec::from_iter(paths)
    }

    /// All that every job of it could read.
    pub fn dependencies(&self) -> BTreeSet<PathBuf> {
        let mut paths = BTreeSet::from_iter(self.files_read());
        paths.extend(self.depends_on.iter().cloned());
        paths.extend(self.launch.libraries_of(&Vec::from_iter(paths.iter().cloned())));
        with_shards(paths)
    }

    /// A digest of its code and of what it `depends_on`. It is the same in any folder.
    pub fn fingerprint(&self) -> Result<String> {
        // Other files that a command names may be its logs.
        let mut paths = self.code_files();
        paths.retain(|file| *file == self.launch.program || !is_of_the_system(file));
        paths.extend(self.stated_files());
        Self::digest_of(paths)
    }

    /// The same of only what the manifest says that it depends on.
    pub fn fingerprint_of_dependencies(&self) -> Result<String> {
        Self::digest_of(self.stated_files())
    }

    fn stated_files(&self) -> BTreeSet<PathBuf> {
        let libraries = self.library_path.iter().flat_map(|folder| libraries_in(folder));
        libraries.chain(with_shards(self.depends_on.iter().cloned())).collect()
    }

    fn digest_of(paths: BTreeSet<PathBuf>) -> Result<String> {
        let (trees, paths) =
            (Trees::default(), BTreeSet::from_iter(paths.iter().map(|it| identity(it))));
        let digests = paths.iter().map(|path| Ok(*trees.joined([&**path])?.as_bytes()));
        let mut digests = digests.collect::<Result<Vec<_>>>()?;
        digests.sort_unstable();
        Ok(digest::of_parts(digests))
    }

    /// Its program, the scripts and programs that it is given, and the libraries of them all.
    pub fn code_files(&self) -> BTreeSet<PathBuf> {
        let mut files = self.own_code();
        files.extend(self.named_paths().into_iter().filter(|path| is_code(path)));
        files.extend(self.launch.libraries_of(&Vec::from_iter(files.iter().cloned())));
        files
    }

    fn own_code(&self) -> BTreeSet<PathBuf> {
        let code = self.engine.code(self).filter(|_| self.skipped.is_none()).unwrap_or_default();
        code.files
            .into_iter()
            .chain([self.launch.program.clone()])
            .filter(|it| it.is_file())
            .collect()
    }

    /// What its variables and its arguments name, whatever the case.
    pub fn named_paths(&self) -> BTreeSet<PathBuf> {
        let arguments = self.engine.code(self).unwrap_or_default().arguments;
        paths_in(&self.launch.clone().args(arguments))
    }
}

/// What a command names, but for the folders in which ulpgate and the SYCL runtime keep things.
pub fn paths_in(launch: &Launch) -> BTreeSet<PathBuf> {
    let (mut paths, ours) = (launch.named_paths(), cache_dir().ok());
    paths.retain(|path| path.is_file() || !ours.as_ref().is_some_and(|it| path.starts_with(it)));
    paths
}

/// These paths, and the other files of each index or split model among them.
pub fn with_shards(paths: impl IntoIterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
    static SPLIT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(.*-)\d{5}(-of-(\d{5})\.\w+)$").expect("it is valid"));
    let mut all = BTreeSet::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.ends_with(".index.json") {
            all.extend(Shards::read(&path).iter().flat_map(Shards::files));
        } else if let Some(found) = SPLIT.captures(&name).filter(|_| !all.contains(&path)) {
            let (_, [start, end, count]) = found.extract();
            let names =
                (1..=count.parse().unwrap_or(0)).map(|n: u32| format!("{start}{n:05}{end}"));
            all.extend(names.map(|name| path.with_file_name(name)).filter(|it| it.exists()));
        }
        all.insert(path);
    }
    all
}
