//! From samples to linear RGB, and from there to XYB, the colour space of JPEG XL.

use bytemuck::{Pod, Zeroable};
use libm::pow;

/// The sRGB curve is a table of this many points, with straight lines between.
const CURVE_POINTS: usize = 1024;
/// For each point, its value and the rise to the next.
pub type Curve = [[f32; 2]; CURVE_POINTS];

const OPSIN: [[f32; 3]; 3] = [
    [0.30, 1.0 - 0.30 - 0.078, 0.078],
    [0.23, 1.0 - 0.23 - 0.078, 0.078],
    [0.243_422_69, 0.204_767_45, 1.0 - 0.243_422_69 - 0.204_767_45],
];
const OPSIN_BIAS: f32 = 0.003_793_073_4;
/// Added to a third of a float's bits, it gives the bits of about its cube root.
const ROOT_SEED: u32 = 0x2a51_37a0;

pub fn srgb_curve() -> Vec<[f32; 2]> {
    let last = CURVE_POINTS - 1;
    let at = |point: usize| match point.min(last) as f64 / last as f64 {
        dark @ ..=0.04045 => (dark / 12.92) as f32,
        light => pow((light + 0.055) / 1.055, 2.4) as f32,
    };
    (0..CURVE_POINTS).map(|point| [at(point), at(point + 1) - at(point)]).collect()
}

/// Mirrors `Colour` in `colour.hpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Colour {
    inverse_peak: f32,
    luma_offset: f32,
    luma_gain: f32,
    chroma_gain: f32,
    red_from_cr: f32,
    green_from_cb: f32,
    green_from_cr: f32,
    blue_from_cb: f32,
    last_point: f32,
    opsin: [[f32; 3]; 3],
    opsin_bias: f32,
    bias_root: f32,
    root_seed: u32,
    /// These bring X, Y and B to about the range from 0 to 1.
    x_gain: f32,
    offsets: [f32; 3],
}

impl Colour {
    /// `matrix` is 0 for BT.709 and 1 for BT.601 in limited range, and 2 and 3 in full range.
    pub fn new(matrix: i32, peak: u16) -> Self {
        let [red, green, blue]: [f32; 3] =
            if matrix % 2 == 0 { [0.2126, 0.7152, 0.0722] } else { [0.299, 0.587, 0.114] };
        let [black, luma_range, chroma_range]: [f32; 3] =
            if matrix < 2 { [16.0, 219.0, 224.0] } else { [0.0, 255.0, 255.0] };
        Self {
            inverse_peak: 1.0 / f32::from(peak),
            luma_offset: black / 255.0,
            luma_gain: 255.0 / luma_range,
            chroma_gain: 255.0 / chroma_range,
            red_from_cr: 2.0 * (1.0 - red),
            green_from_cb: -(2.0 * blue * (1.0 - blue)) / green,
            green_from_cr: -(2.0 * red * (1.0 - red)) / green,
            blue_from_cb: 2.0 * (1.0 - blue),
            last_point: (CURVE_POINTS - 1) as f32,
            opsin: OPSIN,
            opsin_bias: OPSIN_BIAS,
            bias_root: cube_root(OPSIN_BIAS),
            root_seed: ROOT_SEED,
            x_gain: 14.0,
            offsets: [0.42, 0.01, 0.55],
        }
    }

    /// Red, green and blue before the sRGB curve, not yet held to the range from 0 to 1.
    #[inline(always)]
    pub fn encoded_rgb(&self, [y, cb, cr]: [u16; 3]) -> [f32; 3] {
        let luma = (f32::from(y) * self.inverse_peak - self.luma_offset) * self.luma_gain;
        let cb = (f32::from(cb) * self.inverse_peak - 0.5) * self.chroma_gain;
        let cr = (f32::from(cr) * self.inverse_peak - 0.5) * self.chroma_gain;
        [
            luma + self.red_from_cr * cr,
            luma + self.green_from_cb * cb + self.green_from_cr * cr,
            luma + self.blue_from_cb * cb,
        ]
    }

    #[inline(always)]
    pub fn xyb(&self, rgb: [f32; 3]) -> [f32; 3] {
        let (long, medium, short) = (self.cone(0, rgb), self.cone(1, rgb), self.cone(2, rgb));
        let (x, y) = (0.5 * (long - medium), 0.5 * (long + medium));
        [x * self.x_gain + self.offsets[0], y + self.offsets[1], short - y + self.offsets[2]]
    }

    #[inline(always)]
    fn cone(&self, cone: usize, [red, green, blue]: [f32; 3]) -> f32 {
        let mix = self.opsin[cone];
        cube_root(mix[0] * red + mix[1] * green + mix[2] * blue + self.opsin_bias) - self.bias_root
    }
}

#[inline(always)]
pub fn linear(curve: &Curve, encoded: f32) -> f32 {
    let position = encoded.clamp(0.0, 1.0) * (CURVE_POINTS - 1) as f32;
    let point = position as u16;
    let [value, rise] = curve[usize::from(point)];
    value + rise * (position - f32::from(point))
}

/// Two of Newton's steps from a guess. The fork's scores depend on exactly these roundings.
#[inline(always)]
fn cube_root(cube: f32) -> f32 {
    let mut root = f32::from_bits(cube.to_bits() / 3 + ROOT_SEED);
    for _ in 0..2 {
        root = (2.0 * root + cube / (root * root)) * (1.0 / 3.0);
    }
    root
}
