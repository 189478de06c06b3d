//! The mean and the mean square of each side's luma.

pub mod scalar;
pub mod simd;

use anyhow::Result;
use ulpgate_formats::video::Geometry;

use super::extractor::{Extractor, Scores};
use super::frame::{DeviceWindow, HostWindow};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::Device;

pub struct FloatMoment {
    geometry: Geometry,
}

/// The mean of a luma plane's values, raised to `power`, in steps of 8 bits.
pub fn mean(sum: u64, power: u32, geometry: &Geometry) -> f64 {
    let steps = 1 << (power * (geometry.bit_depth - 8));
    sum as f64 / f64::from(steps) / geometry.plane_samples(0) as f64
}

impl Extractor for FloatMoment {
    const NAME: &str = "float_moment";
    const OPTIONS: &[OptionSpec] = &[];
    const MODEL_INPUTS: &[&str] = &[
        "float_moment_ref1st",
        "float_moment_dis1st",
        "float_moment_ref2nd",
        "float_moment_dis2nd",
    ];
    const KERNELS: &[&str] = &["float_moment_sums"];

    /// Each side's sum and sum of squares.
    type Totals = [[u64; 2]; 2];
    type Scratch = ();

    fn configure(_: &Options, geometry: &Geometry) -> Result<Self> {
        Ok(Self { geometry: *geometry })
    }

    fn scalar(&self, window: &HostWindow) -> Self::Totals {
        let (reference, distorted) = window.planes(0);
        [reference, distorted].map(scalar::sums)
    }

    fn simd(&self, window: &HostWindow, level: Level, (): &mut ()) -> Self::Totals {
        let (reference, distorted) = window.planes(0);
        let depth = self.geometry.bit_depth;
        [reference, distorted].map(|side| simd::sums(level, (side, side), depth, |value, _| value))
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Self::Totals> {
        let (&reference, &distorted) = window.planes(0);
        Ok(device.run(c"float_moment", &[reference, distorted], 1)?[0])
    }

    fn finish(&self, sides: Self::Totals) -> Vec<f64> {
        let moments =
            |power| sides.map(|sums| mean(sums[power as usize - 1], power, &self.geometry));
        [moments(1), moments(2)].concat()
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        Scores::of_columns(Self::MODEL_INPUTS.iter().copied(), frames)
    }
}
