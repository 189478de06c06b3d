//! The Gaussian filters of `float_vif` and the SpEED extractors.
//!
//! A filter runs down and then across, and adds its terms in order, as libvmaf's does.

use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};

use crate::device::{Address, Device, Table};
use crate::video::frame::{Plane, mirror};
use crate::video::options::{OptionSpec, Options};

/// The stretches that libvmaf accepts, each to within 0.001.
const KERNEL_SCALES: [f32; 21] = [
    0.444444, 0.5, 0.666667, 0.711111, 0.74074, 1.0, 1.06667, 1.111111, 1.166667, 1.25, 1.333333,
    1.416667, 1.4746, 1.5, 1.54, 1.6, 1.666667, 2.0, 2.4, 3.0, 3.71134,
];
/// The radius of the longest filter that they give.
pub const MAX_RADIUS: usize = 32;

/// How much all of an extractor's filters are stretched.
#[derive(Clone, Copy)]
pub struct KernelScale(f32);

impl KernelScale {
    pub const fn option(name: &'static str) -> OptionSpec {
        OptionSpec::real(name, 1.0, 0.1, 4.0).in_key("ks")
    }

    pub fn new(options: &Options, name: &str) -> Result<Self> {
        let stretch = options.real(name) as f32;
        let known = KERNEL_SCALES.iter().any(|known| (stretch - known).abs() < 1e-3);
        ensure!(known, "{name}={stretch}: it must be one of {KERNEL_SCALES:?}");
        Ok(Self(stretch))
    }

    /// The filter of one scale, with its deviation `spread` times the usual fifth of its length.
    pub fn gaussian(self, scale: usize, spread: f64) -> Gaussian {
        let unstretched = (16 >> scale) + 1;
        let length = ((unstretched as f32 * self.0).ceil() as i32 | 1).max(3);
        let deviation = f64::from((spread * f64::from(length) / 5.0) as f32);
        let height = (1.0 / (deviation * TAU.sqrt())) as f32;
        let bell = |x: f64| libm::exp(-0.5 * x / deviation * x / deviation) as f32 / height;
        let taps: Vec<f32> = (-length / 2..=length / 2).map(|x| bell(x.into())).collect();
        let sum: f32 = taps.iter().sum();
        Gaussian { taps: Table::new(taps.iter().map(|tap| tap / sum).collect()) }
    }
}

pub struct Gaussian {
    pub taps: Table<f32>,
}

/// Mirrors `Gaussian` in `gaussian.hpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct DeviceGaussian {
    taps: Address,
    radius: u64,
}

impl Gaussian {
    #[inline(always)]
    pub fn radius(&self) -> usize {
        self.taps.len() / 2
    }

    pub fn on(&self, device: &Device) -> Result<DeviceGaussian> {
        Ok(DeviceGaussian { taps: self.taps.on(device)?, radius: self.radius() as u64 })
    }

    /// Each tap, and where it falls around `centre` on a line of `size` samples.
    #[inline(always)]
    pub fn around(&self, centre: usize, size: usize) -> impl Iterator<Item = (f32, usize)> {
        let places = centre as isize - self.radius() as isize..;
        self.taps.iter().copied().zip(places.map(move |place| mirror(place, size)))
    }

    #[inline(always)]
    pub fn weigh(&self, centre: usize, size: usize, value: impl Fn(usize) -> f32) -> f32 {
        self.around(centre, size).fold(0.0, |sum, (tap, place)| sum + tap * value(place))
    }

    /// Row `y` of `value`, filtered in both directions.
    pub fn blur_row(
        &self,
        (width, height): (usize, usize),
        y: usize,
        value: impl Fn(usize, usize) -> f32,
    ) -> Vec<f32> {
        let columns: Vec<_> = (0..width).map(|x| self.weigh(y, height, |y| value(x, y))).collect();
        (0..width).map(|x| self.weigh(x, width, |x| columns[x])).collect()
    }

    /// Every `step`th filtered sample of every `step`th row.
    pub fn decimate(&self, plane: &Plane<f32>, step: usize) -> Plane<f32> {
        let (width, height) = (plane.width / step, plane.height / step);
        let row = |y: usize| {
            let blurred =
                self.blur_row((plane.width, plane.height), y * step, |x, y| plane[(x, y)]);
            blurred.into_iter().step_by(step).take(width)
        };
        Plane { samples: (0..height).flat_map(row).collect(), width, height }
    }
}
