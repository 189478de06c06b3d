//! The resampling that may come before `float_vif` and the SpEED extractors.
//!
//! Every method is a table of sources and weights for each axis, which all twins read.

use std::f64::consts::PI;

use bytemuck::{Pod, Zeroable};

use crate::video::frame::mirror;

pub const METHODS: &[&str] = &["nearest", "bilinear", "bicubic", "lanczos4"];
/// The least size that keeps every method's reflections inside a plane.
pub const LEAST_SOURCE: usize = 6;

/// Mirrors `Source` in `picture.hpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Source {
    pub index: u32,
    pub weight: f32,
}

/// The sources of each of `to` samples made from `from`. All have the same number.
pub fn axis(method: &str, from: usize, to: usize) -> Vec<Source> {
    let ratio = from as f32 / to as f32;
    let source = |index: f32, weight| Source { index: mirror(index as isize, from) as u32, weight };
    let sources_of = |n: usize| -> Vec<Source> {
        let centre = ((n as f64 + 0.5) * f64::from(ratio) - 0.5) as f32;
        let before = centre.floor();
        let window = |offsets: std::ops::RangeInclusive<i8>, kernel: fn(f32) -> f32| {
            let at = |offset: f32| source(before + offset, kernel(offset - (centre - before)));
            offsets.map(f32::from).map(at).collect()
        };
        match method {
            "nearest" => vec![source(n as f32 * ratio, 1.0)],
            "bilinear" => {
                // libvmaf measures from the reflected sample, so the first column extrapolates.
                let along = centre - before.abs();
                vec![source(before, 1.0 - along), source(centre.ceil(), along)]
            }
            "bicubic" => window(-1..=2, bicubic),
            _ => window(-4..=4, lanczos4),
        }
    };
    (0..to).flat_map(sources_of).collect()
}

fn bicubic(offset: f32) -> f32 {
    match offset.abs() {
        t if t < 1.0 => (1.25 * t - 2.25) * t * t + 1.0,
        t if t < 2.0 => (((t - 5.0) * t + 8.0) * t - 4.0) * -0.75,
        _ => 0.0,
    }
}

fn lanczos4(offset: f32) -> f32 {
    match f64::from(offset) {
        0.0 => 1.0,
        x if x.abs() < 4.0 => {
            (4.0 * libm::sin(PI * x) * libm::sin(PI * x / 4.0) / (PI * PI * x * x)) as f32
        }
        _ => 0.0,
    }
}
