//! The `cpu` twin's step from variances to a tally.

use bytemuck::Zeroable;

use super::logarithm::{looked_up, sum_computed};
use super::simd::STRIP;
use super::{EPSILON, NOISE, Tally, Vif};
use crate::backend::{Instructions, Level, vectorized};

type Run<T> = [T; STRIP];

/// The stages of a row of a strip: its even columns, then its odd ones.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct Pixels {
    /// Of the reference and of the distorted frame, and their covariance.
    pub variances: [Run<i32>; 3],
    informative: [Run<i32>; 3],
    operands: [Run<i32>; 3],
}

impl Pixels {
    /// Adds the first `width` columns.
    #[inline(never)]
    pub fn add(&mut self, vif: &Vif, level: Level, width: usize, tally: &mut Tally) {
        let Self { variances, informative, operands } = self;
        if width < STRIP {
            // With no variance, the pixels past the end add nothing but their number.
            for run in &mut *variances {
                run[width.div_ceil(2)..STRIP / 2].fill(0);
                run[STRIP / 2 + width / 2..].fill(0);
            }
            tally.flat_pixels -= (STRIP - width) as i64;
        }
        if vectorized!(level, add_flat_pixels(variances, informative, tally)) == STRIP {
            return;
        }
        vectorized!(level, find_operands(vif.gain_limit, informative, operands));
        let look_up = |&value: &i32| looked_up(&vif.logarithms, value.into());
        let [total, with_signal, noise] =
            operands.each_ref().map(|run| match level.instructions() {
                Instructions::Baseline => run.iter().map(look_up).sum(),
                #[allow(unreachable_patterns)]
                _ => vectorized!(level, sum_computed(run)),
            });
        tally.offered += total - STRIP as i64 * look_up(&NOISE);
        tally.kept += with_signal - noise;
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
    for x in 0..STRIP {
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
    for x in 0..STRIP {
        let [reference, distorted, covariance] = [0, 1, 2].map(|n| f64::from(variances[n][x]));
        let gain = covariance / (reference + EPSILON);
        let noise = NOISE + truncate(distorted - gain * covariance);
        let gain = if gain < gain_limit { gain } else { gain_limit };
        operands[0][x] = NOISE + variances[0][x];
        operands[1][x] = noise + truncate(gain * gain * reference);
        operands[2][x] = noise;
    }
}

/// `(value as i32).max(0)`, in a form that vectorises.
#[inline(always)]
fn truncate(value: f64) -> i32 {
    let value = if value > 0.0 { value } else { 0.0 };
    let value = if value < f64::from(i32::MAX) { value } else { f64::from(i32::MAX) };
    // SAFETY: the value is now from 0 to `i32::MAX`, even if it was NaN.
    unsafe { value.to_int_unchecked() }
}
