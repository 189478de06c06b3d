//! Reads `ctest --show-only=json-v1`, for planning and for notes. No verdict rests on it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use ulpgate_formats::text;

use crate::commands::test::judge::Rules;
use crate::commands::test::{Fixtures, Test, TimeLimit};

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
    disabled: bool,
    fixtures_cleanup: Vec<String>,
    fixtures_required: Vec<String>,
    fixtures_setup: Vec<String>,
    labels: Vec<String>,
    skip_return_code: Option<i32>,
    timeout: Option<f64>,
    will_fail: bool,
    working_directory: Option<PathBuf>,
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

pub fn read(json: &str) -> Result<Vec<Test>> {
    let listing: Listing = serde_json::from_str(json)
        .context("ctest printed no JSON listing, which needs CMake 3.14 or later")?;
    let read = |(number, entry): (usize, Entry)| {
        let name = entry.name.clone();
        test_of(number, entry).with_context(|| format!("test {name:?}"))
    };
    listing.tests.into_iter().enumerate().map(read).collect()
}

fn test_of(number: usize, entry: Entry) -> Result<Test> {
    let properties: Map<_, _> = entry.properties.into_iter().map(|p| (p.name, p.value)).collect();
    let properties: Properties = serde_json::from_value(properties.into())?;
    Ok(Test {
        name: entry.name,
        number,
        suites: properties.labels,
        command: entry.command,
        folder: properties.working_directory,
        time_limit: properties.timeout.map_or(TimeLimit::Unstated, TimeLimit::stated),
        rules: Rules {
            must_fail: properties.will_fail,
            skip_status: properties.skip_return_code,
            ..Rules::default()
        },
        disabled: properties.disabled.then(|| "disabled".into()),
        fixtures: Fixtures {
            required: properties.fixtures_required,
            set_up: properties.fixtures_setup,
            cleaned_up: properties.fixtures_cleanup,
        },
        ..Test::default()
    })
}
