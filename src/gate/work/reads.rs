//! The files and folders that a suite reads, so that no output is written over one.

use std::path::{Path, PathBuf};

use anyhow::Result;
use toml::Value;
use ulpgate_formats::text;

use super::{Suite, Work};
use crate::case::entries::matches;
use crate::gate::baseline;

/// `manifest` is the suite's own file.
pub fn of(manifest: &Path, suite: &Suite, work: Option<&Work>) -> Result<Vec<PathBuf>> {
    let mut reads = vec![manifest.to_owned(), baseline::folder(&suite.manifest)];
    reads.extend(suite.tolerances.file.clone());
    reads.extend(suite.backends.iter().flat_map(|backend| backend.files_read()));
    for case in work.iter().flat_map(|work| &work.units).map(|unit| &unit.case) {
        reads.extend(case.input.files().into_iter().map(Into::into));
    }
    // Its words also name what this run leaves out, and the sources of decoded and generated clips.
    let mut values = vec![Value::Table(text::read_configuration(manifest)?.parse()?)];
    while let Some(value) = values.pop() {
        match value {
            Value::Table(table) => values.extend(table.into_iter().map(|(_, value)| value)),
            Value::Array(items) => values.extend(items),
            Value::String(word) => {
                let folder = &suite.manifest.folder;
                let is_of_files =
                    word.contains(['*', '?']) && Path::new(&word).extension().is_some();
                let matching = is_of_files.then(|| matches(folder, &word).unwrap_or_default());
                let named = matching.into_iter().flatten().chain([folder.join(&word)]);
                reads.extend(named.filter(|path| path.is_file()));
            }
            _ => {}
        }
    }
    Ok(reads)
}
