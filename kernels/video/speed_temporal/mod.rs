//! SpEED on the luma differences between frames. Its twins are those of `speed_chroma`.

use anyhow::Result;
use ulpgate_formats::video::Geometry;

use super::extractor::{Extractor, Needs, Scores};
use super::float_vif::picture::Picture;
use super::frame::{DeviceWindow, HostWindow, Window};
use super::options::{OptionSpec, Options};
use super::speed_chroma::speed::{self, Details, Speed};
use crate::backend::Level;
use crate::device::Device;

pub struct SpeedTemporal {
    speed: Speed,
    /// Whether the distorted side, too, is taken against the current reference frame.
    against_reference: bool,
}

impl Extractor for SpeedTemporal {
    const NAME: &str = "speed_temporal";
    const OPTIONS: &[OptionSpec] =
        &speed::options_with(OptionSpec::flag("speed_use_ref_diff", false).in_key("urd"));
    const MODEL_INPUTS: &[&str] = &["speed_temporal"];
    const KERNELS: &[&str] = speed::KERNELS;

    /// None for the first frame.
    type Totals = Option<Details>;
    type Scratch = speed::Scratch;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        let speed = Speed::new(options, geometry, [1, 1], 0)?;
        Ok(Self { speed, against_reference: options.flag("speed_use_ref_diff") })
    }

    fn needs(&self) -> Needs {
        Needs { history: 1, ..Needs::LUMA }
    }

    fn scalar(&self, window: &HostWindow) -> Self::Totals {
        Some(self.speed.scalar(&[self.differences(window)?]))
    }

    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut Self::Scratch) -> Self::Totals {
        Some(self.speed.simd(&[self.differences(window)?], level, scratch))
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Self::Totals> {
        self.differences(window).map(|pair| self.speed.sycl(&[pair], device)).transpose()
    }

    /// As in libvmaf, `speed_max_val` changes the key here and not the score.
    fn finish(&self, details: Self::Totals) -> Vec<f64> {
        vec![details.map_or(0.0, |details| self.speed.comparisons(&details)[0].score.into())]
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        Scores::of_columns(["speed_temporal"], frames)
    }
}

impl SpeedTemporal {
    fn differences<'a, P>(&self, window: &'a Window<P>) -> Option<[Picture<'a, P>; 2]> {
        let earlier = window.earlier(1)?;
        let (reference, distorted) = window.planes(0);
        let distorted = if self.against_reference { reference } else { distorted };
        Some([
            Picture { plane: &earlier.reference[0], less: Some(reference) },
            Picture { plane: &earlier.distorted[0], less: Some(distorted) },
        ])
    }
}
