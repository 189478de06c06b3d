//! Contrast sensitivity: how much each scale's bands weigh for a viewer.
//!
//! Values pass through `f32` where libvmaf's do, since fixed-point weights are cut from them.

use std::array;
use std::f64::consts::PI;

use anyhow::{Result, bail};
use libm::{exp, log10, pow};

use super::arithmetic::Bands;
use super::layout::SCALES;
use crate::video::options::Options;

pub type Weights = [Bands<f32>; SCALES];

/// The weights of straight and of diagonal detail.
type Fit = [[f32; SCALES]; 2];

/// Netflix's blends of Barten's and Watson's functions, by display height and viewing distance:
/// the first fit and the later one.
#[rustfmt::skip]
const BLENDS: [(f64, f64, [Fit; 2]); 5] = [
    (1080.0, 3.0, [
        [[0.01183, 0.025026, 0.04295, 0.058621], [0.004302, 0.011778, 0.023918, 0.035901]],
        [[0.011249, 0.022606, 0.03593, 0.045673], [0.004097, 0.010921, 0.02143, 0.031313]],
    ]),
    (1080.0, 5.0, [
        [[0.004212, 0.014809, 0.029642, 0.047464], [0.000984, 0.005852, 0.0146, 0.027574]],
        [[0.004052, 0.013939, 0.026298, 0.038833], [0.000927, 0.005544, 0.013415, 0.024515]],
    ]),
    (2160.0, 3.0, [
        [[0.00226, 0.01183, 0.025026, 0.04295], [0.000479, 0.004302, 0.011778, 0.023918]],
        [[0.002166, 0.011249, 0.022606, 0.03593], [0.000447, 0.004097, 0.010921, 0.02143]],
    ]),
    (2160.0, 5.0, [
        [[0.000092, 0.004212, 0.014809, 0.029642], [0.00005, 0.000984, 0.005852, 0.0146]],
        [[0.000077, 0.004052, 0.013939, 0.026298], [0.000045, 0.000927, 0.005544, 0.013415]],
    ]),
    (720.0, 5.0, [
        [[0.010144, 0.022561, 0.040309, 0.05672], [0.003463, 0.010282, 0.021839, 0.034641]],
        [[0.009689, 0.020577, 0.034162, 0.044523], [0.003302, 0.009579, 0.019661, 0.030318]],
    ]),
];

pub struct Viewer {
    /// From the display, in its heights.
    distance: f64,
    /// Of the display, in pixels.
    height: f64,
}

/// Takes the weight of a scale's straight (0) or diagonal (1) detail.
fn weights(weight: impl Fn(usize, usize) -> f32) -> Weights {
    array::from_fn(|scale| [0, 0, 1].map(|direction| weight(scale, direction)))
}

impl Viewer {
    pub fn new(options: &Options) -> Self {
        let distance = options.real("adm_norm_view_dist");
        Self { distance, height: options.real("adm_ref_display_height") }
    }

    pub fn distance_in_pixels(&self) -> f64 {
        self.distance * self.height
    }

    fn pixels_per_degree(&self) -> f32 {
        (self.distance_in_pixels() * PI / 180.0) as f32
    }

    fn cycles_per_degree(&self, scale: usize) -> f32 {
        self.pixels_per_degree() / (2 << scale) as f32
    }

    /// Watson, Yang, Solomon and Villasenor, "Visibility of Wavelet Quantization Noise" (1997).
    pub fn watson(&self) -> Weights {
        const AMPLITUDES: [[f32; SCALES]; 2] =
            [[0.67234, 0.41317, 0.22727, 0.11792], [0.72709, 0.49428, 0.28688, 0.15214]];
        weights(|scale, direction| {
            let best_seen = f64::from(0.401_f32) * f64::from([1.0, 0.534_f32][direction]);
            let decades = log10(best_seen / f64::from(self.cycles_per_degree(scale))) as f32;
            let threshold = f64::from(0.495_f32) * pow(10.0, (0.466 * decades * decades).into());
            1.0 / (2.0 * threshold / f64::from(AMPLITUDES[direction][scale])) as f32
        })
    }

    /// Barten's function at 100 cd/m², as Mantiuk and others simplify it in HDR-VDP-2 (2011).
    pub fn barten(&self, options: &Options) -> Weights {
        const LUMINANCE: f32 = 100.0;
        const AT_20_AND_150: [(f32, f32); 4] =
            [(0.334278, 0.394533), (3.79542, 2.7755), (1.07327, 1.16577), (6.4635, 7.45665)];
        const OPTICS: [(f32, f32); 4] =
            [(0.4248386, 0.028), (0.5724351, 0.37), (0.00016757623, 37.0), (0.0025587236, 360.0)];
        let power = |base: f32, exponent: f32| pow(base.into(), exponent.into());
        let [dim, bright, here] = [20.0, 150.0, LUMINANCE].map(|level| log10(level.into()) as f32);
        let [width, slope, low_slope, peak] =
            AT_20_AND_150.map(|(from, to)| from + (to - from) / (bright - dim) * (here - dim));
        let adaptation = pow(power(4.0627 / LUMINANCE, 1.6596) + 1.0, f64::from(-0.2712_f32));
        let receptors = (f64::from(30.162_f32) * adaptation) as f32;
        let factors = ["adm_csf_scale", "adm_csf_diag_scale"].map(|name| options.real(name));
        weights(|scale, direction| {
            let frequency = self.cycles_per_degree(scale);
            let high = (1.0 + power(width * frequency, slope)) as f32;
            let low = 1.0 / pow(1.0 - exp(-power(frequency / 7.0, 2.0)), low_slope.into());
            let neural = (f64::from(peak) / power(high * low as f32, 0.5)) as f32;
            let optical = OPTICS.iter().fold(0.0_f32, |sum, &(share, decay)| {
                (f64::from(sum) + f64::from(share) * exp((-decay * frequency).into())) as f32
            });
            (f64::from(neural * optical * receptors) * factors[direction]) as f32
        })
    }

    /// The function of the paper that introduced ADM.
    pub fn li(&self) -> Weights {
        weights(|scale, direction| {
            let oblique = f64::from(self.cycles_per_degree(scale)) / [1.0, 0.7][direction];
            let frequency = f64::from(oblique as f32);
            ((0.31 + 0.69 * frequency) * exp(-0.29 * frequency)) as f32
        })
    }

    pub fn blend(&self, fit: usize) -> Result<Weights> {
        // Twice the pixels at half the distance look the same.
        let setting = match (self.height, self.distance) {
            (2160.0, 1.5) => (1080.0, 3.0),
            other => other,
        };
        let Some((.., fits)) = BLENDS.iter().find(|blend| (blend.0, blend.1) == setting) else {
            bail!(
                "this adm_csf_mode is defined only for a display height of 720 at a distance of \
                 5, of 1080 at 3 or 5, and of 2160 at 1.5, 3 or 5"
            );
        };
        Ok(weights(|scale, direction| fits[fit][direction][scale]))
    }
}
