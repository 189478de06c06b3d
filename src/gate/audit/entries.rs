//! Holds each planned cell to its entry.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::plan::{Entry, Proof};
use crate::report::{Cell, Finding, Skip, Status};

fn error(cell: Cell, why: &str) -> Cell {
    cell.ended(Status::Error, Some(Finding::BadOutput), why)
}

/// The skip that an entry's cell ended in, with its note; `None` if it was judged or fails.
pub type Standing = Option<(Skip, String)>;

pub fn account_for_cells(entries: &[Entry], cells: &mut Vec<Cell>) -> Vec<Standing> {
    let mut open = HashMap::<_, VecDeque<_>>::new();
    for (index, entry) in entries.iter().enumerate() {
        open.entry(entry.blank().name()).or_default().push_back(index);
    }
    let checked: HashSet<_> =
        entries.iter().filter_map(|it| Some((&it.label, it.within.as_ref()?))).collect();
    let mut standings = vec![None; entries.len()];
    for cell in cells.iter_mut() {
        let index = open.get_mut(&cell.name()).map(VecDeque::pop_front);
        let fault = match index {
            _ if cell.status.fails() => None,
            // Only the run shows which parts a planned check has.
            None if cell.within.as_ref().is_some_and(|it| checked.contains(&(&cell.case, it))) => {
                let is_known = cell.known_failure.as_ref().map(|_| Skip::KnownFailure);
                fault_in(cell, &Entry::of(cell).allowing([Skip::Unmeasurable]).allowing(is_known))
            }
            None => Some("it is not in the plan".into()),
            Some(None) => Some("it is in the report twice".into()),
            Some(Some(index)) => fault_in(cell, &entries[index]),
        };
        if let Some(fault) = fault {
            *cell = error(std::mem::take(cell), &fault);
        } else if let Some(Some(index)) = index {
            standings[index] = cell.skip.map(|skip| (skip, cell.note.clone()));
        }
    }
    let mut lost: Vec<_> = open.into_values().flatten().collect();
    lost.sort_unstable();
    let why = "the report lacks the planned cell";
    cells.extend(lost.into_iter().map(|index| error(entries[index].blank(), why)));
    standings
}

/// What keeps a cell that claims to be OK or skipped from counting.
fn fault_in(cell: &Cell, entry: &Entry) -> Option<String> {
    if cell.status == Status::Skip {
        let is_allowed = cell.skip.is_some_and(|skip| entry.skips.contains(&skip));
        return (!is_allowed).then(|| "no file or flag allows it to be skipped".into());
    }
    let is_past = cell.metrics.iter().any(|metric| {
        metric.status != Status::Ok || metric.failing > 0 || !(0.0..=1.0).contains(&metric.share.0)
    });
    if is_past || cell.finding.is_some() || cell.skip.is_some() || !cell.stops.is_empty() {
        return Some("it is marked OK, but its own findings say otherwise".into());
    }
    if entry.proof != Proof::Status && cell.metrics.iter().all(|metric| metric.compared == 0) {
        return Some("nothing was compared".into());
    }
    let Proof::Frames(owed) = entry.proof else { return None };
    if cell.n_frames != owed {
        return Some(format!("{} frames were judged of the {owed} asked for", cell.n_frames));
    }
    // A temporal metric may lack a frame or two at an end.
    let sparse = cell.metrics.iter().find(|metric| metric.absent > (owed / 2).max(2))?;
    Some(format!("both sides lack {} in {} of {owed} frames", sparse.name, sparse.absent))
}
