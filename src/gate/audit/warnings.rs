//! What a passing run must still say: all that it left unjudged or unconfirmed.

use indexmap::{IndexMap, IndexSet};

use crate::report::wording::some_of;
use crate::report::{AskedKind, Cell, Report, Skip};

pub fn unused_in_words(kind: AskedKind, why: &str, names: &[&str]) -> String {
    let plural = if names.len() > 1 { "s" } else { "" };
    let why = if why.is_empty() { "nothing in this run matches" } else { why };
    format!("unused {}{plural} {}: {why}", kind.in_words(), some_of(names))
}

/// The metrics that were judged in part, or not at all.
pub fn gaps(cells: &[Cell]) -> impl Iterator<Item = String> {
    let (mut sparse, mut missing) = (IndexMap::new(), IndexMap::<_, IndexSet<_>>::new());
    for cell in cells {
        for metric in cell.metrics.iter().filter(|metric| metric.absent > 0) {
            let (absent, frames) = (metric.absent, metric.frames.unwrap_or(0));
            let words = || format!("{} in {absent} of {frames} frames", metric.name);
            sparse.entry(&metric.name).or_insert_with(words);
        }
        if !cell.missing_metrics.is_empty() {
            missing.entry(&cell.backend_b).or_default().extend(&cell.missing_metrics);
        }
    }
    let sparse = Some(Vec::from_iter(sparse.into_values())).filter(|all| !all.is_empty());
    let sparse =
        sparse.map(|all| format!("absent on both sides, so not judged: {}", some_of(&all)));
    let named = |what: &str, of: fn(&Cell) -> &Vec<String>| {
        let names = Vec::from_iter(cells.iter().flat_map(of).collect::<IndexSet<_>>());
        (!names.is_empty()).then(|| format!("{what}: {}", some_of(&names)))
    };
    let ignored = named("ignored by a rule", |cell| &cell.ignored);
    let unjudged = named("not judged, as they are no scores or tensors", |cell| &cell.unjudged);
    let lacked = cells.iter().filter(|cell| cell.skip == Some(Skip::NoExtractor));
    let lacked = Vec::from_iter(lacked.map(|cell| &cell.family).collect::<IndexSet<_>>());
    let lacked = (!lacked.is_empty())
        .then(|| format!("skipped, as a build lacks these extractors: {}", some_of(&lacked)));
    [sparse, ignored, unjudged, lacked].into_iter().flatten().chain(missing.into_iter().map(
        |(backend, metrics)| {
            format!("accepted as missing from {backend}: {}", some_of(&Vec::from_iter(metrics)))
        },
    ))
}

pub fn doubts(report: &Report) -> impl Iterator<Item = String> {
    let mut by_doubt = IndexMap::<_, IndexSet<_>>::new();
    for backend in &report.backends {
        if let Some(why) = &backend.unconfirmed {
            by_doubt.entry(why).or_default().insert(&backend.name);
        }
    }
    by_doubt.into_iter().map(|(why, names)| {
        let [noun, verb] = if names.len() == 1 { ["backend", "is"] } else { ["backends", "are"] };
        format!("{noun} {} {verb} unconfirmed: {why}", some_of(&Vec::from_iter(names)))
    })
}
