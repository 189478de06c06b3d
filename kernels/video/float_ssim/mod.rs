//! Structural similarity in floats, of frames that are first shrunk to about 256 lines.
//!
//! `float_ms_ssim` is built from the same stages.

pub mod scalar;
pub mod shrink;
pub mod simd;
mod sum;
pub mod window;

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use libm::log10;
use ulpgate_formats::video::Geometry;

use self::shrink::{DeviceShrink, Shrink};
use self::window::{DEVICE_CONSTANTS, DeviceConstants, Losses, SPAN};
use super::extractor::{Extractor, Scores, require_size};
use super::frame::{DevicePlane, DeviceWindow, HostWindow, Plane};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::Device;

pub const ENABLE_LCS: OptionSpec = OptionSpec::flag("enable_lcs", false);
pub const ENABLE_DB: OptionSpec = OptionSpec::flag("enable_db", false);
pub const CLIP_DB: OptionSpec = OptionSpec::flag("clip_db", false);

/// What `float_ssim` and `float_ms_ssim` both take from their options and the geometry.
pub struct Settings {
    pub size: (usize, usize),
    /// What brings a sample to the range of 8 bits.
    pub unit: f32,
    pub with_components: bool,
    /// The highest score, if scores are in decibels.
    decibel_ceiling: Option<f64>,
}

/// Mirrors `Args` in `sycl.cpp`: the scales from `first_scale` to `last_scale` are measured.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    reference: DevicePlane,
    distorted: DevicePlane,
    shrink: DeviceShrink,
    window: DeviceConstants,
    unit: f32,
    first_scale: u32,
    last_scale: u32,
}

impl Settings {
    pub fn new(options: &Options, geometry: &Geometry) -> Self {
        let least_error = 0.5 / geometry.plane_samples(0) as f64;
        let peak = f64::from(geometry.peak());
        let clipped = (10.0 * log10(peak * peak / least_error)).ceil();
        let ceiling = if options.flag("clip_db") { clipped } else { f64::INFINITY };
        Self {
            size: (geometry.width, geometry.height),
            unit: 1.0 / (1 << (geometry.bit_depth - 8)) as f32,
            with_components: options.flag("enable_lcs"),
            decibel_ceiling: options.flag("enable_db").then_some(ceiling),
        }
    }

    pub fn score(&self, similarity: f64) -> f64 {
        let decibels = |ceiling| (-10.0 * log10(1.0 - similarity)).min(ceiling);
        self.decibel_ceiling.map_or(similarity, decibels)
    }

    /// The losses at each of `scales`, where a scale counts how often the frame was shrunk.
    pub fn losses_on_device(
        &self,
        window: &DeviceWindow,
        device: &Device,
        shrink: &Shrink,
        scales: RangeInclusive<u32>,
    ) -> Result<Vec<Losses>> {
        let (&reference, &distorted) = window.planes(0);
        let args = DeviceArgs {
            reference,
            distorted,
            shrink: shrink.on(device)?,
            window: DEVICE_CONSTANTS,
            unit: self.unit,
            first_scale: *scales.start(),
            last_scale: *scales.end(),
        };
        device.run(c"float_ssim", &args, scales.count())
    }
}

pub struct FloatSsim {
    settings: Settings,
    shrink: Shrink,
}

#[derive(Default)]
pub struct Scratch {
    planes: [Plane<f32>; 2],
    floats: Plane<f32>,
    shrinker: simd::Shrinker,
    windows: simd::Windows,
}

impl Extractor for FloatSsim {
    const NAME: &str = "float_ssim";
    const OPTIONS: &[OptionSpec] =
        &[ENABLE_LCS, ENABLE_DB, CLIP_DB, OptionSpec::whole("scale", 0, 0, 10)];
    const MODEL_INPUTS: &[&str] = &["float_ssim"];
    const KERNELS: &[&str] =
        &["float_ssim_convert", "float_ssim_shrink", "float_ssim_rows", "float_ssim_losses"];

    type Totals = Losses;
    type Scratch = Scratch;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        require_size(geometry, SPAN, SPAN)?;
        let step = match options.whole("scale") {
            0 => ((geometry.width.min(geometry.height) + 128) / 256).max(1),
            scale => scale as usize,
        };
        let ssim =
            Self { settings: Settings::new(options, geometry), shrink: Shrink::by_blocks(step) };
        let (width, height) = ssim.measured_size();
        ensure!(
            width.min(height) >= SPAN,
            "a frame of {}x{} is too small; scale={step} leaves {width}x{height}, and the least is \
             {SPAN}x{SPAN}",
            geometry.width,
            geometry.height
        );
        Ok(ssim)
    }

    fn scalar(&self, window: &HostWindow) -> Losses {
        scalar::losses(&<[_; 2]>::from(window.planes(0)).map(|plane| {
            let floats = scalar::to_floats(plane, self.settings.unit);
            if self.shrinks() { scalar::shrink(&floats, &self.shrink) } else { floats }
        }))
    }

    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut Scratch) -> Losses {
        let Scratch { planes, floats, shrinker, windows } = scratch;
        let unit = self.settings.unit;
        for (plane, out) in <[_; 2]>::from(window.planes(0)).into_iter().zip(&mut *planes) {
            if !self.shrinks() {
                simd::to_floats(level, plane, unit, out);
            } else if self.shrink.step.is_power_of_two() {
                shrinker.average_blocks(level, plane, unit, &self.shrink, out);
            } else {
                simd::to_floats(level, plane, unit, floats);
                shrinker.shrink(level, floats, &self.shrink, out);
            }
        }
        windows.losses(level, planes)
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Losses> {
        let scale = u32::from(self.shrinks());
        Ok(self.settings.losses_on_device(window, device, &self.shrink, scale..=scale)?[0])
    }

    fn finish(&self, losses: Losses) -> Vec<f64> {
        let [ssim, luminance, contrast, structure] = window::means(losses, self.measured_size());
        vec![self.settings.score(ssim), luminance, contrast, structure]
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        let names = ["float_ssim", "float_ssim_l", "float_ssim_c", "float_ssim_s"];
        let count = if self.settings.with_components { names.len() } else { 1 };
        Scores::of_columns(names.into_iter().take(count), frames)
    }
}

impl FloatSsim {
    fn shrinks(&self) -> bool {
        self.shrink.step > 1
    }

    fn measured_size(&self) -> (usize, usize) {
        if self.shrinks() { self.shrink.size_after(self.settings.size) } else { self.settings.size }
    }
}
