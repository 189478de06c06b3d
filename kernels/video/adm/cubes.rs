//! A row's sums in fixed point. Values are made in 32-bit lanes and cubed in 64-bit lanes by
//! separate loops, since one loop would run both at the pace of the wider.

use super::arithmetic::{Bands, RowSums};
use super::fixed::{Band, Cube, Scale};

/// How many values pass from one loop to the other at once.
const RUN: usize = 1024;

/// `excess` gives by how much a band's weighted detail exceeds a threshold.
#[inline(always)]
pub fn sum_row<V: Copy + Into<i32>>(
    scale: &Scale,
    reference_cube: Cube,
    details: [Bands<&[V]>; 3],
    thresholds: [&[i32]; 2],
    excess: impl Fn(&Band, V, i32) -> i32,
) -> RowSums<u64> {
    let width = thresholds[0].len();
    let mut sums = RowSums::<u64>::default();
    let mut pairs = [0_u64; RUN / 2];
    for start in (0..width).step_by(RUN) {
        let run = start..width.min(start + RUN);
        let pairs = &mut pairs[..run.len().div_ceil(2)];
        // The last value of an odd run pairs with a zero.
        pairs[pairs.len() - 1] = 0;
        for (n, band) in scale.bands.into_iter().enumerate() {
            let values: &mut [u32] = bytemuck::cast_slice_mut(pairs);
            for (value, &detail) in values.iter_mut().zip(&details[0][n][run.clone()]) {
                *value = detail.into().unsigned_abs();
            }
            sums[0][n] += sum_cubes(reference_cube, pairs);
            for part in 1..3 {
                let values: &mut [u32] = bytemuck::cast_slice_mut(pairs);
                let points =
                    details[part][n][run.clone()].iter().zip(&thresholds[part - 1][start..]);
                for (value, (&detail, &threshold)) in values.iter_mut().zip(points) {
                    *value = excess(&band, detail, threshold).max(0) as u32;
                }
                sums[part][n] += sum_cubes(band.cube, pairs);
            }
        }
    }
    sums
}

#[inline(always)]
fn sum_cubes(cube: Cube, pairs: &[u64]) -> u64 {
    let mut sum = 0;
    for &pair in pairs {
        sum += cube.of(pair as u32) + cube.of((pair >> 32) as u32);
    }
    sum
}
