//! Reads a Meson build's tests, with the help of `meson_listing.py`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;
use serde::Deserialize;

use super::judge::Rules;
use super::schedule::Needs;
use super::{Test, TimeLimit, listing_from, select};
use crate::process::Launch;

/// What `meson test` sets unless the user has, so that a memory fault fails the test.
const FAULT_FINDERS: [(&str, &str); 4] = [
    ("MALLOC_PERTURB_", "165"),
    ("ASAN_OPTIONS", "halt_on_error=1:abort_on_error=1"),
    ("MSAN_OPTIONS", "halt_on_error=1:abort_on_error=1"),
    ("UBSAN_OPTIONS", "halt_on_error=1:abort_on_error=1:print_stacktrace=1"),
];

#[derive(Deserialize)]
struct Entry {
    name: String,
    suites: Vec<String>,
    excluded_suites: Vec<String>,
    command: Vec<String>,
    built: Vec<PathBuf>,
    runs_here: bool,
    env: IndexMap<String, String>,
    env_unset: Vec<String>,
    workdir: Option<PathBuf>,
    timeout: f64,
    parallel: bool,
    priority: f64,
    protocol: String,
    should_fail: bool,
    expected_status: i32,
}

pub fn list(folder: &Path, setup: Option<&str>) -> Result<Vec<Test>> {
    let scratch = tempfile::tempdir()?;
    let script = scratch.path().join("meson_listing.py");
    std::fs::write(&script, include_str!("meson_listing.py"))?;
    let meson = Launch::new("meson").arg("runpython").arg(script).arg(folder).args(setup);
    let entries: Vec<Entry> = serde_json::from_str(&listing_from(&meson)?)?;
    Ok(entries.into_iter().map(|entry| test_of(entry, folder)).collect())
}

fn test_of(entry: Entry, folder: &Path) -> Test {
    let mut words = entry.command.into_iter();
    let mut launch = Launch::new(words.next().unwrap_or_default())
        .args(words)
        .cwd(entry.workdir.as_deref().unwrap_or(folder))
        .env("MESON_TEST_ITERATION", "1");
    for (name, value) in FAULT_FINDERS {
        if !entry.env.contains_key(name) && std::env::var_os(name).is_none() {
            launch = launch.env(name, value);
        }
    }
    launch.env.extend(entry.env.into_iter().map(|(name, value)| (name.into(), value.into())));
    launch.env_unset.extend(entry.env_unset.into_iter().map(Into::into));
    let excluded = entry.excluded_suites.iter().find(|name| select::is_among(name, &entry.suites));
    let disabled = match excluded {
        Some(suite) => Some(format!("the test setup excludes the suite {suite}")),
        None => (!entry.runs_here).then(|| "cross-built, with no exe_wrapper to run it".into()),
    };
    Test {
        name: entry.name,
        suites: entry.suites,
        launch,
        time_limit: TimeLimit::stated(entry.timeout),
        rules: Rules {
            must_fail: entry.should_fail,
            crash_is_a_failure: true,
            pass_status: entry.expected_status,
            // Automake's conventions.
            skip_status: Some(77),
            error_status: Some(99),
            speaks_tap: entry.protocol == "tap",
            ..Rules::default()
        },
        disabled,
        required_files: entry.built.iter().map(|program| folder.join(program)).collect(),
        unapplied: None,
        needs: Needs {
            slots: if entry.parallel { 1 } else { usize::MAX },
            priority: entry.priority,
            ..Needs::default()
        },
    }
}
