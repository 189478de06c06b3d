//! Solves `Ax = b` for many `b` at once. An orthogonal `Q` makes `QA` triangular, and then
//! `QAx = Qb` gives one unknown after another.

use super::mixture::{Matrix, PATCH, SINGULAR};

/// Right-hand sides solved together. It is also a matrix row rounded up to whole vectors.
pub const LANES: usize = 32;

type Row = [f32; LANES];
type Rows = [Row; PATCH];

pub struct Solver {
    q: Rows,
    /// `QA`. What lies below the diagonal is rounding error.
    triangle: Rows,
}

impl Solver {
    /// There is none for a singular matrix.
    #[inline(always)]
    pub fn new(matrix: &Matrix) -> Option<Self> {
        // Whatever is done to the rows of `[A | I]` leaves its record in the right half.
        let mut augmented = [[0.0; 2 * LANES]; PATCH];
        for (n, row) in augmented.iter_mut().enumerate() {
            row[..PATCH].copy_from_slice(&matrix[n]);
            row[LANES + n] = 1.0;
        }
        let original = augmented;
        for column in 0..PATCH - 1 {
            clear_below(&mut augmented, column);
        }
        let mut solver = Self { q: [[0.0; LANES]; PATCH], triangle: [[0.0; LANES]; PATCH] };
        for (n, row) in augmented.iter().enumerate() {
            solver.q[n].copy_from_slice(&row[LANES..]);
            // The left half is this too, but for roundings that libvmaf's scores do not have.
            solver.triangle[n].copy_from_slice(&mix(&solver.q[n], &original)[..LANES]);
        }
        let singular = (0..PATCH).any(|n| f64::from(solver.triangle[n][n].abs()) < SINGULAR);
        (!singular).then_some(solver)
    }

    #[inline(always)]
    pub fn solve(&self, b: &Rows) -> Rows {
        let mut x = [[0.0; LANES]; PATCH];
        for (n, equation) in self.triangle.iter().enumerate().rev() {
            let mut rest = mix(&self.q[n], b);
            for (known, factor) in x.iter().zip(equation).skip(n + 1) {
                for lane in 0..LANES {
                    rest[lane] -= known[lane] * factor;
                }
            }
            for lane in 0..LANES {
                x[n][lane] = rest[lane] / equation[n];
            }
        }
        x
    }
}

/// Reflects the rows from `column` down by `I − 2uuᵀ`, where the unit vector `u` halves the angle
/// between that column and its first axis.
#[inline(always)]
fn clear_below(matrix: &mut [[f32; 2 * LANES]; PATCH], column: usize) {
    let before = &{ *matrix }[column..];
    let length = |vector: &Row| vector[..before.len()].iter().map(|x| x * x).sum::<f32>().sqrt();
    let mut bisector = [0.0; LANES];
    bisector.iter_mut().zip(before).for_each(|(value, row)| *value = row[column]);
    bisector[0] += length(&bisector);
    let length = length(&bisector);
    let u = bisector.map(|value| value / length);
    for (n, row) in matrix[column..].iter_mut().enumerate() {
        let mut shares = u.map(|value| -2.0 * u[n] * value);
        shares[n] += 1.0;
        *row = mix(&shares, before);
    }
}

/// The sum of `rows`, each times its share.
#[inline(always)]
fn mix<const WIDTH: usize>(shares: &Row, rows: &[[f32; WIDTH]]) -> [f32; WIDTH] {
    let mut sums = [0.0; WIDTH];
    for (share, row) in shares.iter().zip(rows) {
        for lane in 0..WIDTH {
            sums[lane] += share * row[lane];
        }
    }
    sums
}
