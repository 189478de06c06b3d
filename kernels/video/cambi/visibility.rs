//! Which steps between 10-bit levels can be seen on a display, and what they score.

use bytemuck::{Pod, Zeroable};
use libm::pow;

use crate::device::Table;
use crate::video::options::Options;

const BLACK: u16 = 64;
const WHITE: u16 = 940;
const PEAK: u16 = 1023;

/// The eye's response to a step of 1, 2, .. levels.
const WEIGHTS: [u8; 32] = [
    1, 2, 3, 4, 4, 5, 5, 6, 6, 6, 6, 7, 7, 7, 7, 8, 8, 8, 8, 8, 8, 8, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9,
];

/// A step of some number of levels, and the levels from which it is visible.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Step {
    pub weight: f32,
    pub darkest: u16,
    pub brightest: u16,
}

pub struct Visibility {
    /// The steps of 1, 2, .. levels.
    pub steps: Table<Step>,
    /// For every count of pixels up to a window's area.
    pub reciprocals: Table<f32>,
}

impl Visibility {
    pub fn new(options: &Options, area: usize) -> Self {
        let is_pq = options.choice("eotf") == "pq" || options.choice("cambi_eotf") == "pq";
        let curve = if is_pq { pq } else { bt1886 };
        let luminance = |level: u16| curve(f64::from(level - BLACK) / f64::from(WHITE - BLACK));
        let too_dark = |&level: &u16| luminance(level) < options.real("cambi_vis_lum_threshold");
        let first_lit = (BLACK..=WHITE).take_while(too_dark).last().map_or(0, |level| level + 1);
        let contrast = options.real("tvi_threshold");
        let count = 1 << options.whole("max_log_contrast");
        let steps = (1..=count).zip(WEIGHTS).map(|(size, weight)| Step {
            weight: weight.into(),
            darkest: (first_lit + 1).saturating_sub(count + size),
            brightest: last_level(WHITE - size - 1, |level| {
                luminance(level + size) - luminance(level) > contrast * luminance(level)
            }),
        });
        let reciprocals = (0..=area).map(reciprocal).collect();
        Self { steps: Table::new(steps.collect()), reciprocals: Table::new(reciprocals) }
    }

    /// No brighter level has a part in any score.
    pub fn brightest_counted(&self) -> u16 {
        self.steps.iter().map(|step| step.brightest).fold(0, u16::max) + self.steps.len() as u16
    }

    /// What a step scores when `same` pixels have the level and `other` are that step away.
    #[inline(always)]
    pub fn score(&self, step: &Step, same: u16, other: u16) -> f32 {
        let product = step.weight * f32::from(same) * f32::from(other);
        product * self.reciprocals[usize::from(same + other)]
    }
}

/// libvmaf lists these to nine digits, which puts 42 of them one ULP from `1.0 / count`.
fn reciprocal(count: usize) -> f32 {
    let digits = format!("{:.8e}", 1.0 / count.max(1) as f64);
    digits.parse().expect("a printed number parses")
}

/// Bisects for the level up to which `visible` holds.
fn last_level(mut high: u16, visible: impl Fn(u16) -> bool) -> u16 {
    let mut low = BLACK;
    if !visible(low) {
        return 0;
    }
    if visible(high) {
        return if visible(high + 1) { PEAK } else { high };
    }
    while low + 1 < high {
        let middle = low.midpoint(high);
        *(if visible(middle) { &mut low } else { &mut high }) = middle;
    }
    low
}

/// ITU-R BT.1886, for a display from 0.01 to 300 cd/m².
fn bt1886(signal: f64) -> f64 {
    const GAMMA: f64 = 2.4;
    let (black, white) = (pow(0.01, 1.0 / GAMMA), pow(300.0, 1.0 / GAMMA));
    pow(white - black, GAMMA) * pow(signal + black / (white - black), GAMMA)
}

/// SMPTE ST 2084.
fn pq(signal: f64) -> f64 {
    let root = pow(signal, 1.0 / 78.84375);
    let ratio = (root - 0.8359375).max(0.0) / (18.8515625 - 18.6875 * root);
    10000.0 * pow(ratio, 1.0 / 0.1593017578125)
}
