//! PSNR-HVS-M: the error in the DCT of 8x8 blocks, less what each block's own contrast hides,
//! weighted by the eye's sensitivity.
//!
//! libvmaf adds all of a plane's terms to one `f32`. On large frames that rounding moves the
//! score, so every twin reproduces it.

mod dct;
mod scalar;
mod simd;
mod weights;

use std::array;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use libm::log10;
use ulpgate_formats::video::Geometry;

use self::weights::Weights;
use super::extractor::{Extractor, Needs, Scores, require_size};
use super::frame::{DevicePlane, DeviceWindow, HostWindow};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::{Address, Device, Table};

const SIDE: usize = 8;
const AREA: usize = SIDE * SIDE;
/// Blocks overlap by one sample.
const STRIDE: usize = SIDE - 1;
/// Bessel's corrections for a block and for a quarter of it, with libvmaf's rounding.
const UNBIAS: [f32; 2] = [1.0 / 63.0 * 64.0, 1.0 / 15.0 * 16.0];

pub struct PsnrHvs {
    geometry: Geometry,
    weights: Table<Weights>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    reference: DevicePlane,
    distorted: DevicePlane,
    weights: Address,
    blocks_across: u32,
    blocks_down: u32,
    stride: u32,
    rotations: [[i32; 3]; 5],
    unbias: [f32; 2],
}

impl Extractor for PsnrHvs {
    const NAME: &str = "psnr_hvs";
    const OPTIONS: &[OptionSpec] = &[];
    const MODEL_INPUTS: &[&str] = &["psnr_hvs_y", "psnr_hvs_cb", "psnr_hvs_cr", "psnr_hvs"];
    const KERNELS: &[&str] = &[
        "psnr_hvs_terms",
        "psnr_hvs_sum_runs",
        "psnr_hvs_guess_exponents",
        "psnr_hvs_measure_runs",
        "psnr_hvs_join_runs",
    ];

    /// Each plane's sum of squared, weighted errors.
    type Totals = [f32; 3];
    type Scratch = simd::Scratch;

    fn configure(_: &Options, geometry: &Geometry) -> Result<Self> {
        ensure!(geometry.plane_count() == 3, "a monochrome clip has no chroma to measure");
        ensure!(
            geometry.bit_depth <= 12,
            "{} bits are too many; the most is 12",
            geometry.bit_depth
        );
        let (across, down) = geometry.chroma.shifts();
        require_size(geometry, ((SIDE - 1) << across) + 1, ((SIDE - 1) << down) + 1)?;
        Ok(Self {
            geometry: *geometry,
            weights: Table::new((0..3).map(Weights::of_plane).collect()),
        })
    }

    fn needs(&self) -> Needs {
        Needs::ALL_PLANES
    }

    fn scalar(&self, window: &HostWindow) -> [f32; 3] {
        array::from_fn(|plane| scalar::error(window.planes(plane), &self.weights[plane]))
    }

    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut simd::Scratch) -> [f32; 3] {
        array::from_fn(|plane| {
            simd::error(level, window.planes(plane), &self.weights[plane], scratch)
        })
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<[f32; 3]> {
        let mut errors = [0.0; 3];
        for (plane, error) in errors.iter_mut().enumerate() {
            let (&reference, &distorted) = window.planes(plane);
            let args = DeviceArgs {
                reference,
                distorted,
                weights: self.weights.on(device)?.plus(plane * size_of::<Weights>()),
                blocks_across: blocks_in(reference.width as usize) as u32,
                blocks_down: blocks_in(reference.height as usize) as u32,
                stride: STRIDE as u32,
                rotations: dct::ROTATIONS,
                unbias: UNBIAS,
            };
            *error = device.run(c"psnr_hvs", &args, 1)?[0];
        }
        Ok(errors)
    }

    fn finish(&self, errors: [f32; 3]) -> Vec<f64> {
        let peak = f32::from(self.geometry.peak());
        let [y, cb, cr] = array::from_fn(|plane| {
            let (width, height) = self.geometry.plane_size(plane);
            let terms = blocks_in(width) * blocks_in(height) * AREA;
            f64::from(errors[plane] / terms as f32 / (peak * peak))
        });
        [y, cb, cr, 0.8 * y + 0.1 * (cb + cr)].map(|error| -10.0 * log10(error)).into()
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        Scores::of_columns(Self::MODEL_INPUTS.iter().copied(), frames)
    }
}

fn blocks_in(samples: usize) -> usize {
    (samples - SIDE) / STRIDE + 1
}

/// Which 4x4 quarter a block's sample is in. They are numbered down, then across.
#[inline(always)]
fn quarter_of(index: usize) -> usize {
    index / SIDE / 4 + index % SIDE / 4 * 2
}

/// How much error a block hides: its weighted energy, discounted as far as its variance lies
/// between its quarters, which marks an edge. `whole` and `quarters` are sums of squared deviations.
#[inline(always)]
fn masking(energy: f32, whole: f32, quarters: [f32; 4]) -> f32 {
    let [a, b, c, d] = quarters;
    let within = a * UNBIAS[1] + b * UNBIAS[1] + c * UNBIAS[1] + d * UNBIAS[1];
    let texture = if whole > 0.0 { within / (whole * UNBIAS[0]) } else { 0.0 };
    (energy * texture).sqrt() / 32.0
}

/// One coefficient's part in the plane's error. Nothing hides an error in the block's mean.
#[inline(always)]
fn term(index: usize, difference: i32, masking: f32, weights: &Weights) -> f32 {
    let hidden = if index == 0 { 0.0 } else { masking / weights.masking[index] };
    let excess = difference.abs() as f32 - hidden;
    let weighted = if excess > 0.0 { excess } else { 0.0 } * weights.sensitivity[index];
    weighted * weighted
}
