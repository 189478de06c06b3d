//! SpEED on the chroma planes: how far the local entropies of both sides' coarse detail differ.
//! See `research/extractors.md`.

mod eigenvalues;
mod mixture;
mod scalar;
mod simd;
mod similarity;
mod solver;
pub mod speed;

use anyhow::{Result, ensure};
use ulpgate_formats::video::Geometry;

use self::speed::{Details, Speed};
use super::extractor::{Extractor, Needs, Scores};
use super::float_vif::picture::Picture;
use super::frame::{DeviceWindow, HostWindow, Window};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::Device;

pub struct SpeedChroma {
    speed: Speed,
    ceiling: f64,
}

impl Extractor for SpeedChroma {
    const NAME: &str = "speed_chroma";
    const OPTIONS: &[OptionSpec] =
        &speed::options_with(OptionSpec::whole("speed_weight_var_mode", 0, 0, 6).in_key("wvm"));
    const MODEL_INPUTS: &[&str] = &["speed_chroma_u", "speed_chroma_v", "speed_chroma_uv"];
    const KERNELS: &[&str] = speed::KERNELS;

    /// Cb, then Cr.
    type Totals = Details;
    type Scratch = speed::Scratch;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        ensure!(geometry.plane_count() > 1, "a monochrome clip has no chroma to measure");
        let subsampling = <[u32; 2]>::from(geometry.chroma.shifts()).map(|shift| 1 << shift);
        let weighting = options.whole("speed_weight_var_mode");
        let speed = Speed::new(options, geometry, subsampling, weighting)?;
        Ok(Self { speed, ceiling: options.real("speed_max_val") })
    }

    fn needs(&self) -> Needs {
        Needs { luma: false, ..Needs::ALL_PLANES }
    }

    fn scalar(&self, window: &HostWindow) -> Self::Totals {
        self.speed.scalar(&pairs(window))
    }

    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut Self::Scratch) -> Self::Totals {
        self.speed.simd(&pairs(window), level, scratch)
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Self::Totals> {
        self.speed.sycl(&pairs(window), device)
    }

    fn finish(&self, details: Self::Totals) -> Vec<f64> {
        let planes = self.speed.comparisons(&details);
        let (u, v) = (&planes[0], &planes[1]);
        // A plane that could not be modelled, such as a flat one, leaves the score to the other.
        let both = match (u.modelled, v.modelled) {
            (true, false) => u.score,
            (false, true) => v.score,
            _ => (u.score + v.score) / 2.0,
        };
        [u.score, v.score, both].map(|score| f64::from(score).min(self.ceiling)).to_vec()
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        Scores::of_columns(Self::MODEL_INPUTS.iter().copied(), frames)
    }
}

fn pairs<P>(window: &Window<P>) -> [[Picture<'_, P>; 2]; 2] {
    [1, 2].map(|plane| Picture::of_sides(window, plane))
}
