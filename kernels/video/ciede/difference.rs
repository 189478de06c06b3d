//! The CIEDE2000 difference between two CIELAB colours, in the steps that the twins share.
//!
//! Chroma and hue are subtracted, so they are rounded to `f32` where libvmaf rounds them. After
//! the subtraction, plain `f32` is enough.

use std::f32::consts::{FRAC_PI_3, LOG2_E, PI, TAU};

use bytemuck::{Pod, Zeroable};

use super::lab::Lab;
use super::series::{SERIES, angle, cosine, power_of_two, sine};
use super::wide::Wide;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Lch {
    pub lightness: f32,
    pub chroma: f32,
    pub hue: f32,
}

/// Mirrored in `sycl.cpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Formula {
    /// 25^7: at a chroma of 25, colours count as half vivid.
    half_vivid: Wide,
    /// No smaller chroma changes a result, and its seventh power could be subnormal.
    least_chroma: f32,
    /// k_L and k_H; k_C is 1.
    lightness_tolerance: f32,
    hue_tolerance: f32,
    /// Of S_L, S_C and S_H.
    mid_grey: f32,
    grey_softening: f32,
    lightness_slope: f32,
    chroma_slope: f32,
    hue_slope: f32,
    /// T's amplitude, and phase in turns, at each multiple of the hue.
    harmonics: [[f32; 2]; 4],
    /// R_T's bell: its hue in turns, the factor of its squared distance from there in the
    /// exponent of 2, and its height in radians.
    blue: f32,
    blue_falloff: f32,
    blue_rotation: f32,
}

pub const FORMULA: Formula = Formula {
    half_vivid: Wide::new(25_u64.pow(7) as f64),
    least_chroma: 1.0 / 64.0,
    lightness_tolerance: 0.65,
    hue_tolerance: 4.0,
    mid_grey: 50.0,
    grey_softening: 20.0,
    lightness_slope: 0.015,
    chroma_slope: 0.045,
    hue_slope: 0.015,
    harmonics: [[-0.17, -30.0 / 360.0], [0.24, 0.0], [0.32, 6.0 / 360.0], [-0.20, -63.0 / 360.0]],
    blue: 275.0 / 360.0,
    blue_falloff: -LOG2_E * (360.0 * 360.0) / (25.0 * 25.0),
    blue_rotation: FRAC_PI_3,
};

#[inline(always)]
pub fn chroma(a: f32, b: f32) -> f32 {
    (Wide::product(a, a) + Wide::product(b, b)).sqrt().rounded()
}

#[inline(always)]
fn mean_chroma(first: f32, second: f32) -> f32 {
    (first + second) / 2.0
}

#[inline(always)]
fn not_tiny(chroma: f32) -> f32 {
    if chroma > FORMULA.least_chroma { chroma } else { FORMULA.least_chroma }
}

/// 1 + G, the factor of a* for a pair with these chromas: from 1.5 for greys down to 1.
#[inline(always)]
pub fn stretch(first: f32, second: f32) -> Wide {
    let chroma = not_tiny(mean_chroma(first, second));
    let square = Wide::product(chroma, chroma);
    let seventh = square * square * (square * chroma);
    let vividness = (seventh / (seventh + FORMULA.half_vivid)).sqrt();
    Wide { high: -0.5 * vividness.high, low: -0.5 * vividness.low } + 1.5
}

#[inline(always)]
pub fn polar(colour: Lab, stretch: Wide) -> Lch {
    let a = (stretch * colour.a).rounded();
    Lch { lightness: colour.l, chroma: chroma(a, colour.b), hue: angle(a, colour.b) }
}

/// The mean of two hues in turns, and the change between them in radians, the short way round.
#[inline(always)]
pub fn compare_hues(first: f32, second: f32) -> (f32, f32) {
    let change = second - first;
    // π rounds up to `f32`, so a change that equals that is already past it.
    let wraps = if change.abs() >= PI { 1.0_f32 } else { 0.0 };
    let eighths = 8.0 * wraps.copysign(change);
    let change = change - eighths * SERIES.eighth_turn.high - eighths * SERIES.eighth_turn.low;
    (((first + second) / TAU + wraps) / 2.0, change)
}

/// T, which evens out how far apart hues look.
#[inline(always)]
pub fn hue_weight(turns: f32) -> f32 {
    let (mut weight, mut multiple) = (1.0, 0.0);
    for [amplitude, phase] in &FORMULA.harmonics {
        multiple += 1.0;
        weight += amplitude * cosine(multiple * turns + phase);
    }
    weight
}

/// R_T, which couples the changes in chroma and hue among vivid blues.
#[inline(always)]
pub fn coupling(first_chroma: f32, second_chroma: f32, turns: f32) -> f32 {
    let chroma = not_tiny(mean_chroma(first_chroma, second_chroma));
    let square = chroma * chroma;
    let seventh = square * square * (square * chroma);
    let vividness = (seventh / (seventh + FORMULA.half_vivid.high)).sqrt();
    let distance = turns - FORMULA.blue;
    let bell = power_of_two(distance * distance * FORMULA.blue_falloff);
    -2.0 * vividness * sine(FORMULA.blue_rotation * bell)
}

#[inline(always)]
pub fn distance(first: Lch, second: Lch, hue_change: f32, hue_weight: f32, coupling: f32) -> f32 {
    let from_grey = (first.lightness + second.lightness) / 2.0 - FORMULA.mid_grey;
    let square = from_grey * from_grey;
    let scale = 1.0 + FORMULA.lightness_slope * square / (FORMULA.grey_softening + square).sqrt();
    let lightness = (second.lightness - first.lightness) / (FORMULA.lightness_tolerance * scale);

    let mean = mean_chroma(first.chroma, second.chroma);
    let chroma = (second.chroma - first.chroma) / (1.0 + FORMULA.chroma_slope * mean);

    let chord = 2.0 * (first.chroma * second.chroma).sqrt() * sine(hue_change / 2.0);
    let hue = chord / (FORMULA.hue_tolerance * (1.0 + FORMULA.hue_slope * mean * hue_weight));
    (lightness * lightness + chroma * chroma + hue * hue + coupling * chroma * hue).sqrt()
}
