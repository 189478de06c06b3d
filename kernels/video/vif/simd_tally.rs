//! The `cpu` twin's step from filtered moments to a tally.

use bytemuck::Zeroable;

use super::simd::HALF_STRIP;
use super::{BIT, EPSILON, MANTISSA_BITS, NOISE, Tally, Vif};
use crate::backend::{Level, vectorized};

const MANTISSAS: usize = 1 << MANTISSA_BITS;
/// The bits of an `f32` shifted by this are its logarithm, drawn straight between powers of two.
const CHORD_SHIFT: u32 = 23 - BIT.ilog2();
const MANTISSA_SHIFT: u32 = 23 - MANTISSA_BITS;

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

/// The stages of a run of pixels.
#[derive(Zeroable)]
#[repr(C, align(32))]
pub struct Pixels {
    variances: [Run<i32>; 3],
    informative: [Run<i32>; 3],
    operands: [Run<i32>; 3],
}

impl Pixels {
    /// Adds the first `count` pixels.
    pub fn add(
        &mut self,
        vif: &Vif,
        level: Level,
        moments: &Moments,
        count: usize,
        tally: &mut Tally,
    ) {
        let Self { variances, informative, operands } = self;
        vectorized!(level, centre(moments, variances));
        if count < HALF_STRIP {
            // With no variance, the pixels past the end add nothing but their number.
            variances.iter_mut().for_each(|run| run[count..].fill(0));
            tally.flat_pixels -= (HALF_STRIP - count) as i64;
        }
        if vectorized!(level, add_flat_pixels(variances, informative, tally)) == HALF_STRIP {
            return;
        }
        vectorized!(level, find_operands(vif.gain_limit, informative, operands));
        let [total, with_signal, noise] = operands.each_mut().map(|operands| {
            let chords = vectorized!(level, sum_chords(operands));
            i64::from(chords + sum_bulges(&vif.log_bulges, operands))
        });
        tally.offered += total - (HALF_STRIP as i64) * i64::from(chord(float_bits(NOISE)));
        tally.kept += with_signal - noise;
    }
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

/// Returns their number, and passes the variances on with zeros for those that give no information.
#[inline(always)]
fn add_flat_pixels(
    [reference, distorted, covariance]: &[Run<i32>; 3],
    informative: &mut [Run<i32>; 3],
    tally: &mut Tally,
) -> usize {
    let (mut pixels, mut low, mut high) = (0, 0, 0);
    for x in 0..HALF_STRIP {
        let (flat, distorted) = (-i32::from(reference[x] < NOISE), distorted[x].max(0));
        pixels -= flat;
        low += distorted & flat & 0xFFFF;
        high += (distorted & flat) >> 16;
        informative[0][x] = reference[x] & !flat;
        informative[1][x] = distorted;
        informative[2][x] = covariance[x].max(0) & !flat & -i32::from(distorted > 0);
    }
    tally.flat_pixels += i64::from(pixels);
    tally.flat_variance += (i64::from(high) << 16) + i64::from(low);
    pixels as usize
}

/// The three numbers of each pixel whose logarithms are wanted.
#[inline(always)]
fn find_operands(gain_limit: f64, variances: &[Run<i32>; 3], operands: &mut [Run<i32>; 3]) {
    for x in 0..HALF_STRIP {
        let [reference, distorted, covariance] = [0, 1, 2].map(|n| f64::from(variances[n][x]));
        let gain = covariance / (reference + EPSILON);
        let noise = NOISE + truncate(distorted - gain * covariance);
        let gain = if gain < gain_limit { gain } else { gain_limit };
        operands[0][x] = NOISE + variances[0][x];
        operands[1][x] = noise + truncate(gain * gain * reference);
        operands[2][x] = noise;
    }
}

/// Leaves each operand's mantissa in its place.
#[inline(always)]
fn sum_chords(operands: &mut Run<i32>) -> i32 {
    let mut sum = 0;
    for operand in operands {
        let bits = float_bits(*operand);
        sum += chord(bits);
        *operand = (bits >> MANTISSA_SHIFT) as i32;
    }
    sum
}

/// Plain loads are faster than gathers, so this stays out of the vector code.
#[inline(never)]
fn sum_bulges(bulges: &Bulges, mantissas: &Run<i32>) -> i32 {
    mantissas.iter().map(|&mantissa| i32::from(bulges[mantissa as usize % MANTISSAS])).sum()
}

/// `(value as i32).max(0)`, in a form that vectorises.
#[inline(always)]
fn truncate(value: f64) -> i32 {
    let value = if value > 0.0 { value } else { 0.0 };
    let value = if value < f64::from(i32::MAX) { value } else { f64::from(i32::MAX) };
    // SAFETY: the value is now from 0 to `i32::MAX`, even if it was NaN.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chord_and_bulge_make_the_logarithm_whatever_bits_follow_the_mantissa() {
        let logarithms = super::super::logarithms();
        let bulges = bulges(&logarithms);
        for (mantissa, &logarithm) in logarithms.iter().enumerate() {
            for shift in 2..=15 {
                let least = ((MANTISSAS + mantissa) << shift) as i32;
                for value in [least, least | ((1 << shift) - 1)] {
                    let bits = float_bits(value);
                    let bulge = bulges[(bits >> MANTISSA_SHIFT) as usize % MANTISSAS];
                    let found = chord(bits) - chord(float_bits(1)) + i32::from(bulge);
                    assert_eq!(found, value.ilog2() as i32 * BIT + i32::from(logarithm), "{value}");
                }
            }
        }
    }
}
