//! CAMBI: how visible the bands are in the flat parts of a frame.
//!
//! At each of five scales, a flat pixel scores by how many flat pixels around it have its level
//! and how many are a small, visible step away. The scale's score is the mean of the highest.

mod lanes;
mod plan;
mod scalar;
mod simd;
mod sliding;
mod visibility;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::Geometry;

use self::plan::{Plan, SCALES, Scale};
use self::visibility::Visibility;
use super::extractor::{Extractor, Scores};
use super::frame::{DevicePlane, DeviceWindow, HostWindow, Window};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::{Address, Device};

const DEFAULT_SHARE: f64 = 0.6;
const CURVES: &[&str] = &["bt1886", "pq"];
/// Flatness is judged this far around a pixel.
const FLAT_RADIUS: usize = 3;
/// A pixel scores 0 or at least 1/2, so its score is a whole number of these parts of 1.
const PARTS: f32 = (1 << 24) as f32;

pub struct Cambi {
    visibility: Visibility,
    /// For the distorted side and, with `full_ref`, for the reference.
    plans: Vec<Plan>,
    ceiling: f64,
}

/// For each scale, the exact sum of its highest scores, in [`PARTS`].
type Pooled = [u128; SCALES];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    source: DevicePlane,
    columns: Address,
    rows: Address,
    steps: Address,
    reciprocals: Address,
    scales: [Scale; SCALES],
    width: u32,
    height: u32,
    depth: u32,
    smoothed: u32,
    halvings: u32,
    flat_radius: u32,
    flat_threshold: u32,
    radius: u32,
    step_count: u32,
    brightest: u32,
    parts: f32,
}

/// The lowest score that a scale keeps, and the count and the split sum of the higher ones.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DevicePool {
    cutoff: u64,
    higher: u64,
    sum_high: u64,
    sum_low: u64,
}

impl Extractor for Cambi {
    const NAME: &str = "cambi";
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::real("cambi_max_val", 1000.0, 0.0, 1000.0).in_key("cmxv"),
        OptionSpec::whole("enc_width", 0, 180, 7680).in_key("encw"),
        OptionSpec::whole("enc_height", 0, 150, 7680).in_key("ench"),
        OptionSpec::whole("enc_bitdepth", 0, 6, 16).in_key("encbd"),
        OptionSpec::whole("src_width", 0, 320, 7680).in_key("srcw"),
        OptionSpec::whole("src_height", 0, 200, 4320).in_key("srch"),
        OptionSpec::whole("window_size", 65, 15, 127).in_key("ws"),
        OptionSpec::real("topk", DEFAULT_SHARE, 0.0001, 1.0).in_key("topk"),
        OptionSpec::real("cambi_topk", DEFAULT_SHARE, 0.0001, 1.0).in_key("ctpk"),
        OptionSpec::real("tvi_threshold", 0.019, 0.0001, 1.0).in_key("tvit"),
        OptionSpec::real("cambi_vis_lum_threshold", 0.0, 0.0, 300.0).in_key("vlt"),
        OptionSpec::whole("max_log_contrast", 2, 0, 5).in_key("mlc"),
        OptionSpec::flag("full_ref", false),
        OptionSpec::choice("eotf", CURVES).in_key("eotf"),
        OptionSpec::choice("cambi_eotf", CURVES).in_key("ceot"),
        OptionSpec::whole("cambi_high_res_speedup", 0, 0, 2160).in_key("hrs"),
    ];
    const MODEL_INPUTS: &[&str] = &["cambi"];
    const KERNELS: &[&str] = &[
        "cambi_levels",
        "cambi_flatness",
        "cambi_mode_filter",
        "cambi_scores",
        "cambi_count_digits",
        "cambi_choose_digit",
        "cambi_sum_higher",
    ];

    type Totals = Vec<Pooled>;
    type Scratch = simd::Scratch;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        let frame = (geometry.width, geometry.height);
        let stated = |width, height| {
            let size = (options.whole(width) as usize, options.whole(height) as usize);
            if size.0 == 0 || size.1 == 0 { frame } else { size }
        };
        let source = stated("src_width", "src_height");
        let encoded = Some(stated("enc_width", "enc_height"))
            .filter(|size| size.0 <= frame.0 && size.1 <= frame.1)
            .unwrap_or(frame);
        ensure!(
            source.0.cmp(&encoded.0) as i8 * source.1.cmp(&encoded.1) as i8 >= 0,
            "the source must not be larger than the encode one way and smaller the other"
        );
        let halved = match options.whole("cambi_high_res_speedup") as usize {
            lines @ (1080 | 1440 | 2160) => encoded.0 * encoded.1 >= lines * 16 / 9 * lines,
            _ => false,
        };
        let sizes = [encoded, source].into_iter().take(1 + usize::from(options.flag("full_ref")));
        let plans = sizes.map(|size| Plan::new(options, geometry, size, halved));
        let plans = plans.collect::<Result<Vec<_>>>()?;
        let widest = plans.iter().map(Plan::window).fold(0, usize::max);
        let visibility = Visibility::new(options, widest * widest);
        Ok(Self { visibility, plans, ceiling: options.real("cambi_max_val") })
    }

    fn scalar(&self, window: &HostWindow) -> Vec<Pooled> {
        self.sides(window).map(|(luma, plan)| scalar::pool(luma, plan, &self.visibility)).collect()
    }

    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut simd::Scratch) -> Vec<Pooled> {
        let pool = |(luma, plan)| simd::pool(level, luma, plan, &self.visibility, scratch);
        self.sides(window).map(pool).collect()
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Vec<Pooled>> {
        self.sides(window).map(|(&luma, plan)| self.pool_on(device, luma, plan)).collect()
    }

    fn finish(&self, sides: Vec<Pooled>) -> Vec<f64> {
        let mut scores: Vec<f64> = sides.iter().zip(&self.plans).map(weigh_scales).collect();
        if let [distorted, reference] = scores[..] {
            scores.push((distorted - reference).max(0.0));
        }
        scores.into_iter().map(|score| score.min(self.ceiling)).collect()
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        let names = ["cambi", "cambi_source", "cambi_full_reference"];
        Scores::of_columns(names.into_iter().take(2 * self.plans.len() - 1), frames)
    }
}

