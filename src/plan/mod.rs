//! Cases x features x backend pairs = cells, grouped into the processes that engines run as.

mod partition;
mod selection;
pub mod suite;

use anyhow::{Context, Result, ensure};

use self::selection::Chooser;
pub use self::selection::Selection;
pub use self::suite::Suite;
use crate::case::{Case, Feature};
use crate::engine;
use crate::engine::Backend;
use crate::report::{Cell, Finding, Status};

/// Which backends meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    WithReference,
    EveryPair,
}

/// One input with the features that one process of each backend measures.
#[derive(Clone, Debug)]
pub struct Unit {
    pub case: Case,
    /// Indices into the suite's backends; the first is this case's reference.
    pub backends: Vec<usize>,
}

/// A cell to come. Each side is a place in the unit's backends, and one in its features.
#[derive(Clone, Debug)]
pub struct PlannedCell {
    /// What the cell's `feature` will be.
    pub label: String,
    pub backends: [usize; 2],
    pub features: [usize; 2],
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub units: Vec<Unit>,
    pub pairing: Pairing,
    /// Cells whose verdict is known before anything runs.
    pub settled: Vec<Cell>,
}

impl Plan {
    pub fn new(
        cases: Vec<Case>,
        backends: &[Backend],
        pairing: Pairing,
        selection: &Selection,
    ) -> Result<Self> {
        let mut plan = Self { units: Vec::new(), pairing, settled: Vec::new() };
        let mut chooser = Chooser::new(selection);
        let mut names = std::collections::HashSet::new();
        for case in cases {
            let name = case.name.clone();
            ensure!(names.insert(name.clone()), "two cases are named `{name}`");
            plan.add(case, backends, &mut chooser).with_context(|| format!("case `{name}`"))?;
        }
        // A misspelt name among good ones must not leave its cells out of a green run.
        plan.settled.extend(chooser.unused().map(|name| {
            let note = "it matches nothing in the suite";
            Cell::new("", name, ["", ""]).ended(Status::Error, Some(Finding::NothingCompared), note)
        }));
        Ok(plan)
    }

    fn add(&mut self, case: Case, all: &[Backend], chooser: &mut Chooser<'_>) -> Result<()> {
        let indices: Vec<_> = (0..all.len()).filter(|&n| case.runs_on(&all[n].name)).collect();
        let backends: Vec<_> = indices.iter().map(|&index| &all[index]).collect();
        for mut part in engine::expand(case, &backends)? {
            for model in chooser.selection.models.iter().filter(|_| part.input.video().is_some()) {
                // It is skipped on a clip too small for its features, as nobody chose that clip.
                part.features.retain(|feature| feature.name != model.name);
                part.features.push(Feature { is_implied: true, ..model.clone() });
            }
            let part = part.with_features(chooser.choose(&part));
            if backends.len() < all.len().min(2) {
                let note = "fewer than two of the chosen backends run this case";
                let skipped = |feature: &Feature| Cell::new(&part.label(), &feature.name, ["", ""]);
                let cells = part.features.iter().map(skipped);
                self.settled.extend(cells.map(|cell| cell.ended(Status::Skip, None, note)));
                continue;
            }
            if let Some(video) = part.input.video().filter(|_| !part.features.is_empty()) {
                video.check_samples()?;
            }
            let batches = engine::batches(&part, &backends).into_iter();
            self.units.extend(batches.map(|case| Unit { case, backends: indices.clone() }));
        }
        Ok(())
    }

    /// Makes it an ERROR that a backend has no case to run, as when the user named them all.
    pub fn demand_every(&mut self, backends: &[Backend]) {
        for (index, backend) in backends.iter().enumerate() {
            if !self.units.is_empty()
                && !self.units.iter().any(|unit| unit.backends.contains(&index))
            {
                let (cell, note) =
                    (Cell::new("", "", [&backend.name, ""]), "no chosen case runs on it");
                self.settled.push(cell.ended(Status::Error, Some(Finding::NothingCompared), note));
            }
        }
    }

    /// The cells of a unit, in the order of the report.
    pub fn cells_of(&self, unit: &Unit) -> Vec<PlannedCell> {
        let count = unit.backends.len();
        let firsts = if self.pairing == Pairing::EveryPair { count } else { 1 };
        let pairs: Vec<_> = (0..firsts).flat_map(|a| (a + 1..count).map(move |b| [a, b])).collect();
        let features = &unit.case.features;
        let mut cells = Vec::new();
        for (index, feature) in features.iter().enumerate() {
            let cell = |backends, features| PlannedCell {
                label: feature.name.clone(),
                backends,
                features,
            };
            cells.extend(pairs.iter().map(|&backends| cell(backends, [index; 2])));
            if let Some(twin) =
                features.iter().position(|other| Some(&other.name) == feature.twin.as_ref())
            {
                cells.extend((0..count).map(|backend| cell([backend; 2], [twin, index])));
            }
        }
        cells
    }
}

impl PlannedCell {
    /// The cell with its name and no verdict.
    pub fn blank(&self, unit: &Unit, all: &[Backend]) -> Cell {
        let [a, b] = self.sides(unit, all);
        Cell::new(&unit.case.label(), &self.label, [&a, &b])
    }

    /// What the cell's `backend_a` and `backend_b` will be. A twin's side says how it differs.
    pub fn sides(&self, unit: &Unit, all: &[Backend]) -> [String; 2] {
        let [a, b] = self.backends.map(|side| all[unit.backends[side]].name.clone());
        let [twin, own] = self.features.map(|index| &unit.case.features[index].options);
        let added = own.split(':').filter(|option| !twin.split(':').any(|known| known == *option));
        match self.features[0] == self.features[1] {
            true => [a, b],
            false => [format!("{a} without {}", added.collect::<Vec<_>>().join(":")), b],
        }
    }
}
