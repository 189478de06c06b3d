//! The `cpu` twin's blurs and error maps, a square tile at a time.
//!
//! A recursion cannot be vectorised along its line, so each runs on sixteen lines at once: first
//! on a transposed tile, for the rows, and then on the tile turned back, for the columns.

use std::array;

use bytemuck::{Pod, Zeroable};

use super::blur::{self, ECHO, LAG};
use super::errors::{RUN, errors, structure_error, sum_columns};
use crate::backend::{Level, vectorized};

/// A tile's height is one run of the sums.
pub const SIDE: usize = RUN;

type Lanes = [f32; SIDE];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Tile(pub [Lanes; SIDE]);

/// Where the blur of sixteen lines stands between two tiles.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Recursion {
    echoes: [Lanes; ECHO],
    last: [Lanes; 3],
    before: [Lanes; 3],
}

impl Recursion {
    /// Blurs down the tile. The output is [`LAG`] rows behind the input.
    #[inline(always)]
    fn advance(&mut self, Tile(input): &Tile, Tile(output): &mut Tile) {
        let (mut last, mut before) = (self.last, self.before);
        let fed = |row: usize| {
            let echo = if row < ECHO { &self.echoes[row] } else { &input[row - ECHO] };
            (*echo, input[row])
        };
        // Each step overwrites the older values, so after two they are in order again.
        for (pair, output) in output.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            output[0] = step_lanes(fed(2 * pair), &last, &mut before);
            output[1] = step_lanes(fed(2 * pair + 1), &before, &mut last);
        }
        (self.last, self.before) = (last, before);
        self.echoes.copy_from_slice(&input[SIDE - ECHO..]);
    }
}

#[inline(always)]
fn step_lanes((echo, input): (Lanes, Lanes), newer: &[Lanes; 3], older: &mut [Lanes; 3]) -> Lanes {
    let mut blurred = [0.0; SIDE];
    for x in 0..SIDE {
        let at =
            |oscillators: &[Lanes; 3]| [oscillators[0][x], oscillators[1][x], oscillators[2][x]];
        let next = blur::step(echo[x] + input[x], at(newer), at(older));
        [older[0][x], older[1][x], older[2][x]] = next;
        blurred[x] = blur::total(next);
    }
    blurred
}

/// One channel of both sides, a row of tiles high, and all that is carried down the plane.
#[derive(Default)]
pub struct Band {
    width: usize,
    height: usize,
    /// How many of the five moments are blurred.
    moments: usize,
    /// The blurs lag, so there are [`LAG`] more rows above and columns to the left.
    pixels: [Vec<f32>; 2],
    /// For each tile, one for each moment.
    down: Vec<Recursion>,
    column_sums: Vec<[Lanes; 6]>,
}

impl Band {
    pub fn start(&mut self, width: usize, height: usize, with_structure: bool) {
        fn zero<T: Pod>(values: &mut Vec<T>, count: usize) {
            values.clear();
            values.resize(count, T::zeroed());
        }
        (self.width, self.height) = (width, height);
        self.moments = if with_structure { 5 } else { 2 };
        let tiles = (width + LAG).div_ceil(SIDE);
        zero(&mut self.down, tiles * self.moments);
        zero(&mut self.column_sums, tiles);
        let stride = self.stride();
        self.pixels.iter_mut().for_each(|pixels| zero(pixels, stride * (LAG + SIDE)));
    }

    fn stride(&self) -> usize {
        LAG + self.column_sums.len() * SIDE
    }

    pub fn row_mut(&mut self, side: usize, row: usize) -> &mut [f32] {
        let start = (LAG + row) * self.stride() + LAG;
        &mut self.pixels[side][start..][..self.width]
    }

