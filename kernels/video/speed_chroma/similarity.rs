//! Orthogonal changes of basis, `A → QᵀAQ`. They keep a matrix symmetric and keep its eigenvalues,
//! and each can be aimed so that it clears chosen entries.

use std::array;
use std::ops::Range;

use super::mixture::{Matrix, PATCH};

/// Householder's `Q = I − τvvᵀ` on the axes from `first` on, where `v` starts with 1.
pub struct Reflection {
    first: usize,
    v: [f32; PATCH],
    tau: f32,
    /// All that is left of the vector that it was aimed at.
    folded: f32,
}

impl Reflection {
    /// Folds `vector[first..]` onto its first axis. There is none if it lies there already.
    pub fn folding(vector: &[f32; PATCH], first: usize) -> Option<Self> {
        let (along, rest) = (vector[first], &vector[first + 1..]);
        let across = Some(dot(rest, rest).sqrt()).filter(|&across| across != 0.0)?;
        // Of the two images, the far one, so that `along - folded` cannot cancel.
        let folded = length(along, across) * if along >= 0.0 { -1.0 } else { 1.0 };
        let mut v = vector.map(|value| value / (along - folded));
        v[first] = 1.0;
        Some(Self { first, v, tau: (folded - along) / folded, folded })
    }

    /// For a matrix whose row `first - 1` it was aimed at, and whose earlier rows are zero on its
    /// axes. The caller clears the rest of that row.
    /// With `p = τAv` and `w = p − (τ/2)(p·v)v`, the new corner is `A − wvᵀ − vwᵀ`.
    pub fn apply(&self, matrix: &mut Matrix) {
        let Self { first, ref v, tau, folded } = *self;
        let mut p = [0.0; PATCH];
        for k in first..PATCH {
            p = array::from_fn(|n| p[n] + tau * matrix[k][n] * v[k]);
        }
        let share = -0.5 * tau * dot(&p[first..], &v[first..]);
        let w: [f32; PATCH] = array::from_fn(|n| p[n] + share * v[n]);
        for i in first..PATCH {
            for j in first..PATCH {
                matrix[i][j] -= w[i] * v[j] + v[i] * w[j];
            }
        }
        set(matrix, first - 1, first, folded);
    }
}

/// Givens' `Q`, which turns the plane of two neighbouring axes.
#[derive(Clone, Copy)]
pub struct Rotation {
    cos: f32,
    sin: f32,
}

impl Rotation {
    /// Turns a vector onto the first axis. Its slope is taken against its longer side, so that no
    /// square overflows.
    pub fn levelling([x, y]: [f32; 2]) -> Self {
        let steep = y.abs() > x.abs();
        let slope = match (steep, y == 0.0) {
            (true, _) => -x / y,
            (false, false) => -y / x,
            (false, true) => 0.0,
        };
        let long = f64::from(1.0 + slope * slope).sqrt().recip() as f32;
        let (cos, sin) = if steep { (long * slope, long) } else { (long, long * slope) };
        Self { cos, sin }
    }

    fn turn(self, [x, y]: [f32; 2]) -> [f32; 2] {
        [self.cos * x - self.sin * y, self.sin * x + self.cos * y]
    }

    /// Turns axes `p` and `p + 1` of a matrix in which they meet only the axes in `coupled`.
    pub fn apply(self, matrix: &mut Matrix, p: usize, coupled: Range<usize>) {
        let q = p + 1;
        for row in &mut matrix[coupled.clone()] {
            [row[p], row[q]] = self.turn([row[p], row[q]]);
        }
        // That was `AQ`. Of `Qᵀ` times it, symmetry gives all but the plane's own entries.
        let [[pp, _], [pq, qq]] = [p, q].map(|n| self.turn([matrix[p][n], matrix[q][n]]));
        (matrix[p][p], matrix[q][q]) = (pp, qq);
        set(matrix, p, q, pq);
        for other in coupled.filter(|&n| n != p && n != q) {
            (matrix[p][other], matrix[q][other]) = (matrix[other][p], matrix[other][q]);
        }
    }
}

/// Sets an entry and its mirror image.
pub fn set(matrix: &mut Matrix, i: usize, j: usize, value: f32) {
    (matrix[i][j], matrix[j][i]) = (value, value);
}

pub fn length(x: f32, y: f32) -> f32 {
    (x * x + y * y).sqrt()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
