//! The transcendental functions of CIEDE2000, as Taylor series that give the same bits everywhere.

use std::f64::consts::{FRAC_PI_4, LN_2, SQRT_2};

use bytemuck::{Pod, Zeroable};

use super::wide::{TINY, Wide, nearest_whole};

/// Mirrored in `series.hpp`. Coefficients start with the highest power's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Series {
    pub eighth_turn: Wide,
    tan_sixteenth_turn: f32,
    /// Of atan(x): the factor of x³, and the later terms over x⁵ in powers of x².
    minus_third: Wide,
    arctangent: [f32; 11],
    /// Of (sin(x) - x) / x³, in powers of x².
    sine: [f32; 6],
    /// Of 2^x.
    exponential: [f32; 8],
}

pub const SERIES: Series = Series {
    eighth_turn: Wide::new(FRAC_PI_4),
    tan_sixteenth_turn: (SQRT_2 - 1.0) as f32,
    minus_third: Wide::new(-1.0 / 3.0),
    arctangent: *odd_series::<12>(false).first_chunk().unwrap(),
    sine: odd_series(true),
    exponential: exponential_series(),
};

/// -1/3, 1/5, -1/7 and so on, or the same with factorials; reversed.
const fn odd_series<const N: usize>(with_factorials: bool) -> [f32; N] {
    let (mut series, mut index) = ([0.0; N], N);
    let (mut power, mut sign, mut factorial) = (1.0, 1.0, 1.0);
    while index > 0 {
        (index, power, sign) = (index - 1, power + 2.0, -sign);
        factorial *= power * (power - 1.0);
        let divisor: f64 = if with_factorials { factorial } else { power };
        series[index] = (sign / divisor) as f32;
    }
    series
}

const fn exponential_series<const N: usize>() -> [f32; N] {
    let (mut series, mut power, mut coefficient) = ([0.0; N], 0, 1.0);
    while power < N {
        power += 1;
        series[N - power] = coefficient as f32;
        coefficient *= LN_2 / power as f64;
    }
    series
}

#[inline(always)]
fn polynomial<const N: usize>(coefficients: &[f32; N], x: f32) -> f32 {
    let mut value = coefficients[0];
    for coefficient in &coefficients[1..] {
        value = value * x + coefficient;
    }
    value
}

/// Within a quarter turn of 0.
#[inline(always)]
pub fn sine(radians: f32) -> f32 {
    let square = radians * radians;
    radians + radians * square * polynomial(&SERIES.sine, square)
}

#[inline(always)]
pub fn cosine(turns: f32) -> f32 {
    let from_whole = turns - nearest_whole(turns) as f32;
    sine((0.25 - from_whole.abs()) * (8.0 * SERIES.eighth_turn.high))
}

/// For exponents up to 0. It stops at 2^-40, so that nothing after it is subnormal.
#[inline(always)]
pub fn power_of_two(exponent: f32) -> f32 {
    let exponent = if exponent > -40.0 { exponent } else { -40.0 };
    let whole = nearest_whole(exponent);
    let scale = f32::from_bits(((whole + 127) << 23) as u32);
    scale * polynomial(&SERIES.exponential, exponent - whole as f32)
}

/// The angle of a point from 0 to a full turn, in radians. As in libvmaf, a negative angle is
/// rounded to `f32` before the turn is added.
#[inline(always)]
pub fn angle(x: f32, y: f32) -> f32 {
    let steep = y.abs() > x.abs();
    let (short, long) = if steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    // The series takes the angle from an axis or from a diagonal, whichever is nearer.
    let diagonal = if short > long * SERIES.tan_sixteenth_turn { 1.0 } else { 0.0 };
    let tangent = Wide::sum(short, -long * diagonal) / Wide::sum(long + TINY, short * diagonal);
    let square = tangent * tangent;
    let tail = square.rounded() * polynomial(&SERIES.arctangent, square.rounded());
    let rest = tangent + tangent * square * (SERIES.minus_third + tail);

    let eighths = if steep { 2.0 - diagonal } else { diagonal };
    let eighths = if x < 0.0 { 4.0 - eighths } else { eighths };
    let upper =
        (SERIES.eighth_turn * eighths + Wide::choose(steep != (x < 0.0), -rest, rest)).rounded();
    let lower = (SERIES.eighth_turn * 8.0 + -upper).rounded();
    if y < 0.0 { lower } else { upper }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::{FRAC_PI_2, TAU};

    use super::*;

    fn worst(low: f64, high: f64, error: impl Fn(f32) -> f64) -> f64 {
        let points = (0..=10_000).map(|step| (low + (high - low) * f64::from(step) / 1e4) as f32);
        points.map(|point| error(point).abs()).max_by(f64::total_cmp).unwrap()
    }

    #[test]
    fn series_are_within_a_few_ulp() {
        let relative = |ours: f32, exact: f64| f64::from(ours) / exact - 1.0;
        assert!(worst(1e-6, FRAC_PI_2, |x| relative(sine(x), libm::sin(x.into()))) < 2e-7);
        assert!(worst(-40.0, 0.0, |x| relative(power_of_two(x), libm::exp2(x.into()))) < 2e-7);
        assert!(worst(-1.0, 6.0, |x| f64::from(cosine(x)) - libm::cos(f64::from(x) * TAU)) < 3e-7);
    }

    #[test]
    fn angles_nearly_always_round_as_libvmafs_do() {
        let mut misses = 0;
        for (x, y) in (-100..=100).flat_map(|x| (-100..=100).map(move |y| (x, y))) {
            let (x, y) = (x as f32 * 0.37, y as f32 * 0.41);
            let signed = f64::from(libm::atan2(y.into(), x.into()) as f32);
            let expected = if signed < 0.0 { signed + TAU } else { signed } as f32;
            let ulp = angle(x, y).to_bits().abs_diff(expected.to_bits());
            assert!(ulp <= 1, "{x}, {y}");
            misses += ulp;
        }
        assert!(misses < 100, "{misses} of 40401 differ");
    }
}
