//! Solves with the covariance by Householder QR, for many right-hand sides at once.

use super::mixture::{Matrix, PATCH, SINGULAR};

/// Right-hand sides solved together. It is also a matrix row rounded up to whole vectors.
pub const LANES: usize = 32;

type Row = [f32; LANES];
type Rows = [Row; PATCH];

pub struct Solver {
    /// The product of the reflections.
    rotation: Rows,
    /// `rotation` times the covariance. What lies below the diagonal is rounding error.
    triangle: Rows,
}

impl Solver {
    /// There is none for a singular matrix.
    #[inline(always)]
    pub fn new(matrix: &Matrix) -> Option<Self> {
        let (mut original, mut rotation) = ([[0.0; LANES]; PATCH], [[0.0; LANES]; PATCH]);
        for n in 0..PATCH {
            original[n][..PATCH].copy_from_slice(&matrix[n]);
            rotation[n][n] = 1.0;
        }
        let mut remainder = original;
        for step in 0..PATCH - 1 {
            let reflection = reflection(&remainder[step..], step);
            for rows in [&mut remainder, &mut rotation] {
                let reflected = multiply(&reflection[..PATCH - step], &rows[step..]);
                rows[step..].copy_from_slice(&reflected[..PATCH - step]);
            }
        }
        let triangle = multiply(&rotation, &original);
        let singular = (0..PATCH).any(|n| f64::from(triangle[n][n].abs()) < SINGULAR);
        (!singular).then_some(Self { rotation, triangle })
    }

    #[inline(always)]
    pub fn solve(&self, columns: &Rows) -> Rows {
        let mut solved = multiply(&self.rotation, columns);
        for (n, factors) in self.triangle.iter().enumerate().rev() {
            let mut row = solved[n];
            for (known, factor) in solved.iter().zip(factors).skip(n + 1) {
                for lane in 0..LANES {
                    row[lane] -= known[lane] * factor;
                }
            }
            for lane in 0..LANES {
                solved[n][lane] = row[lane] / factors[n];
            }
        }
        solved
    }
}

/// The reflection that clears `column` in all of `rows` but the first.
#[inline(always)]
fn reflection(rows: &[Row], column: usize) -> Rows {
    let length = |vector: &Row| vector[..rows.len()].iter().map(|x| x * x).sum::<f32>().sqrt();
    let mut normal = [0.0; LANES];
    normal.iter_mut().zip(rows).for_each(|(value, row)| *value = row[column]);
    // libvmaf takes the sign from the covariance's own diagonal, which is never negative.
    normal[0] += length(&normal);
    let length = length(&normal);
    normal.iter_mut().for_each(|value| *value /= length);
    let mut reflection = [[0.0; LANES]; PATCH];
    for (n, row) in reflection[..rows.len()].iter_mut().enumerate() {
        for lane in 0..LANES {
            row[lane] = -2.0 * normal[n] * normal[lane];
        }
        row[n] += 1.0;
    }
    reflection
}

#[inline(always)]
fn multiply(left: &[Row], right: &[Row]) -> Rows {
    let mut product = [[0.0; LANES]; PATCH];
    for (out, factors) in product.iter_mut().zip(left) {
        let mut sums = [0.0; LANES];
        for (factor, row) in factors.iter().zip(right) {
            for lane in 0..LANES {
                sums[lane] += factor * row[lane];
            }
        }
        *out = sums;
    }
    product
}
