use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::UlpWidth::{Bf16, F16, F32, F64};
use super::*;

fn limits() -> impl Strategy<Value = Limit> {
    let bound = || of(select(&[0.0, 1e-300, 1e-7, 3e-7, 1.0, 3.0, 1e300][..]));
    let width = of(select(&[F16, Bf16, F32, F64][..]));
    let parts = (bound(), bound(), bound(), bound(), of(Just(1e-9)), of(Just(0.5)));
    (parts, width, any::<bool>()).prop_map(|(parts, ulp_width, allow_nan)| {
        let (abs, rel, ulp, atol, nmse, half) = parts;
        let (rtol, top_k) = (atol.and(rel), half.map(|_| 2));
        let of_rows = Limit { kl: half, cosine: half, outliers: half, top_k, ..Limit::exact() };
        Limit { abs, rel, ulp, ulp_width, atol, rtol, nmse, allow_nan, ..of_rows }
    })
}

/// Values a few steps apart, of which one in `rarity` is replaced by an awkward one.
fn series(seed: u64, len: usize, rarity: u64) -> [Vec<f64>; 2] {
    let awkward = [0.0, -0.0, 5e-324, 1e-44, -65504.0, 3e38, f64::MAX, f64::MIN, 0.0, f64::NAN];
    let mut random = SplitMix64::seed_from_u64(seed);
    let mut below = |end: u64| random.next_u64() % end;
    let mut sides = [Vec::new(), Vec::new()];
    for _ in 0..len {
        let value = below(1 << 24) as f32 / 4e6 - 2.0;
        let near = f32::from_bits(value.to_bits() + below(5) as u32);
        let odd = below(rarity) == 0;
        for (side, usual) in sides.iter_mut().zip([value, near]) {
            side.push(*awkward.get(below(13) as usize).filter(|_| odd).unwrap_or(&usual.into()));
        }
    }
    sides
}

fn check<T: Float>(tally: impl Fn() -> Tally, a: &[T], b: &[T], cut: usize) {
    let (mut singly, mut chosen, mut portable) = (tally(), tally(), tally());
    a.iter().zip(b).for_each(|(&a, &b)| singly.add(a.into(), b.into()));
    chosen.add_floats(&a[..cut], &b[..cut]);
    chosen.add_floats(&a[cut..], &b[cut..]);
    portable.add_batches(a, b);
    // Debug prints every float in full, and NaN equal to NaN.
    let expected = format!("{:?}", singly.finish());
    assert_eq!(format!("{:?}", chosen.finish()), expected);
    assert_eq!(format!("{:?}", portable.finish()), expected);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 600,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn batches_find_what_single_pairs_do(
        limit in limits(),
        shape in select(&[[1, 1], [1, 3001], [70, 65], [900, 3], [3, 1500]][..]),
        rarity in select(&[60, 700, u64::MAX][..]),
        seed: u64,
        cut: prop::sample::Index,
    ) {
        let [a, b] = series(seed, (shape[0] * shape[1]) as usize, rarity);
        let cut = cut.index(a.len());
        check(|| Tally::new(&limit, F64, &shape), &a, &b, cut);
        let [a, b] = [a, b].map(|side| side.iter().map(|&v| v as f32).collect::<Vec<_>>());
        check(|| Tally::new(&limit, F32, &shape), &a, &b, cut);
    }
}
