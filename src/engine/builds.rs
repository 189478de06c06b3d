//! The backends of several builds that the command line names.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;

use crate::config::did_you_mean;
use crate::config::manifest::BackendEntry;
use crate::files::identity;

/// One build's backends are its modes. Those of several are `MODE@BUILD`, and a bare mode in
/// `names` stands for that mode of each.
pub fn backends(
    builds: &[PathBuf],
    names: &[String],
    entry: impl Fn(&Path, &str) -> BackendEntry,
) -> Result<IndexMap<String, BackendEntry>> {
    if let [only] = builds {
        return Ok(names.iter().map(|mode| (mode.clone(), entry(only, mode))).collect());
    }
    let (labels, mut entries) = (labels(builds), IndexMap::new());
    for name in names {
        let (mode, chosen) =
            name.split_once('@').map_or((&**name, None), |(mode, of)| (mode, Some(of)));
        if let Some(label) = chosen.filter(|&label| !labels.iter().any(|known| known == label)) {
            bail!("no build `{label}`{}", did_you_mean(label, labels.iter().map(String::as_str)));
        }
        let labelled = labels.iter().zip(builds);
        for (label, build) in labelled.filter(|(label, _)| chosen.is_none_or(|own| own == *label)) {
            let name = format!("{mode}@{label}");
            ensure!(!entries.contains_key(&name), "`{name}` is named twice");
            entries.insert(name, entry(build, mode));
        }
    }
    Ok(entries)
}

/// Whether two backends are one mode of two builds.
pub fn are_one_mode(names: [&str; 2]) -> bool {
    let [a, b] = names.map(|name| name.split_once('@').map(|(mode, _)| mode));
    a.is_some() && a == b
}

/// Names each build after the last part of its path that no other has in that place.
fn labels(programs: &[PathBuf]) -> Vec<String> {
    const IN_EVERY_BUILD: [&str; 3] = ["bin", "libvmaf", "tools"];
    let parts = |program: &PathBuf| -> Vec<String> {
        let folder = identity(program.parent().unwrap_or(program));
        let folders = folder.components().filter(|part| matches!(part, Component::Normal(_)));
        let all = folders.map(Component::as_os_str).chain(program.file_name()).rev();
        // A label stands in lists of names, and in patterns.
        let is_awkward = |c: char| !c.is_alphanumeric() && !"._-+".contains(c);
        let all = all.map(|part| part.to_string_lossy().replace(is_awkward, "_"));
        all.filter(|part| !IN_EVERY_BUILD.contains(&&**part)).collect()
    };
    let paths: Vec<_> = programs.iter().map(parts).collect();
    let at_depth = |depth| paths.iter().map(|parts| parts.get(depth).cloned()).collect();
    let are_apart =
        |labels: &Vec<String>| HashSet::<&String>::from_iter(labels).len() == labels.len();
    let numbers = || (1..=programs.len()).map(|number| number.to_string()).collect();
    (0..).map_while(at_depth).find(are_apart).unwrap_or_else(numbers)
}

#[cfg(test)]
mod tests {
    #[test]
    fn builds_are_named_by_what_tells_their_paths_apart() {
        for (paths, labels) in [
            (
                ["/x/old/libvmaf/build/tools/vmaf", "/x/new/libvmaf/build/tools/vmaf"],
                ["old", "new"],
            ),
            (["/x/usr/bin/vmaf", "/x/y/build/tools/vmaf"], ["usr", "build"]),
            (["/x/vmaf-2.3", "/x/vmaf, new"], ["vmaf-2.3", "vmaf__new"]),
            (["/x/bin/vmaf", "/x/tools/vmaf"], ["1", "2"]),
        ] {
            assert_eq!(super::labels(&paths.map(Into::into)), labels);
        }
    }
}
