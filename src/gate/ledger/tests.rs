use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ulpgate_judge::{Decoy, Decoys};

use super::*;
use crate::report::{Metric, Number};

const SKIPS: [Skip; 3] = [Skip::OptionalBackend, Skip::KnownFailure, Skip::Unmeasurable];

/// A run that passes. Each cell is OK, or skipped in the way that its entry allows; the first is OK.
fn sound(skips: &[Option<usize>]) -> (Plan<'static>, Vec<Cell>) {
    let planned = [None].iter().chain(skips).enumerate().map(|(index, skip)| {
        let (case, feature) = (format!("case{}", index / 3), format!("f{}", index % 3));
        let id = CellId::new(&case, &feature, Sides::pair(["a", "b"]));
        let skip = skip.map(|which| SKIPS[which]);
        let entry = Entry::new(id, Proof::of_outputs(None, vec![case])).allowing(skip);
        let evidence = Some(Decoys::Rejected);
        let metric = Metric { status: Status::Ok, compared: 9, evidence, ..Metric::default() };
        let cell = match skip {
            Some(skip) => entry.blank().skipped(skip, "with leave"),
            None => Cell { metrics: vec![metric], ..entry.blank() }.agreed(),
        };
        (entry, cell)
    });
    let (entries, cells): (Vec<_>, Vec<_>) = planned.unzip();
    (Plan::new(Scope::Whole, entries), cells)
}

fn closed(plan: Plan<'_>, cells: Vec<Cell>) -> Closed {
    let work = |ledger: &mut Ledger| {
        cells.into_iter().for_each(|cell| ledger.fold(cell));
        Ok(())
    };
    plan.run(work).unwrap()
}

const WAYS: usize = 17;

fn spoil(cells: &mut Vec<Cell>, at: usize, way: usize) {
    let (is_ok, copy) = (cells[at].status() == Status::Ok, cells[at].clone());
    let cell = &mut cells[at];
    match way {
        0 => _ = cells.remove(at),
        1 => cells.insert(at, copy.failed(Finding::Drift, "a later pass must not mend this")),
        2 => cell.id.feature += "x",
        3 => cell.id.sides = Sides::pair(["a", "a"]),
        4 => *cell = copy.error(Finding::Crash, ""),
        5 => *cell = Cell::new(copy.id),
        6 => *cell = copy.skipped(Skip::Ignored, "nobody allowed this"),
        _ if !is_ok => *cell = copy.agreed(),
        7 => *cell = copy.skipped(Skip::KnownFailure, "nobody declared this"),
        8 => cell.metrics.clear(),
        9 => cell.metrics[0].compared = 0,
        10 => cell.metrics[0].failing = 1,
        11 => cell.metrics[0].status = Status::Fail,
        12 => cell.metrics[0].share = Number(f64::NAN),
        13 => cell.unjudged.unpaired.push("only in b".into()),
        14 => _ = cell.unjudged.errors.insert("y".into(), "it is missing".into()),
        15 => {
            let blind = Decoys::Blind { decoy: Decoy::Zeros, least: 0.0, greatest: 1.0, abs: 0.1 };
            cell.metrics[0].evidence = Some(blind);
        }
        _ => cells.push(Cell::new(CellId::named("unplanned")).agreed()),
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
    fn no_dropped_or_corrupted_verdict_passes(
        skips in prop::collection::vec(prop::option::weighted(0.3, 0..SKIPS.len()), 0..12),
        faults in prop::collection::btree_map(0..13usize, 0..WAYS, 1..4),
    ) {
        let (plan, mut cells) = sound(&skips);
        prop_assert!(closed(plan, cells.clone()).passed);
        // From the back, and one a cell, so that no fault undoes another.
        let count = cells.len();
        let faults: std::collections::BTreeMap<_, _> =
            faults.into_iter().map(|(at, way)| (at % count, way)).collect();
        faults.into_iter().rev().for_each(|(at, way)| spoil(&mut cells, at, way));
        let report = closed(sound(&skips).0, cells);
        prop_assert!(!report.passed && report.failures().next().is_some());
    }
}

#[test]
fn a_name_needs_a_judged_cell_unless_it_is_a_backend_that_may_be_missing() {
    let standing = |skip: usize, kind, feature: &str| {
        let (mut plan, cells) = sound(&[Some(skip)]);
        plan.ask(kind, "it", |entry| entry.id.feature == feature);
        let report = closed(plan, cells);
        assert_eq!(report.passed, report.asked[0].standing != Standing::Undone);
        report.asked[0].standing
    };
    assert_eq!(standing(0, AskedKind::Backend, "f1"), Standing::Skipped);
    assert_eq!(standing(2, AskedKind::Backend, "f1"), Standing::Undone);
    assert_eq!(standing(0, AskedKind::Case, "f1"), Standing::Undone);
    assert_eq!(standing(1, AskedKind::Feature, "f1"), Standing::Judged);
    assert_eq!(standing(2, AskedKind::Model, "f1"), Standing::Undone);
    assert_eq!(standing(0, AskedKind::Filter, "f9"), Standing::Undone);
    assert_eq!(standing(0, AskedKind::Filter, "f0"), Standing::Judged);
}

#[test]
fn one_verdict_cannot_answer_for_two_cells_of_one_name() {
    let (plan, cells) = sound(&[]);
    let twice: Vec<_> = plan.entries().chain(plan.entries()).cloned().collect();
    assert!(!closed(Plan::new(Scope::Whole, twice), cells).passed);
}

#[test]
fn retelling_hides_no_failure() {
    let (plan, cells) = sound(&[None]);
    let mut report = closed(plan, cells[..1].to_vec());
    report.retell(cells);
    assert!(!report.passed && report.failures().count() == 1);
}
