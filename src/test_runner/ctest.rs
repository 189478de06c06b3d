//! Reads `ctest --show-only=json-v1`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::judge::Rules;
use super::schedule::Needs;
use super::{Test, TimeLimit, cmake_regex, listing_from};
use crate::formats::text;
use crate::process::Launch;

#[derive(Deserialize)]
struct Listing {
    tests: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "SCREAMING_SNAKE_CASE")]
struct Properties {
    cost: f64,
    depends: Vec<String>,
    disabled: bool,
    environment: Vec<String>,
    environment_modification: Vec<String>,
    fail_regular_expression: Vec<String>,
    fixtures_cleanup: Vec<String>,
    fixtures_required: Vec<String>,
    fixtures_setup: Vec<String>,
    labels: Vec<String>,
    pass_regular_expression: Vec<String>,
    processors: usize,
    required_files: Vec<PathBuf>,
    resource_lock: Vec<String>,
    run_serial: bool,
    skip_regular_expression: Vec<String>,
    skip_return_code: Option<i32>,
    timeout: Option<f64>,
    timeout_after_match: Option<IgnoredAny>,
    will_fail: bool,
    working_directory: PathBuf,
}

/// The configuration to list. Given none, CTest would silently drop the tests that name one.
pub fn configuration(folder: &Path, asked: Option<String>) -> Result<Option<String>> {
    let caches = folder.ancestors().map(|folder| folder.join("CMakeCache.txt"));
    let Some(path) = caches.into_iter().find(|cache| cache.exists()) else { return Ok(asked) };
    let mut cache = Vec::new();
    std::io::copy(&mut text::open(&path, 64 << 20)?, &mut cache)?;
    let cache = String::from_utf8_lossy(&cache);
    let entry = |name: &str| {
        let line = cache.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        Some(line.split_once('=')?.1).filter(|value| !value.is_empty())
    };
    // Projects set the list of configurations even for generators that ignore it.
    let holds_several = entry("CMAKE_GENERATOR").is_some_and(|generator| {
        ["Multi-Config", "Visual Studio", "Xcode"].iter().any(|kind| generator.contains(kind))
    });
    let Some(known) = entry("CMAKE_CONFIGURATION_TYPES").filter(|_| holds_several) else {
        return Ok(asked.or(entry("CMAKE_BUILD_TYPE").map(String::from)));
    };
    ensure!(
        asked.as_ref().is_some_and(|asked| known.split(';').any(|c| c.eq_ignore_ascii_case(asked))),
        "{} holds several configurations; choose with --config: {}",
        folder.display(),
        known.replace(';', ", ")
    );
    Ok(asked)
}

pub fn list(folder: &Path, config: Option<&str>) -> Result<Vec<Test>> {
    let mut ctest = Launch::new("ctest").arg("--show-only=json-v1").cwd(folder);
    if let Some(config) = config {
        ctest = ctest.args(["-C", config]);
    }
    let listing: Listing = serde_json::from_str(&listing_from(&ctest)?)
        .context("ctest printed no JSON listing, which needs CMake 3.14 or later")?;
    let read = |entry: Entry| {
        let name = entry.name.clone();
        test_of(entry, folder, config).with_context(|| format!("test {name:?}"))
    };
    listing.tests.into_iter().map(read).collect()
}

fn test_of(entry: Entry, folder: &Path, config: Option<&str>) -> Result<Test> {
    let properties: Map<_, _> = entry.properties.into_iter().map(|p| (p.name, p.value)).collect();
    let properties: Properties = serde_json::from_value(properties.into())?;
    let cwd = folder.join(&properties.working_directory);
    let mut words = entry.command.into_iter();
    let mut launch = Launch::new(words.next().unwrap_or_default()).args(words).cwd(&cwd);
    launch.env.extend(config.map(|config| ("CMAKE_CONFIG_TYPE".into(), config.into())));
    set_environment(&mut launch, &properties.environment, &properties.environment_modification)?;
    let patterns =
        |written: &[String]| written.iter().map(|p| cmake_regex::compile(p)).collect::<Result<_>>();
    Ok(Test {
        name: entry.name,
        suites: properties.labels,
        launch,
        time_limit: properties.timeout.map_or(TimeLimit::Unstated, TimeLimit::stated),
        rules: Rules {
            must_fail: properties.will_fail,
            skip_status: properties.skip_return_code,
            pass_patterns: patterns(&properties.pass_regular_expression)?,
            fail_patterns: patterns(&properties.fail_regular_expression)?,
            skip_patterns: patterns(&properties.skip_regular_expression)?,
            ..Rules::default()
        },
        disabled: properties.disabled.then(|| "disabled".into()),
        required_files: properties.required_files.iter().map(|file| cwd.join(file)).collect(),
        unapplied: properties.timeout_after_match.map(|_| "TIMEOUT_AFTER_MATCH"),
        needs: Needs {
            after: properties.depends,
            fixtures_required: properties.fixtures_required,
            fixtures_set_up: properties.fixtures_setup,
            fixtures_cleaned_up: properties.fixtures_cleanup,
            locks: properties.resource_lock,
            slots: if properties.run_serial { usize::MAX } else { properties.processors },
            priority: properties.cost,
        },
    })
}

/// Applies `ENVIRONMENT` (`NAME=VALUE`), then `ENVIRONMENT_MODIFICATION` (`NAME=OPERATION:VALUE`).
fn set_environment(launch: &mut Launch, settings: &[String], changes: &[String]) -> Result<()> {
    let mut stated = indexmap::IndexMap::<&str, Option<OsString>>::new();
    for setting in settings {
        let parts = setting.split_once('=');
        stated
            .insert(parts.map_or(setting, |(name, _)| name), parts.map(|(_, value)| value.into()));
    }
    let unchanged =
        |name: &str| stated.get(name).cloned().unwrap_or_else(|| std::env::var_os(name));
    let mut changed = stated.clone();
    for change in changes {
        let parts =
            change.split_once('=').and_then(|(name, rest)| Some((name, rest.split_once(':')?)));
        let (name, (operation, operand)) =
            parts.with_context(|| format!("cannot read {change:?}"))?;
        let value = changed.entry(name).or_insert_with(|| unchanged(name));
        *value = match operation {
            "reset" => unchanged(name),
            "set" => Some(operand.into()),
            "unset" => None,
            _ => Some(extended(value.take().unwrap_or_default(), operation, operand.into())?),
        };
    }
    for (name, value) in changed {
        match value {
            Some(value) => launch.env.push((name.into(), value)),
            None => launch.env_unset.push(name.into()),
        }
    }
    Ok(())
}

fn extended(value: OsString, operation: &str, operand: OsString) -> Result<OsString> {
    let (separator, end) = match operation.rsplit_once('_') {
        Some(("string", end)) => ("", end),
        Some(("cmake_list", end)) => (";", end),
        Some(("path_list", end)) => (if cfg!(windows) { ";" } else { ":" }, end),
        _ => ("", ""),
    };
    let separator = OsString::from(if value.is_empty() { "" } else { separator });
    Ok(match end {
        "append" => [value, operand].join(&separator),
        "prepend" => [operand, value].join(&separator),
        _ => bail!("{operation:?} is no operation of ENVIRONMENT_MODIFICATION"),
    })
}
