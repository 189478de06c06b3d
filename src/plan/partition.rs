//! Splits a plan among the legs of a CI matrix, the same way on every machine.

use anyhow::Result;

use super::{Plan, Suite, Unit};
use crate::case::Digests;
use crate::files::digest;
use crate::report::{Cell, Partition};

impl Plan {
    /// Part `part` (from 1) of `parts`, and what a report must say of it for `merge`.
    pub fn partition(&self, suite: &Suite, part: usize, parts: usize) -> Result<(Self, Partition)> {
        // The heaviest unit goes to the lightest part. The sort is stable, so ties keep their order.
        let mut by_weight: Vec<_> = self.units.iter().map(weight).enumerate().collect();
        by_weight.sort_by_key(|&(_, weight)| std::cmp::Reverse(weight));
        let mut loads = vec![0; parts.min(self.units.len())];
        let mut is_own = vec![false; self.units.len()];
        for (unit, weight) in by_weight {
            let lightest = (0..loads.len()).min_by_key(|&index| loads[index]).unwrap_or(0);
            loads[lightest] += weight;
            is_own[unit] = lightest + 1 == part;
        }
        let units = self.units.iter().zip(is_own).filter(|(_, own)| *own);
        let own = Self {
            units: units.map(|(unit, _)| unit.clone()).collect(),
            pairing: self.pairing,
            settled: if part == 1 { self.settled.clone() } else { Vec::new() },
        };
        let cells = own.cell_names(suite);
        Ok((own, Partition { part, parts, plan: self.digest(suite)?, cells }))
    }

    fn cell_names(&self, suite: &Suite) -> Vec<String> {
        let of_unit = |unit| {
            self.cells_of(unit)
                .into_iter()
                .map(move |cell| cell.blank(unit, &suite.backends).name())
        };
        self.units.iter().flat_map(of_unit).chain(self.settled.iter().map(Cell::name)).collect()
    }

    /// Covers the cells, their inputs and their limits, and no path.
    fn digest(&self, suite: &Suite) -> Result<String> {
        let mut parts = self.cell_names(suite);
        let digests = Digests::default();
        for Unit { case, .. } in &self.units {
            for feature in &case.features {
                parts.push(format!("{} {}", feature.options, digests.of_feature(case, feature)?));
            }
            for rule in suite.tolerances.rules() {
                let limit = rule.limit_at(case.geometry().as_ref());
                parts.push(format!("{:?} {limit:?}", rule.selectors.stated()));
            }
        }
        parts.push(format!("{:?}", suite.manifest.known_failures));
        Ok(digest::of_bytes(format!("{parts:?}").as_bytes()).to_string())
    }
}

/// A guess at a unit's cost: about one for each feature of a small clip.
fn weight(unit: &Unit) -> u64 {
    let samples =
        unit.case.input.video().map(|video| video.geometry.plane_samples(0) * video.frames);
    unit.case.features.len() as u64 * samples.map_or(1, |samples| 1 + samples as u64 / 100_000)
}
