//! Finds what became of each thing that the user named.

use std::collections::{HashMap, HashSet};

use super::entries::Standing;
use crate::config::selects;
use crate::plan::{Ledger, Wish};
use crate::report::{AskedKind, Cell, Fate, Skip};

/// What the cells show of the wishes.
pub struct Evidence<'a> {
    ledger: &'a Ledger,
    standings: Vec<Standing>,
    /// There may be as many files and rules as cells, so these are looked up.
    by_label: HashMap<&'a str, Vec<usize>>,
    rules: HashSet<String>,
    missing: HashSet<String>,
}

impl<'a> Evidence<'a> {
    pub fn of(ledger: &'a Ledger, standings: Vec<Standing>, cells: &[Cell]) -> Self {
        let mut by_label = HashMap::<_, Vec<_>>::new();
        for (index, entry) in ledger.entries.iter().enumerate() {
            // A cell that has no case is named after its file.
            let label = if entry.label.is_empty() { &entry.feature } else { &entry.label };
            by_label.entry(&**label).or_default().push(index);
        }
        let of_metrics = cells.iter().flat_map(|cell| &cell.metrics).map(|metric| &metric.rule);
        // A cell that could not be judged still says which rule was chosen for it.
        let rules = of_metrics.chain(cells.iter().map(|cell| &cell.tolerance_source));
        let rules = rules.chain(cells.iter().flat_map(|cell| &cell.pairing));
        let rules = rules.collect::<HashSet<_>>().into_iter().cloned().collect();
        let missing = cells.iter().flat_map(|cell| &cell.missing_metrics).cloned().collect();
        Self { ledger, standings, by_label, rules, missing }
    }

    pub fn fate_of(&self, wish: &Wish) -> (Fate, String) {
        if let Some(settled) = &wish.settled {
            return settled.clone();
        }
        let answered = match wish.kind {
            AskedKind::Rule => self.rules.contains(&wish.name).then_some(Fate::Judged).ok_or(""),
            AskedKind::MissingMetric => {
                let is_used = self.missing.iter().any(|metric| selects(&wish.name, metric));
                is_used.then_some(Fate::Judged).ok_or("")
            }
            _ => self.by_cells(wish),
        };
        match answered {
            Ok(fate) => (fate, String::new()),
            Err(_) if self.ledger.is_part => (Fate::Elsewhere, String::new()),
            Err(_) if wish.kind.may_go_unused() => (Fate::Unused, String::new()),
            Err("") => (Fate::Undone, Wish::MATCHES_NOTHING.into()),
            Err(note) => (Fate::Undone, format!("none of its cells was judged: {note}")),
        }
    }

    /// The error is the note of a cell that was skipped, or nothing if the wish has no cell.
    fn by_cells(&self, wish: &Wish) -> Result<Fate, &str> {
        let entries = &self.ledger.entries;
        let own = match wish.kind {
            AskedKind::File => self.by_label.get(&*wish.name).cloned().unwrap_or_default(),
            _ => (0..entries.len()).filter(|&index| wish.is_about(&entries[index])).collect(),
        };
        let mut found = Err("");
        for index in own {
            match &self.standings[index] {
                None | Some((Skip::KnownFailure, _)) => return Ok(Fate::Judged),
                // These are skipped only because nobody named them, and now somebody has.
                Some((
                    Skip::Unmeasurable | Skip::Unfit | Skip::TooFewBackends | Skip::NoExtractor,
                    note,
                )) => {
                    found = Err(note.as_str());
                }
                Some(_) if found == Err("") => found = Ok(Fate::Skipped),
                Some(_) => {}
            }
        }
        found
    }
}
