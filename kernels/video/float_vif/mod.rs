//! Visual information fidelity in floating point. See `research/extractors.md`.

pub mod gaussian;
mod information;
pub mod picture;
pub mod prescale;
mod scalar;
mod simd;

use std::array;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::Geometry;

use self::gaussian::{DeviceGaussian, Gaussian, KernelScale};
use self::information::Channel;
use self::picture::{DevicePicture, Picture, Sampler};
use super::extractor::{Extractor, Scores};
use super::frame::{DeviceWindow, HostWindow};
use super::options::{OptionSpec, Options};
use super::vif::{GAIN_LIMIT, Report, SCALES, SKIP_SCALE0};
use crate::backend::Level;
use crate::device::Device;

pub struct FloatVif {
    sampler: Sampler,
    /// Each scale's filter also makes that scale from the one before.
    filters: [Gaussian; SCALES],
    channel: Channel,
    least_scores: [f64; SCALES],
    report: Report,
}

/// The information kept and offered in each row of one scale.
type RowSums = Vec<[f32; 2]>;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    pictures: [DevicePicture; 2],
    filters: [DeviceGaussian; SCALES],
    channel: Channel,
    first_scale: u32,
}

impl Extractor for FloatVif {
    const NAME: &str = "float_vif";
    const OPTIONS: &[OptionSpec] = &[
        GAIN_LIMIT,
        SKIP_SCALE0,
        KernelScale::option("vif_kernelscale"),
        OptionSpec::real("vif_prescale", 1.0, 0.1, 4.0).in_key("ps"),
        OptionSpec::choice("vif_prescale_method", prescale::METHODS).in_key("pm"),
        OptionSpec::real("vif_scale1_min_val", 0.0, 0.0, 1.0).in_key("s1miv"),
        OptionSpec::real("vif_scale2_min_val", 0.0, 0.0, 1.0).in_key("s2miv"),
        OptionSpec::real("vif_scale3_min_val", 0.0, 0.0, 1.0).in_key("s3miv"),
        // With no noise at all, the reference would offer infinite information.
        OptionSpec::real("vif_sigma_nsq", 2.0, 1e-9, 5.0).in_key("snsq"),
        OptionSpec::flag("debug", false),
    ];
    const MODEL_INPUTS: &[&str] = &["vif_scale0", "vif_scale1", "vif_scale2", "vif_scale3"];
    const KERNELS: &[&str] = &[
        "float_vif_sample",
        "float_vif_halve",
        "float_vif_columns",
        "float_vif_information",
        "float_vif_row_sums",
    ];

    type Totals = [RowSums; SCALES];
    type Scratch = simd::Scratch;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        let stretch = KernelScale::new(options, "vif_kernelscale")?;
        let filters: [_; SCALES] = array::from_fn(|scale| stretch.gaussian(scale, 1.0));
        let least =
            (0..SCALES).map(|scale| (filters[scale].radius() + 1) << scale).fold(0, usize::max);
        let prescale = (options.real("vif_prescale"), Some(options.choice("vif_prescale_method")));
        Ok(Self {
            sampler: Sampler::new(geometry, [1, 1], prescale, least)?,
            filters,
            channel: Channel::new(
                options.real("vif_sigma_nsq"),
                options.real("vif_enhn_gain_limit"),
            ),
            least_scores: array::from_fn(|scale| match scale {
                0 => f64::NEG_INFINITY,
                _ => options.real(&format!("vif_scale{scale}_min_val")),
            }),
            report: Report::new(options),
        })
    }

    fn scalar(&self, window: &HostWindow) -> Self::Totals {
        scalar::sum_scales(self, &Picture::of_sides(window, 0))
    }

    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut Self::Scratch) -> Self::Totals {
        simd::sum_scales(self, level, &Picture::of_sides(window, 0), scratch)
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Self::Totals> {
        let mut args = DeviceArgs {
            channel: self.channel,
            first_scale: self.report.first_scale as u32,
            ..Zeroable::zeroed()
        };
        for (on_device, picture) in args.pictures.iter_mut().zip(&Picture::of_sides(window, 0)) {
            *on_device = self.sampler.on(device, picture)?;
        }
        for (on_device, filter) in args.filters.iter_mut().zip(&self.filters) {
            *on_device = filter.on(device)?;
        }
        let heights = array::from_fn(|scale| self.sampler.height >> scale);
        let mut rows = device.run(c"float_vif", &args, heights.iter().sum())?.into_iter();
        Ok(heights.map(|height| rows.by_ref().take(height).collect()))
    }

    fn finish(&self, scales: Self::Totals) -> Vec<f64> {
        let fractions =
            scales.map(|rows| [0, 1].map(|part| rows.iter().map(|row| row[part]).sum()));
        let scores = array::from_fn(|scale| {
            let [kept, offered]: [f32; 2] = fractions[scale];
            (f64::from(kept) / f64::from(offered)).max(self.least_scores[scale])
        });
        self.report.numbers(scores, fractions)
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        self.report.scores("vif", frames)
    }
}
