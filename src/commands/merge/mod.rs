//! Joins the reports of a run's parts and legs, and fails unless each leg is one whole plan.

pub mod command;
mod leg;
mod part;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use self::part::Part;
use crate::gate::{Closed, Entry, Ledger, Plan, Proof, Scope};
use crate::report::{Asked, AskedKind, Cell, CellId, Finding, Sides, Standing};

pub fn merge(paths: &[PathBuf]) -> Result<Closed> {
    let (mut parts, mut faults) = (Vec::new(), Vec::new());
    for path in paths {
        let belongs =
            |own: Part| parts.iter().try_for_each(|it| own.check_against(it)).map(|()| own);
        match Part::read(path)?.and_then(belongs) {
            Ok(part) => parts.push(part),
            Err(fault) => faults.push((path.display().to_string(), fault)),
        }
    }
    let legs = leg::of(parts, &mut faults).into_iter();
    let parts: Vec<_> =
        legs.flat_map(|leg| leg.parts.into_iter().map(move |it| (leg.name.clone(), it))).collect();

    // Each part has listed its cells before it ran.
    let listed = parts
        .iter()
        .flat_map(|(leg, it)| it.partition.cells.iter().map(|name| entry_of(name, leg.as_deref())));
    let entries = listed.map(|id| Entry::new(id, Proof::GIVEN));
    let asked = || parts.iter().flat_map(|(_, part)| &part.report.asked);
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
        let failed = parts.iter().map(|(_, part)| &part.report).find(|report| !report.passed);
        ledger.about.directory = failed.and_then(|report| report.about.directory.clone());
        for backend in parts.iter().flat_map(|(_, part)| part.other_programs_than(&parts[0].1)) {
            ledger
                .about
                .warn(format!("the parts ran different builds of {backend}, from one revision"));
        }
        parts.into_iter().for_each(|(leg, part)| add(ledger, leg.as_deref(), part));
        faults.iter().for_each(|(what, why)| ledger.fold(broken(what, why)));
        Ok(())
    })
}

fn broken(what: &str, why: &str) -> Cell {
    Cell::new(CellId::named(what)).error(Finding::BadOutput, why)
}

fn entry_of(name: &str, leg: Option<&str>) -> CellId {
    CellId::new("", name, leg.map_or(Sides::Neither, |leg| Sides::One(leg.into())))
}

/// Legs have the same cells, so the candidate's name says where it ran.
fn in_leg(mut cell: Cell, leg: Option<&str>) -> Cell {
    if let Some(leg) = leg {
        match &mut cell.id.sides {
            Sides::One(last) | Sides::Pair([_, last]) | Sides::Twins([_, last]) => {
                *last += &format!(" on {leg}")
            }
            sides @ Sides::Neither => *sides = Sides::One(leg.into()),
        }
        cell.running.leg = Some(leg.into());
    }
    cell
}

fn add(ledger: &mut Ledger, leg: Option<&str>, Part { file, partition, report }: Part) {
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
        let (name, cell) = (cell.id.to_string(), in_leg(cell, leg));
        match listed.contains(&name) {
            // The parts that a check found come before it.
            false if cell.id.within.is_some() => checks.push(cell),
            true => {
                let entry = entry_of(&name, leg);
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
    if let Some(mut changes) = own.changes {
        let of_cells = [&mut changes.excused, &mut changes.growth, &mut changes.mended];
        of_cells
            .into_iter()
            .flatten()
            .for_each(|it| it.what.extend(leg.map(|leg| format!(" on {leg}"))));
        all.changes.get_or_insert_default().join(changes);
    }
    all.limits = all.limits.take().or(own.limits);
    all.environment.extend(own.environment);
    all.seconds = all.seconds.max(own.seconds);
    all.engine_seconds += own.engine_seconds;
}
