//! A pixel's steps form one long chain. Taking a run of pixels through one step at a time gives
//! the processor short loops, whose iterations it overlaps.

use super::difference::{self, Lch, chroma, compare_hues, coupling, distance, hue_weight, polar};
use super::lab::{Conversion, Lab};
use super::wide::Wide;
use super::{Ciede, in_parts};
use crate::backend::{Level, vectorized};
use crate::video::frame::{Frame, Plane};

const RUN: usize = 128;

/// `N` numbers for each pixel of a run, with each kind in an array of its own.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Run<const N: usize>([[f32; RUN]; N]);

impl<const N: usize> Run<N> {
    const ZEROS: Self = Self([[0.0; RUN]; N]);

    #[inline(always)]
    fn at(&self, pixel: usize) -> [f32; N] {
        let mut numbers = [0.0; N];
        for (number, kind) in numbers.iter_mut().zip(&self.0) {
            *number = kind[pixel];
        }
        numbers
    }

    /// For a value that is `N` numbers, such as a [`Wide`] or a [`Lab`].
    #[inline(always)]
    fn get<T: bytemuck::Pod>(&self, pixel: usize) -> T {
        bytemuck::cast(self.at(pixel))
    }

    #[inline(always)]
    fn set<T: bytemuck::Pod>(&mut self, pixel: usize, value: T) {
        let numbers: [f32; N] = bytemuck::cast(value);
        for (kind, number) in self.0.iter_mut().zip(&numbers) {
            kind[pixel] = *number;
        }
    }
}

/// Sets every pixel of a [`Run`].
macro_rules! fill {
    ($run:expr, |$pixel:ident| $value:expr) => {
        for $pixel in 0..RUN {
            let value = $value;
            $run.set($pixel, value);
        }
    };
}

struct Steps {
    encoded: Run<6>,
    linear: [Run<2>; 3],
    xyz: [Run<2>; 3],
    compressed: [Run<1>; 3],
    lab: [Run<3>; 2],
    stretch: Run<2>,
    polar: [Run<3>; 2],
    hues: Run<2>,
    weights: [Run<1>; 2],
    distances: Run<1>,
}

/// One row of Y, Cb and Cr for each side, at the luma's width and padded to whole runs.
pub type Rows = [[Vec<u16>; 3]; 2];

pub fn total_difference(
    level: Level,
    ciede: &Ciede,
    frame: &Frame<Plane>,
    rows: &mut Rows,
) -> u128 {
    let (width, height) = (frame.reference[0].width, frame.reference[0].height);
    // Both sides have the same padding, so it adds nothing.
    rows.as_flattened_mut().iter_mut().for_each(|row| row.resize(width.next_multiple_of(RUN), 0));
    let mut steps = Steps::new();
    let mut total = 0;
    for y in 0..height {
        for (planes, rows) in [&frame.reference, &frame.distorted].into_iter().zip(&mut *rows) {
            rows[0][..width].copy_from_slice(planes[0].row(y));
            for (plane, row) in planes.iter().zip(rows).skip(1).filter(|_| !ciede.siting.repeats(y))
            {
                for (x, out) in row[..width].iter_mut().enumerate() {
                    *out = ciede.siting.sample(plane, x, y);
                }
            }
        }
        for run in 0..width.div_ceil(RUN) {
            for (side, rows) in rows.iter().enumerate() {
                let samples = rows.each_ref().map(|row| &row.as_chunks().0[run]);
                vectorized!(level, steps.convert(&ciede.conversion, samples, side));
            }
            total += u128::from(vectorized!(level, steps.compare()));
        }
    }
    total
}

impl Steps {
    fn new() -> Self {
        Self {
            encoded: Run::ZEROS,
            linear: [Run::ZEROS; 3],
            xyz: [Run::ZEROS; 3],
            compressed: [Run::ZEROS; 3],
            lab: [Run::ZEROS; 2],
            stretch: Run::ZEROS,
            polar: [Run::ZEROS; 2],
            hues: Run::ZEROS,
            weights: [Run::ZEROS; 2],
            distances: Run::ZEROS,
        }
    }

    #[inline(always)]
    fn convert(&mut self, conversion: &Conversion, [luma, cb, cr]: [&[u16; RUN]; 3], side: usize) {
        let conversion = *conversion;
        fill!(self.encoded, |n| conversion.encoded_rgb(luma[n], cb[n], cr[n]));
        for (linear, [high, low]) in self.linear.iter_mut().zip(self.encoded.0.as_chunks().0) {
            fill!(linear, |n| conversion.linear(Wide { high: high[n], low: low[n] }));
        }
        let [red, green, blue] = &self.linear;
        for (axis, (xyz, compressed)) in self.xyz.iter_mut().zip(&mut self.compressed).enumerate() {
            fill!(xyz, |n| conversion.tristimulus(axis, [red.get(n), green.get(n), blue.get(n)]));
            fill!(compressed, |n| conversion.compressed(xyz.get(n)));
        }
        let [x, y, z] = &self.compressed;
        fill!(self.lab[side], |n| conversion.opponents([x.get(n), y.get(n), z.get(n)]));
    }

    #[inline(always)]
    fn compare(&mut self) -> u64 {
        fill!(self.stretch, |n| {
            let (first, second): (Lab, Lab) = (self.lab[0].get(n), self.lab[1].get(n));
            difference::stretch(chroma(first.a, first.b), chroma(second.a, second.b))
        });
        for (out, lab) in self.polar.iter_mut().zip(&self.lab) {
            fill!(out, |n| polar(lab.get(n), self.stretch.get(n)));
        }
        let pair = |n| -> (Lch, Lch) { (self.polar[0].get(n), self.polar[1].get(n)) };
        fill!(self.hues, |n| <[f32; 2]>::from(compare_hues(pair(n).0.hue, pair(n).1.hue)));
        let ([mean_hue, hue_change], [weights, couplings]) = (&self.hues.0, &mut self.weights);
        fill!(weights, |n| hue_weight(mean_hue[n]));
        fill!(couplings, |n| coupling(pair(n).0.chroma, pair(n).1.chroma, mean_hue[n]));
        fill!(self.distances, |n| {
            distance(pair(n).0, pair(n).1, hue_change[n], weights.get(n), couplings.get(n))
        });
        self.distances.0[0].iter().map(|&distance| in_parts(distance)).sum()
    }
}
