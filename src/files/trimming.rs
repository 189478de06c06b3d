//! Keeps a folder of the cache within its budget.

use std::fs;
use std::path::Path;

/// Even the smallest file takes a block.
pub fn on_disk(size: u64) -> u64 {
    size.next_multiple_of(4096)
}

/// Removes the files that were modified longest ago. Another process may be doing the same.
pub fn trim(folder: &Path, budget: u64) {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let described = |file: fs::DirEntry| {
        let metadata = file.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), file.path()))
    };
    let mut entries: Vec<_> = files.filter_map(described).collect();
    entries.sort();
    let mut kept = 0;
    for (_, size, path) in entries.into_iter().rev() {
        kept += on_disk(size);
        if kept > budget {
            fs::remove_file(path).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn trimming_takes_the_least_recently_used() {
        let folder = tempfile::tempdir().unwrap();
        for (name, age) in [("old", 9), ("fresh", 0), ("middling", 5)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(4096).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age * 60)).unwrap();
        }
        trim(folder.path(), 8192);
        let left = ["old", "fresh", "middling"].map(|name| folder.path().join(name).exists());
        assert_eq!(left, [false, true, true]);
    }
}
