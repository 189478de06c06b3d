//! Joins the reports of a partitioned run, and fails unless they make one whole plan.

pub mod command;
mod leg;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use self::leg::Leg;
use crate::gate::{Closed, Entry, Ledger, Plan, Proof, Scope};
use crate::report::{Asked, AskedKind, Cell, CellId, Finding, Standing};

const MOST_NAMED: usize = 100;

pub fn merge(paths: &[PathBuf]) -> Result<Closed> {
    let (mut parts, mut faults) = (BTreeMap::<usize, Leg>::new(), Vec::new());
    for path in paths {
        match Leg::read(path)?.and_then(|leg| leg.among(parts.values())) {
            Ok(leg) => _ = parts.insert(leg.partition.part, leg),
            Err(fault) => faults.push((path.display().to_string(), fault)),
        }
    }
    let count = parts.values().next().map_or(0, |leg| leg.partition.parts);
    let missing = (1..=count).filter(|part| !parts.contains_key(part)).take(MOST_NAMED);
    faults.extend(missing.map(|part| (format!("part {part}/{count}"), "it is missing".into())));
    let legs: Vec<_> = parts.into_values().collect();

    // Each part has listed its cells before it ran.
    let listed = legs.iter().flat_map(|leg| &leg.partition.cells);
    let entries = listed.map(|name| Entry::new(CellId::named(name), Proof::GIVEN));
    let asked = || legs.iter().flat_map(|leg| &leg.report.asked);
    let filters = [AskedKind::Filter, AskedKind::Case, AskedKind::Feature];
    let is_filtered = asked().any(|asked| filters.contains(&asked.kind));
    let mut plan = Plan::new(if is_filtered { Scope::Filtered } else { Scope::Whole }, entries);
    // Of the others, the part's own warning or ERROR comes along.
    let is_open = |asked: &&Asked| ![Standing::Unused, Standing::Undone].contains(&asked.standing);
    for Asked { kind, name, .. } in asked().filter(is_open) {
        match kind.may_go_unused() {
            true => plan.leave_unused(*kind, name, ""),
            false => plan.await_answer(*kind, name, "no part judged any cell of it"),
        }
    }
    plan.run(|ledger| {
        ledger.about.environment.clear();
        let failed = legs.iter().map(|leg| &leg.report).find(|report| !report.passed);
        ledger.about.directory = failed.and_then(|report| report.about.directory.clone());
        for backend in legs.iter().flat_map(|leg| leg.other_programs_than(&legs[0])) {
            ledger
                .about
                .warn(format!("the parts ran different builds of {backend}, from one revision"));
        }
        legs.into_iter().for_each(|leg| add(ledger, leg));
        faults.iter().for_each(|(what, why)| ledger.fold(broken(what, why)));
        Ok(())
    })
}

fn broken(what: &str, why: &str) -> Cell {
    Cell::new(CellId::named(what)).error(Finding::BadOutput, why)
}

fn add(ledger: &mut Ledger, Leg { file, partition, report }: Leg) {
    if !report.passed && report.failures().next().is_none() && !partition.cells.is_empty() {
        ledger.fold(broken(&file, "this part failed, as it compared nothing"));
    }
    let is_done = |asked: &&Asked| asked.standing <= Standing::Skipped;
    report
        .asked
        .iter()
        .filter(is_done)
        .for_each(|it| ledger.answer(it.kind, &it.name, it.standing));
    let listed: HashSet<_> = partition.cells.into_iter().collect();
    let mut checks = Vec::new();
    for cell in report.cells {
        let name = cell.id.to_string();
        match listed.contains(&name) {
            // The parts that a check found come before it.
            false if cell.id.within.is_some() => checks.push(cell),
            true => {
                let entry = CellId::named(&name);
                checks.drain(..).chain([cell]).for_each(|cell| ledger.fold_into(&entry, cell));
            }
            false => ledger.fold(cell),
        }
    }
    checks.into_iter().for_each(|cell| ledger.fold(cell));
    let (all, own) = (&mut ledger.about, report.about);
    all.warnings.extend(own.warnings);
    for backend in own.backends {
        if !all.backends.contains(&backend) {
            all.backends.push(backend);
        }
    }
    all.environment.extend(own.environment);
    all.seconds = all.seconds.max(own.seconds);
    all.engine_seconds += own.engine_seconds;
}
