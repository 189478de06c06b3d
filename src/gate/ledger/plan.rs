//! All that a run owes, listed before anything runs.

use std::mem::take;
use std::time::Instant;

use anyhow::Result;
use indexmap::IndexMap;

use super::names::{Name, Names};
use super::rules::Limits;
use super::{Closed, Entry, Ledger, Proof};
use crate::config::{Manifest, Tolerances};
use crate::report::{AskedKind, Cell, CellId, Finding, Standing};

/// How much of a gate a plan is, and so what it must prove as a whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Whole,
    /// The user chose some cells, which may well be those that prove little.
    Filtered,
    /// Another ledger takes its verdicts, and answers for the whole.
    Piece,
}

pub struct Plan<'a> {
    pub(super) scope: Scope,
    entries: IndexMap<CellId, Entry>,
    doubled: Vec<CellId>,
    names: Names,
    pub(super) limits: Option<Limits<'a>>,
    /// What the other parts of a partitioned run owe.
    pub(super) elsewhere: Vec<Entry>,
}

impl<'a> Plan<'a> {
    pub fn new(scope: Scope, entries: impl IntoIterator<Item = Entry>) -> Self {
        let (mut by_id, mut doubled) = (IndexMap::new(), Vec::new());
        for entry in entries {
            doubled.extend(by_id.insert(entry.id.clone(), entry).map(|earlier| earlier.id));
        }
        let (names, elsewhere) = Default::default();
        Self { scope, entries: by_id, doubled, names, limits: None, elsewhere }
    }

    /// Of one check that has no values. The work says whether it holds.
    pub fn check(what: &str, work: impl FnOnce() -> Result<bool>) -> Result<Closed> {
        let entry = Entry::new(CellId::named(what), Proof::STATUS);
        let cell = entry.blank();
        Self::new(Scope::Whole, [entry]).run(|ledger| {
            ledger.fold(if work()? { cell.agreed() } else { cell.failed(Finding::Unstated, "") });
            Ok(())
        })
    }

    pub fn beside(self, elsewhere: Vec<Entry>) -> Self {
        Self { elsewhere, ..self }
    }

    /// Accounts for the user's rules too. The manifest has names that this run may leave out.
    pub fn under(self, tolerances: &'a Tolerances, manifest: &'a Manifest) -> Self {
        Self { limits: Some(Limits { tolerances, manifest }), ..self }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// Something that the user named. One of the entries that it is about must be judged.
    pub fn ask(&mut self, kind: AskedKind, name: &str, is_about: impl Fn(&Entry) -> bool) {
        let own = self.entries.values().enumerate().filter(|(_, entry)| is_about(entry));
        let entries = own.map(|(place, _)| place).collect();
        let is_elsewhere = self.elsewhere.iter().any(is_about);
        self.names.insert(kind, name, Name { entries, is_elsewhere, ..Name::default() });
    }

    /// The same for a name that is about one entry.
    pub fn ask_for(&mut self, kind: AskedKind, name: &str, entry: &CellId) {
        let entries = Vec::from_iter(self.entries.get_index_of(entry));
        self.names.insert(kind, name, Name { entries, ..Name::default() });
    }

    /// The same for one that only [`Ledger::answer`] can settle. `why` says why it is undone.
    pub fn await_answer(&mut self, kind: AskedKind, name: &str, why: &str) {
        self.names.insert(kind, name, Name { why: why.into(), ..Name::default() });
    }

    /// Something that the user named, and that this run has no use for.
    pub fn leave_unused(&mut self, kind: AskedKind, name: &str, why: &str) {
        self.await_answer(kind, name, why);
        self.names.answer(kind, name, Standing::Unused);
    }

    /// Opens the ledger, does the work, and closes it. An error is ulpgate's own trouble.
    pub fn run(mut self, work: impl FnOnce(&mut Ledger) -> Result<()>) -> Result<Closed> {
        let started = Instant::now();
        let mut ledger = Ledger::open(take(&mut self.entries), take(&mut self.names));
        for id in take(&mut self.doubled) {
            // The verdict of one would pass for the other's.
            ledger
                .fold(Cell::new(id).error(Finding::BadOutput, "two planned cells have this name"));
        }
        work(&mut ledger)?;
        ledger.about.seconds = ledger.about.seconds.max(started.elapsed().as_secs_f64());
        Ok(ledger.close(&self))
    }
}