    /// Takes in the rows from `top` on, as [`Self::row_mut`] has filled them.
    pub fn measure(&mut self, level: Level, top: usize) {
        let stride = self.stride();
        let filled = self.height.saturating_sub(top).min(SIDE);
        self.pixels.iter_mut().for_each(|pixels| pixels[(LAG + filled) * stride..].fill(0.0));
        let finished = LAG.saturating_sub(top)..SIDE.min(self.height + LAG - top);

        let mut across = [Recursion::zeroed(); 5];
        let [mut terms, mut blurred] = [[Tile::zeroed(); 5]; 2];
        let [mut turned, mut upright] = [Tile::zeroed(); 2];
        let tiles = self.down.chunks_mut(self.moments).zip(&mut self.column_sums);
        for (tile, (down, sums)) in tiles.enumerate() {
            let pixels = [&self.pixels[0][tile * SIDE..], &self.pixels[1][tile * SIDE..]];
            for (pixels, terms) in pixels.iter().zip(&mut terms) {
                transpose(level, &pixels[LAG * stride + LAG..], stride, terms);
            }
            let with_structure = down.len() > 2;
            if with_structure {
                vectorized!(level, multiply(&mut terms));
            }
            for (moment, down) in down.iter_mut().enumerate() {
                advance(level, &mut across[moment], &terms[moment], &mut turned);
                transpose(level, turned.0.as_flattened(), SIDE, &mut upright);
                advance(level, down, &upright, &mut blurred[moment]);
            }
            let rows = finished.clone();
            match with_structure {
                true => vectorized!(level, add_run::<true>(pixels, stride, &blurred, rows, sums)),
                false => vectorized!(level, add_run::<false>(pixels, stride, &blurred, rows, sums)),
            }
        }
        self.pixels.iter_mut().for_each(|pixels| pixels.copy_within(SIDE * stride.., 0));
    }

    pub fn sums(&self) -> [f64; 6] {
        let column = |x: usize| array::from_fn(|n| self.column_sums[x / SIDE][n][x % SIDE]);
        sum_columns((LAG..LAG + self.width).map(column))
    }
}

fn advance(level: Level, recursion: &mut Recursion, input: &Tile, output: &mut Tile) {
    vectorized!(level, recursion.advance(input, output));
}

/// Turns the tile that starts at `from[0]`.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn transpose(level: Level, from: &[f32], stride: usize, out: &mut Tile) {
    #[cfg(target_arch = "x86_64")]
    if super::x86::transpose(level, from, stride, out) {
        return;
    }
    for y in 0..SIDE {
        for (column, &value) in out.0.iter_mut().zip(&from[y * stride..][..SIDE]) {
            column[y] = value;
        }
    }
}

#[inline(always)]
fn multiply([x, y, xx, yy, xy]: &mut [Tile; 5]) {
    let outputs = xx.0.as_flattened_mut().iter_mut().zip(yy.0.as_flattened_mut());
    let inputs = x.0.as_flattened().iter().zip(y.0.as_flattened());
    for (((xx, yy), xy), (x, y)) in outputs.zip(xy.0.as_flattened_mut()).zip(inputs) {
        (*xx, *yy, *xy) = (x * x, y * y, x * y);
    }
}

#[inline(always)]
fn add_run<const WITH_STRUCTURE: bool>(
    pixels: [&[f32]; 2],
    stride: usize,
    [Tile(x), Tile(y), Tile(xx), Tile(yy), Tile(xy)]: &[Tile; 5],
    rows: std::ops::Range<usize>,
    sums: &mut [Lanes; 6],
) {
    let mut run = [[0.0; SIDE]; 6];
    for row in rows {
        let (reference, distorted) =
            (&pixels[0][row * stride..][..SIDE], &pixels[1][row * stride..][..SIDE]);
        for at in 0..SIDE {
            let moments = [x[row][at], y[row][at], xx[row][at], yy[row][at], xy[row][at]];
            let structure = if WITH_STRUCTURE { structure_error(moments) } else { 0.0 };
            let terms = errors(structure, [reference[at], distorted[at]], [moments[0], moments[1]]);
            for n in 0..terms.len() {
                run[n][at] += terms[n];
            }
        }
    }
    for (sum, run) in sums.as_flattened_mut().iter_mut().zip(run.as_flattened()) {
        *sum += run;
    }
}
