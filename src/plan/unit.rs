//! The work of one process of each backend, and the cells that it owes.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::ledger::{Entry, Proof};
use super::suite::Suite;
use crate::case::{Case, Check, Feature};
use crate::engine::Backend;
use crate::report::{Cell, Skip};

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

/// Checks that the backends can run a case and fills in its features. A large input becomes
/// several parts.
pub(super) fn expand(mut case: Case, backends: &[&Backend]) -> Result<Vec<Case>> {
    backends.iter().try_for_each(|backend| backend.engine.check(&case, &backend.name))?;
    let takes_prompts = backends.iter().all(|backend| backend.engine.traits().runs_models);
    ensure!(
        case.prompt.is_none() || takes_prompts,
        "only a llama.cpp takes a prompt or tokens; name one with --ggml"
    );
    let expanded = backends.iter().find_map(|it| it.engine.expand(&case, backends).transpose());
    let parts = expanded.transpose()?.unwrap_or_else(|| {
        if case.features.is_empty() {
            // The cases of one wildcard share a feature, and so a row and a limit.
            let name: String = case.name.split('/').next().unwrap_or_default().into();
            case.features.push(Feature { family: name.clone(), name, ..Feature::default() });
        }
        vec![case]
    });
    for part in &parts {
        let mut seen = HashSet::new();
        for feature in &part.features {
            ensure!(seen.insert(&feature.name), "`{}` is named twice", feature.name);
        }
    }
    ensure!(parts.iter().any(|part| !part.features.is_empty()), "it has nothing to measure");
    Ok(parts)
}

/// Splits a case's features into as few processes as keep their results apart.
pub(super) fn batches(case: &Case, backends: &[&Backend]) -> Vec<Case> {
    let may_share = |a, b| backends.iter().all(|backend| backend.engine.may_share(case, [a, b]));
    let mut batches: Vec<Vec<&Feature>> = Vec::new();
    for feature in &case.features {
        match batches.iter_mut().find(|batch| batch.iter().all(|other| may_share(feature, other))) {
            Some(batch) => batch.push(feature),
            None => batches.push(vec![feature]),
        }
    }
    batches
        .into_iter()
        .map(|batch| case.with_features(batch.into_iter().cloned().collect()))
        .collect()
}

impl Unit {
    /// Its cells, in the order of the report.
    pub fn cells(&self, pairing: Pairing) -> Vec<PlannedCell> {
        let count = self.backends.len();
        let firsts = if pairing == Pairing::EveryPair { count } else { 1 };
        let pairs: Vec<_> = (0..firsts).flat_map(|a| (a + 1..count).map(move |b| [a, b])).collect();
        let features = &self.case.features;
        let mut cells = Vec::new();
        for (index, feature) in features.iter().enumerate().filter(|(_, it)| !it.is_unpaired) {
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

    /// The entries that its backends owe on their own, each with the place of its backend.
    pub fn checks(&self, suite: &Suite) -> Vec<(usize, Entry)> {
        let (case, mut entries) = (&self.case, Vec::new());
        for feature in &case.features {
            for (side, &index) in self.backends.iter().enumerate() {
                let backend = &suite.backends[index];
                for check in feature.checks {
                    let cell = check_cell(case, feature, check, backend);
                    let is_known = !suite.known_failures(&cell, &case.name).is_empty();
                    let entry = entry(&cell, case, feature, &[backend]);
                    entries.push((side, entry.allowing(is_known.then_some(Skip::KnownFailure))));
                }
            }
        }
        entries
    }
}

/// The cell of a check, with its names and no verdict.
pub fn check_cell(case: &Case, feature: &Feature, check: &Check, backend: &Backend) -> Cell {
    let cell = Cell::new(&case.label(), check.name, [check.against, &backend.name]);
    Cell { within: Some(feature.name.clone()), ..cell }
}

/// The entry of a cell in which `backends` measure `feature`, with the skips that these allow.
pub fn entry(cell: &Cell, case: &Case, feature: &Feature, backends: &[&Backend]) -> Entry {
    let absences = backends.iter().filter_map(|backend| Some(backend.skipped.as_ref()?.skip));
    let is_framed = backends.iter().all(|backend| backend.engine.traits().scores_every_frame);
    let frames = case.input.video().filter(|_| is_framed).map(|video| video.frames as u64);
    let is_lacking = backends.iter().any(|backend| feature.lacked_by.contains(&backend.name));
    Entry {
        case: case.name.clone(),
        proof: frames.map_or(Proof::Values, Proof::Frames),
        ..Entry::of(cell)
    }
    .allowing(absences)
    .allowing(feature.skip.as_ref().map(|_| Skip::Unfit))
    .allowing(is_lacking.then_some(Skip::NoExtractor))
    .allowing(feature.is_implied.then_some(Skip::Unmeasurable))
}

impl PlannedCell {
    /// The cell with its names and no verdict.
    pub fn blank(&self, unit: &Unit, all: &[Backend]) -> Cell {
        let [a, b] = self.sides(unit, all);
        Cell {
            family: unit.case.features[self.features[1]].family.clone(),
            is_of_twins: self.features[0] != self.features[1],
            ..Cell::new(&unit.case.label(), &self.label, [&a, &b])
        }
    }

    pub fn entry(&self, unit: &Unit, suite: &Suite) -> Entry {
        let (cell, case) = (self.blank(unit, &suite.backends), &unit.case);
        let backends = self.backends.map(|side| &suite.backends[unit.backends[side]]);
        let is_known = !suite.known_failures(&cell, &case.name).is_empty();
        entry(&cell, case, &case.features[self.features[1]], &backends)
            .allowing(is_known.then_some(Skip::KnownFailure))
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
