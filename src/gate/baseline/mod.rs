//! The reference against its own past: blessed results, and other revisions.

mod against;
mod base_gate;
mod bless;
mod history;
mod judging;
mod rebuild;
mod snapshot;
mod store;
mod weakenings;
mod worktree;

use std::path::PathBuf;

use ulpgate_formats::output::Output;

pub use self::against::{Request, Revision};
pub use self::bless::{Blessing, Change, bless, remove_unplanned, spare_candidates};
pub use self::judging::Baselines;
use crate::case::{Case, Feature};
use crate::config::Manifest;
use crate::engine::libvmaf;
use crate::report::{Cell, CellId, Sides};

/// What cells and tolerance rules call the stored side.
const BASELINE: &str = "baseline";

/// Which other metrics come with a model's score depends on what ran beside it.
fn own_part(output: &Output, feature: &Feature) -> Output {
    let own = output.subset(|metric| libvmaf::claims(feature, metric));
    if feature.model.is_some() && !own.series.is_empty() { own } else { output.clone() }
}

fn id_of(case: &Case, feature: &Feature, backends: [&str; 2]) -> CellId {
    CellId::new(&case.label(), &feature.name, Sides::pair(backends))
}

fn unjudged(case: &Case, feature: &Feature, backends: [&str; 2]) -> Cell {
    Cell { family: feature.family.clone(), ..Cell::new(id_of(case, feature, backends)) }
}

/// Whether a cell holds a backend to its baseline.
pub fn is_of_a_baseline(id: &CellId) -> bool {
    id.sides.names()[0] == BASELINE
}

/// Where a manifest's baselines are kept.
pub fn folder(manifest: &Manifest) -> PathBuf {
    store::Store::of(manifest).folder
}
