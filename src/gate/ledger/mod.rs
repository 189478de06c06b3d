//! The one way to a verdict.
//!
//! A [`Plan`] lists what a run owes. Only [`Plan::run`] makes a [`Ledger`], which it lends to the
//! work and then closes. Only closing makes a [`Closed`] report, and nothing makes that one better.

mod closed;
mod entry;
mod evidence;
mod ids;
mod names;
mod plan;
mod rules;
mod slips;
#[cfg(test)]
mod tests;
mod warnings;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

pub use self::closed::Closed;
pub use self::entry::Entry;
pub use self::evidence::Proof;
use self::evidence::WholeRun;
use self::names::Names;
pub use self::plan::{Plan, Scope};
use self::rules::RulesInUse;
use crate::report::picture::keep_few_previews;
use crate::report::{About, AskedKind, Cell, CellId, Finding, Sides, Skip, Standing, Status};

/// How far an entry has got. A cell that fails is judged, and fails the run by itself.
#[derive(Clone, Debug, PartialEq)]
enum Progress {
    Owed,
    /// With this note.
    Skipped(Skip, String),
    Judged,
}

pub struct Ledger {
    /// What the work learns besides verdicts.
    pub about: About,
    entries: IndexMap<CellId, Entry>,
    /// One for each entry.
    progress: Vec<Progress>,
    /// The first check within each feature of a case.
    checks: HashMap<(String, String), usize>,
    names: Names,
    /// Each with the place of its entry.
    cells: Vec<(Option<usize>, Cell)>,
    sampled: HashSet<(Option<usize>, String, Sides, Status)>,
    whole: WholeRun,
    rules: RulesInUse,
}

impl Ledger {
    fn open(entries: IndexMap<CellId, Entry>, names: Names) -> Self {
        let checks = entries.keys().enumerate().rev();
        let checks =
            checks.filter_map(|(at, id)| Some(((id.case.clone(), id.within.clone()?), at)));
        Self {
            about: About::here(),
            progress: vec![Progress::Owed; entries.len()],
            checks: checks.collect(),
            entries,
            names,
            cells: Vec::new(),
            sampled: HashSet::new(),
            whole: WholeRun::default(),
            rules: RulesInUse::default(),
        }
    }

    /// Takes the verdict of a planned cell, of a part that a planned check found, or of any failure.
    pub fn fold(&mut self, cell: Cell) {
        let CellId { case, within, .. } = cell.id.clone();
        let check = within.and_then(|within| self.checks.get(&(case, within)).copied());
        match (self.entries.get_index_of(&cell.id), check) {
            (None, Some(check)) => {
                // Only the run shows which parts a check has, and so which of them are declared.
                let leave = [Skip::Unmeasurable, Skip::KnownFailure];
                let cell = self.entries[check].clone().allowing(leave).examine(cell);
                self.take_in(&cell);
                self.keep(Some(check), cell);
            }
            (place, _) => {
                let cell = self.account(place, cell);
                self.keep(place, cell);
            }
        }
    }

    /// Takes one of the cells of an entry that has several, such as a log with many features.
    pub fn fold_into(&mut self, entry: &CellId, cell: Cell) {
        let place = self.entries.get_index_of(entry);
        let cell = self.account(place, cell);
        self.keep(place, cell);
    }

    /// The same, but of the cells that are alike only the first goes into the report.
    pub fn sample(&mut self, entry: &CellId, cell: Cell) {
        let place = self.entries.get_index_of(entry);
        let cell = self.account(place, cell);
        if self.sampled.insert((place, cell.family.clone(), cell.id.sides.clone(), cell.status())) {
            self.keep(place, cell);
        }
    }

    /// Ends an entry with no cell, if it allows that: the user's choice leaves out all that it holds.
    pub fn pass_over(&mut self, entry: &CellId) {
        let cell = Cell::new(entry.clone()).skipped(Skip::Ignored, "");
        let place = self.entries.get_index_of(entry);
        let cell = self.account(place, cell);
        if cell.fails() {
            self.keep(place, cell);
        }
    }

