//! Each lane holds a block of its own, so every sum inside a block keeps its order.

use super::dct::dct;
use super::weights::Weights;
use super::{AREA, SIDE, STRIDE, blocks_in, masking, quarter_of, term};
use crate::backend::{Level, vectorized};
use crate::video::frame::Plane;

const LANES: usize = 16;
/// The samples that [`LANES`] blocks cover in a row.
const SPAN: usize = LANES * STRIDE + 1;

type Blocks<T> = [[T; LANES]; AREA];
type Staged = [u16; LANES * AREA];

#[repr(align(64))]
pub struct Scratch {
    staged: [Staged; 2],
    /// The samples of both sides, and then their coefficients.
    sides: [Blocks<i32>; 2],
    half_transformed: Blocks<i32>,
    terms: Blocks<f32>,
}

impl Default for Scratch {
    fn default() -> Self {
        let zeros = [[0; LANES]; AREA];
        Self {
            staged: [[0; LANES * AREA]; 2],
            sides: [zeros; 2],
            half_transformed: zeros,
            terms: [[0.0; LANES]; AREA],
        }
    }
}

pub fn error(
    level: Level,
    (reference, distorted): (&Plane, &Plane),
    weights: &Weights,
    Scratch { staged, sides, half_transformed, terms }: &mut Scratch,
) -> f32 {
    let across = blocks_in(reference.width);
    let mut sum = 0.0;
    for row in 0..blocks_in(reference.height) {
        for first in (0..across).step_by(LANES) {
            let mut strongest = [0.0; LANES];
            for (plane, blocks) in [reference, distorted].into_iter().zip(&mut *sides) {
                vectorized!(level, load(plane, first * STRIDE, row * STRIDE, staged, blocks));
                let deviations = vectorized!(level, squared_deviations(blocks));
                vectorized!(level, columns_to_rows(blocks, half_transformed));
                vectorized!(level, columns_to_rows(half_transformed, blocks));
                vectorized!(level, raise_masking(blocks, &deviations, weights, &mut strongest));
            }
            vectorized!(level, make_terms(sides, &strongest, weights, terms));
            for lane in 0..LANES.min(across - first) {
                sum = terms.iter().fold(sum, |sum, terms| sum + terms[lane]);
            }
        }
    }
    sum
}

/// Copies the blocks one after another, and then turns them into lanes. Interleaving quarters
/// moves the top two bits of an index to the bottom, and the block's number has four.
#[inline(always)]
fn load(
    plane: &Plane,
    left: usize,
    top: usize,
    staged: &mut [Staged; 2],
    blocks: &mut Blocks<i32>,
) {
    let [copied, interleaved] = staged;
    let mut padded = [0; SPAN];
    for y in 0..SIDE {
        let rest = &plane.row(top + y)[left..];
        let samples = rest.first_chunk().unwrap_or_else(|| {
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        for lane in 0..LANES {
            copied[lane * AREA + y * SIDE..][..SIDE]
                .copy_from_slice(&samples[lane * STRIDE..][..SIDE]);
        }
    }
    interleave_quarters(copied, interleaved);
    interleave_quarters(interleaved, copied);
    for (out, &sample) in blocks.as_flattened_mut().iter_mut().zip(&*copied) {
        *out = sample.into();
    }
}

#[inline(always)]
fn interleave_quarters(samples: &Staged, out: &mut Staged) {
    for (index, four) in out.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        for (quarter, out) in four.iter_mut().enumerate() {
            *out = samples[quarter * samples.len() / 4 + index];
        }
    }
}

/// Of each quarter, and then of the whole block.
#[inline(always)]
fn squared_deviations(blocks: &Blocks<i32>) -> [[f32; LANES]; 5] {
    let mut totals = [[0; LANES]; 4];
    for (index, [a, b, c, d]) in blocks.as_chunks::<4>().0.iter().enumerate() {
        let mut total = totals[quarter_of(4 * index)];
        for lane in 0..LANES {
            total[lane] += a[lane] + b[lane] + c[lane] + d[lane];
        }
        totals[quarter_of(4 * index)] = total;
    }
    let mut means = [[0.0; LANES]; 5];
    for (quarter, totals) in totals.iter().enumerate() {
        for (lane, &total) in totals.iter().enumerate() {
            means[quarter][lane] = total as f32 / 16.0;
            means[4][lane] += total as f32 / 64.0;
        }
    }
    let mut sums = [[0.0; LANES]; 5];
    for (index, samples) in blocks.as_chunks::<4>().0.iter().enumerate() {
        for part in [quarter_of(4 * index), 4] {
            let (mut sum, mean) = (sums[part], means[part]);
            for samples in samples {
                for lane in 0..LANES {
                    let deviation = samples[lane] as f32 - mean[lane];
                    sum[lane] += deviation * deviation;
                }
            }
            sums[part] = sum;
        }
    }
    sums
}

#[inline(always)]
fn columns_to_rows(blocks: &Blocks<i32>, out: &mut Blocks<i32>) {
    for (x, row) in out.as_chunks_mut::<SIDE>().0.iter_mut().enumerate() {
        for lane in 0..LANES {
            let mut column = [0; SIDE];
            for (y, sample) in column.iter_mut().enumerate() {
                *sample = blocks[y * SIDE + x][lane];
            }
            for (out, coefficient) in row.iter_mut().zip(&dct(column)) {
                out[lane] = *coefficient;
            }
        }
    }
}

#[inline(always)]
fn raise_masking(
    coefficients: &Blocks<i32>,
    [a, b, c, d, whole]: &[[f32; LANES]; 5],
    weights: &Weights,
    strongest: &mut [f32; LANES],
) {
    let mut energy = [0.0; LANES];
    for (coefficients, weight) in coefficients[1..].iter().zip(&weights.masking[1..]) {
        for (energy, &coefficient) in energy.iter_mut().zip(coefficients) {
            *energy += coefficient as f32 * coefficient as f32 * weight;
        }
    }
    for lane in 0..LANES {
        let masking = masking(energy[lane], whole[lane], [a[lane], b[lane], c[lane], d[lane]]);
        strongest[lane] = strongest[lane].max(masking);
    }
}

#[inline(always)]
fn make_terms(
    [original, changed]: &[Blocks<i32>; 2],
    masking: &[f32; LANES],
    weights: &Weights,
    terms: &mut Blocks<f32>,
) {
    for (index, terms) in terms.iter_mut().enumerate() {
        for (lane, out) in terms.iter_mut().enumerate() {
            *out =
                term(index, original[index][lane] - changed[index][lane], masking[lane], weights);
        }
    }
}
