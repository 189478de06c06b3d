//! Data moves one way: a module of `src/` imports only those before it.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

const LAYERS: [&[&str]; 6] = [
    &["files", "process", "formats", "judge"],
    &["config", "fixtures", "build", "case"],
    &["report", "engine"],
    &["plan", "assess"],
    &["gate", "merge", "record", "compare", "baseline", "diagnose", "doctor", "test_runner"],
    &["cli", "library", "lib", "main"],
];

/// Each Rust file below `folder`: the parts of its module's path, and its code without comments.
fn sources(folder: &str) -> Vec<(Vec<String>, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let files = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let source = |path: std::path::PathBuf| {
        let module = path.strip_prefix(&root).unwrap().with_extension("");
        let parts = module.iter().map(|part| part.to_str().unwrap().to_owned());
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        (parts.filter(|part| part != "mod").collect(), code.collect::<Vec<_>>().join("\n"))
    };
    files.filter(|path| path.extension() == Some("rs".as_ref())).map(source).collect()
}

/// What is wrong with the imports of one file.
fn faults(module: &[String], code: &str) -> Vec<String> {
    let (order, name) = (LAYERS.concat(), module.join("::"));
    let place = |top: &str| order.iter().position(|known| *known == top);
    let Some(own) = place(&module[0]) else { return vec![format!("{name} is in no layer")] };
    // `super` leads to the root as well, from as deep as the module is.
    let root = format!(r"(?:crate::|(?:super::){{{}}})(\{{|\w+)", module.len());
    let code = code.split("#[cfg(test)]\nmod tests {");
    let (root, by_name) = (Regex::new(&root).unwrap(), Regex::new(r"crate::(\{|\w+)").unwrap());
    let patterns = [&root].into_iter().chain(std::iter::repeat(&by_name));
    let found = patterns.zip(code).flat_map(|(pattern, part)| pattern.captures_iter(part));
    let imported: BTreeSet<_> = found.map(|found| found[1].to_owned()).collect();
    let is_above = |top: &&String| place(top).is_none_or(|other| other > own);
    imported.iter().filter(is_above).map(|top| format!("{name} imports crate::{top}")).collect()
}

#[test]
fn no_module_imports_one_after_it() {
    let all = sources("src");
    assert!(all.len() > 100);
    let faults: Vec<_> = all.iter().flat_map(|(module, code)| faults(module, code)).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn an_import_from_above_is_found_however_it_is_spelt() {
    let module = ["plan".to_owned(), "unit".into()];
    for code in ["use crate::gate::Gate;", "super::super::cli::main()", "use crate::{files, gate};"]
    {
        assert_eq!(faults(&module, code).len(), 1, "{code}");
    }
    assert!(faults(&module, "use crate::engine::Job; use super::Plan;").is_empty());
}

#[test]
fn the_public_interface_is_what_the_manual_lists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let [library, manual] = ["src/lib.rs", "docs/library.md"]
        .map(|file| std::fs::read_to_string(root.join(file)).unwrap());
    let (public, _internal) = library.split_once("#[doc(hidden)]").unwrap();
    assert!(!public.contains("pub mod"));
    let lists = Regex::new(r"pub use \w+::\{([^}]+)\}").unwrap();
    let names: Vec<_> = lists.captures_iter(public).map(|found| found[1].to_owned()).collect();
    assert_eq!(names.len(), public.matches("pub use").count());
    for name in names.iter().flat_map(|list| list.split(',')).map(str::trim) {
        assert!(manual.contains(&format!("`{name}`")), "docs/library.md does not list {name}");
    }
}
