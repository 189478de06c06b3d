//! What became of every input, kept by feature and pair of backends.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::commands::shrink::suspect::{Suspect, fault_of};
use crate::gate::work::{Suite, Unit, Work};
use crate::report::{Cell, Finding, Sides, Skip, Status};

/// The feature of a failure that stops most of an input's features alike, such as in a reader.
const MOST_FEATURES: &str = "most features";
/// That of a failure which no feature shows alone.
const TOGETHER: &str = "features together";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub source: usize,
    pub feature: String,
    pub backends: Sides,
}

/// Inputs are named by their numbers.
#[derive(Default)]
pub struct Row {
    pub agreed: Vec<usize>,
    /// The agreeing cell that used most of its limit.
    pub nearest: Option<Cell>,
    /// Inputs that both sides refused, that were skipped, or that showed nothing.
    pub uncompared: Vec<usize>,
    pub last_uncompared: Option<Cell>,
    /// Of the rows for several features: the inputs that were compared.
    survived: Vec<usize>,
    /// The inputs that failed as the manifest declares, and the last of their cells.
    pub known: Vec<usize>,
    pub last_known: Option<Cell>,
    /// The inputs on which it stopped along with most other features.
    pub stopped: Vec<usize>,
    pub groups: IndexMap<Finding, Vec<Failed>>,
}

pub struct Failed {
    pub input: usize,
    pub cell: Cell,
    pub suspect: Option<Suspect>,
}

#[derive(Default)]
pub struct Tally {
    pub rows: IndexMap<Key, Row>,
}

/// Whether the finding is about values, so that both sides ran to their end.
pub fn is_about_values(finding: Finding) -> bool {
    matches!(finding, Finding::Drift | Finding::NonFinite | Finding::Nondeterministic)
}

impl Row {
    /// How many inputs came to a verdict, of a row with no failures of its own.
    pub fn ran(&self) -> usize {
        HashSet::<_>::from_iter(self.agreed.iter().chain(&self.known).chain(&self.stopped)).len()
    }

    /// The inputs that could have failed in this way, and did not.
    pub fn spared_by(&self, finding: Finding) -> Vec<usize> {
        let mut spared = self.agreed.clone();
        if !is_about_values(finding) {
            let ran = self.groups.iter().filter(|(finding, _)| is_about_values(**finding));
            spared.extend(ran.flat_map(|(_, group)| group).map(|failed| failed.input));
            spared.extend(&self.survived);
        }
        spared
    }
}

impl Tally {
    /// Takes all the cells of one input.
    pub fn record(
        &mut self,
        source: usize,
        input: usize,
        cells: &[&Cell],
        work: &Work,
        suite: &Suite,
    ) {
        let mut by_pair = IndexMap::<_, Vec<&Cell>>::new();
        cells.iter().for_each(|&cell| by_pair.entry(backends_of(cell)).or_default().push(cell));
        let failed = |cell: &Cell| Failed {
            input,
            cell: cell.clone(),
            suspect: Suspect::of(cell, work, suite),
        };
        for (backends, cells) in by_pair {
            let key =
                |feature: &str| Key { source, feature: feature.into(), backends: backends.clone() };
            let general = self.rows.entry(key(MOST_FEATURES)).or_default();
            let shared = general_fault(&cells);
            let has_values = cells.iter().any(|cell| !cell.metrics.is_empty());
            match shared {
                Some((finding, cell)) => {
                    general.groups.entry(finding).or_default().push(failed(cell))
                }
                None => general.survived.extend(has_values.then_some(input)),
            }
            if has_values {
                let alone = Sides::One(backends.names()[1].into());
                let key = Key { source, feature: TOGETHER.into(), backends: alone };
                self.rows.entry(key).or_default().survived.push(input);
            }
            for cell in cells {
                let row = self.rows.entry(key(feature_of(cell, work))).or_default();
                // One input may give a row several cells, and counts once.
                let add = |inputs: &mut Vec<_>| {
                    inputs.extend((inputs.last() != Some(&input)).then_some(input))
                };
                if shared.is_some_and(|(finding, _)| fault_of(cell) == Some(finding)) {
                    add(&mut row.stopped);
                } else if let Some(finding) = fault_of(cell) {
                    let group = row.groups.entry(finding).or_default();
                    if group.last().is_none_or(|last| last.input != input) {
                        group.push(failed(cell));
                    }
                } else if cell.status() == Status::Ok
                    || cell.finding() == Some(Finding::UnexpectedPass)
                {
                    add(&mut row.agreed);
                    let used = |cell: &Cell| cell.worst_metric().map(|m| (m.share.0, m.max_abs.0));
                    if row.nearest.as_ref().is_none_or(|nearest| used(cell) > used(nearest)) {
                        row.nearest = Some(cell.clone());
                    }
                } else if cell.skip() == Some(Skip::KnownFailure) {
                    add(&mut row.known);
                    row.last_known = Some(cell.clone());
                } else {
                    add(&mut row.uncompared);
                    row.last_uncompared = Some(cell.clone());
                }
            }
        }
    }
}

fn general_fault<'a>(cells: &[&'a Cell]) -> Option<(Finding, &'a Cell)> {
    let stopped = cells.iter().filter_map(|&cell| Some((fault_of(cell)?, cell)));
    stopped.filter(|(finding, _)| !is_about_values(*finding)).find(|(finding, _)| {
        let alike = cells.iter().filter(|cell| fault_of(cell) == Some(*finding)).count();
        alike > (cells.len() / 2).max(2)
    })
}

/// A twin's side is named after its feature, which changes with the input.
fn backends_of(cell: &Cell) -> Sides {
    match &cell.id.sides {
        Sides::Twins([_, own]) => Sides::Twins([format!("{own}'s twin"), own.clone()]),
        sides => sides.clone(),
    }
}

/// A tensor operation's name holds a type and options, which change with the input too.
fn feature_of<'a>(cell: &'a Cell, work: &Work) -> &'a str {
    let is_clip =
        |unit: &Unit| unit.case.input.video().is_some() && unit.case.label() == cell.id.case;
    if cell.failure().is_some_and(|failure| !failure.together.is_empty()) {
        TOGETHER
    } else if work.units.iter().any(is_clip) {
        &cell.id.feature
    } else {
        &cell.family
    }
}
