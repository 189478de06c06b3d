//! All that a run owes: its cells, and what else the user asked for. The audit holds it to this.

use crate::config::selects;
use crate::report::{AskedKind, Cell, Fate, Skip};

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub entries: Vec<Entry>,
    pub wishes: Vec<Wish>,
    /// Whether other parts of a partitioned run share its wishes.
    pub is_part: bool,
}

/// A cell that must be in the report exactly once.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The case as selectors know it, with no part's number.
    pub case: String,
    /// The case as reports name it.
    pub label: String,
    pub feature: String,
    pub family: String,
    pub backends: [String; 2],
    /// For a check, the feature that it is made within. The parts that it finds may join it.
    pub within: Option<String>,
    /// The skips that the user's files and flags allow it.
    pub skips: Vec<Skip>,
    pub proof: Proof,
}

/// What a cell must show to count as OK.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    /// Values that were compared.
    Values,
    /// Values for this many frames.
    Frames(u64),
    /// No values: it is a test or a file that passed as a whole.
    Status,
}

impl Entry {
    /// For a cell with these names, which may not be skipped.
    pub fn of(cell: &Cell) -> Self {
        Self {
            case: cell.case.clone(),
            label: cell.case.clone(),
            feature: cell.feature.clone(),
            family: cell.family.clone(),
            backends: [cell.backend_a.clone(), cell.backend_b.clone()],
            within: cell.within.clone(),
            skips: Vec::new(),
            proof: Proof::Values,
        }
    }

    pub fn allowing(mut self, skips: impl IntoIterator<Item = Skip>) -> Self {
        self.skips.extend(skips);
        self
    }

    /// Its cell, with no verdict.
    pub fn blank(&self) -> Cell {
        let [a, b] = &self.backends;
        let (family, within) = (self.family.clone(), self.within.clone());
        Cell { family, within, ..Cell::new(&self.label, &self.feature, [a, b]) }
    }
}

/// A backend, case, feature, filter, model, file or rule that the user named.
#[derive(Clone, Debug)]
pub struct Wish {
    pub kind: AskedKind,
    pub name: String,
    /// Its fate and the reason, where the cells cannot show it.
    pub settled: Option<(Fate, String)>,
}

impl Wish {
    pub const MATCHES_NOTHING: &str = "it matches nothing that was planned";

    /// One that some judged cell has to answer.
    pub fn new(kind: AskedKind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into(), settled: None }
    }

    pub fn settled(self, fate: Fate, why: impl Into<String>) -> Self {
        Self { settled: Some((fate, why.into())), ..self }
    }

    pub fn is_about(&self, entry: &Entry) -> bool {
        let Entry { case, label, backends, within, .. } = entry;
        let (feature, family) = match within {
            Some(feature) => (&**feature, feature.split('=').next().unwrap_or(feature)),
            None => (&*entry.feature, &*entry.family),
        };
        match self.kind {
            AskedKind::Backend => backends.contains(&self.name),
            kind => Named { case, label, feature, family }.answers(kind, &self.name),
        }
    }
}

/// The names that a word of a selection is matched against.
pub(super) struct Named<'a> {
    pub case: &'a str,
    pub label: &'a str,
    pub feature: &'a str,
    pub family: &'a str,
}

impl Named<'_> {
    pub fn answers(&self, kind: AskedKind, word: &str) -> bool {
        match kind {
            AskedKind::Filter => format!("{}/{}", self.label, self.feature).contains(word),
            AskedKind::Case => selects(word, self.case),
            AskedKind::Feature => selects(word, self.feature) || word == self.family,
            AskedKind::Model => word == self.feature,
            _ => false,
        }
    }
}
