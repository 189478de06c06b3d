//! Joins the reports of a partitioned run, and fails unless they make one whole plan.

use std::collections::{BTreeMap, HashSet};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::formats::{scores, text};
use crate::report::{Cell, Finding, Partition, Report, SCHEMA_VERSION, Status};

pub fn read(path: &Path) -> Result<Report> {
    let input = BufReader::new(text::open(path, scores::LOG_LIMIT)?);
    let parse = || -> Result<Report> {
        let report: Report = serde_json::from_reader(input)?;
        let version = report.schema_version;
        ensure!(version == SCHEMA_VERSION, "it is of version {version}, not {SCHEMA_VERSION}");
        Ok(report)
    };
    parse().with_context(|| format!("{} is not a report that this ulpgate reads", path.display()))
}

pub fn merge(legs: Vec<(PathBuf, Report)>) -> Report {
    let mut merged = Report::new(Vec::new());
    merged.environment.clear();
    let mut faults = Vec::new();
    let mut parts = BTreeMap::new();
    let whole = legs.iter().find_map(|(_, report)| report.partition.clone());
    for (path, report) in legs {
        let file = path.display().to_string();
        match check(&report, whole.as_ref(), &parts) {
            Ok(part) => _ = parts.insert(part, (file, report)),
            Err(fault) => faults.push((file, fault)),
        }
    }
    if let Some(Partition { parts: count, .. }) = whole {
        const MOST_NAMED: usize = 100;
        let missing = (1..=count).filter(|part| !parts.contains_key(part)).take(MOST_NAMED);
        faults.extend(missing.map(|part| (format!("part {part}/{count}"), "it is missing".into())));
    }
    for (file, report) in parts.into_values() {
        let found: HashSet<_> = report.cells.iter().map(Cell::name).collect();
        let planned = report.partition.iter().flat_map(|partition| &partition.cells);
        let lost = planned.filter(|name| !found.contains(*name));
        faults.extend(lost.map(|name| (file.clone(), format!("it lacks the planned cell {name}"))));
        add(&mut merged, report);
    }
    merged.cells.extend(faults.into_iter().map(|(what, fault)| {
        Cell::new("", &what, ["", ""]).ended(Status::Error, Some(Finding::BadOutput), fault)
    }));
    merged.recount();
    merged
}

/// Which part a report is, or why it does not belong.
fn check(
    report: &Report,
    whole: Option<&Partition>,
    taken: &BTreeMap<usize, (String, Report)>,
) -> Result<usize, String> {
    let Some((own, whole)) = report.partition.as_ref().zip(whole) else {
        return Err("it is not from `run --partition`, so nothing says what else belongs".into());
    };
    if (&own.plan, own.parts) != (&whole.plan, whole.parts) || !(1..=own.parts).contains(&own.part)
    {
        return Err("it is from another plan: its cells, inputs, limits or parts differ".into());
    }
    match taken.get(&own.part) {
        Some((first, _)) => {
            Err(format!("part {}/{} is doubled: {first} is it too", own.part, own.parts))
        }
        None => Ok(own.part),
    }
}

fn add(merged: &mut Report, leg: Report) {
    fn add_new<T: PartialEq>(known: &mut Vec<T>, more: Vec<T>) {
        for item in more {
            if !known.contains(&item) {
                known.push(item);
            }
        }
    }
    merged.cells.extend(leg.cells);
    add_new(&mut merged.warnings, leg.warnings);
    add_new(&mut merged.backends, leg.backends);
    merged.environment.extend(leg.environment);
    merged.seconds = merged.seconds.max(leg.seconds);
    merged.engine_seconds += leg.engine_seconds;
}
