//! Cases x features x backend pairs = cells, grouped into the processes that engines run as.

mod partition;
pub mod reads;
mod selection;
pub mod suite;
mod unit;

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

pub use self::selection::Selection;
pub use self::suite::Suite;
pub use self::unit::{Pairing, PlannedCell, Unit, check_id, entry};
use crate::case::{Case, Feature};
use crate::engine::Backend;
use crate::gate::{Entry, Plan, Proof, Scope};
use crate::report::{AskedKind, Cell, CellId, Partition, Sides, Skip};

/// What the engines of a suite are to do.
#[derive(Clone, Debug)]
pub struct Work {
    pub units: Vec<Unit>,
    pub pairing: Pairing,
    /// The cells of cases that fewer than two of the chosen backends run.
    pub unpaired: Vec<Entry>,
    /// What the user asked for; `None` where some work is only done again.
    pub selection: Option<Selection>,
    /// Which part of a larger plan this is, and what the other parts owe.
    pub partition: Option<(Partition, Vec<Entry>)>,
    /// Whether its cases are the manifest's own, and so held to the manifest's baselines.
    pub has_baselines: bool,
}

impl Work {
    pub fn new(
        cases: Vec<Case>,
        suite: &Suite,
        pairing: Pairing,
        selection: Selection,
    ) -> Result<Self> {
        let mut work = Self::of_units(Vec::new(), pairing);
        let mut names = HashSet::new();
        for case in cases {
            let name = case.name.clone();
            ensure!(names.insert(name.clone()), "two cases are named `{name}`");
            work.add(case, &suite.backends, &selection)
                .with_context(|| format!("case `{name}`"))?;
        }
        Ok(Self { selection: Some(selection), ..work })
    }

    /// The manifest's own cases, each backend against the reference.
    pub fn of_manifest(cases: Vec<Case>, suite: &Suite, selection: Selection) -> Result<Self> {
        let work = Self::new(cases, suite, Pairing::WithReference, selection)?;
        Ok(Self { has_baselines: true, ..work })
    }

    /// Some work again, with nothing asked of it but its cells.
    pub fn of_units(units: Vec<Unit>, pairing: Pairing) -> Self {
        let (unpaired, selection, partition) = Default::default();
        Self { units, pairing, unpaired, selection, partition, has_baselines: false }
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
                // A build that lacks what an earlier one has, has lost it.
                let present = backends.iter().filter(|backend| backend.skipped.is_none());
                let lacking = present.take_while(|backend| backend.engine.lacks(feature));
                feature.lacked_by = lacking.map(|backend| backend.name.clone()).collect();
            }
            if backends.len() < all.len().min(2) {
                self.unpaired.extend(part.features.iter().map(|feature| {
                    let id = CellId::new(&part.label(), &feature.name, Sides::Neither);
                    let entry =
                        Entry::new(id, Proof::STATUS).of_family(&part.name, &feature.family);
                    entry.allowing([Skip::TooFewBackends])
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

    /// Its cells and `more`, with all that the user named.
    pub fn plan<'a>(&self, suite: &'a Suite, more: Vec<Entry>) -> Plan<'a> {
        let entries = self.entries(suite).into_iter().chain(more);
        let Some(selection) = &self.selection else { return Plan::new(Scope::Piece, entries) };
        let (scope, elsewhere) = match &self.partition {
            Some((partition, elsewhere)) if !partition.is_whole => {
                (Scope::Piece, elsewhere.clone())
            }
            _ if selection.is_filtered() => (Scope::Filtered, Vec::new()),
            _ => (Scope::Whole, Vec::new()),
        };
        let mut plan = Plan::new(scope, entries);
        let unused = suite.unused_known_failures(&Vec::from_iter(plan.entries().chain(&elsewhere)));
        let is_idle = |backend: &Backend| {
            !plan
                .entries()
                .chain(&elsewhere)
                .any(|it| it.id.sides.names().contains(&&*backend.name))
        };
        let has_pairs = self.units.iter().any(|unit| unit.backends.len() > 1);
        let backends = suite.backends.iter().filter(|_| has_pairs);
        let backends: Vec<_> = backends.map(|backend| (&backend.name, is_idle(backend))).collect();
        plan = plan.beside(elsewhere).under(&suite.tolerances, &suite.manifest);
        for (name, is_idle) in backends {
            // A manifest's cases may leave a backend out, but not one that the user named.
            let (kind, why) = (AskedKind::Backend, "no chosen case runs on it");
            match is_idle {
                false => plan.ask(kind, name, |entry| entry.id.sides.names().contains(&&**name)),
                true if suite.are_backends_named => plan.await_answer(kind, name, why),
                true => plan.leave_unused(kind, name, why),
            }
        }
        selection.ask(&mut plan);
        unused.iter().for_each(|name| plan.leave_unused(AskedKind::KnownFailure, name, ""));
        plan
    }

    fn entries(&self, suite: &Suite) -> Vec<Entry> {
        let of_units = self.units.iter().flat_map(|unit| unit.entries(suite, self.pairing));
        of_units.chain(self.unpaired.iter().cloned()).collect()
    }

    /// The cells whose verdict is known before anything runs.
    pub fn settled(&self) -> impl Iterator<Item = Cell> {
        let why = "fewer than two of the chosen backends run this case";
        self.unpaired.iter().map(move |entry| entry.blank().skipped(Skip::TooFewBackends, why))
    }
}
