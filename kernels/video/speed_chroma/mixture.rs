//! Fits a Gaussian scale mixture: all patches share one covariance, and each block scales it.
//!
//! The covariance is often close to singular, and then the last bit of any step shows in the
//! score. So every sum here keeps libvmaf's order and width.

use std::array;

use super::eigenvalues::eigenvalues;
use super::solver::{LANES, Solver};
use crate::video::frame::Plane;

pub const PATCH_SIDE: usize = 5;
pub const PATCH: usize = PATCH_SIDE * PATCH_SIDE;
/// An eigenvalue or a pivot below this makes the covariance singular.
pub const SINGULAR: f64 = 1e-6;

pub type Matrix = [[f32; PATCH]; PATCH];

pub struct Block {
    /// The block's multiple of the shared covariance.
    pub variance: f32,
    pub entropy: f32,
}

/// Twice the entropy, in bits, of a Gaussian of this variance.
#[inline(always)]
pub fn entropy(variance: f32) -> f64 {
    /// `log2(2πe)`.
    const UNIT: f64 = 4.094_191_170_361_282;
    libm::log2(variance.into()) + UNIT
}

/// Each whole block of `detail`, unless the covariance is singular.
#[inline(always)]
pub fn fit(detail: &Plane<f32>, noise: f32) -> Option<Vec<Block>> {
    let (across, down) = (detail.width / PATCH_SIDE, detail.height / PATCH_SIDE);
    let covariance = covariance(detail, (across - 1) * PATCH_SIDE + 1, (down - 1) * PATCH_SIDE + 1);
    let eigenvalues = eigenvalues(covariance);
    if eigenvalues.iter().any(|&value| f64::from(value) < SINGULAR) {
        return None;
    }
    let solver = Solver::new(&covariance)?;
    let mut blocks = Vec::with_capacity(across * down);
    for first in (0..across * down).step_by(LANES) {
        let count = LANES.min(across * down - first);
        let mut patches = [[0.0; LANES]; PATCH];
        for lane in 0..count {
            let (x, y) = ((first + lane) % across, (first + lane) / across);
            for (row, value) in
                patches.iter_mut().zip(patch(detail, x * PATCH_SIDE, y * PATCH_SIDE))
            {
                row[lane] = value;
            }
        }
        let mut variances = [0.0; LANES];
        for (solved, values) in solver.solve(&patches).iter().zip(&patches) {
            for lane in 0..LANES {
                variances[lane] += solved[lane] * values[lane] / PATCH as f32;
            }
        }
        blocks.extend(variances[..count].iter().map(|&variance| {
            let add =
                |sum: f32, value: &f32| (f64::from(sum) + entropy(value * variance + noise)) as f32;
            Block { variance, entropy: eigenvalues.iter().fold(0.0, add) }
        }));
    }
    Some(blocks)
}

#[inline(always)]
fn patch(detail: &Plane<f32>, left: usize, top: usize) -> [f32; PATCH] {
    let mut patch = [0.0; PATCH];
    for (y, row) in patch.as_chunks_mut::<PATCH_SIDE>().0.iter_mut().enumerate() {
        row.copy_from_slice(&detail.row(top + y)[left..][..PATCH_SIDE]);
    }
    patch
}

/// Over the patches at `width` by `height` positions.
#[inline(always)]
fn covariance(detail: &Plane<f32>, width: usize, height: usize) -> Matrix {
    /// A tile of `PATCH_SIDE` by `TILE` sums stays in registers along a row of patches.
    const TILE: usize = 4;
    const TILES: usize = PATCH.div_ceil(TILE);
    let means = means(detail, width, height);
    let mut centred = vec![[0.0f64; TILES * TILE]; width];
    let mut tiles = [[[[0.0; TILE]; PATCH_SIDE]; TILES]; PATCH_SIDE];
    for top in 0..height {
        for (y, means) in means.iter().enumerate() {
            for (centred, values) in centred.iter_mut().zip(detail.row(top + y).windows(PATCH_SIDE))
            {
                for x in 0..PATCH_SIDE {
                    centred[y * PATCH_SIDE + x] = f64::from(values[x]) - f64::from(means[x]);
                }
            }
        }
        for (y, tiles) in tiles.iter_mut().enumerate() {
            let lower_triangle = ((y + 1) * PATCH_SIDE).div_ceil(TILE);
            for (n, tile) in tiles[..lower_triangle].iter_mut().enumerate() {
                let mut sums = *tile;
                for patch in &centred {
                    for (x, sums) in sums.iter_mut().enumerate() {
                        for lane in 0..TILE {
                            sums[lane] += patch[y * PATCH_SIDE + x] * patch[n * TILE + lane];
                        }
                    }
                }
                *tile = sums;
            }
        }
    }
    let sum = |i: usize, j: usize| tiles[i / PATCH_SIDE][j / TILE][i % PATCH_SIDE][j % TILE];
    let count = (width * height) as f64;
    array::from_fn(|i| array::from_fn(|j| (sum(i.max(j), i.min(j)) / count) as f32))
}

#[inline(always)]
fn means(detail: &Plane<f32>, width: usize, height: usize) -> [[f32; PATCH_SIDE]; PATCH_SIDE] {
    let mut sums = [[0.0; PATCH_SIDE]; PATCH_SIDE];
    for top in 0..height {
        for (y, totals) in sums.iter_mut().enumerate() {
            let mut sums = *totals;
            for values in detail.row(top + y).windows(PATCH_SIDE).take(width) {
                for x in 0..PATCH_SIDE {
                    sums[x] += values[x];
                }
            }
            *totals = sums;
        }
    }
    sums.map(|row| row.map(|sum| sum / (width * height) as f32))
}
