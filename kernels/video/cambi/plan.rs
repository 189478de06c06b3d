//! All that follows from the size at which one side is measured.

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::Geometry;

use super::DEFAULT_SHARE;
use crate::device::Table;
use crate::video::options::Options;

pub const SCALES: usize = 5;

const LEAST_LONG_SIDE: usize = 216;
const WIDEST_WINDOW: usize = 65;
/// `window_size` is given for 3840x2160, and goes with the sum of the sides.
const SIDES_AT_4K: usize = 3840 + 2160;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Scale {
    pub width: u32,
    pub height: u32,
    /// How many of the highest scores are averaged.
    pub kept: u32,
}

pub struct Plan {
    /// For each measured column and row, the frame's nearest.
    pub columns: Table<u32>,
    pub rows: Table<u32>,
    pub depth: u32,
    /// Whether 2x2 means undo the dither of an encode with fewer than 10 bits.
    pub smoothed: bool,
    /// Whether the first scale already has half the size.
    pub halved: bool,
    /// A pixel is flat when more than this many around it equal their neighbours.
    pub flat_threshold: u16,
    /// How far around a pixel levels are counted.
    pub radius: usize,
    pub scales: [Scale; SCALES],
}

impl Plan {
    pub fn new(
        options: &Options,
        geometry: &Geometry,
        (width, height): (usize, usize),
        halved: bool,
    ) -> Result<Self> {
        ensure!(
            width.max(height) >= LEAST_LONG_SIDE,
            "a frame of {width}x{height} is too small; one side must be at least {LEAST_LONG_SIDE}"
        );
        let window = options.whole("window_size") as usize * (width + height) / SIDES_AT_4K;
        let window = window.div_ceil(1 << usize::from(halved)) | 1;
        ensure!(
            window <= WIDEST_WINDOW,
            "a frame of {width}x{height} needs a window of {window} and the limit is \
             {WIDEST_WINDOW}; lower window_size, or from 1080p on set cambi_high_res_speedup=1080"
        );
        let share = Some(options.real("topk")).filter(|&share| share != DEFAULT_SHARE);
        let share = share.unwrap_or(options.real("cambi_topk"));
        let scales = std::array::from_fn(|scale| {
            let shrink = 1 << (scale + usize::from(halved));
            let (width, height) = (width.div_ceil(shrink) as u32, height.div_ceil(shrink) as u32);
            Scale { width, height, kept: ((share * f64::from(width * height)) as u32).max(1) }
        });
        let encoded_depth = Some(options.whole("enc_bitdepth") as u32).filter(|&depth| depth != 0);
        let tiles = (width / 64) * (height / 64);
        Ok(Self {
            columns: nearest(geometry.width, width),
            rows: nearest(geometry.height, height),
            depth: geometry.bit_depth,
            smoothed: encoded_depth.unwrap_or(geometry.bit_depth) < 10,
            halved,
            flat_threshold: (15 + 3 * tiles.next_power_of_two().ilog2() as u16) / 2,
            radius: window / 2,
            scales,
        })
    }

    pub fn window(&self) -> usize {
        2 * self.radius + 1
    }
}

/// The position advances in `f32`, as libvmaf's does: its drift decides which samples are taken.
fn nearest(stored: usize, measured: usize) -> Table<u32> {
    let stride = stored as f32 / measured as f32;
    let positions = std::iter::successors(Some(stride / 2.0 - 0.5), |at| Some(at + stride));
    let index = |at: f32| ((f64::from(at) + 0.5) as u32).min(stored as u32 - 1);
    Table::new(positions.take(measured).map(index).collect())
}
