use std::array;

use super::shrink::Shrink;
use super::sum::{SAMPLE_BIAS, Sum};
use super::window::{self, BIASES, Losses, SPAN, TAPS, moment_terms};
use crate::backend::{Level, vectorized};
use crate::video::frame::{Plane, fill_margins, mirror_repeating};

/// Enough outputs at once to hide the wait for each addition, and few enough for the registers.
const BLOCK: usize = 32;

pub fn to_floats(level: Level, plane: &Plane, unit: f32, out: &mut Plane<f32>) {
    out.resize(plane.width, plane.height);
    let pairs = out.samples.iter_mut().zip(&plane.samples);
    vectorized!(level, pairs.for_each(|(out, &sample)| *out = f32::from(sample) * unit));
}

#[derive(Default)]
pub struct Shrinker {
    padded: Vec<f32>,
    /// The last rows, each dealt into `step` phases so that a tap reads neighbouring samples.
    phases: Plane<f32>,
    /// Where each tap's samples start in `phases`.
    starts: Vec<usize>,
    /// A row of outputs, in whole blocks.
    blocks: Vec<f32>,
    column_sums: Vec<u32>,
}

impl Shrinker {
    pub fn shrink(
        &mut self,
        level: Level,
        plane: &Plane<f32>,
        filter: &Shrink,
        out: &mut Plane<f32>,
    ) {
        let (step, side) = (filter.step, filter.side);
        let (width, height) = filter.size_after((plane.width, plane.height));
        out.resize(width, height);
        self.blocks.resize(width.next_multiple_of(BLOCK), 0.0);
        let phase_length = self.blocks.len() + side;
        self.phases.resize(phase_length * step, side);
        self.padded.resize(self.phases.width + 2 * side, 0.0);
        for y in 0..height {
            let fresh = if y == 0 { 0 } else { side - step };
            for down in fresh..side {
                let row = plane.row(mirror_repeating(filter.position(y, down), plane.height));
                self.deal(level, row, filter, (y * step + down) % side);
            }
            self.starts.clear();
            for down in 0..side {
                let row = (y * step + down) % side * self.phases.width;
                self.starts
                    .extend((0..side).map(|tap| row + tap % step * phase_length + tap / step));
            }
            let (samples, starts) = (&self.phases.samples, &self.starts);
            vectorized!(level, weigh(samples, starts, &filter.taps, &mut self.blocks));
            out.row_mut(y).copy_from_slice(&self.blocks[..width]);
        }
    }

    fn deal(&mut self, level: Level, row: &[f32], filter: &Shrink, slot: usize) {
        let (step, side) = (filter.step, filter.side);
        self.padded[side..][..row.len()].copy_from_slice(row);
        fill_margins(&mut self.padded[..row.len() + 2 * side], side, mirror_repeating);
        let phase_length = self.phases.width / step;
        for (phase, out) in self.phases.row_mut(slot).chunks_mut(phase_length).enumerate() {
            let from = &self.padded[side - side / 2 + phase..];
            // A step that the compiler knows becomes shuffles.
            match step {
                2 => vectorized!(level, take_every(2, from, out)),
                _ => take_every(step, from, out),
            }
        }
    }

    /// [`to_floats`] and [`Self::shrink`] in one, for blocks whose side is a power of two. No
    /// product is rounded then, so an integer sum gives the same bits.
    pub fn average_blocks(
        &mut self,
        level: Level,
        plane: &Plane,
        unit: f32,
        filter: &Shrink,
        out: &mut Plane<f32>,
    ) {
        let (step, weight) = (filter.step, unit * filter.taps[0]);
        let (width, height) = filter.size_after((plane.width, plane.height));
        out.resize(width, height);
        self.column_sums.resize(plane.width + 2 * step, 0);
        for y in 0..height {
            self.column_sums.fill(0);
            for down in 0..step {
                let row = plane.row(mirror_repeating(filter.position(y, down), plane.height));
                let pairs = self.column_sums[step..].iter_mut().zip(row);
                vectorized!(level, pairs.for_each(|(sum, &sample)| *sum += u32::from(sample)));
            }
            fill_margins(&mut self.column_sums, step, mirror_repeating);
            let (columns, out) = (&self.column_sums[step - step / 2..], out.row_mut(y));
            match step {
                4 => vectorized!(level, sum_runs(4, columns, weight, out)),
                _ => vectorized!(level, sum_runs(step, columns, weight, out)),
            }
        }
    }
}

