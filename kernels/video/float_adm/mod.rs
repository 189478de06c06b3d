//! ADM in single precision. Its scalar and `cpu` twins are `adm`'s, with this [`arithmetic`].

mod arithmetic;
mod simd;

use std::array;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::Geometry;

use self::arithmetic::Scale;
use super::adm::arithmetic::RowSums;
use super::adm::contrast::Viewer;
use super::adm::layout::{Layout, SCALES};
use super::adm::scalar;
use super::adm::score::{self, Scoring};
use super::adm::simd::Pyramid;
use super::extractor::{Extractor, Scores, require_size};
use super::frame::{DevicePlane, DeviceWindow, HostWindow};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::Device;

pub struct FloatAdm {
    scales: [Scale; SCALES],
    scoring: Scoring,
    exponent: f64,
    scale_without_impairment: Option<usize>,
    harmonic_mean: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    images: [DevicePlane; 2],
    layouts: [Layout; SCALES],
    scales: [Scale; SCALES],
}

/// Unless negative, it replaces one scale's weight of straight (`f1`) or diagonal (`f2`) detail.
const fn stated_weight(name: &'static str) -> OptionSpec {
    OptionSpec::real(name, -1.0, -1.0, 10.0).in_key(name.split_at("adm_".len()).1)
}

impl Extractor for FloatAdm {
    const NAME: &str = "float_adm";
    const OPTIONS: &[OptionSpec] = &[
        score::DEBUG,
        score::CSF_SCALE,
        score::CSF_DIAGONAL_SCALE,
        score::DETAIL_WEIGHT,
        score::GAIN_LIMIT,
        score::VIEW_DISTANCE,
        score::DISPLAY_HEIGHT.in_key("rdf"),
        score::NOISE_WEIGHT,
        score::SKIP_FINEST,
        score::LEAST_SCORE,
        OptionSpec::whole("adm_csf_mode", 0, 0, 2).in_key("csf"),
        OptionSpec::whole("adm_bypass_cm", 0, 0, 1).in_key("bcm"),
        OptionSpec::whole("adm_p_norm", 3, 1, 20).in_key("apn"),
        OptionSpec::whole("adm_skip_aim_scale", -1, 0, 3).in_key("sasc"),
        OptionSpec::flag("adm_adm3_apply_hm", false).in_key("aah"),
        stated_weight("adm_f1s0"),
        stated_weight("adm_f1s1"),
        stated_weight("adm_f1s2"),
        stated_weight("adm_f1s3"),
        stated_weight("adm_f2s0"),
        stated_weight("adm_f2s1"),
        stated_weight("adm_f2s2"),
        stated_weight("adm_f2s3"),
    ];
    const MODEL_INPUTS: &[&str] =
        &["adm2", "aim", "adm3", "adm_scale0", "adm_scale1", "adm_scale2", "adm_scale3"];
    const KERNELS: &[&str] = &[
        "float_adm_split_samples",
        "float_adm_split_halves",
        "float_adm_terms",
        "float_adm_sum_rows",
    ];

    type Totals = Vec<RowSums<f32>>;
    type Scratch = Option<Pyramid<Scale, Scale>>;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        require_size(geometry, 17, 17)?;
        let viewer = Viewer::new(options);
        let weights = match options.whole("adm_csf_mode") {
            0 => viewer.watson(),
            1 => viewer.barten(options),
            _ => viewer.li(),
        };
        let weight = |scale: usize, band: usize| {
            let stated = options.real(&format!("adm_f{}s{scale}", 1 + band / 2));
            if stated < 0.0 { weights[scale][band] } else { stated as f32 }
        };
        Ok(Self {
            scales: array::from_fn(|n| {
                Scale::new(array::from_fn(|band| weight(n, band)), options, geometry)
            }),
            scoring: Scoring::new(options, geometry),
            exponent: options.real("adm_p_norm"),
            scale_without_impairment: options.whole("adm_skip_aim_scale").try_into().ok(),
            harmonic_mean: options.flag("adm_adm3_apply_hm"),
        })
    }

    fn scalar(&self, window: &HostWindow) -> Self::Totals {
        let centre = |sample| self.scales[0].centre(sample);
        scalar::measure(&self.scales, &self.scoring.layouts, window.planes(0), centre)
    }

    fn simd(&self, window: &HostWindow, level: Level, kept: &mut Self::Scratch) -> Self::Totals {
        let new = || Pyramid::new(self.scales[0], |n| self.scales[n], &self.scoring.layouts);
        kept.get_or_insert_with(new).measure(level, window.planes(0).into())
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Self::Totals> {
        let (&reference, &distorted) = window.planes(0);
        let args = DeviceArgs {
            images: [reference, distorted],
            layouts: self.scoring.layouts,
            scales: self.scales,
        };
        device.run(c"float_adm", &args, self.scoring.rows())
    }

    fn finish(&self, rows: Self::Totals) -> Vec<f64> {
        let norms = self.scoring.norms(&rows, self.exponent, |_, rows| {
            let total = |part: usize, band: usize| rows.iter().map(|row| row[part][band]).sum();
            array::from_fn(|part| array::from_fn(|band| total(part, band)))
        });
        let counted = (0..SCALES).filter(|&scale| Some(scale) != self.scale_without_impairment);
        let added: f64 = counted.clone().map(|scale| norms[scale].added).sum();
        let reference: f64 = counted.map(|scale| norms[scale].reference).sum();
        self.scoring.numbers(&norms, (added / reference).min(1.0), |kept, impairment| {
            if self.harmonic_mean {
                2.0 * kept * impairment / (kept + impairment)
            } else {
                self.scoring.blend(kept, impairment)
            }
        })
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        self.scoring.scores("", frames)
    }
}
