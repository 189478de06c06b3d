//! Structural similarity from integer moments, as in Xiph's Daala tools and libvmaf's fork.

pub mod loss;
mod scalar;
mod simd;
mod window;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::Geometry;

use self::window::{FULL_WEIGHT, LOSS_LIMIT, Stabilisers, TAPS, weight_inside};
use super::extractor::{Extractor, Scores};
use super::frame::{DevicePlane, DeviceWindow, HostWindow};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::Device;

pub struct Ssim {
    depth: u32,
    stabilisers: Stabilisers,
    /// How many whole windows the frame's windows weigh.
    windows: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    reference: DevicePlane,
    distorted: DevicePlane,
    stabilisers: Stabilisers,
    taps: [u32; 9],
    full_weight: f32,
    loss_limit: f32,
    fraction_bits: u32,
}

impl Extractor for Ssim {
    const NAME: &str = "ssim";
    const OPTIONS: &[OptionSpec] = &[OptionSpec::flag("true_peak", false)];
    const MODEL_INPUTS: &[&str] = &["ssim"];
    const KERNELS: &[&str] = &["ssim_row_moments", "ssim_loss"];

    /// The sum of the windows' weighted losses, in [`loss::units`].
    type Totals = i128;
    type Scratch = simd::Scratch;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        let square = u32::from(geometry.peak()).pow(2);
        // The fork squares the peak in an `int`, which at 16 bits gives -131071. Its scores are
        // the definition, so that is the default.
        let square: f64 =
            if options.flag("true_peak") { square.into() } else { square.cast_signed().into() };
        let line = |size| f64::from((0..size).map(|at| weight_inside(at, size)).sum::<u32>());
        Ok(Self {
            depth: geometry.bit_depth,
            stabilisers: Stabilisers::new(square),
            windows: line(geometry.width) * line(geometry.height) / f64::from(FULL_WEIGHT),
        })
    }

    fn scalar(&self, window: &HostWindow) -> i128 {
        scalar::total_loss(window.planes(0), &self.stabilisers)
    }

    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut simd::Scratch) -> i128 {
        scratch.total_loss(level, window.planes(0), self.depth, &self.stabilisers)
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<i128> {
        let (&reference, &distorted) = window.planes(0);
        let args = DeviceArgs {
            reference,
            distorted,
            stabilisers: self.stabilisers,
            taps: TAPS.map(u32::from),
            full_weight: FULL_WEIGHT,
            loss_limit: LOSS_LIMIT,
            fraction_bits: loss::FRACTION_BITS,
        };
        let parts: Vec<i64> = device.run(c"ssim", &args, 2)?;
        Ok((i128::from(parts[0]) << loss::FRACTION_BITS) + i128::from(parts[1]))
    }

    fn finish(&self, total: i128) -> Vec<f64> {
        vec![loss::mean_similarity(total as f64, self.windows)]
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        Scores::of_columns(["ssim"], frames)
    }
}
