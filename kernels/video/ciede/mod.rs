//! The mean CIEDE2000 colour difference, in decibels.

mod difference;
mod lab;
mod scalar;
mod series;
mod simd;
mod siting;
mod wide;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use libm::log10;
use ulpgate_formats::video::Geometry;

use self::difference::{FORMULA, Formula};
use self::lab::Conversion;
use self::series::{SERIES, Series};
use self::siting::Siting;
use super::extractor::{Extractor, Needs, Scores};
use super::frame::{DevicePlane, DeviceWindow, HostWindow};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::Device;

/// Differences are added as whole numbers of these parts of 1, so that their order is free.
const PARTS: f32 = (1_u64 << 36) as f32;

pub struct Ciede {
    pixels: usize,
    siting: Siting,
    conversion: Conversion,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    sides: [[DevicePlane; 3]; 2],
    siting: Siting,
    conversion: Conversion,
    series: Series,
    formula: Formula,
    parts: f32,
    padding: u32,
}

impl Extractor for Ciede {
    const NAME: &str = "ciede";
    const OPTIONS: &[OptionSpec] = &[];
    const MODEL_INPUTS: &[&str] = &["ciede2000"];
    const KERNELS: &[&str] = &["ciede_differences"];

    /// The sum of all pixels' differences, in [`PARTS`].
    type Totals = u128;
    type Scratch = simd::Rows;

    fn configure(_: &Options, geometry: &Geometry) -> Result<Self> {
        ensure!(geometry.plane_count() == 3, "a monochrome clip has no chroma to measure");
        Ok(Self {
            pixels: geometry.plane_samples(0),
            siting: Siting::new(geometry),
            conversion: Conversion::new(geometry.bit_depth),
        })
    }

    fn needs(&self) -> Needs {
        Needs::ALL_PLANES
    }

    fn scalar(&self, window: &HostWindow) -> u128 {
        scalar::total_difference(self, window.current())
    }

    fn simd(&self, window: &HostWindow, level: Level, rows: &mut simd::Rows) -> u128 {
        simd::total_difference(level, self, window.current(), rows)
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<u128> {
        let args = DeviceArgs {
            sides: [window.current().reference, window.current().distorted],
            siting: self.siting,
            conversion: self.conversion,
            series: SERIES,
            formula: FORMULA,
            parts: PARTS,
            padding: 0,
        };
        let [high, low]: [u64; 2] = device.run(c"ciede", &args, 1)?[0];
        Ok((u128::from(high) << 32) + u128::from(low))
    }

    fn finish(&self, total: u128) -> Vec<f64> {
        vec![45.0 - 20.0 * log10(total as f64 / f64::from(PARTS) / self.pixels as f64)]
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        Scores::of_columns(["ciede2000"], frames)
    }
}

#[inline(always)]
fn in_parts(difference: f32) -> u64 {
    (difference * PARTS) as i64 as u64
}
