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

/// Long series that pass, with records that fall late, by a hair, and at every size of value.
#[test]
fn quiet_batches_miss_no_record() {
    let exact = Limit::exact();
    let limits = [
        Limit { ulp: Some(5e8), ..exact },
        Limit { abs: Some(1e-5), rel: Some(1e-6), ..exact },
        Limit { atol: Some(1e-44), rtol: Some(9e-7), ..exact },
        Limit { abs: Some(1e300), ..exact },
        Limit { ulp: Some(9.0), ..exact },
        Limit { ulp: Some(4.0), rel: Some(2e-7), ..exact },
        Limit { ulp: Some(1.0), ulp_width: Some(Bf16), ..exact },
    ];
    for (seed, limit) in (0..84).zip(limits.iter().cycle()) {
        let mut random = SplitMix64::seed_from_u64(seed);
        let least = [0x3F00_0000, 0x0000_0100, 0x0200_0000][seed as usize % 3];
        let pair = |_| {
            let (bits, roll) = (random.next_u32(), random.next_u32());
            let value = least + (bits & 0x81FF_FFFF);
            let near = match roll % 3000 {
                0 => value + 5 + (roll >> 30),
                1 if seed % 8 == 0 => value + (1 << ((roll >> 16) % 27)) + (roll >> 31),
                2 if seed % 8 == 3 => value ^ (1 << 31),
                _ => value + (roll >> 16) % 5,
            };
            (f32::from_bits(value), f32::from_bits(near))
        };
        let (a, b): (Vec<_>, Vec<_>) = (0..20_000).map(pair).unzip();
        check(|| Tally::new(limit, F32, &[20, 1000]), &a, &b, 700);
    }
}

/// With so few digits, nearly every batch has a pair that ties with each record.
#[test]
fn halves_find_what_single_pairs_do() {
    fn check<T: Half + Into<f64>>(limit: &Limit, shape: &[u64], bits: &[Vec<u16>; 2]) {
        let [a, b] = bits.each_ref().map(|side| bytemuck::cast_slice::<_, T>(side));
        let [mut singly, mut together] = [(); 2].map(|()| Tally::new(limit, T::WIDTH, shape));
        a.iter().zip(b).for_each(|(&a, &b)| singly.add(Into::<f64>::into(a), Into::<f64>::into(b)));
        together.add_halves(&a[..700], &b[..700]);
        together.add_halves(&a[700..], &b[700..]);
        assert_eq!(format!("{:?}", together.finish()), format!("{:?}", singly.finish()));
    }
    let exact = Limit::exact();
    let limits = [
        exact,
        Limit { ulp: Some(4.0), ..exact },
        Limit { ulp: Some(1e5), ..exact },
        Limit { ulp: Some(1e9), ulp_width: Some(F32), ..exact },
        Limit { abs: Some(0.5), ..exact },
        Limit { rel: Some(0.04), ulp: Some(2.0), ..exact },
        Limit { atol: Some(1e-6), rtol: Some(0.05), ..exact },
    ];
    for (seed, limit) in (0..105).zip(limits.iter().cycle()) {
        let mut random = SplitMix64::seed_from_u64(seed);
        let least = [0x3800, 0, 0x0300][seed as usize % 3];
        let pair = |_| {
            let (value, roll) = (
                least + (random.next_u32() as u16 & [0x87FF, 0x800F][seed as usize % 4 / 3]),
                random.next_u32(),
            );
            let near = match roll % 3000 {
                0 if seed % 5 > 0 => value + 4 + (roll >> 31) as u16 * u16::from(seed % 5 == 1),
                1 if seed % 5 == 2 => value + (1 << ((roll >> 16) % 12)),
                2 if seed % 5 == 3 => [value ^ 0x8000, 0x7FFF][(roll >> 31) as usize],
                _ => value + (roll >> 16) as u16 % 4,
            };
            (value, near)
        };
        let bits: (Vec<_>, Vec<_>) = (0..38_400).map(pair).unzip();
        let (bits, shape) = (bits.into(), [[2, 19_200], [12_800, 3]][seed as usize % 2]);
        check::<half::f16>(limit, &shape, &bits);
        check::<half::bf16>(limit, &shape, &bits);
    }
}

#[test]
fn a_nan_hides_no_wrong_row() {
    let reference = Vec::from_iter((0..64).map(f64::from));
    let mut candidate = reference.clone();
    candidate[40..48].iter_mut().for_each(|value| *value *= 2.0);
    (candidate[3], candidate[41]) = (f64::NAN, f64::NAN);
    let mut tally = Tally::new(&Limit::exact().or_abs(0.1), F64, &[8, 8]);
    tally.add_floats(&reference, &candidate);
    let found = tally.finish();
    assert_eq!([found.worst, found.worst_measured].map(|it| it.unwrap().index), [3, 47]);
    assert_eq!((found.failing, found.unmatched), (9, 2));
    let profile = found.profile.unwrap();
    assert_eq!([profile.worst_abs[3], profile.measured.unwrap().worst_abs[3]], [f32::MAX, 0.0]);
}
