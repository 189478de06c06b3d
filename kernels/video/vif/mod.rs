//! Visual information fidelity in fixed point: how much of the reference's local information
//! the distorted frame keeps, at four scales. See `research/extractors.md`.

mod logarithm;
mod pairs;
pub mod prefetch;
mod scalar;
mod simd;
mod simd_tally;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::Geometry;

use super::extractor::{Extractor, Scores, require_size};
use super::frame::{DevicePlane, DeviceWindow, HostWindow};
use super::options::{OptionSpec, Options};
use crate::backend::Level;
use crate::device::{Address, Device, Table};

pub const SCALES: usize = 4;
pub const GAIN_LIMIT: OptionSpec =
    OptionSpec::real("vif_enhn_gain_limit", 100.0, 1.0, 100.0).in_key("egl");
pub const SKIP_SCALE0: OptionSpec = OptionSpec::flag("vif_skip_scale0", false).in_key("ssclz");

/// Each scale's Gaussian, which sums to 65536. It also makes that scale from the one before.
const TAPS: [&[u32]; SCALES] = [
    &[
        489, 935, 1640, 2640, 3896, 5274, 6547, 7455, 7784, 7455, 6547, 5274, 3896, 2640, 1640,
        935, 489,
    ],
    &[1244, 3663, 7925, 12590, 14692, 12590, 7925, 3663, 1244],
    &[3571, 16004, 26386, 16004, 3571],
    &[10904, 43728, 10904],
];
/// The variance of the eye's own noise: 2 squared 8-bit steps.
const NOISE: i32 = 2 << 16;
/// Added to the divisor of the gain.
const EPSILON: f64 = 65536.0 * 1e-10;
/// Logarithms count in 1/2048 of a bit.
const BIT: i32 = 2048;
/// A logarithm depends on this many bits after the leading one.
const MANTISSA_BITS: u32 = 15;

pub struct Vif {
    /// How far samples are shifted up to fill 16 bits.
    widening: u32,
    gain_limit: f64,
    /// The logarithm of every mantissa from 1 to 2.
    logarithms: Table<u16>,
    report: Report,
}

/// One scale's sums. Mirrors `Sum` in `sycl.cpp`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Tally {
    /// Information in the distorted and in the reference frame, where the reference has texture.
    kept: i64,
    offered: i64,
    /// The other pixels, and the distorted frame's variance over them.
    flat_pixels: i64,
    flat_variance: i64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceArgs {
    reference: DevicePlane,
    distorted: DevicePlane,
    logarithms: Address,
    /// The bits of doubles, which the device takes apart as integers.
    squared_gain_limit: u64,
    epsilon: u64,
    taps: [[u32; 17]; SCALES],
    widening: u32,
    noise: i32,
    bit: i32,
    mantissa_bits: u32,
}

impl Extractor for Vif {
    const NAME: &str = "vif";
    const OPTIONS: &[OptionSpec] = &[GAIN_LIMIT, SKIP_SCALE0, OptionSpec::flag("debug", false)];
    const MODEL_INPUTS: &[&str] =
        &["integer_vif_scale0", "integer_vif_scale1", "integer_vif_scale2", "integer_vif_scale3"];
    const KERNELS: &[&str] = &["vif_scale0", "vif_scale1", "vif_scale2", "vif_scale3"];

    type Totals = [Tally; SCALES];
    type Scratch = simd::Scratch;

    fn configure(options: &Options, geometry: &Geometry) -> Result<Self> {
        require_size(geometry, 16, 16)?;
        Ok(Self {
            widening: 16 - geometry.bit_depth,
            gain_limit: options.real("vif_enhn_gain_limit"),
            logarithms: Table::new(logarithm::table()),
            report: Report::new(options),
        })
    }

    fn scalar(&self, window: &HostWindow) -> Self::Totals {
        scalar::tally_scales(self, window.planes(0).into())
    }

    fn simd(&self, window: &HostWindow, level: Level, scratch: &mut Self::Scratch) -> Self::Totals {
        simd::tally_scales(self, level, window.planes(0).into(), scratch)
    }

    fn sycl(&self, window: &DeviceWindow, device: &Device) -> Result<Self::Totals> {
        let (&reference, &distorted) = window.planes(0);
        let args = DeviceArgs {
            reference,
            distorted,
            logarithms: self.logarithms.on(device)?,
            squared_gain_limit: (self.gain_limit * self.gain_limit).to_bits(),
            epsilon: EPSILON.to_bits(),
            taps: TAPS.map(|taps| std::array::from_fn(|n| taps.get(n).copied().unwrap_or(0))),
            widening: self.widening,
            noise: NOISE,
            bit: BIT,
            mantissa_bits: MANTISSA_BITS,
        };
        Ok(device.run(c"vif", &args, 1)?[0])
    }

    fn finish(&self, tallies: Self::Totals) -> Vec<f64> {
        let fractions = tallies.map(|tally| {
            let (flat, bit) = (tally.flat_pixels as f64, f64::from(BIT));
            let kept_where_flat = flat - tally.flat_variance as f64 / 16384.0 / 65025.0;
            [tally.kept as f64 / bit + kept_where_flat, tally.offered as f64 / bit + flat]
                .map(|sum| sum as f32)
        });
        self.report.numbers(fractions.map(|[kept, offered]| (kept / offered).into()), fractions)
    }

    fn scores(&self, frames: &[Vec<f64>]) -> Scores {
        self.report.scores("integer_vif", frames)
    }
}

/// The metrics that `vif` and `float_vif` both give.
pub struct Report {
    pub first_scale: usize,
    debug: bool,
}

impl Report {
    pub fn new(options: &Options) -> Self {
        Self { first_scale: options.flag("vif_skip_scale0").into(), debug: options.flag("debug") }
    }

    /// A frame's numbers, from each scale's score and its numerator and denominator.
    pub fn numbers(&self, mut scores: [f64; SCALES], fractions: [[f32; 2]; SCALES]) -> Vec<f64> {
        let mut fractions = fractions.map(|fraction| fraction.map(f64::from));
        scores[..self.first_scale].fill(0.0);
        fractions[..self.first_scale].fill([0.0, -1.0]);
        let mut numbers = scores.to_vec();
        if self.debug {
            let [kept, offered]: [f64; 2] =
                [0, 1].map(|part| fractions[self.first_scale..].iter().map(|f| f[part]).sum());
            numbers.extend([if offered == 0.0 { 1.0 } else { kept / offered }, kept, offered]);
            numbers.extend(fractions.as_flattened());
        }
        numbers
    }

    pub fn scores(&self, stem: &str, frames: &[Vec<f64>]) -> Scores {
        let mut names: Vec<_> = (0..SCALES).map(|scale| format!("{stem}_scale{scale}")).collect();
        if self.debug {
            names.extend(["", "_num", "_den"].map(|part| format!("{stem}{part}")));
            let parts = |scale| ["num", "den"].map(|part| format!("{stem}_{part}_scale{scale}"));
            names.extend((0..SCALES).flat_map(parts));
        }
        Scores::of_columns(names, frames)
    }
}
