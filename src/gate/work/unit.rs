//! The work of one process of each backend, and the cells that it owes.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::suite::Suite;
use crate::case::{Case, Check, Feature};
use crate::engine::{Backend, check_case};
use crate::gate::{Entry, Proof};
use crate::report::evidence::Between;
use crate::report::{CellId, Sides, Skip};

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
    pub backends: [usize; 2],
    pub features: [usize; 2],
}

/// Checks that the backends can run a case and fills in its features. A large input becomes
/// several parts.
pub(super) fn expand(mut case: Case, backends: &[&Backend]) -> Result<Vec<Case>> {
    check_case(&case, backends)?;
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
            let cell = |backends, features| PlannedCell { backends, features };
            cells.extend(pairs.iter().map(|&backends| cell(backends, [index; 2])));
            if let Some(twin) =
                features.iter().position(|other| Some(&other.name) == feature.twin.as_ref())
            {
                cells.extend((0..count).map(|backend| cell([backend; 2], [twin, index])));
            }
        }
        cells
    }

    /// Its checks and then its cells.
    pub fn entries(&self, suite: &Suite, pairing: Pairing) -> Vec<Entry> {
        let checks = self.checks(suite).into_iter().map(|(_, entry)| entry);
        checks.chain(self.cells(pairing).iter().map(|cell| cell.entry(self, suite))).collect()
    }

    /// The entries that its backends owe on their own, each with the places of its backend and feature.
    pub fn checks(&self, suite: &Suite) -> Vec<([usize; 2], Entry)> {
        let (case, mut entries) = (&self.case, Vec::new());
        for (place, feature) in case.features.iter().enumerate() {
            for (side, &index) in self.backends.iter().enumerate() {
                let backend = &suite.backends[index];
                for check in feature.checks {
                    let id = check_id(case, feature, check, backend);
                    let entry = entry(id, Between::Methods, case, feature, &[backend]);
                    let entry = entry.of_family(&case.name, check.name);
                    entries.push(([side, place], suite.with_known_failures(entry)));
                }
            }
        }
        entries
    }
}

pub fn check_id(case: &Case, feature: &Feature, check: &Check, backend: &Backend) -> CellId {
    let id = CellId::new(&case.label(), check.name, Sides::pair([check.against, &backend.name]));
    CellId { within: Some(feature.name.clone()), ..id }
}

/// The entry of a cell in which `backends` measure `feature`, with the skips that these allow.
pub fn entry(
    id: CellId,
    sides: Between,
    case: &Case,
    feature: &Feature,
    backends: &[&Backend],
) -> Entry {
    let absences = backends.iter().filter_map(|backend| Some(backend.skipped.as_ref()?.skip));
    let is_lacking = backends.iter().any(|backend| feature.lacked_by.contains(&backend.name));
    Entry::new(id, Proof::of_backends(sides, case, backends))
        .of_family(&case.name, &feature.family)
        .allowing(absences)
        .allowing(feature.skip.as_ref().map(|_| Skip::Unfit))
        .allowing(is_lacking.then_some(Skip::NoExtractor))
        .allowing(feature.is_implied.then_some(Skip::Unmeasurable))
}

impl PlannedCell {
    pub fn entry(&self, unit: &Unit, suite: &Suite) -> Entry {
        let (id, case) = (self.id(unit, &suite.backends), &unit.case);
        let backends = self.backends.map(|side| &suite.backends[unit.backends[side]]);
        let sides = if id.sides.are_twins() { Between::Methods } else { Between::Backends };
        suite.with_known_failures(entry(
            id,
            sides,
            case,
            &case.features[self.features[1]],
            &backends,
        ))
    }

    /// A twin's side says how it differs.
    pub fn id(&self, unit: &Unit, all: &[Backend]) -> CellId {
        let [a, b] = self.backends.map(|side| all[unit.backends[side]].name.clone());
        let [twin, own] = self.features.map(|index| &unit.case.features[index].options);
        let added = own.split(':').filter(|option| !twin.split(':').any(|known| known == *option));
        let sides = match self.features[0] == self.features[1] {
            true => Sides::Pair([a, b]),
            false => Sides::Twins([format!("{a} without {}", Vec::from_iter(added).join(":")), b]),
        };
        CellId::new(&unit.case.label(), &unit.case.features[self.features[1]].name, sides)
    }
}
