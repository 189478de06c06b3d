use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::plan::{Entry, Proof};
use crate::report::{AskedKind, Metric, Number, Skip, Stop};

const FRAMES: u64 = 9;
const SKIPS: [Skip; 3] = [Skip::OptionalBackend, Skip::KnownFailure, Skip::Unmeasurable];

/// A run that passes. Each cell is OK, or skipped in the way that its entry allows; the first is OK.
fn sound(skips: &[Option<usize>]) -> (Ledger, Vec<Cell>) {
    let (mut ledger, mut cells) = (Ledger::default(), Vec::new());
    for (index, skip) in [None].iter().chain(skips).enumerate() {
        let mut cell =
            Cell::new(&format!("case{}", index / 3), &format!("f{}", index % 3), ["a", "b"]);
        let skip = skip.map(|which| SKIPS[which]);
        ledger
            .entries
            .push(Entry { proof: Proof::Frames(FRAMES), ..Entry::of(&cell) }.allowing(skip));
        cells.push(match skip {
            Some(skip) => cell.skipped(skip, "with leave"),
            None => {
                let (status, frames) = (Status::Ok, Some(FRAMES));
                cell.set_metrics(vec![Metric {
                    status,
                    compared: FRAMES,
                    frames,
                    ..Metric::default()
                }]);
                Cell { status, ..cell }
            }
        });
    }
    ledger.wishes = vec![Wish::new(AskedKind::Backend, "b"), Wish::new(AskedKind::Feature, "f0")];
    (ledger, cells)
}

const WAYS: usize = 17;

fn spoil(cells: &mut Vec<Cell>, at: usize, way: usize) {
    let (is_ok, copy) = (cells[at].status == Status::Ok, cells[at].clone());
    let cell = &mut cells[at];
    match way {
        0 => _ = cells.remove(at),
        1 => cells.push(copy),
        2 => cell.feature += "x",
        3 => cell.backend_b = "a".into(),
        4 => cell.status = Status::Error,
        5 => *cell = copy.ended(Status::Skip, None, "free text"),
        6 => *cell = copy.skipped(Skip::Ignored, "nobody allowed this"),
        _ if !is_ok => cell.status = Status::Ok,
        7 => *cell = copy.skipped(Skip::KnownFailure, "nobody declared this"),
        8 => cell.metrics.clear(),
        9 => cell.metrics[0].compared = 0,
        10 => cell.metrics[0].failing = 1,
        11 => cell.metrics[0].status = Status::Fail,
        12 => cell.metrics[0].share = Number(f64::NAN),
        13 => cell.metrics[0].absent = FRAMES - 1,
        14 => cell.n_frames -= 1,
        15 => cell.finding = Some(Finding::Crash),
        _ => cell.stops.push(Stop { backend: "b".into(), finding: Finding::Crash, status: None }),
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(11),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_dropped_doubled_or_corrupted_outcome_passes(
        skips in prop::collection::vec(prop::option::weighted(0.3, 0..SKIPS.len()), 0..12),
        faults in prop::collection::btree_map(0..13usize, 0..WAYS, 1..4),
    ) {
        let (ledger, mut cells) = sound(&skips);
        prop_assert!(audit(&ledger, Report::new(cells.clone())).passed);
        // From the back, and one a cell, so that no fault undoes another.
        let count = cells.len();
        let faults: std::collections::BTreeMap<_, _> =
            faults.into_iter().map(|(at, way)| (at % count, way)).collect();
        faults.into_iter().rev().for_each(|(at, way)| spoil(&mut cells, at, way));
        let claimed = Report { passed: true, ..Report::new(cells) };
        let audited = audit(&ledger, claimed);
        prop_assert!(!audited.passed && audited.failures().next().is_some());
    }
}

#[test]
fn a_wish_needs_a_judged_cell_or_a_backend_that_may_be_missing() {
    let fate_with = |skip: usize, kind, name: &str| {
        let (ledger, cells) = sound(&[Some(skip)]);
        let ledger = Ledger { wishes: vec![Wish::new(kind, name)], ..ledger };
        let audited = audit(&ledger, Report::new(cells));
        assert_eq!(audited.passed, audited.ledger[0].fate != Fate::Undone);
        audited.ledger[0].fate
    };
    assert_eq!(fate_with(0, AskedKind::Feature, "f1"), Fate::Skipped);
    assert_eq!(fate_with(1, AskedKind::Feature, "f1"), Fate::Judged);
    assert_eq!(fate_with(2, AskedKind::Model, "f1"), Fate::Undone);
    assert_eq!(fate_with(0, AskedKind::Filter, "case9"), Fate::Undone);
    assert_eq!(fate_with(0, AskedKind::File, "case0"), Fate::Judged);
    assert_eq!(fate_with(0, AskedKind::Rule, "feature.other"), Fate::Unused);
}
