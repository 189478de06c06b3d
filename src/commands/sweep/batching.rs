//! Keeps features that are likely to stop a process out of the one that the others share.
//!
//! When a shared process fails, the gate runs every feature in it again alone. An engine that
//! refuses small frames would cause that on most inputs.

use std::collections::HashMap;

use ulpgate_formats::video::Geometry;

use crate::case::Feature;
use crate::gate::work::Unit;
use crate::report::{Cell, Skip};

#[derive(Default)]
pub struct Batching {
    features: HashMap<String, History>,
}

#[derive(Default)]
struct History {
    has_stopped: bool,
    /// The smallest frames that it ran on.
    ran_on: Vec<Geometry>,
}

impl History {
    fn ran_within(&self, frame: &Geometry) -> bool {
        self.ran_on.iter().any(|known| {
            let has_planes = known.plane_count() <= frame.plane_count();
            known.width <= frame.width && known.height <= frame.height && has_planes
        })
    }
}

impl Batching {
    pub fn learn(&mut self, cell: &Cell, frame: Geometry) {
        let history = self.features.entry(cell.id.feature.clone()).or_default();
        // A cell of a backend that this machine lacks says nothing of the feature.
        let is_absent = matches!(cell.skip(), Some(Skip::OptionalBackend | Skip::OtherPlatform));
        history.has_stopped |= cell.metrics.is_empty() && !is_absent;
        if !cell.metrics.is_empty() && !history.ran_within(&frame) {
            history.ran_on.push(frame);
        }
    }

    pub fn split(&self, unit: Unit) -> Vec<Unit> {
        let Some(frame) = unit.case.geometry() else { return vec![unit] };
        let may_stop = |feature: &Feature| {
            let history = self.features.get(&feature.name);
            history.is_some_and(|history| history.has_stopped && !history.ran_within(&frame))
        };
        let (alone, together): (Vec<_>, _) = unit.case.features.iter().cloned().partition(may_stop);
        let batches = [together].into_iter().chain(alone.into_iter().map(|feature| vec![feature]));
        let unit_of = |features| Unit { case: unit.case.with_features(features), ..unit.clone() };
        batches.filter(|features| !features.is_empty()).map(unit_of).collect()
    }
}
