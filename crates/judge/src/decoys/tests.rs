use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use crate::UlpWidth::{F32, F64};
use crate::{Decoy, Decoys, Judgement, Limit, SampleDecoys, SampleLimit, Tally};

fn judged(limit: Limit, row: usize, a: &[f64], b: &[f64]) -> Judgement {
    let mut tally = Tally::new(&limit, F64, &[(a.len() / row) as u64, row as u64]);
    for (a, b) in a.chunks(row).zip(b.chunks(row)) {
        tally.begin_row_of(a.iter().copied());
        tally.add_floats(a, b);
    }
    tally.finish()
}

fn of_scores(abs: f64, a: &[f64], b: &[f64]) -> Decoys {
    let limit = Limit::exact().or_abs(abs);
    let mut tally = Tally::new(&limit, F32, &[a.len() as u64]).at_decimals(Some(6));
    a.iter().zip(b).for_each(|(&a, &b)| tally.add(a, b));
    tally.finish().decoys
}

fn passed_decoy(found: Decoys) -> Option<Decoy> {
    if let Decoys::Blind { decoy, .. } = found { Some(decoy) } else { None }
}

/// Any mix of limits, from tight ones to absurd ones.
fn limits() -> impl Strategy<Value = Limit> {
    let part = |choices: &'static [f64]| weighted(0.2, select(choices));
    let size = || part(&[1e-7, 1e-3, 0.3, 0.9, 1.0, 1.7, 2.5, 1e3]);
    let of_values = (size(), size(), part(&[4.0, 1e6, 1e9, 1e10]), size(), size(), size());
    let of_series = (size(), size(), size(), part(&[-0.5, 0.0, 0.9, 0.9999]));
    let top = (weighted(0.2, select(&[1u32, 5, 40][..])), part(&[0.01, 0.5]), size());
    let all = (of_values, of_series, top, part(&[0.0, 0.01, 0.5, 0.99]));
    all.prop_map(|(of_values, (nmse, rel_l1, kl, cosine), top, outliers)| {
        let ((abs, rel, ulp, atol, rtol, rms), (top_k, top_k_agreement, top_k_tie)) =
            (of_values, top);
        let each = Limit { abs, rel, ulp, ulp_width: Some(F32), atol, rtol, rms, ..Limit::exact() };
        let outliers = outliers.filter(|_| each.bounds_values());
        Limit { nmse, rel_l1, kl, cosine, top_k, top_k_agreement, top_k_tie, outliers, ..each }
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 400,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_limit_passes_a_decoy_unnoticed_and_none_is_blind_to_a_close_candidate(
        limit in limits(),
        (rows, row) in select(&[(1, 40), (30, 2), (9, 33), (1, 700)][..]),
        scale in select(&[1e-200, 1e-6, 1.0, 30.0][..]),
        mean in select(&[0.0, 1.0, 300.0][..]),
        // A high power leaves a few values that stand out.
        power in select(&[1, 9][..]),
        seed: u64,
    ) {
        let mut random = SplitMix64::seed_from_u64(seed);
        let mut unit = || f64::from(random.next_u32()) / f64::from(1u32 << 31) - 1.0;
        let a: Vec<_> = (0..rows * row).map(|_| scale * (mean + unit().powi(power))).collect();
        let (mut shuffled, mut reversed, mut turned) = (a.clone(), a.clone(), a.clone());
        shuffled.sort_by_cached_key(|_| unit().to_bits());
        reversed.reverse();
        turned.rotate_left(1);
        for decoy in [vec![0.0; a.len()], shuffled, reversed, turned] {
            let found = judged(limit, row, &a, &decoy);
            prop_assert!(!found.passed(), "{limit}: {found:?}");
            if let Decoys::Blind { abs, .. } = found.decoys {
                prop_assert!(judged(Limit::exact().or_abs(abs), row, &a, &decoy).share > 1.0);
            }
        }
        let close: Vec<_> = a.iter().map(|a| a * (1.0 + 1e-9 * unit())).collect();
        for candidate in [&a, &close] {
            prop_assert!(judged(limit, row, &a, candidate).decoys.is_evidence(), "{limit}");
        }
    }
}

#[test]
fn each_kind_of_limit_is_blind_only_where_it_passes_a_decoy() {
    let a: Vec<_> = (0..400).map(|n| 3.0 * (1.7 * f64::from(n)).sin()).collect();
    // Off by a fifth: too far to be closer than a decoy, and no decoy itself.
    let b: Vec<_> = (0..400).map(|n| a[n] * (1.0 + 0.3 * (0.9 * n as f64).cos())).collect();
    let exact = Limit::exact();
    for [tight, wide] in [
        [1.0, 3.1].map(|it| exact.or_abs(it)),
        [0.4, 1.0].map(|it| exact.or_rel(it)),
        [1e7, 2e9].map(|it| exact.or_ulp(it, F32)),
        [0.2, 0.9].map(|it| exact.or_close(0.5, it)),
        [0.5, 1.5].map(|it| exact.or_rms(it)),
        [0.5, 0.99].map(|it| exact.or_abs(0.5).with_outliers(it)),
        [0.9, 1.0].map(|it| Limit { nmse: Some(it), ..exact }),
        [0.9, 1.0].map(|it| Limit { rel_l1: Some(it), ..exact }),
        [0.5, 2.0].map(|it| exact.and_kl(it)),
        [0.5, -0.1].map(|it| exact.and_cosine(it)),
        [2.0, 9.0].map(|it| Limit { top_k: Some(1), top_k_tie: Some(it), ..exact }),
    ] {
        let [narrow, loose] = [tight, wide].map(|limit| judged(limit, 100, &a, &b));
        assert_eq!((narrow.passed(), narrow.decoys), (true, Decoys::Rejected), "{tight}");
        assert_eq!(passed_decoy(loose.decoys), Some(Decoy::Zeros), "{wide}");
        assert_eq!(judged(wide, 100, &a, &a).decoys, Decoys::Closer, "{wide}");
    }
}

#[test]
fn a_decoy_counts_only_if_it_differs_by_more_than_rounding() {
    let scores = [90.1, 90.4, 90.2, 90.3];
    let off = |by: f64| scores.map(|score| score + by);
    assert_eq!(of_scores(5e-5, &scores, &off(2e-5)), Decoys::Rejected);
    assert_eq!(of_scores(0.5, &scores, &off(0.01)), Decoys::Closer);
    assert_eq!(passed_decoy(of_scores(0.5, &scores, &off(0.1))), Some(Decoy::OutOfOrder));
    let still = [0.981234, 0.981236, 0.981233];
    assert_eq!(of_scores(5e-5, &still, &[0.98126; 3]), Decoys::Rejected);
    assert_eq!(of_scores(5e-5, &[7.48], &[7.48004]), Decoys::Rejected);
    assert_eq!(of_scores(5e-5, &[0.0; 3], &[0.0, 1e-5, 0.0]), Decoys::NoDecoy);
    assert_eq!(of_scores(5e-5, &[0.0, 1e-6], &[1e-6, 0.0]), Decoys::NoDecoy);
    let (masks, perfect) = ([f64::NEG_INFINITY; 2], [f64::INFINITY; 2]);
    assert_eq!(of_scores(5e-5, &masks, &masks), Decoys::NoDecoy);
    assert_eq!(of_scores(5e-5, &perfect, &perfect), Decoys::Rejected);
}

#[test]
fn a_slow_ramp_is_far_from_its_values_in_another_order() {
    let ramp: Vec<_> = (0..50_000).map(|n| 1.0 + f64::from(n) / 5e4).collect();
    let coarse: Vec<_> = ramp.iter().map(|value| (value * 64.0).round() / 64.0).collect();
    let exact = Limit::exact();
    let norms = [Limit { nmse: Some(1e-3), ..exact }, Limit { rel_l1: Some(0.01), ..exact }];
    for limit in norms.into_iter().chain([exact.or_abs(0.1), exact.or_abs(0.1).with_outliers(0.1)])
    {
        assert_eq!(judged(limit, ramp.len(), &ramp, &coarse).decoys, Decoys::Rejected, "{limit}");
    }
}

#[test]
fn a_constant_is_known_to_its_last_digit() {
    let constant = |a: &[f64]| judged(Limit::exact(), a.len(), a, a).constant;
    assert_eq!([constant(&[0.25; 600]), constant(&[0.0, -0.0])], [Some(0.25), Some(0.0)]);
    assert_eq!([constant(&[0.25, 0.5]), constant(&[0.0, f64::NEG_INFINITY])], [None; 2]);
    let mut tally = Tally::new(&Limit::exact(), F64, &[2]);
    [1 << 62, (1 << 62) + 1].into_iter().for_each(|id| tally.add_integers(id, id));
    assert_eq!(tally.finish().constant, None);
}

#[test]
fn pictures_have_decoys_within_a_frame_and_across_frames() {
    let found = |limit: Limit, frames: &[[u16; 4]], squares| {
        let total = 4 * frames.len() as u64;
        let mut decoys = SampleDecoys::new(SampleLimit::of(&limit), 1, 255, total);
        for frame in frames {
            decoys.add_row(0, frame);
            decoys.end_frame();
        }
        decoys.finish(squares)
    };
    let (abs, psnr) =
        (|it| Limit::exact().or_abs(it), |it| Limit { psnr: Some(it), ..Limit::exact() });
    let (dark, fade) = ([[0, 1, 2, 1]], [[100; 4], [110; 4], [120; 4]]);
    assert_eq!(found(abs(1.0), &dark, 3.0), Decoys::Rejected);
    for limit in [abs(2.0), psnr(40.0), abs(1.0).with_outliers(0.3)] {
        assert_eq!(passed_decoy(found(limit, &dark, 3.0)), Some(Decoy::Zeros), "{limit}");
        assert_eq!(found(limit, &dark, 0.0), Decoys::Closer);
    }
    assert_eq!(found(abs(19.0), &fade, 3200.0), Decoys::Rejected);
    assert_eq!(passed_decoy(found(abs(20.0), &fade, 3200.0)), Some(Decoy::OutOfOrder));
    assert_eq!(found(abs(2.0), &[[127, 128, 127, 128]], 4.0), Decoys::Rejected);
    assert_eq!(found(abs(2.0), &[[0; 4]], 1.0), Decoys::NoDecoy);
}
