//! The `cpu` twin's step from filtered moments to a tally, with no branch in it.

use super::simd::HALF_STRIP;
use super::{BIT, MANTISSA_BITS, NOISE, Tally, Vif};
use crate::backend::{Level, vectorized};

const MANTISSAS: usize = 1 << MANTISSA_BITS;
/// The bits of an `f32` shifted by this are its logarithm, drawn straight between powers of two.
const CHORD_SHIFT: u32 = 23 - BIT.ilog2();
const MANTISSA_SHIFT: u32 = 23 - MANTISSA_BITS;
/// Adding this leaves the nearest integer in the low bits of an `f64`.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// How far each logarithm lies above that straight line: a table half the size.
pub type Bulges = Box<[u8; MANTISSAS]>;

pub fn bulges(logarithms: &[u16]) -> Bulges {
    let chord = |mantissa: usize| (mantissa >> (CHORD_SHIFT - MANTISSA_SHIFT)) as u16;
    Box::new(std::array::from_fn(|mantissa| (logarithms[mantissa] - chord(mantissa)) as u8))
}

type Run<T> = [T; HALF_STRIP];

/// Weighted sums. The products are reference², distorted² and reference × distorted.
pub struct Moments<'a> {
    pub means: [&'a Run<u32>; 2],
    pub low: [&'a Run<u32>; 3],
    pub high: [&'a Run<u32>; 3],
}

/// `high * 65536 + low`, with 16 bits rounded off.
#[inline(always)]
pub fn join(high: u32, low: u32) -> u32 {
    high + ((low + 0x8000) >> 16)
}

/// Adds the first `count` pixels.
#[inline(always)]
pub fn add_pixels(vif: &Vif, level: Level, moments: &Moments, count: usize, tally: &mut Tally) {
    let mut variances = [[0; HALF_STRIP]; 3];
    vectorized!(level, centre(moments, &mut variances));
    // With no variance, the pixels past the end add nothing but their number.
    variances.iter_mut().for_each(|run| run[count..].fill(0));
    tally.flat_pixels -= (HALF_STRIP - count) as i64;
    let mut mantissas = [[0; HALF_STRIP]; 3];
    vectorized!(level, add_chords(vif.squared_gain_limit, &variances, &mut mantissas, tally));
    let [offered, signal, noise] = sum_bulges(&vif.log_bulges, &mantissas);
    tally.offered += i64::from(offered);
    tally.kept += i64::from(signal - noise);
}

#[inline(always)]
fn centre(moments: &Moments, variances: &mut [Run<i32>; 3]) {
    for (n, [a, b]) in [[0, 0], [1, 1], [0, 1]].into_iter().enumerate() {
        for (x, variance) in variances[n].iter_mut().enumerate() {
            let means = u64::from(moments.means[a][x]) * u64::from(moments.means[b][x]);
            let product = join(moments.high[n][x], moments.low[n][x]);
            *variance = product.wrapping_sub(((means + (1 << 31)) >> 32) as u32) as i32;
        }
    }
}

#[inline(always)]
fn add_chords(
    squared_gain_limit: f64,
    [reference, distorted, covariance]: &[Run<i32>; 3],
    mantissas: &mut [Run<u32>; 3],
    tally: &mut Tally,
) {
    let (mut offered, mut kept, mut flat_pixels) = (0, 0, 0);
    let (mut flat_low, mut flat_high) = (0, 0);
    for x in 0..HALF_STRIP {
        let (flat, distorted) = (reference[x] < NOISE, distorted[x].max(0));
        let flat_variance = if flat { distorted } else { 0 };
        flat_pixels += i32::from(flat);
        flat_low += flat_variance & 0xFFFF;
        flat_high += flat_variance >> 16;

        let related = !flat & (covariance[x] > 0) & (distorted > 0);
        let divisor = reference[x].max(NOISE);
        let explained = just_below_square_over(covariance[x], divisor);
        let ceiling = floor(squared_gain_limit * f64::from(divisor));
        let signal = if related { explained.min(ceiling) } else { 0 };
        let noise =
            NOISE + distorted.wrapping_sub(explained).wrapping_sub(1).max(0) * i32::from(related);

        let total = float_bits(NOISE + if flat { 0 } else { divisor });
        let (with_signal, without) = (float_bits(noise + signal), float_bits(noise));
        offered += chord(total) - chord(float_bits(NOISE));
        kept += chord(with_signal) - chord(without);
        mantissas[0][x] = total >> MANTISSA_SHIFT;
        mantissas[1][x] = with_signal >> MANTISSA_SHIFT;
        mantissas[2][x] = without >> MANTISSA_SHIFT;
    }
    tally.offered += i64::from(offered);
    tally.kept += i64::from(kept);
    tally.flat_pixels += i64::from(flat_pixels);
    tally.flat_variance += (i64::from(flat_high) << 16) + i64::from(flat_low);
}

/// Plain loads are faster than gathers, so this stays out of the vector code.
#[inline(never)]
fn sum_bulges(bulges: &Bulges, mantissas: &[Run<u32>; 3]) -> [i32; 3] {
    let bulge = |&mantissa: &u32| i32::from(bulges[mantissa as usize % MANTISSAS]);
    mantissas.each_ref().map(|run| run.iter().map(bulge).sum())
}

/// `(value² - 1) / divisor`, when that fits: the nearest quotient, less one if it is not below.
#[inline(always)]
fn just_below_square_over(value: i32, divisor: i32) -> i32 {
    let quotient = f64::from(value) * f64::from(value) / f64::from(divisor);
    let nearest = (quotient + ROUNDER).to_bits() as i32;
    let remainder = value.wrapping_mul(value).wrapping_sub(nearest.wrapping_mul(divisor));
    nearest.wrapping_sub(i32::from(remainder <= 0))
}

/// As `value as i32` for a positive value; that cast does not vectorise.
#[inline(always)]
fn floor(value: f64) -> i32 {
    let value = value.abs();
    let value = if value < f64::from(i32::MAX) { value } else { f64::from(i32::MAX) };
    // SAFETY: the value is positive and no more than `i32::MAX`, even if it was NaN.
    unsafe { value.to_int_unchecked() }
}

/// The bit after the mantissa is cleared, so that the conversion cannot round into it.
#[inline(always)]
fn float_bits(value: i32) -> u32 {
    ((value & !(value >> (MANTISSA_BITS + 1))) as f32).to_bits()
}

#[inline(always)]
fn chord(float_bits: u32) -> i32 {
    (float_bits >> CHORD_SHIFT) as i32
}
