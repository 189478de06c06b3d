use std::convert::identity;

use super::arithmetic::Scale;
use crate::backend::Level;
use crate::video::adm::arithmetic::{Bands, Cubes, RowSums};
use crate::video::adm::loops::{Reads, RowArithmetic, columns_each};

/// How many points' terms are made at once.
const RUN: usize = 64;

impl Reads<u16> for Scale {
    fn filter_columns(&self, level: Level, rows: [&[u16]; 4], out: [&mut [f32]; 2]) {
        let scale = *self;
        columns_each(level, self, move |sample| scale.centre(sample), rows, out);
    }
}

impl Reads<f32> for Scale {
    fn filter_columns(&self, level: Level, rows: [&[f32]; 4], out: [&mut [f32]; 2]) {
        columns_each(level, self, identity, rows, out);
    }
}

impl RowArithmetic for Scale {
    #[inline(always)]
    fn sum_row(&self, details: [Bands<&[f32]>; 3], thresholds: [&[f32]; 2]) -> RowSums<f32> {
        if self.exponent == 3 {
            // The loops vectorise only when the compiler knows the exponent.
            let mut cubic = *self;
            cubic.exponent = 3;
            sum_in_order(&cubic, details, thresholds)
        } else {
            sum_in_order(self, details, thresholds)
        }
    }
}

/// Each sum runs from left to right, so the nine advance together to hide each other's latency.
#[inline(always)]
fn sum_in_order(
    scale: &Scale,
    details: [Bands<&[f32]>; 3],
    thresholds: [&[f32]; 2],
) -> RowSums<f32> {
    let width = thresholds[0].len();
    let mut sums = RowSums::<f32>::default();
    let mut terms = [[[0.0; RUN]; 3]; 3];
    for start in (0..width).step_by(RUN) {
        let run = start..width.min(start + RUN);
        for band in 0..3 {
            for (term, &detail) in terms[0][band].iter_mut().zip(&details[0][band][run.clone()]) {
                *term = scale.reference_cube(band, detail);
            }
            for part in 1..3 {
                let points =
                    details[part][band][run.clone()].iter().zip(&thresholds[part - 1][start..]);
                for (term, (&detail, &threshold)) in terms[part][band].iter_mut().zip(points) {
                    *term = scale.visible_cube(band, detail, threshold);
                }
            }
        }
        for x in 0..run.len().min(RUN) {
            for (sum, terms) in sums.as_flattened_mut().iter_mut().zip(terms.as_flattened()) {
                *sum += terms[x];
            }
        }
    }
    sums
}
