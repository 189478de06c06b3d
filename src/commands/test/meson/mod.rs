//! Has Meson list and run its tests, through `driver.py`.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::judge::{Rules, Verdict};
use super::stand_in::FRONT;
use super::{Job, Test, TimeLimit, listing_from, run_tool};
use crate::process::{Finished, Launch};
use crate::report::Status;

#[derive(Deserialize)]
struct Entry {
    name: String,
    suites: Vec<String>,
    excluded_by_setup: bool,
    built: Option<PathBuf>,
    runs_here: bool,
    timeout: f64,
    speaks_tap: bool,
    should_fail: bool,
}

/// Meson's result for one test.
#[derive(Deserialize)]
struct Judged {
    number: usize,
    result: String,
    reason: String,
}

/// The driver writes its answer into `scratch`.
fn driver(scratch: &Path, request: &Value) -> Result<Launch> {
    let script = scratch.join("driver.py");
    fs::write(&script, include_str!("driver.py"))?;
    fs::write(scratch.join("request.json"), request.to_string())?;
    Ok(Launch::new("meson").arg("runpython").arg(script).arg(scratch))
}

fn answer(scratch: &Path) -> String {
    fs::read_to_string(scratch.join("answer.json")).unwrap_or_default()
}

pub fn list(folder: &Path, setup: Option<&str>) -> Result<Vec<Test>> {
    let scratch = tempfile::tempdir()?;
    let request = json!({ "folder": serde_json::to_value(folder)?, "setup": setup });
    listing_from(&driver(scratch.path(), &request)?)?;
    let entries: Vec<Entry> = serde_json::from_str(&answer(scratch.path()))?;
    let test_of = |(number, entry): (usize, Entry)| Test {
        name: entry.name,
        number,
        suites: entry.suites,
        built: entry.built.map(|program| folder.join(program)),
        time_limit: TimeLimit::stated(entry.timeout),
        rules: Rules {
            must_fail: entry.should_fail,
            skip_status: Some(77),
            speaks_tap: entry.speaks_tap,
        },
        disabled: (!entry.runs_here).then(|| "cross-built, with no exe_wrapper to run it".into()),
        excluded_by_setup: entry.excluded_by_setup,
        ..Test::default()
    };
    Ok(entries.into_iter().enumerate().map(test_of).collect())
}

/// How Meson ended, and its verdict on each of the job's tests.
pub fn run(job: &Job, setup: Option<&str>) -> Result<(Finished, Vec<Option<Verdict>>)> {
    let scratch = &job.exchange.folder;
    let mut chosen = Vec::new();
    for test in job.tests.iter().filter(|test| test.disabled.is_none()) {
        job.exchange.order(&test.number.to_string(), test.number, &job.order_for(test))?;
        chosen.push(test.number);
    }
    let request = json!({
        "folder": serde_json::to_value(job.folder)?,
        "setup": setup,
        "tests": chosen,
        "jobs": job.jobs,
        "stand_in": serde_json::to_value((std::env::current_exe()?, FRONT, scratch))?,
    });
    let finished = run_tool(&driver(scratch, &request)?)?;
    let mut verdicts: HashMap<_, _> = (answer(scratch).lines())
        .filter_map(|line| serde_json::from_str::<Judged>(line).ok())
        .map(|judged| (judged.number, verdict_of(judged)))
        .collect();
    Ok((finished, job.tests.iter().map(|test| verdicts.remove(&test.number)).collect()))
}

fn verdict_of(Judged { result, reason, .. }: Judged) -> Verdict {
    match &*result {
        "OK" | "EXPECTEDFAIL" => Verdict { status: Status::Ok, reason },
        "SKIP" => Verdict { status: Status::Skip, reason },
        "FAIL" | "UNEXPECTEDPASS" => Verdict { status: Status::Fail, reason },
        _ => Verdict { status: Status::Error, reason: format!("Meson says {result}. {reason}") },
    }
}
