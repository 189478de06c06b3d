//! Splits a plan among the legs of a CI matrix, the same way on every machine.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Plan, Suite, Unit, Wish};
use crate::build::git;
use crate::case::Digests;
use crate::config::manifest::BackendEntry;
use crate::engine::Backend;
use crate::files::{digest, has_extension};
use crate::report::{Fate, Partition};

impl Plan {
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
        let units = self.units.iter().zip(is_own).filter(|(_, own)| *own);
        let partition = Partition {
            part,
            parts,
            plan: self.digest(suite)?,
            // The gate lists them, with those that its observers add.
            cells: Vec::new(),
            settings: settings(suite),
            programs: programs(suite)?,
        };
        // Only the whole plan shows that a name matches nothing, and no part need wait to fail.
        let entries = self.entries(suite);
        let is_hopeless = |wish: &Wish| {
            let is_open = wish.settled.is_none() && !wish.kind.may_go_unused();
            is_open && !entries.iter().any(|entry| wish.is_about(entry))
        };
        let wishes = self.wishes.iter().map(|wish| match is_hopeless(wish) {
            true => wish.clone().settled(Fate::Undone, Wish::MATCHES_NOTHING),
            false => wish.clone(),
        });
        Ok(Self {
            units: units.map(|(unit, _)| unit.clone()).collect(),
            pairing: self.pairing,
            unpaired: if part == 1 { self.unpaired.clone() } else { Vec::new() },
            wishes: wishes.collect(),
            partition: Some(partition),
        })
    }

    /// Covers the cells, their inputs and their limits, and no path.
    fn digest(&self, suite: &Suite) -> Result<String> {
        let mut parts: Vec<_> = self.entries(suite).iter().map(|it| it.blank().name()).collect();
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
        parts.push(format!("{:?}", suite.tolerances.may_lack));
        parts.extend(suite.tolerances.pairing.iter().map(|rule| format!("{:?}", rule.entry)));
        Ok(digest::of_bytes(format!("{parts:?}").as_bytes()).to_string())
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
