//! The reference against its own past: blessed results, and other revisions.

mod against;
mod bless;
mod judging;
mod snapshot;
mod store;
mod worktree;

pub use self::against::Revision;
pub use self::bless::{Blessing, Change, bless, remove_unplanned, spare_candidates};
pub use self::judging::with_baselines;
use crate::case::{Case, Feature};
use crate::config::tolerances::Subject;
use crate::engine::vmaf;
use crate::formats::output::Output;
use crate::gate::UnitRuns;
use crate::report::{Cell, Finding, Status};

/// What cells and tolerance rules call the stored side.
pub const BASELINE: &str = "baseline";

fn subject<'a>(
    case: &'a Case,
    feature: &'a Feature,
    backends: [&'a str; 2],
    now: &'a Output,
) -> Subject<'a> {
    Subject {
        case: &case.name,
        feature: &feature.name,
        family: &feature.family,
        backends,
        devices: [None, now.device.as_deref()],
        geometry: case.geometry(),
    }
}

/// Which other metrics come with a model's score depends on what ran beside it.
fn own_part(output: &Output, feature: &Feature) -> Output {
    let own = output.subset(|metric| vmaf::claims(feature, metric));
    if feature.model.is_some() && !own.series.is_empty() { own } else { output.clone() }
}

fn unjudged(unit: &UnitRuns<'_>, feature: &Feature, backends: [&str; 2]) -> Cell {
    Cell {
        family: feature.family.clone(),
        ..Cell::new(&unit.case.label(), &feature.name, backends)
    }
}

fn nondeterministic(cell: Cell, backend: &str) -> Cell {
    let note = format!("{backend} is nondeterministic: its runs differed from each other");
    cell.ended(Status::Fail, Some(Finding::Nondeterministic), note)
}
