//! From sums of cubes to scores, and the options that both variants of ADM have.

use ulpgate_formats::video::Geometry;

use super::arithmetic::RowSums;
use super::layout::{Layout, SCALES};
use crate::video::extractor::Scores;
use crate::video::options::{OptionSpec, Options};

pub const DEBUG: OptionSpec = OptionSpec::flag("debug", false);
pub const CSF_SCALE: OptionSpec = OptionSpec::real("adm_csf_scale", 1.0, 0.0, 50.0).in_key("scf");
pub const CSF_DIAGONAL_SCALE: OptionSpec =
    OptionSpec::real("adm_csf_diag_scale", 1.0, 0.0, 50.0).in_key("scfd");
pub const DETAIL_WEIGHT: OptionSpec =
    OptionSpec::real("adm_dlm_weight", 0.5, 0.0, 1.0).in_key("dlmw");
pub const GAIN_LIMIT: OptionSpec =
    OptionSpec::real("adm_enhn_gain_limit", 100.0, 1.0, 100.0).in_key("egl");
pub const VIEW_DISTANCE: OptionSpec =
    OptionSpec::real("adm_norm_view_dist", 3.0, 0.75, 24.0).in_key("nvd");
pub const DISPLAY_HEIGHT: OptionSpec = OptionSpec::whole("adm_ref_display_height", 1080, 1, 4320);
pub const NOISE_WEIGHT: OptionSpec =
    OptionSpec::real("adm_noise_weight", 0.03125, 0.0, 1500.0).in_key("nw");
pub const SKIP_FINEST: OptionSpec = OptionSpec::flag("adm_skip_scale0", false).in_key("ssz");
pub const LEAST_SCORE: OptionSpec = OptionSpec::real("adm_min_val", 0.0, 0.0, 1.0).in_key("min");

/// A scale's amount of each kind of detail.
#[derive(Clone, Copy)]
pub struct Norms {
    pub reference: f64,
    pub restored: f64,
    pub added: f64,
}

pub struct Scoring {
    pub layouts: [Layout; SCALES],
    noise_weight: f64,
    skip_finest: bool,
    /// A frame's total below this counts as none.
    negligible: f64,
    detail_weight: f64,
    least_score: f64,
    debug: bool,
}

impl Scoring {
    pub fn new(options: &Options, geometry: &Geometry) -> Self {
        Self {
            layouts: Layout::of_scales(geometry),
            noise_weight: options.real("adm_noise_weight"),
            skip_finest: options.flag("adm_skip_scale0"),
            negligible: 1e-10 * geometry.plane_samples(0) as f64 / (1920.0 * 1080.0),
            detail_weight: options.real("adm_dlm_weight"),
            least_score: options.real("adm_min_val"),
            debug: options.flag("debug"),
        }
    }

    /// How many rows of sums a frame has.
    pub fn rows(&self) -> usize {
        self.layouts.iter().map(|layout| layout.y.counted().len()).sum()
    }

    /// Takes each scale's rows, and `total` to add them up.
    pub fn norms<T>(
        &self,
        mut rows: &[RowSums<T>],
        exponent: f64,
        total: impl Fn(usize, &[RowSums<T>]) -> RowSums<f32>,
    ) -> [Norms; SCALES] {
        let root = |value: f32| libm::pow(value.into(), ((1.0 / exponent) as f32).into()) as f32;
        std::array::from_fn(|scale| {
            let layout = &self.layouts[scale];
            let own;
            (own, rows) = rows.split_at(layout.y.counted().len());
            if scale == 0 && self.skip_finest {
                return Norms { reference: 1e-10_f32.into(), restored: 0.0, added: 0.0 };
            }
            let noise = root((layout.counted_area() as f64 * self.noise_weight) as f32);
            let norm = |bands: [f32; 3], noise: f32| {
                bands.into_iter().map(|sum| root(sum) + noise).sum::<f32>().into()
            };
            let [reference, restored, added] = total(scale, own);
            Norms {
                reference: norm(reference, noise),
                restored: norm(restored, noise),
                added: norm(added, 0.0),
            }
        })
    }

    /// The weighted mean of the detail that is kept and of the absence of impairment.
    pub fn blend(&self, kept: f64, impairment: f64) -> f64 {
        kept * self.detail_weight + (1.0 - impairment) * (1.0 - self.detail_weight)
    }

    /// A frame's numbers, in the order of [`Self::scores`].
    pub fn numbers(
        &self,
        norms: &[Norms; SCALES],
        impairment: f64,
        combine: impl Fn(f64, f64) -> f64,
    ) -> Vec<f64> {
        let total = |of: fn(&Norms) -> f64| {
            let total: f64 = norms.iter().map(of).sum();
            if total < self.negligible { 0.0 } else { total }
        };
        let (restored, reference) = (total(|norms| norms.restored), total(|norms| norms.reference));
        let (kept, impairment) =
            if reference == 0.0 { (1.0, 0.0) } else { (restored / reference, impairment) };
        let mut numbers = vec![kept, impairment, combine(kept, impairment).max(self.least_score)];
        numbers.extend(norms.iter().map(|norms| norms.restored / norms.reference));
        if self.debug {
            numbers.extend([kept, restored, reference]);
            numbers.extend(norms.iter().flat_map(|norms| [norms.restored, norms.reference]));
        }
        numbers
    }

    pub fn scores(&self, prefix: &str, frames: &[Vec<f64>]) -> Scores {
        let mut names = ["adm2", "aim", "adm3"].map(String::from).to_vec();
        names.extend((0..SCALES).map(|scale| format!("adm_scale{scale}")));
        if self.debug {
            names.extend(["adm", "adm_num", "adm_den"].map(String::from));
            let fraction = |scale| ["num", "den"].map(|part| format!("adm_{part}_scale{scale}"));
            names.extend((0..SCALES).flat_map(fraction));
        }
        Scores::of_columns(names.iter().map(|name| format!("{prefix}{name}")), frames)
    }
}
