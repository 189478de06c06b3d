//! From limited-range BT.709 Y'CbCr to CIELAB, by way of sRGB's transfer curve and XYZ.
//!
//! a* and b* magnify small differences between three cube roots. libvmaf rounds those roots from
//! `f64` to `f32`, and that rounding shows in the score, so they are made with [`Wide`] numbers.

use bytemuck::{Pod, Zeroable};

use super::wide::Wide;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Lab {
    pub l: f32,
    pub a: f32,
    pub b: f32,
}

/// A straight line up to `knee`, where a power takes over.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Toe {
    knee: f32,
    slope: Wide,
    offset: Wide,
}

/// Mirrored in `lab.hpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Conversion {
    /// The samples of black and of no colour.
    black: f32,
    neutral: f32,
    /// From samples to (R' + 0.055) / 1.055, the base of sRGB's power, and so for G' and B'.
    luma_gain: Wide,
    lift: Wide,
    red_from_cr: Wide,
    green_from_cb: Wide,
    green_from_cr: Wide,
    blue_from_cb: Wide,
    srgb: Toe,
    /// To X, Y and Z as parts of D65 white's.
    to_xyz: [[Wide; 3]; 3],
    lightness: Toe,
    /// The factors of L*, a* and b*, and the offset of L*.
    gains: [f32; 3],
    lightness_offset: f32,
}

const TO_XYZ: [[f64; 3]; 3] = [
    [0.4124564390896921, 0.357576077643909, 0.18043748326639894],
    [0.21267285140562248, 0.715152155287818, 0.07217499330655958],
    [0.019333895582329317, 0.119192025881303, 0.9503040785363677],
];
const WHITE: [f64; 3] = [0.95047, 1.0, 1.08883];

impl Conversion {
    pub fn new(depth: u32) -> Self {
        let unit = f64::from(1 << (depth - 8));
        let chroma_gain = |factor: f64| Wide::new(factor / (224.0 * unit) / 1.055);
        let toe = |knee: f64, slope, offset| Toe {
            knee: knee as f32,
            slope: Wide::new(slope),
            offset: Wide::new(offset),
        };
        Self {
            black: 16.0 * unit as f32,
            neutral: 128.0 * unit as f32,
            luma_gain: Wide::new(1.0 / (219.0 * unit) / 1.055),
            lift: Wide::new(0.055 / 1.055),
            red_from_cr: chroma_gain(1.28033),
            green_from_cb: chroma_gain(-0.21482),
            green_from_cr: chroma_gain(-0.38059),
            blue_from_cb: chroma_gain(2.12798),
            srgb: toe((10.0 / 255.0 + 0.055) / 1.055, 1.055 / 12.92, -0.055 / 12.92),
            to_xyz: [0, 1, 2].map(|row| TO_XYZ[row].map(|part| Wide::new(part / WHITE[row]))),
            lightness: toe(216.0 / 24389.0, 24389.0 / 27.0 / 116.0, 16.0 / 116.0),
            gains: [116.0, 500.0, 200.0],
            lightness_offset: -16.0,
        }
    }

    #[inline(always)]
    pub fn encoded_rgb(&self, luma: u16, cb: u16, cr: u16) -> [Wide; 3] {
        let grey = self.luma_gain * (f32::from(luma) - self.black) + self.lift;
        let (cb, cr) = (f32::from(cb) - self.neutral, f32::from(cr) - self.neutral);
        let green = grey + self.green_from_cb * cb + self.green_from_cr * cr;
        [grey + self.red_from_cr * cr, green, grey + self.blue_from_cb * cb]
    }

    /// The power 2.4 is a square times its own fifth root.
    #[inline(always)]
    pub fn linear(&self, encoded: Wide) -> Wide {
        let square = encoded * encoded;
        self.srgb.or(encoded, square * square.root::<5>())
    }

    #[inline(always)]
    pub fn tristimulus(&self, axis: usize, [red, green, blue]: [Wide; 3]) -> Wide {
        let parts = &self.to_xyz[axis];
        parts[0] * red + parts[1] * green + parts[2] * blue
    }

    #[inline(always)]
    pub fn compressed(&self, tristimulus: Wide) -> f32 {
        self.lightness.or(tristimulus, tristimulus.root::<3>()).rounded()
    }

    #[inline(always)]
    pub fn opponents(&self, [x, y, z]: [f32; 3]) -> Lab {
        Lab {
            l: self.gains[0].mul_add(y, self.lightness_offset),
            a: (Wide::sum(x, -y) * self.gains[1]).rounded(),
            b: (Wide::sum(y, -z) * self.gains[2]).rounded(),
        }
    }
}

impl Toe {
    /// Below the knee `power` is not looked at, and may be anything.
    #[inline(always)]
    fn or(&self, input: Wide, power: Wide) -> Wide {
        Wide::choose(input.rounded() > self.knee, power, self.slope * input + self.offset)
    }
}
