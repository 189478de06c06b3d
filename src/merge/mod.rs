//! Joins the reports of a partitioned run, and fails unless they make one whole plan.

mod leg;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexMap;

use self::leg::Leg;
use crate::gate::{Audited, audit};
use crate::plan::{Ledger, Wish};
use crate::report::{Asked, Cell, Fate, Finding, Report, Status};

pub fn merge(paths: &[PathBuf]) -> Result<Audited> {
    let (mut parts, mut faults) = (BTreeMap::<usize, Leg>::new(), Vec::new());
    for path in paths {
        match Leg::read(path)?.and_then(|leg| leg.among(parts.values())) {
            Ok(leg) => _ = parts.insert(leg.partition.part, leg),
            Err(fault) => faults.push((path.display().to_string(), fault)),
        }
    }
    if let Some(count) = parts.values().next().map(|leg| leg.partition.parts) {
        const MOST_NAMED: usize = 100;
        let missing = (1..=count).filter(|part| !parts.contains_key(part)).take(MOST_NAMED);
        faults.extend(missing.map(|part| (format!("part {part}/{count}"), "it is missing".into())));
    }
    let legs: Vec<_> = parts.into_values().collect();
    let entries = legs.iter().flat_map(Leg::entries).collect();
    let ledger = Ledger { entries, wishes: wishes(&legs), is_part: false };
    let mut merged = Report { environment: BTreeMap::new(), ..Report::new(Vec::new()) };
    let failed = legs.iter().map(|leg| &leg.report).find(|report| !report.passed);
    merged.directory = failed.and_then(|report| report.directory.clone());
    for backend in legs.iter().flat_map(|leg| leg.other_programs_than(&legs[0])) {
        merged.warn(format!("the parts ran different builds of {backend}, from one revision"));
    }
    legs.into_iter().for_each(|leg| add(&mut merged, leg.report));
    merged.cells.extend(faults.into_iter().map(|(what, fault)| {
        Cell::new("", &what, ["", ""]).ended(Status::Error, Some(Finding::BadOutput), fault)
    }));
    Ok(audit(&ledger, merged))
}

/// What one part left to the others must have been done by one of them.
fn wishes(legs: &[Leg]) -> Vec<Wish> {
    let mut best = IndexMap::new();
    for Asked { kind, name, fate } in legs.iter().flat_map(|leg| &leg.report.ledger) {
        let known = best.entry((*kind, name)).or_insert(*fate);
        *known = (*known).min(*fate);
    }
    let wish = |((kind, name), fate): ((_, &String), Fate)| {
        let wish = Wish::new(kind, name);
        match fate {
            Fate::Elsewhere if kind.may_go_unused() => Some(wish.settled(Fate::Unused, "")),
            Fate::Elsewhere => Some(wish.settled(Fate::Undone, "no part judged any cell of it")),
            // The part's own warning or ERROR has come along.
            Fate::Unused | Fate::Undone => None,
            fate => Some(wish.settled(fate, "")),
        }
    };
    best.into_iter().filter_map(wish).collect()
}

fn add(merged: &mut Report, leg: Report) {
    merged.cells.extend(leg.cells);
    leg.warnings.into_iter().for_each(|warning| merged.warn(warning));
    for backend in leg.backends {
        if !merged.backends.contains(&backend) {
            merged.backends.push(backend);
        }
    }
    merged.environment.extend(leg.environment);
    merged.seconds = merged.seconds.max(leg.seconds);
    merged.engine_seconds += leg.engine_seconds;
}
