//! SSIMULACRA 2 (Sneyers): structure and edge errors in XYB at six scales, as libvmaf's fork
//! computes it.

mod blur;
mod colour;
mod errors;
mod scalar;
mod score;
mod simd;
mod tiles;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::{array, iter};

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::{Chroma, Geometry};

use self::colour::{Colour, Curve};
use self::errors::Errors;
use self::score::{SCALES, ScaleSums, weighs_structure};
use super::extractor::{Extractor, Needs, Scores, require_size};
use super::frame::{DevicePlane, DeviceWindow, HostWindow};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::{Address, Device, Table};

/// A scale with a shorter side is left out.
const LEAST_SIDE: usize = 8;

pub struct Ssimulacra2 {
    colour: Colour,
    curve: Table<[f32; 2]>,
    chroma_shifts: (u32, u32),
    /// The width and height at each scale that is measured.
    sizes: Vec<(usize, usize)>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    sides: [[DevicePlane; 3]; 2],
    curve: Address,
    colour: Colour,
    chroma_shifts: [u16; 2],
    gains: [f32; 3],
    feedback: [f32; 2],
    lag: u32,
    echo: u32,
    run: u32,
    stabiliser: f32,
    scales: u32,
    weighs_structure: [[u32; 3]; SCALES],
}

impl Extractor for Ssimulacra2 {
    const NAME: &str = "ssimulacra2";
    const OPTIONS: &[OptionSpec] = &[OptionSpec::whole("yuv_matrix", 0, 0, 3)];
    const MODEL_INPUTS: &[&str] = &["ssimulacra2"];
    const KERNELS: &[&str] = &[
        "ssimulacra2_linear",
        "ssimulacra2_halve",
        "ssimulacra2_xyb",
        "ssimulacra2_blur_rows",
        "ssimulacra2_blur_columns",
        "ssimulacra2_errors",
        "ssimulacra2_sum_runs",
    ];

    type Totals = Vec<ScaleSums>;
    type Scratch = simd::Scratch;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        ensure!(geometry.chroma != Chroma::Mono, "it needs chroma, and the clips have none");
        require_size(geometry, LEAST_SIDE, LEAST_SIDE)?;
        let halve =
            |&(width, height): &(usize, usize)| Some((width.div_ceil(2), height.div_ceil(2)));
        let sizes = iter::successors(Some((geometry.width, geometry.height)), halve).take(SCALES);
        Ok(Self {
            colour: Colour::new(options.whole("yuv_matrix"), geometry.peak()),
            curve: Table::new(colour::srgb_curve()),
            chroma_shifts: geometry.chroma.shifts(),
            sizes: sizes.filter(|&(width, height)| width.min(height) >= LEAST_SIDE).collect(),
        })
    }

    fn needs(&self) -> Needs {
        Needs::ALL_PLANES
    }

    fn scalar(&self, window: &HostWindow) -> Vec<ScaleSums> {
        scalar::measure(self, window.current())
    }

    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut simd::Scratch) -> Self::Totals {
        scratch.measure(level, self, window.current())
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Vec<ScaleSums>> {
        let args = DeviceArgs {
            sides: [window.current().reference, window.current().distorted],
            curve: self.curve.on(device)?,
            colour: self.colour,
            chroma_shifts: [self.chroma_shifts.0 as u16, self.chroma_shifts.1 as u16],
            gains: blur::GAINS,
            feedback: blur::FEEDBACK,
            lag: blur::LAG as u32,
            echo: blur::ECHO as u32,
            run: errors::RUN as u32,
            stabiliser: errors::STABILISER,
            scales: self.sizes.len() as u32,
            weighs_structure: array::from_fn(|scale| {
                array::from_fn(|channel| weighs_structure(scale, channel).into())
            }),
        };
        let count = self.sizes.iter().map(|(width, _)| 3 * width).sum();
        let mut columns = device.run::<Errors>(c"ssimulacra2", &args, count)?.into_iter();
        let of_scale = |&(width, _): &(usize, usize)| {
            array::from_fn(|_| errors::sum_columns(columns.by_ref().take(width)))
        };
        Ok(self.sizes.iter().map(of_scale).collect())
    }

    fn finish(&self, scales: Vec<ScaleSums>) -> Vec<f64> {
        vec![score::score(&scales, &self.sizes)]
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        Scores::of_columns(["ssimulacra2"], frames)
    }
}

impl Ssimulacra2 {
    fn curve(&self) -> &Curve {
        self.curve.first_chunk().expect("the table was made as a curve")
    }
}
