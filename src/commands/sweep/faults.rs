//! Tells which groups of failures are one fault. Runs no engine.

use std::path::Path;

use super::Sweep;
use super::tally::{Failed, Key, Tally, is_about_values};
use crate::case::{Case, MODEL_FAMILY};
use crate::engine::Job;
use crate::report::{Cell, Finding};

pub struct Fault<'a> {
    pub finding: Finding,
    /// One feature on one pair of backends, in each case that shows it.
    pub keys: Vec<&'a Key>,
    /// In the order of their inputs.
    pub failures: Vec<(&'a Key, &'a Failed)>,
    /// The inputs that could have failed in this way, and did not.
    pub spared: Vec<usize>,
    pub uncompared: Vec<usize>,
    /// Other features and pairs that only fail along with it.
    pub echoes: Vec<&'a Key>,
}

pub fn of<'a>(sweep: &Sweep<'_>, tally: &'a Tally) -> Vec<Fault<'a>> {
    let mut all = across_cases(sweep, tally);
    // A model is made of other features, so its failures are more likely the echo.
    all.sort_by_key(|fault| fault.first().cell.family == MODEL_FAMILY);
    let mut faults = Vec::<Fault<'_>>::new();
    for fault in all {
        match faults.iter_mut().find(|known| known.explains(&fault)) {
            Some(known) => known.echoes.extend(fault.keys),
            None => faults.push(fault),
        }
    }
    faults
}

fn across_cases<'a>(sweep: &Sweep<'_>, tally: &'a Tally) -> Vec<Fault<'a>> {
    let has_features = sweep.gate.suite.backends[0].engine.traits().has_features;
    let mut faults = Vec::<Fault<'_>>::new();
    for (key, row) in &tally.rows {
        for (&finding, failures) in &row.groups {
            let is_the_same = |known: &Fault<'_>| {
                let other = known.keys[0];
                let [source, other_source] = [key, other].map(|it| &sweep.sources[it.source]);
                // A case that names no feature has one of its own name.
                let are_unnamed =
                    source.case.features.len() + other_source.case.features.len() == 0;
                let is_one_feature = other.feature == key.feature;
                (known.finding, &other.backends) == (finding, &key.backends)
                    && other.source != key.source
                    && other_source.kind() == source.kind()
                    && match has_features {
                        true => is_one_feature,
                        false => {
                            (is_one_feature || are_unnamed)
                                && run_alike(sweep, known.first(), &failures[0])
                        }
                    }
            };
            let place = faults.iter().position(is_the_same).unwrap_or(faults.len());
            if place == faults.len() {
                let (keys, failures, spared, uncompared, echoes) = Default::default();
                faults.push(Fault { finding, keys, failures, spared, uncompared, echoes });
            }
            let fault = &mut faults[place];
            fault.keys.push(key);
            fault.failures.extend(failures.iter().map(|failed| (key, failed)));
            fault.failures.sort_by_key(|(_, failed)| failed.input);
            fault.spared.extend(row.spared_by(finding));
            fault.uncompared.extend(&row.uncompared);
        }
    }
    faults
}

/// Whether two cases would give the engines the same commands for one input.
fn run_alike(sweep: &Sweep<'_>, first: &Failed, second: &Failed) -> bool {
    let Some((first, second)) = first.suspect.as_ref().zip(second.suspect.as_ref()) else {
        return false;
    };
    let [one, other] = [&first.unit, &second.unit].map(|unit| {
        let case = &Case { input: first.unit.case.input.clone(), ..unit.case.clone() };
        let command = |&index: &usize| {
            let (backend, features) = (&sweep.gate.suite.backends[index], &case.features);
            let job = Job { backend, case, features, folder: Path::new("."), threads: None };
            Some(job.launch().ok()?.command_line())
        };
        unit.backends.iter().map(command).collect::<Option<Vec<_>>>()
    });
    one.is_some() && one == other
}

impl Fault<'_> {
    fn first(&self) -> &Failed {
        self.failures[0].1
    }

    pub fn on(&self, input: usize) -> Option<&Failed> {
        let place = self.failures.binary_search_by_key(&input, |(_, failed)| failed.input);
        Some(self.failures[place.ok()?].1)
    }

    /// Only the same numbers or the same end, on each input, count as proof.
    fn explains(&self, other: &Self) -> bool {
        let is_alike = |own: &Cell, other: &Cell| match is_about_values(self.finding) {
            true => share_a_wrong_value(own, other),
            false => !own.stops().is_empty() && own.stops() == other.stops(),
        };
        // Two crashes that each need a small frame are alike wherever both happen.
        let fits = is_about_values(self.finding) || self.failures.len() == other.failures.len();
        let is_shared = |(_, failed): &(_, &Failed)| {
            self.on(failed.input).is_some_and(|own| is_alike(&own.cell, &failed.cell))
        };
        self.finding == other.finding && fits && other.failures.iter().all(is_shared)
    }
}

fn share_a_wrong_value(one: &Cell, other: &Cell) -> bool {
    let wrong = |cell: &Cell| -> Vec<_> {
        let failed = cell.metrics.iter().filter(|metric| metric.status.fails());
        let worst = failed.filter_map(|metric| metric.worst.as_ref());
        worst.map(|it| (it.metric.clone(), it.index, it.a.0.to_bits(), it.b.0.to_bits())).collect()
    };
    let others = wrong(other);
    wrong(one).iter().any(|value| others.contains(value))
}
