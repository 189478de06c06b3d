//! How much the reference moves: the mean of the blurred difference between its frames.

mod paired;
mod scalar;
mod simd;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::{ClipPair, Geometry};

use super::extractor::{Extractor, Needs, Scores, require_size};
use super::frame::{DevicePlane, DeviceWindow, HostWindow, Window};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::Device;

/// A Gaussian that sums to 65536.
const TAPS: [i32; 5] = [3571, 16004, 26386, 16004, 3571];

pub struct Motion {
    geometry: Geometry,
    /// How many frames apart the compared frames are.
    distance: usize,
    force_zero: bool,
    fps_weight: f64,
    blend_factor: f64,
    blend_offset: f64,
    ceiling: f64,
    moving_average: bool,
    debug: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    earlier: DevicePlane,
    current: DevicePlane,
    taps: [i32; 5],
    depth: u32,
}

impl Extractor for Motion {
    const NAME: &str = "motion";
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::flag("motion_force_zero", false).in_key("force_0"),
        OptionSpec::real("motion_blend_factor", 1.0, 0.0, 1.0).in_key("mbf"),
        OptionSpec::real("motion_blend_offset", 40.0, 0.0, 1000.0).in_key("mbo"),
        OptionSpec::real("motion_fps_weight", 1.0, 0.0, 5.0).in_key("mfw"),
        OptionSpec::real("motion_max_val", 10000.0, 0.0, 10000.0).in_key("mmxv"),
        OptionSpec::flag("motion_five_frame_window", false).in_key("mffw"),
        OptionSpec::flag("motion_moving_average", false).in_key("mma"),
        OptionSpec::flag("debug", false),
    ];
    const MODEL_INPUTS: &[&str] = &["integer_motion", "integer_motion2", "integer_motion3"];
    const KERNELS: &[&str] = &["motion_blur_columns", "motion_blur_rows"];

    /// The sum of the blurred difference's magnitudes, in 1/256 of an 8-bit step.
    type Totals = u64;
    type Scratch = paired::Scratch;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        require_size(geometry, 3, 3)?;
        Ok(Self {
            geometry: *geometry,
            distance: if options.flag("motion_five_frame_window") { 2 } else { 1 },
            force_zero: options.flag("motion_force_zero"),
            fps_weight: options.real("motion_fps_weight"),
            blend_factor: options.real("motion_blend_factor"),
            blend_offset: options.real("motion_blend_offset"),
            ceiling: options.real("motion_max_val"),
            moving_average: options.flag("motion_moving_average"),
            debug: options.flag("debug"),
        })
    }

    fn needs(&self) -> Needs {
        Needs { distorted: false, history: self.distance, ..Needs::LUMA }
    }

    fn scalar(&self, window: &HostWindow) -> u64 {
        self.compared(window).map_or(0, |(earlier, current)| {
            scalar::blurred_difference(earlier, current, self.geometry.bit_depth)
        })
    }

    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut Self::Scratch) -> u64 {
        self.compared(window).map_or(0, |(earlier, current)| {
            let (planes, geometry) = ([earlier, current], &self.geometry);
            match geometry.bit_depth {
                ..=paired::DEEPEST => paired::blurred_difference(level, planes, geometry, scratch),
                _ => simd::blurred_difference(level, planes, geometry, &mut scratch.words),
            }
        })
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<u64> {
        let Some((&earlier, &current)) = self.compared(window) else { return Ok(0) };
        let args = DeviceArgs { earlier, current, taps: TAPS, depth: self.geometry.bit_depth };
        Ok(device.run(c"motion", &args, 1)?[0])
    }

    fn streamed(
        &self,
        clips: &ClipPair,
        frame: usize,
        level: Level,
        scratch: &mut Self::Scratch,
    ) -> Option<Result<u64>> {
        let earlier = frame.checked_sub(self.distance).filter(|_| !self.force_zero)?;
        (self.geometry.bit_depth == 8).then(|| {
            paired::streamed_difference(level, &clips.reference, [earlier, frame], scratch)
        })
    }

    fn finish(&self, total: u64) -> Vec<f64> {
        let mean = total as f64 / 256.0 / self.geometry.plane_samples(0) as f64;
        vec![(mean * self.fps_weight).min(self.ceiling)]
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        let keys = ["VMAF_integer_feature_motion_sad_score", "integer_motion2", "integer_motion3"];
        let mut scores = self.scores_named(keys, frames);
        if self.debug {
            scores.per_frame.insert(1, ("integer_motion".into(), scores.per_frame[0].1.clone()));
        }
        scores
    }
}

impl Motion {
    fn compared<'a, P>(&self, window: &'a Window<P>) -> Option<(&'a P, &'a P)> {
        let earlier = window.earlier(self.distance).filter(|_| !self.force_zero)?;
        Some((&earlier.reference[0], &window.current().reference[0]))
    }

    /// Each frame's difference, the steadier `motion2`, and the blended `motion3`.
    pub fn scores_named(&self, keys: [&str; 3], frames: &[Vec<f64>]) -> Scores {
        let differences: Vec<f64> = frames.iter().map(|frame| frame[0]).collect();
        let steady: Vec<f64> = (0..frames.len()).map(|n| self.steady(&differences, n)).collect();
        // The first frames have no difference of their own, and take the first that there is.
        let unaveraged = |frame: usize| match frame < self.distance {
            true => differences.get(self.distance).map_or(0.0, |&first| self.blend(first)),
            false => self.blend(steady[frame]),
        };
        let blended = (0..frames.len())
            .map(|frame| match self.moving_average && frame >= self.distance {
                true => (unaveraged(frame) + unaveraged(frame - 1)) / 2.0,
                false => unaveraged(frame),
            })
            .collect();
        let per_frame = keys.map(String::from).into_iter().zip([differences, steady, blended]);
        Scores { per_frame: per_frame.collect(), aggregates: Vec::new() }
    }

    /// The lesser of the differences before and after a frame, so that a cut does not count.
    fn steady(&self, differences: &[f64], frame: usize) -> f64 {
        if frame < self.distance {
            return 0.0;
        }
        let before = frame + 1 - self.distance;
        match differences.get(frame + 1) {
            None => differences[frame],
            Some(&after) if before < self.distance => after,
            Some(&after) => after.min(differences[before]),
        }
    }

    fn blend(&self, motion: f64) -> f64 {
        let damped = (1.0 - self.blend_factor) * motion.min(self.blend_offset);
        (motion * self.blend_factor + damped).min(self.ceiling)
    }
}
