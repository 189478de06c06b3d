use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::Geometry;

use crate::video::adm::arithmetic::{ALIGNED_COSINE_SQUARED, Arithmetic, Bands, Cubes, Mask};
use crate::video::options::Options;

/// Daubechies' four-tap low and high pass.
const WAVELET: [[f32; 4]; 2] = [
    [0.4829629, 0.8365163, 0.22414386, -0.12940952],
    [-0.12940952, -0.22414386, 0.8365163, -0.4829629],
];

/// Mirrors `Scale` in `sycl.cpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Scale {
    /// One step of a sample, in steps of 8 bits.
    step: f32,
    mid_grey: f32,
    weights: Bands<f32>,
    /// The most that aligned detail is amplified by.
    gain: f32,
    /// Of a weighted detail in its neighbours' thresholds. It has twice this in its own.
    share: f32,
    /// What stands for a cube.
    pub exponent: u32,
    wavelet: [[f32; 4]; 2],
    aligned_cosine_squared: f32,
}

impl Scale {
    pub fn new(weights: Bands<f32>, options: &Options, geometry: &Geometry) -> Self {
        Self {
            step: 1.0 / (1 << (geometry.bit_depth - 8)) as f32,
            mid_grey: 128.0,
            weights,
            gain: options.real("adm_enhn_gain_limit") as f32,
            share: if options.whole("adm_bypass_cm") == 0 { 1.0 / 30.0 } else { 0.0 },
            exponent: options.whole("adm_p_norm") as u32,
            wavelet: WAVELET,
            aligned_cosine_squared: ALIGNED_COSINE_SQUARED,
        }
    }

    #[inline(always)]
    pub fn centre(&self, sample: u16) -> f32 {
        f32::from(sample) * self.step - self.mid_grey
    }

    #[inline(always)]
    fn weighted(&self, band: usize, detail: f32) -> f32 {
        (self.weights[band] * detail).abs()
    }

    #[inline(always)]
    fn raised(&self, value: f32) -> f32 {
        (1..self.exponent).fold(value, |power, _| power * value)
    }
}

impl Arithmetic for Scale {
    type Value = f32;
    type Threshold = f32;
    type Sum = f32;

    #[inline(always)]
    fn filter_column(&self, [a, b, c, d]: [f32; 4]) -> [f32; 2] {
        let sum = |taps: [f32; 4]| taps[0] * a + taps[1] * b + taps[2] * c + taps[3] * d;
        [sum(WAVELET[0]), sum(WAVELET[1])]
    }

    #[inline(always)]
    fn filter_row(&self, values: [f32; 4]) -> [f32; 2] {
        self.filter_column(values)
    }

    #[inline(always)]
    fn aligned(&self, reference: [f32; 2], distorted: [f32; 2]) -> bool {
        let dot = |a: [f32; 2], b: [f32; 2]| a[0] * b[0] + a[1] * b[1];
        let across = dot(reference, distorted);
        let least = ALIGNED_COSINE_SQUARED * dot(reference, reference) * dot(distorted, distorted);
        (across >= 0.0) & (across * across >= least)
    }

    #[inline(always)]
    fn restore(&self, reference: f32, distorted: f32, aligned: bool) -> f32 {
        let most = reference * if aligned { self.gain } else { 1.0 };
        let nearer_zero = if distorted.abs() < most.abs() { distorted } else { most };
        if (reference < 0.0) == (distorted < 0.0) { nearer_zero } else { 0.0 }
    }

    #[inline(always)]
    fn mask(&self, [horizontal, vertical, diagonal]: Bands<f32>) -> Mask<f32> {
        let sum =
            self.weighted(0, horizontal) + self.weighted(1, vertical) + self.weighted(2, diagonal);
        Mask { around: sum * self.share, extra: sum * self.share }
    }
}

impl Cubes for Scale {
    #[inline(always)]
    fn visible_cube(&self, band: usize, detail: f32, threshold: f32) -> f32 {
        let excess = self.weighted(band, detail) - threshold;
        self.raised(if excess > 0.0 { excess } else { 0.0 })
    }

    #[inline(always)]
    fn reference_cube(&self, band: usize, detail: f32) -> f32 {
        self.raised(self.weighted(band, detail))
    }
}
