//! Has CTest list and run its tests.

mod listing;
mod proxy;
mod results;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::listing::configuration;
use self::proxy::{Proxy, literal, with_slashes};
use super::exchange::Order;
use super::judge::Verdict;
use super::{Job, Test, TimeLimit, run_tool};
use crate::process::{Finished, Launch, interrupted};

/// Where a stand-in holds a test to its limit, CTest gives it this much more to clear up.
const SLACK: Duration = Duration::from_secs(30);
/// CTest's own figure for no time limit.
const UNLIMITED: Duration = Duration::from_secs(10_000_000);

/// How a stand-in learns which file CTest takes a test's program to be.
#[derive(Serialize, Deserialize)]
pub enum Lookup {
    Found(PathBuf),
    /// An earlier test may build it. `path` is the `PATH` that CTest searches.
    Later {
        folder: PathBuf,
        config: Option<String>,
        path: OsString,
    },
}

impl Lookup {
    pub fn program(&self, number: usize) -> Result<PathBuf> {
        let (folder, config, path) = match self {
            Self::Found(program) => return Ok(program.clone()),
            Self::Later { folder, config, path } => (folder, config, path),
        };
        let mut proxy = Proxy::new(folder, config.as_deref())?;
        proxy.ctest = Launch::new(which::which_in("ctest", Some(path), folder)?).env("PATH", path);
        let listed = proxy.list(None)?;
        let program = listed.get(number).and_then(|test| test.command.first());
        Ok(program.context("CTest cannot find its program; is it built?")?.into())
    }
}

pub fn list(folder: &Path, config: Option<&str>) -> Result<Vec<Test>> {
    Proxy::new(folder, config)?.list(None)
}

/// How CTest ended, and its verdict on each of the job's tests.
pub fn run(job: &Job, config: Option<&str>) -> Result<(Finished, Vec<Option<Verdict>>)> {
    let (proxy, exchange) = (Proxy::new(job.folder, config)?, &job.exchange.folder);
    let stand_ins = proxy.list(Some(exchange))?;
    for test in job.tests {
        let stand_in = stand_ins.get(test.number).filter(|stand_in| stand_in.name == test.name);
        let has_its_arguments = |stand_in: &&Test| {
            test.command.get(1..).is_none_or(|own| stand_in.command.get(5..) == Some(own))
        };
        let ticket = stand_in.filter(has_its_arguments).and_then(|it| it.command.get(3));
        let ticket = ticket.with_context(|| format!("ctest no longer lists {:?}", test.name))?;
        let lookup = match test.command.first() {
            Some(program) => Lookup::Found(program.into()),
            None => Lookup::Later {
                folder: job.folder.into(),
                config: config.map(Into::into),
                path: std::env::var_os("PATH").unwrap_or_default(),
            },
        };
        let order = Order { ctest: Some(lookup), ..job.order_for(test) };
        job.exchange.order(ticket, test.number, &order)?;
    }

    let junit = exchange.join("junit.xml");
    let mut ctest = proxy.run(exchange, &changed_properties(job)?, job.limits.multiplier)?;
    ctest = ctest.args(["-j", &job.jobs.to_string(), "--output-junit"]).arg(&junit);
    // A test's output could pass for a line of progress.
    ctest.env_unset.push("CTEST_OUTPUT_ON_FAILURE".into());
    if let Some(longest) = job.limits.longest {
        ctest = ctest.args(["--timeout", &with_slack(Some(longest))]);
    }
    if job.tests.len() < stand_ins.len() {
        // An empty range, and then single numbers. A command line might not hold them all.
        let numbers: String =
            job.tests.iter().map(|test| format!(",{}", test.number + 1)).collect();
        fs::write(exchange.join("chosen"), format!("0,0,0{numbers}\n"))?;
        ctest = ctest.arg("-I").arg(exchange.join("chosen"));
    }
    let mut finished = run_tool(&ctest)?;
    finished.stdout.text = proxy.with_real_folder(&finished.stdout.text);
    let verdicts = if junit.exists() && !interrupted() {
        results::from_junit(&junit, job.tests).context("cannot read ctest's results")?
    } else {
        results::from_progress(&finished.stdout.text, job.tests)
    };
    Ok((finished, verdicts))
}

fn with_slack(limit: Option<Duration>) -> String {
    limit.map_or(UNLIMITED, |limit| limit.min(UNLIMITED) + SLACK).as_secs().to_string()
}

/// CMake code that leaves each stated time limit to the stand-in, and that starts a relative
/// working folder at the real build folder. It reaches all the tests of a name.
fn changed_properties(job: &Job) -> Result<String> {
    let mut namesakes = HashMap::<_, Vec<_>>::new();
    job.tests.iter().for_each(|test| namesakes.entry(&test.name).or_default().push(test));
    let mut script = String::new();
    for (name, tests) in namesakes {
        let mut set = |property: &str, value: String| {
            let (name, value) = (literal(name), literal(value));
            script += &format!("set_tests_properties({name} PROPERTIES {property} {value})\n");
        };
        if tests.iter().all(|test| matches!(test.time_limit, TimeLimit::Seconds(_))) {
            let limits = tests.iter().map(|test| job.limits.of(test).unwrap_or(UNLIMITED));
            set("TIMEOUT", with_slack(limits.max()));
        }
        let mut folders = tests.iter().filter_map(|test| test.folder.as_ref());
        if let Some(relative) = folders.clone().find(|folder| folder.is_relative()) {
            ensure!(
                folders.all(|folder| folder == relative),
                "several tests are named {name:?}, and one has a relative WORKING_DIRECTORY"
            );
            set("WORKING_DIRECTORY", with_slashes(&job.folder.join(relative)));
        }
    }
    Ok(script)
}
