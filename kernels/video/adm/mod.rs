//! Detail that is lost (`adm2`) and impairment that is added (`aim`), in fixed point.
//!
//! After Li, Zhang, Ma and Ngan, "Image Quality Assessment by Separately Evaluating Detail Losses
//! and Additive Impairments" (2011). `float_adm` runs the same steps with another [`arithmetic`].

pub mod arithmetic;
pub mod contrast;
mod cubes;
mod fixed;
mod lanes;
pub mod layout;
pub mod loops;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[cfg_attr(target_arch = "x86_64", path = "avx2.rs")]
#[cfg_attr(target_arch = "aarch64", path = "neon.rs")]
mod native;
pub mod scalar;
pub mod score;
pub mod simd;

use std::array;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use libm::{pow, scalbn};
use ulpgate_formats::video::Geometry;

use self::arithmetic::RowSums;
use self::contrast::{Viewer, Weights};
use self::fixed::{Rounding, Scale, ceil_log2, fixed_weights, weight_bits};
use self::lanes::{Coarse, Fine};
use self::layout::{Layout, SCALES};
use self::score::Scoring;
use self::simd::Pyramid;
use super::extractor::{Extractor, Scores, require_size};
use super::frame::{DevicePlane, DeviceWindow, HostWindow};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::Device;

/// Three heights of a 1080-line display. From any nearer, the finest weights outgrow 16 bits.
const NEAREST_VIEWER: f64 = 3240.0;
/// libvmaf states Watson's finest weights for that viewer, and does not compute them.
const STATED_WEIGHTS: [i32; 3] = [36453, 36453, 49417];

pub struct Adm {
    scales: [Scale; SCALES],
    weights: Weights,
    scoring: Scoring,
    mid_grey: u16,
    skip_impairment: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    images: [DevicePlane; 2],
    layouts: [Layout; SCALES],
    scales: [Scale; SCALES],
    mid_grey: i64,
}

impl Extractor for Adm {
    const NAME: &str = "adm";
    const OPTIONS: &[OptionSpec] = &[
        score::DEBUG,
        score::CSF_SCALE,
        score::CSF_DIAGONAL_SCALE,
        score::DETAIL_WEIGHT,
        score::GAIN_LIMIT,
        score::VIEW_DISTANCE,
        score::DISPLAY_HEIGHT.in_key("rdh"),
        score::NOISE_WEIGHT,
        score::SKIP_FINEST,
        score::LEAST_SCORE,
        OptionSpec::whole("adm_csf_mode", 0, 0, 3).in_key("csf"),
        OptionSpec::flag("adm_skip_aim", false),
    ];
    const MODEL_INPUTS: &[&str] = &[
        "integer_adm2",
        "integer_aim",
        "integer_adm3",
        "integer_adm_scale0",
        "integer_adm_scale1",
        "integer_adm_scale2",
        "integer_adm_scale3",
    ];
    const KERNELS: &[&str] = &["adm_split_samples", "adm_split_halves", "adm_sum_rows"];

    type Totals = Vec<RowSums<u64>>;
    type Scratch = Option<Pyramid<Fine, Coarse>>;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        require_size(geometry, 33, 33)?;
        let viewer = Viewer::new(options);
        ensure!(
            viewer.distance_in_pixels() >= NEAREST_VIEWER,
            "adm_norm_view_dist times adm_ref_display_height must be at least {NEAREST_VIEWER}; \
             float_adm takes a nearer viewer"
        );
        let mode = options.whole("adm_csf_mode");
        let mut weights = match mode {
            0 => viewer.watson(),
            1 => viewer.barten(options),
            _ => viewer.blend(mode as usize - 2)?,
        };
        if options.flag("adm_skip_scale0") {
            weights[0] = [0.0; 3];
        }
        let stated = mode == 0 && viewer.distance_in_pixels() - NEAREST_VIEWER < 1e-8;
        let scoring = Scoring::new(options, geometry);
        let gain = options.real("adm_enhn_gain_limit");
        let mut scales = [Scale::zeroed(); SCALES];
        for (n, layout) in scoring.layouts.iter().enumerate() {
            let fixed =
                if stated && n == 0 { STATED_WEIGHTS } else { fixed_weights(n, weights[n])? };
            scales[n] = Scale::new(n, layout, geometry.bit_depth, fixed, gain);
        }
        let mid_grey = 1 << (geometry.bit_depth - 1);
        Ok(Self {
            scales,
            weights,
            scoring,
            mid_grey,
            skip_impairment: options.flag("adm_skip_aim"),
        })
    }

    fn scalar(&self, window: &HostWindow) -> Self::Totals {
        let centre = |sample| i32::from(sample) - i32::from(self.mid_grey);
        scalar::measure(&self.scales, &self.scoring.layouts, window.planes(0), centre)
    }

    fn simd(&self, window: &HostWindow, level: Level, kept: &mut Self::Scratch) -> Self::Totals {
        let new = || {
            let fine = Fine::new(&self.scales[0], self.mid_grey);
            Pyramid::new(fine, |n| Coarse::new(&self.scales[n]), &self.scoring.layouts)
        };
        kept.get_or_insert_with(new).measure(level, window.planes(0).into())
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Self::Totals> {
        let (&reference, &distorted) = window.planes(0);
        let args = DeviceArgs {
            images: [reference, distorted],
            layouts: self.scoring.layouts,
            scales: self.scales,
            mid_grey: self.mid_grey.into(),
        };
        device.run(c"adm", &args, self.scoring.rows())
    }

    fn finish(&self, rows: Self::Totals) -> Vec<f64> {
        let norms = self.scoring.norms(&rows, 3.0, |scale, rows| self.total(scale, rows));
        let added: f64 = norms.iter().map(|norms| norms.added).sum();
        let reference: f64 = norms.iter().map(|norms| norms.reference).sum();
        let impairment = if self.skip_impairment { 0.0 } else { added / reference };
        self.scoring.numbers(&norms, impairment, |kept, added| self.scoring.blend(kept, added))
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        self.scoring.scores("integer_", frames)
    }
}

impl Adm {
    /// Adds up a scale's rows, each rounded so that the total fits, and leaves fixed point.
    fn total(&self, n: usize, rows: &[RowSums<u64>]) -> RowSums<f32> {
        let (scale, layout) = (&self.scales[n], &self.scoring.layouts[n]);
        let total = |part: usize, band: usize, dropped: u32| {
            let rounded = |row: &RowSums<u64>| Rounding::nearest(dropped).unsigned(row[part][band]);
            rows.iter().map(rounded).sum::<u64>()
        };
        let reference = |band: usize| {
            let dropped = match n {
                0 => ceil_log2(layout.counted_area()).saturating_sub(20),
                _ => ceil_log2(rows.len()),
            };
            let bits = 3 * scale.fractional_bits - scale.reference_cube.dropped_bits() - dropped;
            let unweighted = scalbn(total(0, band, dropped) as f64, -(bits as i32));
            (unweighted * pow(self.weights[n][band].into(), 3.0)) as f32
        };
        let visible = |part: usize, band: usize| {
            let (steps, dropped) = (&scale.bands[band], ceil_log2(layout.y.size()));
            let each = scale.fractional_bits + weight_bits(n)[band] - steps.visible.shift as u32;
            let bits = 3 * each - steps.cube.dropped_bits() - dropped;
            scalbn(total(part, band, dropped) as f64, -(bits as i32)) as f32
        };
        let [restored, added] = [1, 2].map(|part| array::from_fn(|band| visible(part, band)));
        [array::from_fn(reference), restored, added]
    }
}