    /// The verdicts so far.
    pub fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.cells.iter().map(|(_, cell)| cell)
    }

    /// Puts failures in the place of the better verdicts of their cells, or else beside them.
    pub fn overturn(&mut self, failures: Vec<Cell>) {
        let ids: HashSet<_> = failures.iter().filter(|it| it.fails()).map(|it| &it.id).collect();
        self.cells.retain(|(_, cell)| cell.fails() || !ids.contains(&cell.id));
        failures.into_iter().for_each(|cell| self.fold(cell));
    }

    /// Says what became of a name that the plan could not tie to its entries.
    pub fn answer(&mut self, kind: AskedKind, name: &str, standing: Standing) {
        self.names.answer(kind, name, standing);
    }

    fn account(&mut self, place: Option<usize>, cell: Cell) -> Cell {
        let Some(place) = place else {
            return if cell.fails() { cell } else { broken(cell, "it is not in the plan") };
        };
        let cell = self.entries[place].examine(cell);
        match (cell.skip(), &mut self.progress[place]) {
            (None | Some(Skip::KnownFailure), progress) => *progress = Progress::Judged,
            (Some(skip), owed @ Progress::Owed) => {
                *owed = Progress::Skipped(skip, cell.note.clone());
            }
            (Some(_), _) => {}
        }
        self.take_in(&cell);
        cell
    }

    fn take_in(&mut self, cell: &Cell) {
        self.whole.add(cell);
        self.rules.add(cell);
    }

    fn keep(&mut self, place: Option<usize>, cell: Cell) {
        self.cells.push((place, cell));
        if self.cells.len().is_multiple_of(256) {
            keep_few_previews(self.cells.iter_mut().map(|(_, cell)| cell));
        }
    }

    /// Makes an ERROR of all that is still owed.
    fn close(mut self, plan: &Plan<'_>) -> Closed {
        for (place, entry) in self.entries.values().enumerate() {
            if self.progress[place] == Progress::Owed {
                let cell = broken(entry.blank(), "it was planned, and has no verdict");
                self.cells.push((Some(place), cell));
            }
        }
        let is_part = self.about.partition.as_ref().is_some_and(|it| !it.is_whole);
        let mut accounts = self.names.accounts(&self.progress);
        // Plain tests have no values, and so no use for limits.
        let has_values = self.cells.iter().any(|(_, cell)| !cell.metrics.is_empty());
        let is_in_use = |it: &&rules::Limits<'_>| has_values || !it.manifest.backends.is_empty();
        if let Some(limits) = plan.limits.as_ref().filter(is_in_use) {
            self.about.limits = Some(limits.tolerances.source());
            let case_of = |place: &Option<usize>| place.map_or("", |at| &*self.entries[at].case);
            let cells: Vec<_> = self.cells.iter().map(|(at, cell)| (case_of(at), cell)).collect();
            accounts.extend(self.rules.accounts(limits, &cells, &plan.elsewhere, is_part));
        }
        let mut cells: Vec<_> = self.cells.into_iter().map(|(_, cell)| cell).collect();
        ids::keep_exact(&mut cells);
        cells.extend(accounts.iter().filter_map(names::Account::failure));
        if plan.scope != Scope::Piece {
            self.about.warnings.extend(warnings::doubts(&self.about.backends));
            self.whole.demand_devices(&mut cells);
            if let Some(why) = self.whole.lack().filter(|_| !cells.iter().any(Cell::fails)) {
                match plan.scope {
                    Scope::Whole => cells.push(evidence::lacking(&why)),
                    _ => self.about.warn(format!("this selection is no evidence: {why}")),
                }
            }
        }
        keep_few_previews(&mut cells);
        self.about.warnings.extend(warnings::unused(&accounts).chain(warnings::gaps(&cells)));
        Closed::new(self.about, accounts.into_iter().map(|it| it.asked).collect(), cells)
    }
}

fn broken(cell: Cell, why: &str) -> Cell {
    cell.error(Finding::BadOutput, why)
}
