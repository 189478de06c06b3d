//! Splits a plan among the legs of a CI matrix, the same way on every machine.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Suite, Unit, Work};
use crate::build::git;
use crate::case::Digests;
use crate::config::manifest::BackendEntry;
use crate::engine::Backend;
use crate::files::{digest, has_extension};
use crate::report::Partition;
use serde_json::json;

impl Work {
    /// Part `part` (from 1) of `parts`, with what its report must say for `merge`.
    pub fn partition(&self, suite: &Suite, part: usize, parts: usize) -> Result<Self> {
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
        let part_of = |is_wanted: bool| {
            let units = self.units.iter().zip(&is_own).filter(|(_, own)| **own == is_wanted);
            let unpaired = self.unpaired.iter().filter(|_| (part == 1) == is_wanted);
            let units = units.map(|(unit, _)| unit.clone()).collect();
            Self { unpaired: unpaired.cloned().collect(), ..Self::of_units(units, self.pairing) }
        };
        let partition = Partition {
            part,
            parts,
            plan: self.digest(suite)?,
            // The gate lists them, with those that its observers add.
            cells: Vec::new(),
            settings: settings(suite),
            programs: programs(suite)?,
        };
        let partition = Some((partition, part_of(false).entries(suite)));
        let (selection, has_baselines) = (self.selection.clone(), self.has_baselines);
        Ok(Self { selection, partition, has_baselines, ..part_of(true) })
    }

    /// Covers the cells, their inputs and their limits, and no path.
    fn digest(&self, suite: &Suite) -> Result<String> {
        let mut parts: Vec<_> = self.entries(suite).iter().map(|it| it.id.to_string()).collect();
        let digests = Digests::default();
        for Unit { case, .. } in &self.units {
            for feature in &case.features {
                parts.push(format!("{} {}", feature.options, digests.of_feature(case, feature)?));
            }
        }
        for known in &suite.manifest.known_failures {
            let stated = [&known.case, &known.feature, &known.backend];
            let finding = known.finding.map(|it| it.key());
            parts.push(json!([stated, known.error, finding]).to_string());
        }
        parts.push(suite.tolerances.fingerprint());
        Ok(digest::of_parts(parts))
    }
}

fn settings(suite: &Suite) -> BTreeMap<String, String> {
    let revision = git::revision(&suite.manifest.folder).map(|it| (Partition::REVISION.into(), it));
    let definition = |backend: &Backend| {
        // A `vmaf` from the command line has a path of this machine.
        let entry = BackendEntry { vmaf: None, ..suite.manifest.backends[&backend.name].clone() };
        let digest = digest::of_parts([format!("{entry:?}")]);
        (format!("the definition of backend {}", backend.name), digest[..12].into())
    };
    suite.backends.iter().map(definition).chain(revision).collect()
}

const SCRIPTS: [&str; 10] = ["py", "sh", "js", "mjs", "pl", "rb", "lua", "jar", "ps1", "wasm"];

fn programs(suite: &Suite) -> Result<BTreeMap<String, String>> {
    let mut programs = BTreeMap::new();
    for backend in suite.backends.iter().filter(|backend| backend.skipped.is_none()) {
        let words = suite.manifest.backends[&backend.name].command.iter().flatten().skip(1);
        let mut files = backend.launch.clone().args(words).named_files();
        // Other files that a command names may be its logs.
        files.retain(|file| *file == backend.launch.program || has_extension(file, &SCRIPTS));
        let digests = files.iter().map(|file| Ok(*digest::of_file(file)?.as_bytes()));
        programs
            .insert(backend.name.clone(), digest::of_parts(digests.collect::<Result<Vec<_>>>()?));
    }
    Ok(programs)
}

/// A guess at a unit's cost: about one for each feature of a small clip.
fn weight(unit: &Unit) -> u64 {
    let samples =
        unit.case.input.video().map(|video| video.geometry.plane_samples(0) * video.frames);
    unit.case.features.len() as u64 * samples.map_or(1, |samples| 1 + samples as u64 / 100_000)
}
