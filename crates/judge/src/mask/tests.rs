use half::{bf16, f16};

use crate::{Judgement, Limit, Tally, UlpWidth, judge_around_masks};

fn judged(limit: Limit, a: &[f64], b: &[f64]) -> Judgement {
    let pass = |levels| {
        let tally = Tally::new(&limit, UlpWidth::F32, &[8, 8]);
        let mut tally = tally.in_rows(8, [UlpWidth::F32; 2], levels);
        for (a, b) in a.chunks(8).zip(b.chunks(8)) {
            tally.begin_row_of(a.iter().copied());
            tally.add_floats(a, b);
        }
        Ok::<_, ()>(tally)
    };
    let found = judge_around_masks(pass, |search| {
        search.add(0, a);
        search.add(1, b);
        Ok(())
    });
    found.unwrap()
}

fn nmse() -> Limit {
    Limit { nmse: Some(1e-4), ..Limit::exact() }
}

fn scores(change: impl Fn(usize, f64) -> f64) -> Vec<f64> {
    (0..64).map(|n| change(n, 3.0 * (1.7 * n as f64).sin())).collect()
}

fn causal(mask: fn(f64) -> f64, factor: f64) -> Vec<f64> {
    scores(|n, score| if n % 8 > n / 8 { mask(score) } else { factor * score })
}

const MASKS: [fn(f64) -> f64; 15] = [
    |_| f64::NEG_INFINITY,
    |_| f32::MIN.into(),
    |_| (0.7 * f32::MIN).into(),
    |_| (-1e30f32).into(),
    |_| -1e4,
    |_| -4294967295.0,
    |score| score - 1e3,
    |score| score - 1e4,
    |score| score - 5e4,
    |score| score - 65504.0,
    |score| score - 1e9,
    |score| score - if score > 1.0 { 2e4 } else { 1e4 },
    |score| f16::from_f64(score - 1e4).into(),
    |score| bf16::from_f64(score - 1e4).into(),
    |score| bf16::from_f64(score - 1e9).into(),
];

#[test]
fn any_mask_agrees_with_any_other_and_hides_nothing() {
    let pairs = MASKS.into_iter().flat_map(|first| MASKS.map(|second| (first, second)));
    for ((first, second), limit) in
        pairs.flat_map(|it| [nmse(), Limit::exact().or_rms(1e-2)].map(|limit| (it, limit)))
    {
        let (a, which) = (causal(first, 1.0), [first(2.0), second(2.0)]);
        let sound = judged(limit, &a, &causal(second, 1.0001));
        assert_eq!((sound.passed(), sound.masked), (true, 28), "{which:?}");
        for factor in [-1.0, 0.9, 400.0] {
            assert!(!judged(limit, &a, &causal(second, factor)).passed(), "{which:?} {factor}");
        }
        let b = causal(second, 1.0);
        assert_eq!(judged(Limit::exact(), &a, &b).passed(), a == b, "{which:?}");
    }
}

#[test]
fn a_mask_must_be_in_place_under_any_limit() {
    for mask in MASKS {
        let a = causal(mask, 1.0);
        for (at, instead) in [(7, -50.0), (8, mask(0.0))] {
            let mut b = a.clone();
            b[at] = instead;
            let found = judged(Limit::exact().or_abs(0.1).with_outliers(0.5), &a, &b);
            assert_eq!((found.passed(), found.unmatched), (false, 1), "{}", mask(0.0));
        }
    }
}

#[test]
fn a_few_banned_tokens_are_masks_if_their_value_is_a_usual_one() {
    let banned =
        |mask: f64, factor: f64| scores(|n, it| if n < 2 { it + mask } else { factor * it });
    assert!(judged(nmse(), &banned(-1e4, 1.0), &banned(f64::NEG_INFINITY, 1.0)).passed());
    assert!(!judged(nmse(), &banned(-1e4, 1.0), &banned(-1e4, -1.0)).passed());
}

#[test]
fn a_mask_hides_nothing_beside_a_deeper_one_or_after_it_was_scaled() {
    let both = |factor: f64| {
        let mask = |n: usize| -1e4 * f64::from(n % 8 > n / 8) - 1e9 * f64::from(n % 8 == 7);
        scores(|n, score| factor * score + mask(n))
    };
    let scaled = |factor| causal(|score| score - 1e4 / 8.0, factor);
    let column = |factor: f64| scores(|n, it| if n % 8 == 7 { it - 3e4 } else { factor * it });
    for side in [&both as &dyn Fn(f64) -> Vec<f64>, &scaled, &column] {
        assert!(judged(nmse(), &side(1.0), &side(1.0001)).passed());
        assert!(!judged(nmse(), &side(1.0), &side(-1.0)).passed());
    }
}

#[test]
fn a_large_value_alone_is_no_mask() {
    let activations: [fn(usize, f64) -> f64; 8] = [
        |n, it| if n == 5 { -1e4 } else { it },
        |n, it| if n % 8 == 3 { it - 3e4 } else { it },
        |n, it| if n % 2 == 0 { it - 12_345.0 } else { it },
        |n, it| if n % 2 == 0 { 100.0 * it - 1e4 } else { it },
        |n, it| [-1e4, -1e4, 9e3].get(n).copied().unwrap_or(it),
        |_, it| it - 1e4,
        |_, it| 64.0 * it - 1.0000001e9,
        |_, it| it * 1e4,
    ];
    for (which, values) in activations.into_iter().map(scores).enumerate() {
        let lowest = values.iter().copied().fold(0.0, f64::min);
        let changed =
            |new: f64| Vec::from_iter(values.iter().map(|&it| if it == lowest { new } else { it }));
        assert!(judged(nmse(), &values, &changed(lowest * 1.003)).share <= 1.0, "{which}");
        for wrong in [lowest - 1.0, 10.0 * lowest, f64::NEG_INFINITY] {
            assert!(
                !judged(Limit::exact().or_abs(0.1), &values, &changed(wrong)).passed(),
                "{which}"
            );
        }
    }
}

#[test]
fn an_integer_is_no_mask_and_is_not_rounded_to_the_other_side() {
    for side in 0..2 {
        let passes = |integer: i128, float: f64| {
            let mut tally = Tally::new(&Limit::exact().or_abs(0.0), UlpWidth::F64, &[1]);
            tally.add_mixed(side, integer, float);
            tally.finish().passed()
        };
        assert!(passes(1 << 53, 2f64.powi(53)) && passes(-1_000_000_000, -1e9));
        assert!(!passes((1 << 53) + 1, 2f64.powi(53)) && !passes(3, 3.5));
        assert!(!passes(-1_000_000_000, -65504.0) && !passes(-1_000_000_000, f64::NEG_INFINITY));
    }
}
