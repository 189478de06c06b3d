//! Multi-scale structural similarity (Wang, Simoncelli and Bovik), from `float_ssim`'s stages.

use std::array;

use anyhow::Result;
use libm::pow;
use ulpgate_formats::video::Geometry;

use super::extractor::{Extractor, Scores, require_size};
use super::float_ssim::shrink::Shrink;
use super::float_ssim::window::{self, Losses, SPAN};
use super::float_ssim::{CLIP_DB, ENABLE_DB, ENABLE_LCS, FloatSsim, Settings, scalar, simd};
use super::frame::{DeviceWindow, HostWindow, Plane, mirror};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::{Device, Table};

const SCALES: usize = 5;
/// Each scale's exponent of contrast and of structure, and the last one's of luminance too.
const EXPONENTS: [f32; SCALES] = [0.0448, 0.2856, 0.3001, 0.2363, 0.1333];

/// The top left of the 9 x 9 low-pass filter, up to its centre. libvmaf rounds each tap to six
/// decimals, so the filter is not separable.
const LOW_PASS_CORNER: [[f32; 5]; 5] = [
    [0.000714, -0.000450, -0.002090, 0.007132, 0.016114],
    [-0.000450, 0.000283, 0.001316, -0.004490, -0.010146],
    [-0.002090, 0.001316, 0.006115, -0.020867, -0.047149],
    [0.007132, -0.004490, -0.020867, 0.071207, 0.160885],
    [0.016114, -0.010146, -0.047149, 0.160885, 0.363505],
];

pub struct FloatMsSsim {
    settings: Settings,
    halve: Shrink,
}

#[derive(Default)]
pub struct Scratch {
    pyramid: [[Plane<f32>; 2]; SCALES],
    shrinker: simd::Shrinker,
    windows: simd::Windows,
}

impl Extractor for FloatMsSsim {
    const NAME: &str = "float_ms_ssim";
    const OPTIONS: &[OptionSpec] = &[ENABLE_LCS, ENABLE_DB, CLIP_DB];
    const MODEL_INPUTS: &[&str] = &["float_ms_ssim"];
    const KERNELS: &[&str] = FloatSsim::KERNELS;

    /// Each scale's losses.
    type Totals = Vec<Losses>;
    type Scratch = Scratch;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        let least = SPAN << (SCALES - 1);
        require_size(geometry, least, least)?;
        let folded: [usize; 9] = array::from_fn(|tap| mirror(tap as isize, LOW_PASS_CORNER.len()));
        let taps = folded.map(|down| folded.map(|across| LOW_PASS_CORNER[down][across]));
        let halve = Shrink { step: 2, side: folded.len(), taps: Table::new(taps.concat()) };
        Ok(Self { settings: Settings::new(options, geometry), halve })
    }

    fn scalar(&self, window: &HostWindow) -> Vec<Losses> {
        let planes = <[_; 2]>::from(window.planes(0));
        let mut planes = planes.map(|plane| scalar::to_floats(plane, self.settings.unit));
        let mut losses = vec![scalar::losses(&planes)];
        for _ in 1..SCALES {
            planes = planes.map(|plane| scalar::shrink(&plane, &self.halve));
            losses.push(scalar::losses(&planes));
        }
        losses
    }

    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut Scratch) -> Vec<Losses> {
        let Scratch { pyramid, shrinker, windows } = scratch;
        for (side, samples) in <[_; 2]>::from(window.planes(0)).into_iter().enumerate() {
            simd::to_floats(level, samples, self.settings.unit, &mut pyramid[0][side]);
            for scale in 1..SCALES {
                let (larger, smaller) = pyramid.split_at_mut(scale);
                shrinker.shrink(
                    level,
                    &larger[scale - 1][side],
                    &self.halve,
                    &mut smaller[0][side],
                );
            }
        }
        pyramid.iter().map(|planes| windows.losses(level, planes)).collect()
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Vec<Losses>> {
        self.settings.losses_on_device(window, device, &self.halve, 0..=SCALES as u32 - 1)
    }

    /// The score, then every scale's luminance, then their contrast, then their structure.
    fn finish(&self, losses: Vec<Losses>) -> Vec<f64> {
        let (mut size, mut product) = (self.settings.size, 1.0);
        let mut components = [[0.0; SCALES]; 3];
        for (scale, losses) in losses.into_iter().enumerate() {
            let [_, luminance, contrast, structure] = window::means(losses, size);
            let power = |mean| pow(mean, EXPONENTS[scale].into());
            let of_luminance = if scale == SCALES - 1 { power(luminance) } else { 1.0 };
            product *= of_luminance * power(contrast) * power(structure);
            for (column, mean) in components.iter_mut().zip([luminance, contrast, structure]) {
                column[scale] = mean;
            }
            size = self.halve.size_after(size);
        }
        [&[self.settings.score(product)], components.as_flattened()].concat()
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        let mut names = vec![Self::NAME.to_owned()];
        if self.settings.with_components {
            for component in ['l', 'c', 's'] {
                names.extend((0..SCALES).map(|n| format!("{}_{component}_scale{n}", Self::NAME)));
            }
        }
        Scores::of_columns(names, frames)
    }
}
