//! Peak signal-to-noise ratio of each plane.

mod scalar;
mod simd;

use anyhow::Result;
use libm::log10;
use ulpgate_formats::video::{ClipPair, Geometry};

use super::extractor::{Extractor, Needs, Scores};
use super::frame::{DeviceWindow, HostWindow};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::Device;

const PLANE_NAMES: [&str; 3] = ["y", "cb", "cr"];

pub struct Psnr {
    geometry: Geometry,
    planes: usize,
    peak_squared: f64,
    least_squared_error: f64,
    with_mse: bool,
    with_clip_total: bool,
}

impl Extractor for Psnr {
    const NAME: &str = "psnr";
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::flag("enable_chroma", true),
        OptionSpec::flag("enable_mse", false),
        OptionSpec::flag("enable_apsnr", false),
        OptionSpec::flag("reduced_hbd_peak", false),
        OptionSpec::real("min_sse", 0.0, 0.0, f64::MAX),
    ];
    const MODEL_INPUTS: &[&str] = &["psnr_y", "psnr_cb", "psnr_cr"];
    const KERNELS: &[&str] = &["psnr_squared_error"];

    /// Each plane's sum of squared errors.
    type Totals = Vec<u64>;
    type Scratch = ();

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        let reduced_peak = 255 << (geometry.bit_depth - 8);
        let peak = if options.flag("reduced_hbd_peak") { reduced_peak } else { geometry.peak() };
        Ok(Self {
            geometry: *geometry,
            planes: if options.flag("enable_chroma") { geometry.plane_count() } else { 1 },
            peak_squared: f64::from(peak) * f64::from(peak),
            least_squared_error: options.real("min_sse"),
            with_mse: options.flag("enable_mse"),
            with_clip_total: options.flag("enable_apsnr"),
        })
    }

    fn needs(&self) -> Needs {
        Needs { chroma: self.planes > 1, ..Needs::LUMA }
    }

    fn scalar(&self, window: &HostWindow) -> Vec<u64> {
        let planes = (0..self.planes).map(|plane| window.planes(plane));
        planes.map(|(reference, distorted)| scalar::squared_error(reference, distorted)).collect()
    }

    fn simd(&self, window: &HostWindow, level: Level, (): &mut ()) -> Vec<u64> {
        let planes = (0..self.planes).map(|plane| window.planes(plane));
        planes.map(|pair| simd::squared_error(level, pair, self.geometry.bit_depth)).collect()
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Vec<u64>> {
        let planes = (0..self.planes).map(|plane| window.planes(plane));
        planes
            .map(|(&reference, &distorted)| Ok(device.run(c"psnr", &[reference, distorted], 1)?[0]))
            .collect()
    }

    fn streamed(
        &self,
        clips: &ClipPair,
        frame: usize,
        level: Level,
        (): &mut (),
    ) -> Option<Result<Vec<u64>>> {
        Some(
            (0..self.planes)
                .map(|plane| simd::streamed_error(level, clips, frame, plane))
                .collect(),
        )
    }

    fn finish(&self, errors: Vec<u64>) -> Vec<f64> {
        errors.into_iter().map(|error| error as f64).collect()
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        let mut scores = Scores::default();
        for (plane, name) in PLANE_NAMES.iter().enumerate().take(self.planes) {
            let samples = self.geometry.plane_samples(plane) as f64;
            let errors = || frames.iter().map(|frame| frame[plane]);
            let mse: Vec<f64> = errors().map(|error| error / samples).collect();
            let psnr = |mse: &f64| self.decibels(mse.max(1e-16)).min(self.ceiling(samples));
            scores.per_frame.push((format!("psnr_{name}"), mse.iter().map(psnr).collect()));
            if self.with_mse {
                scores.per_frame.push((format!("mse_{name}"), mse));
            }
            if self.with_clip_total {
                let total = self.of_clip(errors().sum(), samples * frames.len() as f64);
                scores.aggregates.push((format!("apsnr_{name}"), total));
            }
        }
        scores
    }
}

impl Psnr {
    fn decibels(&self, mse: f64) -> f64 {
        10.0 * log10(self.peak_squared / mse)
    }

    /// What identical planes score.
    fn ceiling(&self, samples: f64) -> f64 {
        if self.least_squared_error == 0.0 {
            f64::from(6 * self.geometry.bit_depth + 12)
        } else {
            self.decibels(self.least_squared_error / samples).ceil()
        }
    }

    fn of_clip(&self, error: f64, samples: f64) -> f64 {
        let psnr = 10.0 * (log10(self.peak_squared) + log10(samples) - log10(error));
        psnr.min(self.decibels(0.5 / samples).ceil())
    }
}
