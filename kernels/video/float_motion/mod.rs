//! How much the reference moves: the mean difference between its blurred frames, in single
//! precision.

mod halving;
mod scalar;
mod simd;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::Geometry;

use self::halving::Halving;
use super::extractor::{Extractor, Needs, Scores, require_size};
use super::frame::{DevicePlane, DeviceWindow, HostWindow, Window};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::{Address, Device};

/// Mirrors `Blur` in `sycl.cpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Blur {
    /// These also bring samples to steps of 8 bits, which is exact.
    down_columns: [f32; 5],
    along_rows: [f32; 5],
    mid_grey: i32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    frames: [DevicePlane; 2],
    /// The tables of [`Halving`], read only if `halves` is 1.
    halving: [Address; 2],
    halves: u32,
    blur: Blur,
}

pub struct FloatMotion {
    geometry: Geometry,
    blur: Blur,
    /// For each measured plane, how to halve it if it is measured at half its size too.
    planes: Vec<Option<Halving>>,
    force_zero: bool,
    fps_weight: f64,
    blend_factor: f64,
    blend_offset: f64,
    ceiling: f64,
    debug: bool,
}

impl Extractor for FloatMotion {
    const NAME: &str = "float_motion";
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::flag("debug", true),
        OptionSpec::flag("motion_add_scale1", false).in_key("mdc"),
        OptionSpec::flag("motion_add_uv", false).in_key("mau"),
        OptionSpec::real("motion_blend_factor", 1.0, 0.0, 1.0).in_key("mbf"),
        OptionSpec::real("motion_blend_offset", 40.0, 0.0, 1000.0).in_key("mbo"),
        OptionSpec::choice("motion_filter_size", &["5", "3", "1"]).in_key("mfs"),
        OptionSpec::flag("motion_force_zero", false).in_key("force_0"),
        OptionSpec::real("motion_fps_weight", 1.0, 0.0, 5.0).in_key("mfw"),
        OptionSpec::real("motion_max_val", 10000.0, 0.0, 10000.0).in_key("mmxv"),
    ];
    const MODEL_INPUTS: &[&str] = &["motion", "motion2", "motion3"];
    const KERNELS: &[&str] = &[
        "float_motion_blur_columns",
        "float_motion_blur_rows",
        "float_motion_halve",
        "float_motion_sum_rows",
    ];

    /// For each plane, its rows' sums of differences, and then those of its half.
    type Totals = Vec<Vec<f32>>;
    type Scratch = [simd::Blurred; 3];

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        require_size(geometry, 3, 3)?;
        let planes = if options.flag("motion_add_uv") { 3 } else { 1 };
        ensure!(planes <= geometry.plane_count(), "motion_add_uv needs a clip with chroma");
        let (width, height) = geometry.plane_size(planes - 1);
        ensure!(
            width.min(height) >= 3,
            "chroma of {width}x{height} is too small; the least is 3x3"
        );
        let taps: [f32; 5] = match options.choice("motion_filter_size") {
            "1" => [0.0, 0.0, 1.0, 0.0, 0.0],
            "3" => [0.0, 0.1663785, 0.667243, 0.1663785, 0.0],
            _ => [0.054488685, 0.24420135, 0.40261996, 0.24420135, 0.054488685],
        };
        let steps = (1 << (geometry.bit_depth - 8)) as f32;
        let halves = options.flag("motion_add_scale1");
        let halving = |plane| halves.then(|| Halving::new(geometry.plane_size(plane)));
        Ok(Self {
            geometry: *geometry,
            blur: Blur {
                down_columns: taps.map(|tap| tap / steps),
                along_rows: taps,
                mid_grey: 1 << (geometry.bit_depth - 1),
            },
            planes: (0..planes).map(halving).collect(),
            force_zero: options.flag("motion_force_zero"),
            ceiling: options.real("motion_max_val"),
            fps_weight: options.real("motion_fps_weight"),
            blend_offset: options.real("motion_blend_offset"),
            blend_factor: options.real("motion_blend_factor"),
            debug: options.flag("debug"),
        })
    }

    fn needs(&self) -> Needs {
        Needs { luma: true, chroma: self.planes.len() > 1, distorted: false, history: 1 }
    }

    fn scalar(&self, window: &HostWindow) -> Self::Totals {
        let sums = |(frames, halving)| scalar::row_sums(&self.blur, frames, halving);
        self.compared(window).map(sums).collect()
    }

    fn simd(&self, window: &HostWindow, level: Level, kept: &mut Self::Scratch) -> Self::Totals {
        let planes = self.compared(window).zip(kept);
        planes.map(|(plane, kept)| kept.row_sums(level, &self.blur, window.number, plane)).collect()
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Self::Totals> {
        let sums = |([&earlier, &current], halving): ([&DevicePlane; 2], Option<&Halving>)| {
            let mut args =
                DeviceArgs { frames: [earlier, current], blur: self.blur, ..Zeroable::zeroed() };
            let mut rows = current.height as usize;
            if let Some(halving) = halving {
                args.halving = [halving.columns.on(device)?, halving.rows.on(device)?];
                args.halves = 1;
                rows += halving.rows.len();
            }
            device.run(c"float_motion", &args, rows)
        };
        self.compared(window).map(sums).collect()
    }

    fn finish(&self, planes: Self::Totals) -> Vec<f64> {
        let mean = |rows: &[f32], width| rows.iter().sum::<f32>() / (width * rows.len()) as f32;
        let mut motion = 0.0;
        for (plane, rows) in planes.iter().enumerate() {
            let (width, height) = self.geometry.plane_size(plane);
            let (whole, half) = rows.split_at(height);
            let of_half = if half.is_empty() { 0.0 } else { mean(half, width.div_ceil(2)) };
            motion += f64::from(mean(whole, width) + of_half);
        }
        vec![motion * self.fps_weight]
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        let numbers = |frame: usize| {
            let (before, after) = (frames[frame][0], frames.get(frame + 1).map(|next| next[0]));
            let steady = after.map_or(before, |after| after.min(before));
            // The first frame has no difference of its own, and blends the first that there is.
            let unblended = after.filter(|_| frame == 0).unwrap_or(steady);
            let damped = (1.0 - self.blend_factor) * unblended.min(self.blend_offset);
            let blended = unblended * self.blend_factor + damped;
            [steady, blended, before].map(|motion| motion.min(self.ceiling)).to_vec()
        };
        let names = ["motion2", "motion3"].into_iter().chain(self.debug.then_some("motion"));
        Scores::of_columns(names, &(0..frames.len()).map(numbers).collect::<Vec<_>>())
    }
}

impl FloatMotion {
    /// Each plane of the earlier and the current frame, unless there is nothing to compare.
    fn compared<'a, P>(
        &'a self,
        window: &'a Window<P>,
    ) -> impl Iterator<Item = ([&'a P; 2], Option<&'a Halving>)> {
        let earlier = window.earlier(1).filter(|_| !self.force_zero);
        let planes = earlier.into_iter().flat_map(|frame| &frame.reference);
        let pairs = planes.zip(&window.current().reference).map(<[&P; 2]>::from);
        pairs.zip(self.planes.iter().map(Option::as_ref))
    }
}
