//! What a passing run must still say: all that it left unjudged, with leave or without harm.

use indexmap::{IndexMap, IndexSet};

use super::names::Account;
use crate::report::wording::some_of;
use crate::report::{AskedKind, BackendInfo, Cell, Skip, Standing, Verdict};

pub fn unused(accounts: &[Account]) -> impl Iterator<Item = String> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for Account { asked, why } in accounts.iter().filter(|it| it.asked.standing == Standing::Unused)
    {
        groups.entry((asked.kind, why)).or_default().push(&asked.name);
    }
    groups.into_iter().map(|((kind, why), names)| {
        let plural = if names.len() > 1 { "s" } else { "" };
        let why = match kind {
            _ if !why.is_empty() => why,
            AskedKind::Rule => "nothing in this run matches, or a more specific rule wins",
            _ => "nothing in this run matches",
        };
        format!("unused {}{plural} {}: {why}", kind.in_words(), some_of(&names))
    })
}

/// The series that were judged in part, to no effect, or not at all.
pub fn gaps(cells: &[Cell]) -> impl Iterator<Item = String> {
    let (mut sparse, mut missing) = (IndexMap::new(), IndexMap::<_, IndexSet<_>>::new());
    for cell in cells {
        for metric in cell.metrics.iter().filter(|metric| metric.absent > 0) {
            let (absent, frames) = (metric.absent, metric.frames.unwrap_or(0));
            let words = || format!("{} in {absent} of {frames} frames", metric.name);
            sparse.entry(&metric.name).or_insert_with(words);
        }
        if !cell.unjudged.missing.is_empty() {
            missing.entry(cell.id.sides.names()[1]).or_default().extend(&cell.unjudged.missing);
        }
    }
    let sparse = Some(Vec::from_iter(sparse.into_values())).filter(|all| !all.is_empty());
    let sparse =
        sparse.map(|all| format!("absent on both sides, so not judged: {}", some_of(&all)));
    let named = |what: &str, of: fn(&Cell) -> &[String]| {
        let names = Vec::from_iter(cells.iter().flat_map(of).collect::<IndexSet<_>>());
        (!names.is_empty()).then(|| format!("{what}: {}", some_of(&names)))
    };
    let listed = [
        named("blind, as their limits would pass a wrong result", |cell| match &cell.verdict {
            Verdict::Ok(Some(evidence)) => &evidence.blind,
            _ => &[],
        }),
        named("ignored by a rule", |cell| &cell.unjudged.ignored),
        named("not judged, as they are no results", |cell| &cell.unjudged.remarks),
        named("skipped, as the reference lacks these extractors", |cell| match cell.skip() {
            Some(Skip::NoExtractor) => std::slice::from_ref(&cell.family),
            _ => &[],
        }),
    ];
    let missing = missing.into_iter().map(|(backend, metrics)| {
        format!("accepted as missing from {backend}: {}", some_of(&Vec::from_iter(metrics)))
    });
    sparse.into_iter().chain(listed.into_iter().flatten()).chain(missing)
}

/// The backends that show their device, but not that all of their work ran on it.
pub fn doubts(backends: &[BackendInfo]) -> Vec<String> {
    let doubt = |it: &BackendInfo| {
        Some(format!("backend {} is unconfirmed: {}", it.name, it.unconfirmed.as_ref()?))
    };
    backends.iter().filter_map(doubt).collect()
}
