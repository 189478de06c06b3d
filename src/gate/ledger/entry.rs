//! One thing that a run owes, and what its verdict must show.

use super::{Proof, broken};
use crate::report::{Cell, CellId, Skip, Status, Verdict};

#[derive(Clone, Debug)]
pub struct Entry {
    pub id: CellId,
    /// The case as selectors know it, with no part's number.
    pub case: String,
    pub family: String,
    /// The skips that the user's files and flags allow it.
    skips: Vec<Skip>,
    proof: Proof,
}

impl Entry {
    /// One that may not be skipped.
    pub fn new(id: CellId, proof: Proof) -> Self {
        Self { case: id.case.clone(), family: id.feature.clone(), id, skips: Vec::new(), proof }
    }

    pub fn of_family(self, case: &str, family: &str) -> Self {
        Self { case: case.into(), family: family.into(), ..self }
    }

    pub fn allowing(mut self, skips: impl IntoIterator<Item = Skip>) -> Self {
        self.skips.extend(skips);
        self
    }

    /// Its cell, with no verdict.
    pub fn blank(&self) -> Cell {
        Cell { family: self.family.clone(), ..Cell::new(self.id.clone()) }
    }

    /// Makes an ERROR of an OK that lacks its proof, and of a skip that has no leave.
    pub(super) fn examine(&self, cell: Cell) -> Cell {
        match (&cell.verdict, cell.skip()) {
            (_, Some(skip)) if !self.skips.contains(&skip) && !self.proof.is_given() => {
                broken(cell, "no file or flag allows it to be skipped")
            }
            (Verdict::Ok(_), _) if is_past_a_limit(&cell) => {
                broken(cell, "it is marked OK, but its own findings say otherwise")
            }
            (Verdict::Ok(_), _) => self.proof.confirm(cell),
            _ => cell,
        }
    }
}

fn is_past_a_limit(cell: &Cell) -> bool {
    !cell.unjudged.errors.is_empty()
        || cell.metrics.iter().any(|metric| {
            let is_within = (0.0..=1.0).contains(&metric.share.0);
            metric.status != Status::Ok || metric.failing > 0 || !is_within
        })
}
