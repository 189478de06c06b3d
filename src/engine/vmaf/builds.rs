//! The backends of the `vmaf` programs that the command line names.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

use super::Keys;
use crate::config::did_you_mean;
use crate::config::manifest::BackendEntry;
use crate::engine::Kind;
use crate::files::identity;

/// One program's backends are its modes. Those of several are `MODE@BUILD`, and a bare mode in
/// `names` stands for that mode of each.
pub fn backends(programs: &[PathBuf], names: &[String]) -> Result<IndexMap<String, BackendEntry>> {
    let programs = programs.iter().map(|program| find(program)).collect::<Result<Vec<_>>>()?;
    let or_usually = |usual: &[&'static str]| match names {
        [] => usual.to_vec(),
        names => names.iter().map(String::as_str).collect(),
    };
    let entry = |program: &PathBuf, mode: &str| {
        let (vmaf, mode) = (program.clone(), Some(mode.into()));
        BackendEntry::of(Kind::Vmaf(Keys { vmaf, mode, args: Vec::new(), is_of_a_flag: true }))
    };
    if let [only] = &programs[..] {
        let modes = or_usually(&["scalar", "cpu"]).into_iter();
        return Ok(modes.map(|mode| (mode.into(), entry(only, mode))).collect());
    }
    let (labels, mut entries) = (labels(&programs), IndexMap::new());
    for name in or_usually(&["cpu"]) {
        let (mode, chosen) =
            name.split_once('@').map_or((name, None), |(mode, of)| (mode, Some(of)));
        if let Some(label) = chosen.filter(|&label| !labels.iter().any(|known| known == label)) {
            bail!("no build `{label}`{}", did_you_mean(label, labels.iter().map(String::as_str)));
        }
        let builds = labels.iter().zip(&programs);
        for (label, program) in builds.filter(|(label, _)| chosen.is_none_or(|own| own == *label)) {
            let name = format!("{mode}@{label}");
            ensure!(!entries.contains_key(&name), "`{name}` is named twice");
            entries.insert(name, entry(program, mode));
        }
    }
    Ok(entries)
}

fn find(program: &Path) -> Result<PathBuf> {
    let found = which::which(program).or_else(|_| which::which(Path::new(".").join(program)));
    let found = found.ok().with_context(|| format!("no program at {}", program.display()))?;
    Ok(std::path::absolute(found)?)
}

/// Names each program after the last part of its path that no other has in that place.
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
