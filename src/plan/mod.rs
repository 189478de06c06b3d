//! Cases x features x backend pairs = cells, grouped into the processes that engines run as, and
//! the ledger of all that was asked.

pub mod builds;
mod ledger;
pub mod limits;
mod partition;
mod selection;
pub mod suite;
mod unit;

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

pub use self::ledger::{Entry, Ledger, Proof, Wish};
pub use self::selection::Selection;
pub use self::suite::Suite;
pub use self::unit::{Pairing, PlannedCell, Unit, check_cell, entry};
use crate::case::{Case, Feature};
use crate::engine::Backend;
use crate::report::{AskedKind, Cell, Fate, Partition, Skip};

#[derive(Clone, Debug)]
pub struct Plan {
    pub units: Vec<Unit>,
    pub pairing: Pairing,
    /// The cells of cases that fewer than two of the chosen backends run.
    pub unpaired: Vec<Entry>,
    pub wishes: Vec<Wish>,
    /// Which part of a larger plan this is.
    pub partition: Option<Partition>,
}

impl Plan {
    pub fn new(
        cases: Vec<Case>,
        suite: &Suite,
        pairing: Pairing,
        selection: &Selection,
    ) -> Result<Self> {
        let mut plan = Self::of_units(Vec::new(), pairing);
        let mut names = HashSet::new();
        for case in cases {
            let name = case.name.clone();
            ensure!(names.insert(name.clone()), "two cases are named `{name}`");
            plan.add(case, &suite.backends, selection).with_context(|| format!("case `{name}`"))?;
        }
        let entries = plan.entries(suite);
        plan.wishes = [
            plan.backend_wishes(suite),
            selection.wishes(),
            limits::wishes(&suite.tolerances, &suite.manifest, &entries),
            suite.unused_known_failures(&entries),
        ]
        .concat();
        Ok(plan)
    }

    /// Some work again, with nothing asked of it but its cells.
    pub fn of_units(units: Vec<Unit>, pairing: Pairing) -> Self {
        Self { units, pairing, unpaired: Vec::new(), wishes: Vec::new(), partition: None }
    }

    /// Adds the selected features of a case.
    pub fn add(&mut self, case: Case, all: &[Backend], selection: &Selection) -> Result<()> {
        let indices: Vec<_> = (0..all.len()).filter(|&n| case.runs_on(&all[n].name)).collect();
        let backends: Vec<_> = indices.iter().map(|&index| &all[index]).collect();
        for mut part in unit::expand(case, &backends)? {
            for model in selection.models.iter().filter(|_| part.input.video().is_some()) {
                // It is skipped on a clip too small for its features, as nobody chose that clip.
                part.features.retain(|feature| feature.name != model.name);
                part.features.push(Feature { is_implied: true, ..model.clone() });
            }
            let mut part = part.with_features(selection.choose(&part));
            for feature in part.features.iter_mut().filter(|it| selection.may_go_without(it)) {
                let lacking =
                    backends.iter().filter(|it| it.skipped.is_none() && it.engine.lacks(feature));
                feature.lacked_by = lacking.map(|backend| backend.name.clone()).collect();
            }
            if backends.len() < all.len().min(2) {
                self.unpaired.extend(part.features.iter().map(|feature| {
                    let cell = Cell::new(&part.label(), &feature.name, ["", ""]);
                    let (case, family) = (part.name.clone(), feature.family.clone());
                    Entry { case, family, ..Entry::of(&cell) }.allowing([Skip::TooFewBackends])
                }));
                continue;
            }
            if let Some(video) = part.input.video().filter(|_| !part.features.is_empty()) {
                video.check_samples()?;
            }
            let batches = unit::batches(&part, &backends).into_iter();
            self.units.extend(batches.map(|case| Unit { case, backends: indices.clone() }));
        }
        Ok(())
    }

    /// A manifest's cases may leave a backend out, but not one that the user named.
    fn backend_wishes(&self, suite: &Suite) -> Vec<Wish> {
        let wish = |(index, backend): (usize, &Backend)| {
            let wish = Wish::new(AskedKind::Backend, &backend.name);
            if self.units.iter().any(|unit| unit.backends.contains(&index)) {
                return wish;
            }
            let fate = if suite.are_backends_named { Fate::Undone } else { Fate::Unused };
            wish.settled(fate, "no chosen case runs on it")
        };
        let has_pairs = suite.backends.len() > 1 && !self.units.is_empty();
        suite.backends.iter().enumerate().filter(|_| has_pairs).map(wish).collect()
    }

    pub fn ledger(&self, suite: &Suite) -> Ledger {
        let is_part = self.partition.is_some();
        Ledger { entries: self.entries(suite), wishes: self.wishes.clone(), is_part }
    }

    fn entries(&self, suite: &Suite) -> Vec<Entry> {
        let of_unit = |unit: &Unit| -> Vec<_> {
            let checks = unit.checks(suite).into_iter().map(|(_, entry)| entry);
            checks
                .chain(unit.cells(self.pairing).iter().map(|cell| cell.entry(unit, suite)))
                .collect()
        };
        self.units.iter().flat_map(of_unit).chain(self.unpaired.iter().cloned()).collect()
    }

    /// The cells whose verdict is known before anything runs.
    pub fn settled(&self) -> impl Iterator<Item = Cell> {
        let why = "fewer than two of the chosen backends run this case";
        self.unpaired.iter().map(move |entry| entry.blank().skipped(Skip::TooFewBackends, why))
    }
}
