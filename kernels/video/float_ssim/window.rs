//! One window of 11 x 11 samples: its weights, and its losses from its moments.

use bytemuck::{Pod, Zeroable};

use super::sum::{PRODUCT_BIAS, SAMPLE_BIAS};
use crate::video::ssim::loss::{FRACTION_BITS, combined, mean_similarity, units};

pub const SPAN: usize = 11;
/// A Gaussian of deviation 1.5, to libvmaf's six decimals.
pub const TAPS: [f32; SPAN] = [
    0.001028, 0.007599, 0.036001, 0.109361, 0.213006, 0.266012, 0.213006, 0.109361, 0.036001,
    0.007599, 0.001028,
];
const C1: f32 = (0.01 * 255.0) * (0.01 * 255.0);
const C2: f32 = (0.03 * 255.0) * (0.03 * 255.0);

/// The bias of the sum of each of [`moment_terms`].
pub const BIASES: [f32; 5] = [SAMPLE_BIAS, SAMPLE_BIAS, PRODUCT_BIAS, PRODUCT_BIAS, PRODUCT_BIAS];

/// Sums of losses in [`units`]: of SSIM itself, luminance, contrast and structure.
pub type Losses = [i64; 4];

/// Mirrors `WindowConstants` in `sycl.cpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct DeviceConstants {
    taps: [f32; SPAN],
    biases: [f32; 5],
    stabilisers: [f32; 2],
    fraction_bits: u32,
}

pub const DEVICE_CONSTANTS: DeviceConstants = DeviceConstants {
    taps: TAPS,
    biases: BIASES,
    stabilisers: [C1, C2],
    fraction_bits: FRACTION_BITS,
};

#[inline(always)]
pub fn moment_terms(x: f32, y: f32) -> [f32; 5] {
    [x, y, x * x, y * y, x * y]
}

/// libvmaf rounds each denominator to `f32` and keeps two of the numerators in `double`. Taking
/// the numerator from the denominator, largest part first, keeps those digits.
#[inline(always)]
pub fn losses([x, y, xx, yy, xy]: [f32; 5]) -> Losses {
    let (variance_x, variance_y) = ((xx - x * x).max(0.0), (yy - y * y).max(0.0));
    let deviations = (variance_x * variance_y).sqrt();
    let covariance = xy - x * y;
    let covariance = if covariance < 0.0 && deviations <= 0.0 { 0.0 } else { covariance };

    let (energy, spread) = (x * x + y * y + C1, variance_x + variance_y + C2);
    let luminance = ((-2.0 * x).mul_add(y, energy) - C1) / energy;
    let contrast = (spread - 2.0 * deviations - C2) / spread;
    let structure = 1.0 - (covariance + C2 / 2.0) / (deviations + C2 / 2.0);
    let all = combined(combined(luminance, contrast), structure);
    [units(all), units(luminance), units(contrast), units(structure)]
}

#[inline(always)]
pub fn add(sums: &mut Losses, terms: Losses) {
    for n in 0..sums.len() {
        sums[n] += terms[n];
    }
}

/// The mean similarities over a plane of this size, rounded to `f32` as libvmaf's are.
pub fn means(losses: Losses, (width, height): (usize, usize)) -> [f64; 4] {
    let windows = ((width + 1 - SPAN) * (height + 1 - SPAN)) as f64;
    losses.map(|loss| f64::from(mean_similarity(loss as f64, windows) as f32))
}