impl Cambi {
    fn sides<'a, P>(&'a self, window: &'a Window<P>) -> impl Iterator<Item = (&'a P, &'a Plan)> {
        let (reference, distorted) = window.planes(0);
        [distorted, reference].into_iter().zip(&self.plans)
    }

    fn pool_on(&self, device: &Device, source: DevicePlane, plan: &Plan) -> Result<Pooled> {
        let args = DeviceArgs {
            source,
            columns: plan.columns.on(device)?,
            rows: plan.rows.on(device)?,
            steps: self.visibility.steps.on(device)?,
            reciprocals: self.visibility.reciprocals.on(device)?,
            scales: plan.scales,
            width: plan.columns.len() as u32,
            height: plan.rows.len() as u32,
            depth: plan.depth,
            smoothed: plan.smoothed.into(),
            halvings: plan.halved.into(),
            flat_radius: FLAT_RADIUS as u32,
            flat_threshold: plan.flat_threshold.into(),
            radius: plan.radius as u32,
            step_count: self.visibility.steps.len() as u32,
            brightest: self.visibility.brightest_counted().into(),
            parts: PARTS,
        };
        let pools: Vec<DevicePool> = device.run(c"cambi", &args, SCALES)?;
        Ok(std::array::from_fn(|scale| {
            let DevicePool { cutoff, higher, sum_high, sum_low } = pools[scale];
            let ties = u128::from(u64::from(plan.scales[scale].kept) - higher);
            let cutoff = in_parts(f32::from_bits(cutoff as u32));
            (u128::from(sum_high) << 32) + u128::from(sum_low) + ties * cutoff
        }))
    }
}

fn in_parts(score: f32) -> u128 {
    u128::from((score * PARTS) as u64)
}

/// Each scale counts twice as much as the next smaller one.
fn weigh_scales((pooled, plan): (&Pooled, &Plan)) -> f64 {
    let weighted = (0..SCALES).map(|scale| {
        let mean = pooled[scale] as f64 / f64::from(PARTS) / f64::from(plan.scales[scale].kept);
        mean * f64::from(1 << (SCALES - 1 - scale))
    });
    weighted.sum::<f64>() / plan.window().pow(2) as f64
}

/// A sample of any depth, rounded to 10 bits. The brightest round up to 1024.
#[inline(always)]
fn ten_bit(sample: u16, depth: u32) -> u16 {
    ((sample << (16 - depth) >> 5) + 1) >> 1
}

/// The level that occurs twice, or else the lowest.
#[inline(always)]
fn mode(a: u16, b: u16, c: u16) -> u16 {
    let unless_first = if b == c { b } else { a.min(b).min(c) };
    if (a == b) | (a == c) { a } else { unless_first }
}