#[inline(always)]
fn take_every(step: usize, from: &[f32], out: &mut [f32]) {
    for (out, run) in out.iter_mut().zip(from.chunks_exact(step)) {
        *out = run[0];
    }
}

#[inline(always)]
fn sum_runs(step: usize, columns: &[u32], weight: f32, out: &mut [f32]) {
    for (out, run) in out.iter_mut().zip(columns.chunks_exact(step)) {
        *out = run.iter().sum::<u32>() as i32 as f32 * weight;
    }
}

#[inline(always)]
fn weigh(samples: &[f32], starts: &[usize], taps: &[f32], out: &mut [f32]) {
    let zero = Sum::new(SAMPLE_BIAS);
    for (block, out) in out.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
        let (mut biased, mut error) = ([zero.biased; BLOCK], [zero.error; BLOCK]);
        for (&start, &tap) in starts.iter().zip(taps) {
            let samples = &samples[start + block * BLOCK..][..BLOCK];
            for x in 0..BLOCK {
                let sum = Sum { biased: biased[x], error: error[x] }.plus(tap * samples[x]);
                (biased[x], error[x]) = (sum.biased, sum.error);
            }
        }
        for x in 0..BLOCK {
            out[x] = Sum { biased: biased[x], error: error[x] }.total(SAMPLE_BIAS);
        }
    }
}

/// For each of the five moments: the last rows filtered across, and their sum.
#[derive(Default)]
pub struct Windows {
    terms: Vec<f32>,
    across: [Plane<f32>; 5],
    moments: [Vec<f32>; 5],
}

impl Windows {
    pub fn losses(&mut self, level: Level, [reference, distorted]: &[Plane<f32>; 2]) -> Losses {
        let width = reference.width + 1 - SPAN;
        // Whole blocks leave no scalar remainder; the extra outputs are never read.
        let padded = width.next_multiple_of(BLOCK);
        self.terms.resize(padded + SPAN - 1, 0.0);
        self.across.iter_mut().for_each(|rows| rows.resize(padded, SPAN));
        self.moments.iter_mut().for_each(|row| row.resize(padded, 0.0));
        let mut sums = Losses::default();
        for y in 0..reference.height {
            let rows = (reference.row(y), distorted.row(y));
            self.push::<0>(level, rows, y);
            self.push::<1>(level, rows, y);
            self.push::<2>(level, rows, y);
            self.push::<3>(level, rows, y);
            self.push::<4>(level, rows, y);
            if y + 1 >= SPAN {
                let moments = self.moments.each_ref().map(|row| &row[..width]);
                window::add(&mut sums, vectorized!(level, sum_losses(moments)));
            }
        }
        sums
    }

    /// Takes in row `y`, and gives one moment of the windows that end there.
    fn push<const MOMENT: usize>(&mut self, level: Level, rows: (&[f32], &[f32]), y: usize) {
        let terms = self.terms.iter_mut().zip(rows.0).zip(rows.1);
        vectorized!(level, terms.for_each(|((term, &x), &y)| *term = moment_terms(x, y)[MOMENT]));
        let (across, bias) = (&mut self.across[MOMENT], BIASES[MOMENT]);
        filter(level, array::from_fn(|tap| &self.terms[tap..]), bias, across.row_mut(y % SPAN));
        if y + 1 >= SPAN {
            let rows = array::from_fn(|tap| across.row((y + 1 + tap) % SPAN));
            filter(level, rows, bias, &mut self.moments[MOMENT]);
        }
    }
}

fn filter(level: Level, rows: [&[f32]; SPAN], bias: f32, out: &mut [f32]) {
    vectorized!(level, filter_row(rows, bias, out));
}

#[inline(always)]
fn filter_row(mut rows: [&[f32]; SPAN], bias: f32, out: &mut [f32]) {
    let width = out.len();
    for row in &mut rows {
        *row = &row[..width];
    }
    for x in 0..width {
        let mut sum = Sum::new(bias);
        for tap in 0..SPAN {
            sum = sum.plus(TAPS[tap] * rows[tap][x]);
        }
        out[x] = sum.total(bias);
    }
}

#[inline(always)]
fn sum_losses([x, y, xx, yy, xy]: [&[f32]; 5]) -> Losses {
    let mut sums = Losses::default();
    for ((((&x, &y), &xx), &yy), &xy) in x.iter().zip(y).zip(xx).zip(yy).zip(xy) {
        window::add(&mut sums, window::losses([x, y, xx, yy, xy]));
    }
    sums
}
