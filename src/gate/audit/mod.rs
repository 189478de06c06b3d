//! The one audit of a report against its ledger. Nothing else can make a run pass.

mod entries;
#[cfg(test)]
mod tests;
mod warnings;
mod wishes;

use std::ops::Deref;

use indexmap::IndexMap;

use self::entries::account_for_cells;
use self::warnings::{doubts, gaps, unused_in_words};
use self::wishes::Evidence;
use crate::plan::{Ledger, Wish};
use crate::report::{Asked, Cell, Fate, Finding, Report, Status};

/// A report whose verdict the audit gave. It can be read, and made worse.
#[derive(Debug)]
pub struct Audited(Report);

impl Deref for Audited {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl Audited {
    /// The report of a run that never reached its verdict.
    pub fn unfinished(why: &str) -> Self {
        let unfinished = Report { unfinished: Some(why.into()), ..Report::new(Vec::new()) };
        let mut report = audit(&Ledger::default(), unfinished);
        report.fail("the run", why);
        report
    }

    /// Adds an ERROR of the run as a whole.
    pub fn fail(&mut self, what: &str, why: &str) {
        self.0.cells.push(undone(what, why));
        self.0.passed = false;
        self.0.recount();
    }

    /// Gives each failing cell a command that judges it again.
    pub fn reproduce_by(&mut self, command: impl Fn(&Cell) -> String) {
        for cell in self.0.cells.iter_mut().filter(|cell| cell.status.fails()) {
            cell.reproduce = Some(command(cell));
        }
    }

    /// For use in another report, which needs an audit of its own.
    pub fn into_draft(self) -> Report {
        Report { passed: false, ..self.0 }
    }
}

/// Makes an ERROR of all that is neither judged nor skipped with leave, and gives the verdict.
pub fn audit(ledger: &Ledger, mut report: Report) -> Audited {
    let standings = account_for_cells(&ledger.entries, &mut report.cells);
    let evidence = Evidence::of(ledger, standings, &report.cells);
    let fates: Vec<_> = ledger.wishes.iter().map(|wish| (wish, evidence.fate_of(wish))).collect();
    let mut unused = IndexMap::<_, Vec<&str>>::new();
    report.ledger.clear();
    for (Wish { kind, name, .. }, (fate, why)) in fates {
        let asked = Asked { kind: *kind, name: name.clone(), fate };
        match fate {
            Fate::Unused => unused.entry((*kind, why)).or_default().push(name),
            Fate::Undone => report.cells.push(undone(&format!("{} {name}", kind.in_words()), &why)),
            _ => {}
        }
        report.ledger.push(asked);
    }
    let unused = unused.iter().map(|((kind, why), names)| unused_in_words(*kind, why, names));
    let warnings: Vec<_> = unused.chain(gaps(&report.cells)).chain(doubts(&report)).collect();
    warnings.into_iter().for_each(|warning| report.warn(warning));
    report.recount();
    report.passed = report.summary.ok > 0 && report.failures().next().is_none();
    Audited(report)
}

fn undone(what: &str, why: &str) -> Cell {
    Cell::new("", what, ["", ""]).ended(Status::Error, Some(Finding::NothingCompared), why)
}
