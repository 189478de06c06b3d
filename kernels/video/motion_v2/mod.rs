//! The VMAF fork's name for `motion`: the same twins, under keys of its own.

use anyhow::Result;
use ulpgate_formats::video::{ClipPair, Geometry};

use super::extractor::{Extractor, Needs, Scores};
use super::frame::{DeviceWindow, HostWindow};
use super::motion::Motion;
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::Device;

const KEYS: [&str; 3] = [
    "VMAF_integer_feature_motion_v2_sad_score",
    "VMAF_integer_feature_motion2_v2_score",
    "VMAF_integer_feature_motion3_v2_score",
];

pub struct MotionV2(Motion);

impl Extractor for MotionV2 {
    const NAME: &str = "motion_v2";
    const OPTIONS: &[OptionSpec] = Motion::OPTIONS;
    const MODEL_INPUTS: &[&str] = &KEYS;
    const KERNELS: &[&str] = Motion::KERNELS;

    type Totals = u64;
    type Scratch = <Motion as Extractor>::Scratch;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        Motion::configure(options, geometry).map(Self)
    }

    fn needs(&self) -> Needs {
        self.0.needs()
    }

    fn scalar(&self, window: &HostWindow) -> u64 {
        self.0.scalar(window)
    }

    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut Self::Scratch) -> u64 {
        self.0.simd(window, level, scratch)
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<u64> {
        self.0.sycl(window, device)
    }

    fn streamed(
        &self,
        clips: &ClipPair,
        frame: usize,
        level: Level,
        scratch: &mut Self::Scratch,
    ) -> Option<Result<u64>> {
        self.0.streamed(clips, frame, level, scratch)
    }

    fn finish(&self, total: u64) -> Vec<f64> {
        self.0.finish(total)
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        self.0.scores_named(KEYS, frames)
    }
}
