//! A report with its verdict.

use std::ops::Deref;

use crate::report::{About, Asked, Cell, CellId, Finding, Report, Status};

/// What a ledger came to. It can be read, and made worse.
#[derive(Debug)]
pub struct Closed(Report);

impl Deref for Closed {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl Closed {
    pub(super) fn new(about: About, asked: Vec<Asked>, cells: Vec<Cell>) -> Self {
        let passed =
            cells.iter().any(|cell| cell.status() == Status::Ok) && !cells.iter().any(Cell::fails);
        Self(Report { passed, about, asked, cells })
    }

    /// Of a run that never reached its verdict.
    pub fn unfinished(why: &str) -> Self {
        let about = About { unfinished: Some(why.into()), ..About::here() };
        let mut report = Self::new(about, Vec::new(), Vec::new());
        report.fail("the run", why);
        report
    }

    /// Adds an ERROR of the run as a whole.
    pub fn fail(&mut self, what: &str, why: &str) {
        self.0.cells.push(Cell::new(CellId::named(what)).error(Finding::NothingCompared, why));
        self.0.passed = false;
    }

    /// Shows other cells, such as one for each fault of a sweep. If the run failed and none of them
    /// says so, its own failures stay, as do those of the run as a whole.
    pub fn retell(&mut self, mut cells: Vec<Cell>) {
        let is_told = cells.iter().any(Cell::fails);
        let stays = |cell: &Cell| cell.fails() && (!is_told || cell.id.case.is_empty());
        cells.extend(self.0.cells.drain(..).filter(stays));
        self.0.passed &= !is_told;
        self.0.cells = cells;
    }

    /// Gives each failing cell a command that judges it again.
    pub fn reproduce_by(&mut self, command: impl Fn(&Cell) -> Option<String>) {
        for cell in self.0.cells.iter_mut().filter(|cell| cell.fails()) {
            let line = command(cell);
            cell.detail(|failure| failure.reproduce = line);
        }
    }

    pub fn about_mut(&mut self) -> &mut About {
        &mut self.0.about
    }

    /// For another ledger to fold.
    pub fn into_parts(self) -> (About, Vec<Cell>) {
        (self.0.about, self.0.cells)
    }
}
