use half::{bf16, f16};
use proptest::num;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::UlpWidth::{Bf16, F16, F32, F64};
use super::*;

fn judged(limit: Limit, a: &[f64], b: &[f64]) -> Judgement {
    let mut tally = Tally::new(&limit, F64, &[a.len() as u64]);
    tally.add_floats(a, b);
    tally.finish()
}

fn printed(limit: Limit, a: f64, b: f64) -> bool {
    let mut tally = Tally::new(&limit, F32, &[1]).at_decimals(Some(6));
    tally.add(a, b);
    tally.finish().passed()
}

/// A sign-and-magnitude bit pattern as a place on the number line.
fn rank(bits: u64, width: u32) -> i128 {
    let magnitude = i128::from(bits & ((1 << (width - 1)) - 1));
    if bits >> (width - 1) == 1 { -magnitude } else { magnitude }
}

fn steps(a: u64, b: u64, width: u32) -> f64 {
    rank(a, width).abs_diff(rank(b, width)) as f64
}

fn finite_f32() -> impl Strategy<Value = f32> {
    use num::f32::*;
    POSITIVE | NEGATIVE | NORMAL | SUBNORMAL | ZERO
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 2000,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn f32_distance_counts_bit_patterns(a in finite_f32(), b in finite_f32()) {
        let expected = steps(a.to_bits().into(), b.to_bits().into(), 32);
        prop_assert_eq!(ulp_distance(a.into(), b.into(), F32), expected);
    }

    #[test]
    fn half_distances_count_bit_patterns(a: u16, b: u16) {
        let halves = [a, b].map(|bits| f16::from_bits(bits).to_f64());
        let brains = [a, b].map(|bits| bf16::from_bits(bits).to_f64());
        for ([x, y], width) in [(halves, F16), (brains, Bf16)] {
            if x.is_finite() && y.is_finite() {
                prop_assert_eq!(ulp_distance(x, y, width), steps(a.into(), b.into(), 16));
            }
        }
    }

    #[test]
    fn f64_neighbours_are_one_apart(a in num::f64::ANY) {
        let expected = if a.is_finite() && a.next_up().is_finite() { 1.0 } else { f64::INFINITY };
        prop_assume!(a != f64::INFINITY);
        prop_assert_eq!(ulp_distance(a, a.next_up(), F64), expected);
    }

    #[test]
    fn distance_is_symmetric_and_zero_only_between_equals(a in num::f64::ANY, b in num::f64::ANY) {
        for width in [F16, Bf16, F32, F64] {
            prop_assert_eq!(ulp_distance(a, b, width), ulp_distance(b, a, width));
            prop_assert_eq!(ulp_distance(a, b, width) == 0.0, a == b);
        }
    }

    #[test]
    fn no_limit_passes_a_non_finite_value_against_a_number(a in finite_f32(), which in 0..3usize) {
        let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][which];
        let limit = Limit { allow_nan: true, ..Limit::exact().or_abs(f64::MAX).or_rel(9.0) };
        prop_assert!(!judged(limit, &[a.into()], &[odd]).passed());
        prop_assert!(!judged(limit, &[odd], &[a.into()]).passed());
    }
}

#[test]
fn distances_between_f32_values_are_fractions() {
    assert!((ulp_distance(83.0, 83.0 + 8e-7, F32) - 0.105).abs() < 0.001);
    assert!((ulp_distance(83.0, 83.0 + 8e-7, F64) / 56.3e6 - 1.0).abs() < 0.001);
}

#[test]
fn nan_fails_at_its_index() {
    let found = judged(Limit::exact().or_abs(5.0), &[1.0, 2.0, 3.0], &[1.0, f64::NAN, 4.0]);
    assert_eq!((found.passed(), found.failing, found.worst.unwrap().index), (false, 1, 1));
}

#[test]
fn nan_on_both_sides_needs_leave() {
    assert!(!judged(Limit::exact(), &[f64::NAN], &[f64::NAN]).passed());
    assert!(
        judged(Limit { allow_nan: true, ..Limit::exact() }, &[f64::NAN], &[-f64::NAN]).passed()
    );
    assert!(judged(Limit::exact(), &[f64::INFINITY], &[f64::INFINITY]).passed());
    assert!(!judged(Limit::exact(), &[f64::INFINITY], &[f64::NEG_INFINITY]).passed());
}

#[test]
fn the_zeros_differ_only_in_bits() {
    assert!(!judged(Limit::exact(), &[0.0], &[-0.0]).passed());
    assert!(judged(Limit::exact().or_abs(0.0), &[0.0], &[-0.0]).passed());
}

#[test]
fn any_stated_limit_passes_a_value() {
    let limit = Limit::exact().or_abs(0.25).or_rel(0.125);
    assert_eq!(judged(limit, &[0.0, 16.0], &[0.25, 17.0]).share, 1.0);
    assert!(!judged(limit, &[0.0], &[0.25f64.next_up()]).passed());
    assert!(!judged(limit, &[16.0], &[18.5]).passed());
    assert!(!judged(limit, &[], &[]).passed());
}

