//! One failing cell, taken out of its plan so that it can run again on other inputs.

use anyhow::Result;
use ulpgate_formats::gguf::Model;

use crate::case::{Case, Feature, Input};
use crate::gate::Gate;
use crate::gate::baseline::is_of_a_baseline;
use crate::gate::work::{Pairing, Suite, Unit, Work};
use crate::report::{Cell, Finding, Sides};

/// The runs in which a failure must come out the same to count as steady.
pub const STEADY_RUNS: usize = 3;

/// What a cell shows to be wrong with an engine, as against with its input.
pub fn fault_of(cell: &Cell) -> Option<Finding> {
    match cell.finding().filter(|_| cell.fails() && !is_of_a_baseline(&cell.id))? {
        Finding::BothRefused
        | Finding::NothingCompared
        | Finding::UnexpectedPass
        | Finding::NoEvidence => None,
        finding => Some(finding),
    }
}

/// A finding as a few plain words.
pub fn in_words(finding: Finding) -> &'static str {
    match finding {
        Finding::Drift => "drift",
        Finding::NonFinite => "non-finite values",
        Finding::Nondeterministic => "nondeterminism",
        Finding::Crash => "crash",
        Finding::TimeOut => "time-out",
        Finding::Refused => "one-sided refusal",
        Finding::WrongBackend => "wrong backend",
        Finding::BadOutput => "bad output",
        _ => "failure",
    }
}

#[derive(Clone, Debug)]
pub struct Suspect {
    /// It has two backends, unless one is checked alone, and only the features that the cell needs.
    pub unit: Unit,
    feature: String,
    sides: Sides,
}

impl Suspect {
    /// `None` for a cell that was settled without running.
    pub fn of(cell: &Cell, work: &Work, suite: &Suite) -> Option<Self> {
        let units = || work.units.iter().filter(|unit| unit.case.label() == cell.id.case);
        let name = cell.id.asked_feature();
        let alone = units().find_map(|unit| {
            let own = unit.case.features.iter().find(|feature| feature.name == name)?;
            let is_needed = |f: &&Feature| *f == own || Some(&f.name) == own.twin.as_ref();
            Some((unit, unit.case.features.iter().filter(is_needed).cloned().collect()))
        });
        let (unit, features) = alone.or_else(|| {
            let together = &cell.failure()?.together;
            let is_in_it = |feature: &&Feature| together.contains(&feature.name);
            let unit = units().find(|unit| unit.case.features.iter().any(|it| is_in_it(&it)))?;
            Some((unit, unit.case.features.iter().filter(is_in_it).cloned().collect()))
        })?;
        let (&reference, others) = unit.backends.split_first()?;
        let is_named =
            |&&index: &&usize| cell.id.sides.names().contains(&&*suite.backends[index].name);
        let mut backends = vec![reference];
        backends.extend(others.iter().find(is_named).or(others.first()));
        let unit = Unit { case: unit.case.with_features(features), backends };
        Some(Self { unit, feature: cell.id.feature.clone(), sides: cell.id.sides.clone() })
    }

    pub fn backends<'a>(&self, suite: &'a Suite) -> [&'a str; 2] {
        let last = self.unit.backends.len() - 1;
        [0, last].map(|side| &*suite.backends[self.unit.backends[side]].name)
    }

    /// Its case with another input.
    pub fn on(&self, input: Input) -> Result<Case> {
        let mut case = Case { input, exact: None, ..self.unit.case.clone() };
        if let Input::Gguf { path, .. } = &case.input {
            let model = Model::open(path)?;
            for feature in &mut case.features {
                feature.tensors.retain(|name| model.tensor(name).is_ok());
            }
        }
        Ok(case)
    }

    /// The same cell of `case`. A failure of several features together has none when it passes.
    pub fn retry(&self, gate: &Gate<'_>, case: &Case, repeat: usize) -> Result<Option<Cell>> {
        let units = vec![Unit { case: case.clone(), backends: self.unit.backends.clone() }];
        let work = Work::of_units(units, Pairing::WithReference);
        let (_, cells) = Gate { repeat, retries: false, shows_progress: false, ..gate.clone() }
            .run(&work)?
            .into_parts();
        Ok(cells
            .into_iter()
            .find(|cell| cell.id.feature == self.feature && cell.id.sides == self.sides))
    }
}
