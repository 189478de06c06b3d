//! Peak signal-to-noise ratio of luma, from squares in single precision.

use anyhow::Result;
use ulpgate_formats::video::Geometry;

use super::extractor::{Extractor, Scores};
use super::float_moment::scalar::square;
use super::float_moment::{mean, simd};
use super::frame::{DeviceWindow, HostWindow};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::Device;

pub struct FloatPsnr {
    geometry: Geometry,
}

impl Extractor for FloatPsnr {
    const NAME: &str = "float_psnr";
    const OPTIONS: &[OptionSpec] = &[];
    const MODEL_INPUTS: &[&str] = &[Self::NAME];
    const KERNELS: &[&str] = &["float_psnr_squared_error"];

    /// The sum of squared errors.
    type Totals = u64;
    type Scratch = ();

    fn configure(_: &Options, geometry: &Geometry) -> Result<Self> {
        Ok(Self { geometry: *geometry })
    }

    fn scalar(&self, window: &HostWindow) -> u64 {
        let (reference, distorted) = window.planes(0);
        let pairs = reference.samples.iter().zip(&distorted.samples);
        pairs.map(|(&a, &b)| square(a.abs_diff(b))).sum()
    }

    fn simd(&self, window: &HostWindow, level: Level, (): &mut ()) -> u64 {
        let [_, squares] =
            simd::sums(level, window.planes(0), self.geometry.bit_depth, u16::abs_diff);
        squares
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<u64> {
        let (&reference, &distorted) = window.planes(0);
        Ok(device.run(c"float_psnr", &[reference, distorted], 1)?[0])
    }

    fn finish(&self, error: u64) -> Vec<f64> {
        let depth = self.geometry.bit_depth;
        let peak = f64::from(self.geometry.peak()) / f64::from(1 << (depth - 8));
        let noise = mean(error, 2, &self.geometry).max(1e-10);
        vec![(10.0 * libm::log10(peak * peak / noise)).min((6 * depth + 12).into())]
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        Scores::of_columns([Self::NAME], frames)
    }
}
