//! Splits a plan among the legs of a CI matrix, the same way on every machine.

use std::collections::{BTreeMap, BTreeSet};
use std::time::UNIX_EPOCH;

use anyhow::Result;

use super::{Suite, Unit, Work};
use crate::build::git;
use crate::case::Digests;
use crate::config::manifest::KnownFailure;
use crate::engine::Backend;
use crate::files::digest;
use crate::report::Partition;

impl Work {
    /// A part (from 1) of so many, or else the whole, with what its report must say for `merge`.
    pub fn partition(&self, suite: &Suite, share: Option<(usize, usize)>) -> Result<Self> {
        let (part, parts) = share.unwrap_or((1, 1));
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
        let present = suite.backends.iter().filter(|backend| backend.skipped.is_none());
        let programs =
            present.map(|it| Ok((it.name.clone(), it.fingerprint()?))).collect::<Result<_>>()?;
        let shared = self.digests(suite)?;
        let names = self.entries(suite).into_iter().map(|entry| entry.id.to_string());
        let partition = Partition {
            part,
            parts,
            is_whole: share.is_none(),
            plan: digest::of_parts(
                names.chain(shared.values().cloned()).chain([suite.tolerances.fingerprint()]),
            ),
            suite: shared,
            legs: suite.manifest.legs.iter().cloned().collect(),
            // The gate lists them, with those that its observers add.
            cells: Vec::new(),
            settings: settings(suite)?,
            programs,
        };
        let partition = Some((partition, part_of(false).entries(suite)));
        let (selection, has_baselines) = (self.selection.clone(), self.has_baselines);
        Ok(Self { selection, partition, has_baselines, ..part_of(true) })
    }

    /// Of the cases, their inputs and their limits. They cover no path and no backend.
    fn digests(&self, suite: &Suite) -> Result<BTreeMap<String, String>> {
        let (digests, mut inputs) = (Digests::default(), BTreeMap::<_, BTreeSet<_>>::new());
        let unpaired = self.unpaired.iter().map(|entry| entry.case.clone());
        let mut cases: BTreeSet<_> = unpaired.collect();
        for Unit { case, .. } in &self.units {
            cases.insert(case.name.clone());
            for feature in &case.features {
                let own = format!(
                    "{} {} {}",
                    feature.name,
                    feature.options,
                    digests.of_feature(case, feature)?
                );
                inputs
                    .entry(format!("the features or the input of {}", case.name))
                    .or_default()
                    .insert(own);
            }
        }
        let known = suite.manifest.known_failures.iter().map(KnownFailure::fingerprint);
        let limits = known.chain([suite.tolerances.fingerprint_of_rules()]).collect();
        inputs.extend([("the cases".into(), cases), ("the limits".into(), limits)]);
        Ok(inputs
            .into_iter()
            .map(|(name, parts)| (name, digest::of_parts(parts)[..16].into()))
            .collect())
    }
}

fn settings(suite: &Suite) -> Result<BTreeMap<String, String>> {
    let folder = &suite.manifest.folder;
    let mut settings =
        BTreeMap::from_iter(git::revision(folder).map(|it| (Partition::REVISION.into(), it)));
    // Machines that build one revision may get other bytes. In one folder, only a change does that.
    let made = folder.metadata().and_then(|found| found.created()).ok();
    let made = made.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    for backend in &suite.backends {
        let Backend { name, definition, skipped, .. } = backend;
        settings.insert(format!("the definition of backend {name}"), definition.clone());
        let is_built_by_us = suite.manifest.backends[name].build.is_some();
        if let Some(made) = made.filter(|_| !is_built_by_us && skipped.is_none()) {
            let checkout = &digest::of_parts([made.as_nanos().to_le_bytes()])[..8];
            let files = backend.fingerprint_of_dependencies()?[..12].into();
            settings.insert(format!("what {name} depends on in checkout {checkout}"), files);
        }
    }
    Ok(settings)
}

/// A guess at a unit's cost: about one for each feature of a small clip.
fn weight(unit: &Unit) -> u64 {
    let samples =
        unit.case.input.video().map(|video| video.geometry.plane_samples(0) * video.frames);
    unit.case.features.len() as u64 * samples.map_or(1, |samples| 1 + samples as u64 / 100_000)
}