#[test]
fn series_limits_hold_besides() {
    let nmse = |limit| Limit { nmse: Some(limit), ..Limit::exact() };
    let (a, b) = ([3.0, 4.0, f64::INFINITY], [3.0, 5.0, f64::INFINITY]);
    assert!(judged(nmse(0.04), &a, &b).passed());
    assert!(!judged(nmse(0.039), &a, &b).passed());
    assert!(!judged(nmse(0.04).or_abs(0.5), &a, &b).passed());
    assert!(!judged(nmse(1e9), &[0.0], &[1e-9]).passed());
    assert!(!judged(Limit { rel_l1: Some(0.14), ..Limit::exact() }, &a, &b).passed());
}

#[test]
fn norms_are_the_same_at_every_scale() {
    let limit = Limit { nmse: Some(5e-4), ..Limit::exact() };
    for exponent in [-1074, -1030, -565, 0, 565, 1021, 1022] {
        let scaled = |values: [f64; 2]| values.map(|value| libm::scalbn(value, exponent));
        let found = judged(limit, &scaled([1.0, 2.0]), &scaled([3.0, -2.0]));
        let measured = (found.passed(), found.nmse, found.rel_l1);
        assert_eq!(measured, (false, Some(4.0), Some(2.0)), "2^{exponent}");
    }
    // The reference's sums alone overflow, which once excused any error.
    let found = judged(limit, &[1e308; 4], &[1e308, 1e308, 1e308, 0.0]);
    assert_eq!((found.nmse, found.rel_l1), (Some(0.25), Some(0.25)));
    let none = Limit { nmse: Some(0.0), ..Limit::exact() };
    assert!(!judged(none, &[1e300, 1e-300], &[1e300, 2e-300]).passed());
}

#[test]
fn printed_values_are_judged_at_their_precision() {
    assert!(printed(Limit::exact(), 0.123457, 0.12345678));
    assert!(printed(Limit::exact(), 0.0, -1e-9));
    assert!(!printed(Limit::exact(), 0.123457, 0.123456));
    assert!(printed(Limit::exact().or_abs(5e-5), 76.667801, 76.667851));
    assert!(!printed(Limit::exact().or_abs(5e-5), 76.667801, 76.667852));
}

#[test]
fn large_integers_keep_their_last_digit() {
    let mut tally = Tally::new(&Limit::exact(), F64, &[1]);
    tally.add_integers(1 << 62, (1 << 62) + 1);
    assert_eq!(tally.finish().failing, 1);
}

#[test]
fn the_side_outside_the_bound_is_named() {
    let cause = |a, b, bound| {
        let mut rounding = Rounding::default();
        rounding.add([a, b], 1.0, bound, None);
        rounding.cause
    };
    assert_eq!(cause(0.75, 1.25, 0.25), Cause::Order);
    assert_eq!(cause(1.0, 1.5, 0.25), Cause::BIsWrong);
    assert_eq!(cause(f64::NAN, 1.0, 0.25), Cause::AIsWrong);
    assert_eq!(cause(2.0, 3.0, f64::INFINITY), Cause::BothAreWrong);
}

#[test]
fn any_order_is_order_and_a_narrower_type_is_not() {
    let mut state = 1u64;
    let mut draw = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    let with_ten_bits = |term: &f32| f32::from_bits((term.to_bits() + 0x1000) & !0x1fff);
    for (terms, offset) in [(3, 0.0), (64, 0.0), (4096, 0.0), (4096, 1.0)] {
        let mut found = [Rounding::default(); 3];
        for _ in 0..64 {
            let mut row: Vec<f32> = (0..terms).map(|_| draw() * draw() + offset).collect();
            let exact: f64 = row.iter().copied().map(f64::from).sum();
            let size: f64 = row.iter().map(|term| f64::from(term.abs())).sum();
            let [plain, backwards] = [row.iter().sum::<f32>(), row.iter().rev().sum()];
            let narrow = match offset {
                0.0 => row.iter().map(with_ten_bits).sum(),
                _ => with_ten_bits(&plain),
            };
            row.sort_by(f32::total_cmp);
            let bound = size * crate::summation_bound(terms, F32);
            let deviation = crate::summation_deviation(terms, crate::roundoff(F32), exact, bound);
            for (found, other) in found.iter_mut().zip([backwards, row.iter().sum(), narrow]) {
                found.add([plain, other].map(f64::from), exact, bound, Some(deviation));
            }
        }
        let expected = [Cause::Order, Cause::Order, Cause::BIsWrong];
        assert_eq!(found.map(|it| it.cause), expected, "{terms} terms around {offset}");
    }
}
