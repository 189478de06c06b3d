//! One window of 9 x 9 samples: its weights, and its loss from its moments.

use bytemuck::{Pod, Zeroable};

use super::loss::{combined, units};

/// A Gaussian of deviation 1.5 that sums to 256.
pub const TAPS: [u8; 9] = [2, 9, 28, 55, 68, 55, 28, 9, 2];
pub const REACH: usize = TAPS.len() / 2;
/// The weight of a window that lies wholly inside the frame.
pub const FULL_WEIGHT: f32 = 65536.0;
/// A loss is from 0 to 2 unless the stabilisers are negative, when the formula has poles.
/// With this limit a row's sum still fits 64 bits.
pub const LOSS_LIMIT: f32 = 262_144.0;

/// The positions around `centre` that lie in a line of `size` samples, with their taps.
pub fn taps_inside(centre: usize, size: usize) -> impl Iterator<Item = (usize, u8)> {
    let positions = centre.saturating_sub(REACH)..size.min(centre + REACH + 1);
    positions.map(move |at| (at, TAPS[at + REACH - centre]))
}

pub fn weight_inside(centre: usize, size: usize) -> u32 {
    taps_inside(centre, size).map(|(_, tap)| u32::from(tap)).sum()
}

/// What a pair of samples adds to the moments: each sample, their product, and their squared
/// difference.
#[inline(always)]
pub fn moment_terms(reference: u16, distorted: u16) -> [u32; 4] {
    let (x, y) = (u32::from(reference), u32::from(distorted));
    [x, y, x * y, x.abs_diff(y).pow(2)]
}

/// SSIM's constants C1 and C2.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Stabilisers {
    /// C2 in two parts, the fraction in units of 2^-32.
    contrast_whole: i64,
    contrast_fraction: u32,
    luminance: f32,
}

/// The stabilisers at the scale of moments that were not divided by their weight.
#[derive(Clone, Copy)]
pub struct Weighted {
    weight: u32,
    luminance: f32,
    contrast: i64,
}

impl Stabilisers {
    pub fn new(peak_squared: f64) -> Self {
        let contrast = (peak_squared * 0.03 * 0.03 * (1_u64 << 32) as f64) as i64;
        Self {
            contrast_whole: contrast >> 32,
            contrast_fraction: contrast as u32,
            luminance: (peak_squared * 0.01 * 0.01) as f32,
        }
    }

    pub fn weighted(&self, weight: u32) -> Weighted {
        let square = i64::from(weight).pow(2);
        let fraction = (square as u64 * u64::from(self.contrast_fraction)) >> 32;
        Weighted {
            weight,
            luminance: self.luminance * square as f32,
            contrast: self.contrast_whole * square + fraction as i64,
        }
    }
}

impl Weighted {
    /// The window's loss times its share of a full weight, from its sums of [`moment_terms`].
    ///
    /// Every subtraction that cancels is done in integers, so `f32` is enough for the rest.
    #[inline(always)]
    pub fn loss(self, [x, y, product, squared_gap]: [u64; 4]) -> i64 {
        let (x, y, weight) = (x as u32, y as u32, u64::from(self.weight));
        let gap = x.abs_diff(y);
        let covariance = (product * weight).wrapping_sub(u64::from(x) * u64::from(y)) as i64;
        // Halves fit 63 bits at every depth.
        let half_gap_variance = ((squared_gap * weight - u64::from(gap).pow(2)) >> 1) as i64;
        let half_variances = half_gap_variance + covariance + (self.contrast >> 1);
        let structure = half_gap_variance as f32 / half_variances as f32;

        let (x, y, gap) = (x as f32, y as f32, gap as f32);
        let luminance = gap * gap / (x * x + y * y + self.luminance);
        let loss = combined(luminance, structure) * (self.weight as f32 / FULL_WEIGHT);
        units(if loss.abs() < LOSS_LIMIT { loss } else { LOSS_LIMIT })
    }
}

#[cfg(test)]
mod tests {
    use super::super::loss::mean_similarity;
    use super::*;

    #[test]
    fn extreme_windows_agree_with_the_textbook_formula() {
        let peak_squared = 65535.0 * 65535.0;
        let (c1, c2) = (peak_squared * 1e-4, peak_squared * 9e-4);
        let weighted = Stabilisers::new(peak_squared).weighted(65536);
        let levels = [0, 1, 40000, 65534, 65535];
        let pairs = || levels.into_iter().flat_map(|x| levels.map(|y| (x, y)));
        // Half of the window holds one pair of samples, and half another.
        for ((x0, y0), (x1, y1)) in pairs().flat_map(|a| pairs().map(move |b| (a, b))) {
            let (first, second) = (moment_terms(x0, y0), moment_terms(x1, y1));
            let sums = [0, 1, 2, 3].map(|n| 32768 * (u64::from(first[n]) + u64::from(second[n])));
            let [x0, y0, x1, y1] = [x0, y0, x1, y1].map(f64::from);
            let [x, y, dx, dy] = [x0 + x1, y0 + y1, x0 - x1, y0 - y1].map(|sum| sum / 2.0);
            let expected = (2.0 * x * y + c1) * (2.0 * dx * dy + c2)
                / ((x * x + y * y + c1) * (dx * dx + dy * dy + c2));
            let got = mean_similarity(weighted.loss(sums) as f64, 1.0);
            assert!((got - expected).abs() < 4e-7, "{got} for {expected}");
        }
    }
}
