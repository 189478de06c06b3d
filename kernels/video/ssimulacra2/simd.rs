//! The `cpu` twin's colour stages. They fill a band of rows at a time for [`super::tiles`].

use std::array;

use super::Ssimulacra2;
use super::blur::LAG;
use super::colour::{Colour, Curve, linear};
use super::score::{SCALES, ScaleSums, weighs_structure};
use super::tiles::{Band, SIDE};
use crate::backend::{Level, vectorized};
use crate::video::frame::{Frame, Plane};

/// Red, green and blue.
type Image = [Plane<f32>; 3];

#[derive(Default)]
pub struct Scratch {
    sides: [Side; 2],
    bands: [Band; 3],
}

/// The linear light of the reference or of the distorted frame.
#[derive(Default)]
struct Side {
    /// Two rows of the first scale and the whole of the others, with one more to halve into.
    pyramid: [Image; SCALES + 1],
    chroma: [Vec<u16>; 2],
}

impl Scratch {
    pub fn measure(
        &mut self,
        level: Level,
        metric: &Ssimulacra2,
        frame: &Frame<Plane>,
    ) -> Vec<ScaleSums> {
        let mut scales = Vec::new();
        for (scale, &(width, height)) in metric.sizes.iter().enumerate() {
            for (channel, band) in self.bands.iter_mut().enumerate() {
                band.start(width, height, weighs_structure(scale, channel));
            }
            self.sides.iter_mut().for_each(|side| side.start(scale, width, height));
            for top in (0..height + LAG).step_by(SIDE) {
                for (index, samples) in [&frame.reference, &frame.distorted].into_iter().enumerate()
                {
                    let side = &mut self.sides[index];
                    for y in top..height.min(top + SIDE) {
                        if scale == 0 {
                            side.decode_row(level, metric, samples, y);
                        }
                        let rgb =
                            side.pyramid[scale].each_ref().map(|plane| plane.row(y % plane.height));
                        let xyb = self.bands.each_mut().map(|band| band.row_mut(index, y - top));
                        vectorized!(level, to_xyb(metric.colour, rgb, xyb));
                        if y % 2 == 1 || y + 1 == height {
                            side.halve_up_to(level, scale, y);
                        }
                    }
                }
                self.bands.iter_mut().for_each(|band| band.measure(level, top));
            }
            scales.push(array::from_fn(|channel| self.bands[channel].sums()));
        }
        scales
    }
}

impl Side {
    fn start(&mut self, scale: usize, width: usize, height: usize) {
        if scale == 0 {
            self.pyramid[0].iter_mut().for_each(|plane| plane.resize(width, 2));
        }
        for plane in &mut self.pyramid[scale + 1] {
            plane.resize(width.div_ceil(2), height.div_ceil(2));
        }
    }

    fn decode_row(&mut self, level: Level, metric: &Ssimulacra2, samples: &[Plane; 3], y: usize) {
        let (across, down) = metric.chroma_shifts;
        let mut rows = [samples[0].row(y), samples[1].row(y >> down), samples[2].row(y >> down)];
        if across == 1 {
            for (row, doubled) in rows[1..].iter_mut().zip(&mut self.chroma) {
                doubled.resize(2 * row.len(), 0);
                let pairs = doubled.as_chunks_mut().0.iter_mut().zip(*row);
                vectorized!(level, pairs.for_each(|(pair, &sample)| *pair = [sample; 2]));
                *row = doubled;
            }
        }
        let rgb = self.pyramid[0].each_mut().map(|plane| plane.row_mut(y % 2));
        vectorized!(level, to_encoded_rgb(metric.colour, rows, rgb));
        for plane in &mut self.pyramid[0] {
            to_linear(level, metric.curve(), plane.row_mut(y % 2));
        }
    }

    /// Writes the row of the next scale that ends with row `y`.
    fn halve_up_to(&mut self, level: Level, scale: usize, y: usize) {
        let (larger, smaller) = self.pyramid.split_at_mut(scale + 1);
        for (plane, half) in larger[scale].iter().zip(&mut smaller[0]) {
            let [upper, lower] = [y - y % 2, y].map(|y| plane.row(y % plane.height));
            vectorized!(level, halve(upper, lower, half.row_mut(y / 2)));
        }
    }
}

#[inline(always)]
fn to_encoded_rgb(colour: Colour, [luma, cb, cr]: [&[u16]; 3], [r, g, b]: [&mut [f32]; 3]) {
    let outputs = r.iter_mut().zip(g).zip(b);
    for (((r, g), b), ((&luma, &cb), &cr)) in outputs.zip(luma.iter().zip(cb).zip(cr)) {
        [*r, *g, *b] = colour.encoded_rgb([luma, cb, cr]);
    }
}

fn to_linear(level: Level, curve: &Curve, row: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    let row = super::x86::to_linear(level, curve, row);
    vectorized!(level, row.iter_mut().for_each(|value| *value = linear(curve, *value)));
}

#[inline(always)]
fn to_xyb(colour: Colour, [red, green, blue]: [&[f32]; 3], [x, y, b]: [&mut [f32]; 3]) {
    let outputs = x.iter_mut().zip(y).zip(b);
    for (((x, y), b), ((&red, &green), &blue)) in outputs.zip(red.iter().zip(green).zip(blue)) {
        [*x, *y, *b] = colour.xyb([red, green, blue]);
    }
}

#[inline(always)]
fn halve(upper: &[f32], lower: &[f32], out: &mut [f32]) {
    let ((upper, upper_odd), (lower, lower_odd)) = (upper.as_chunks(), lower.as_chunks());
    let mean = |[a, b]: [f32; 2], [c, d]: [f32; 2]| (a + b + c + d) * 0.25;
    for ((out, &upper), &lower) in out.iter_mut().zip(upper).zip(lower) {
        *out = mean(upper, lower);
    }
    if let (&[last_upper], &[last_lower]) = (upper_odd, lower_odd) {
        out[upper.len()] = mean([last_upper; 2], [last_lower; 2]);
    }
}
