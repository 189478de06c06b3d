//! The C++ sources, read once.
//!
//! The compiler sees a copy of exactly the bytes that were digested. So a file saved during a build
//! cannot poison the cache, and an include that the scan misses is a compile error, never a stale
//! object.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::bytes::Regex;
use walkdir::WalkDir;

use super::{Request, succeed};
use crate::files;
use crate::process::Launch;

/// The folder that holds the sources, in a checkout and in front of the compiler.
pub const ROOT: &str = "kernels";

/// File contents by path below [`ROOT`], with forward slashes.
pub struct Sources(BTreeMap<String, Vec<u8>>);

impl Sources {
    /// The variant's sources, else the checkout's, else those that `program` embeds.
    pub fn of(program: &Path, request: &Request) -> Result<Self> {
        match (&request.variant.sources, &request.checkout) {
            (Some(patched), _) => Self::read(patched),
            (None, Some(checkout)) if request.prebuilt.is_none() => Self::in_checkout(checkout),
            _ => {
                let folder = tempfile::tempdir()?;
                succeed(&Launch::new(program).args(["sources", "--out"]).arg(folder.path()))?;
                Self::read(folder.path())
            }
        }
    }

    pub fn in_checkout(checkout: &Path) -> Result<Self> {
        Self::read(&checkout.join(ROOT))
    }

    fn read(folder: &Path) -> Result<Self> {
        let mut sources = Self(BTreeMap::new());
        for entry in WalkDir::new(folder).min_depth(1) {
            let path = entry?.into_path();
            // Editors keep locks and backups beside a file, under its name with a dot in front.
            let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
            if hidden || path.is_dir() || path.extension() == Some("rs".as_ref()) {
                continue;
            }
            let name: Vec<_> =
                path.strip_prefix(folder)?.iter().map(|part| part.to_string_lossy()).collect();
            let text =
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            sources.0.insert(name.join("/"), text);
        }
        ensure!(sources.units().next().is_some(), "{} holds no .cpp file", folder.display());
        Ok(sources)
    }

    pub fn write(&self, to: &Path) -> Result<()> {
        self.0.iter().try_for_each(|(name, text)| files::write_bytes(&to.join(name), text))
    }

    /// Only the files directly or indirectly in `folder`.
    pub fn only(mut self, folder: &str) -> Self {
        self.0.retain(|name, _| Path::new(name).starts_with(folder));
        self
    }

    /// The files that are compiled.
    pub fn units(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|name| name.ends_with(".cpp"))
    }

    /// `unit` and every file that it may include, whichever way its `#if`s fall.
    pub fn needed_by(&self, unit: &str) -> BTreeMap<&str, &[u8]> {
        static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?-u)(?:#[ \t]*include|__has_include[ \t]*\()[ \t]*["<]([^">\r\n]+)"#)
                .expect("the pattern is valid")
        });
        let mut needed = BTreeMap::new();
        let mut pending = vec![unit.to_owned()];
        while let Some(name) = pending.pop() {
            let Some((name, text)) = self.0.get_key_value(&name) else { continue };
            if needed.insert(name.as_str(), text.as_slice()).is_some() {
                continue;
            }
            for include in INCLUDE.captures_iter(text) {
                let written = String::from_utf8_lossy(&include[1]);
                pending.extend([normal(&format!("{name}/../{written}")), normal(&written)]);
            }
        }
        needed
    }
}

fn normal(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_needs_what_it_includes_directly_or_not_and_nothing_else() {
        let files = [
            ("video/vif/sycl.cpp", "#include <sycl/sycl.hpp>\r\n #  include \"table.hpp\"\r\n"),
            ("video/vif/table.hpp", "#include \"../filter.hpp\"\n#include <device/queue.hpp>"),
            ("video/filter.hpp", "#include \"video/vif/table.hpp\""),
            ("device/queue.hpp", ""),
            ("video/adm/table.hpp", ""),
        ];
        let sources = Sources(files.map(|(name, text)| (name.into(), text.into())).into());
        let needed: Vec<_> = sources.needed_by("video/vif/sycl.cpp").into_keys().collect();
        assert_eq!(
            needed,
            ["device/queue.hpp", "video/filter.hpp", "video/vif/sycl.cpp", "video/vif/table.hpp"]
        );
    }
}
