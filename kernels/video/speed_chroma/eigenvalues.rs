//! The eigenvalues of a symmetric matrix are its diagonal in the basis where all else is zero.
//! Reflections find a basis in which each axis meets only its neighbours, and the symmetric QR
//! algorithm then parts the neighbours.
//!
//! A nearly singular covariance shows every rounding in the score, so the precision and the
//! thresholds are those that define libvmaf's values, and no library's solver would do.

use std::array;
use std::ops::Range;

use super::mixture::{Matrix, PATCH};
use super::similarity::{Reflection, Rotation, length, set};

/// One number is lost beside another if it is less than this share of it.
const LOST: f64 = 1e-6;
const MOST_SWEEPS: usize = 500;

pub fn eigenvalues(mut matrix: Matrix) -> [f32; PATCH] {
    for row in 0..PATCH - 2 {
        if let Some(reflection) = Reflection::folding(&matrix[row], row + 1) {
            reflection.apply(&mut matrix);
        }
        (row + 2..PATCH).for_each(|column| set(&mut matrix, row, column, 0.0));
    }
    separate(&mut matrix, 0..PATCH, &mut { MOST_SWEEPS });
    array::from_fn(|n| matrix[n][n])
}

/// Sweeps a chain of axes until a link gives way, which leaves two smaller problems.
fn separate(matrix: &mut Matrix, chain: Range<usize>, sweeps_left: &mut usize) {
    while chain.len() > 1 && *sweeps_left > 0 {
        let gives_way = |&n: &usize| {
            let link = matrix[n - 1][n];
            link == 0.0 || lost(link, matrix[n - 1][n - 1].abs() + matrix[n][n].abs())
        };
        if let Some(cut) = chain.clone().skip(1).find(gives_way) {
            separate(matrix, cut..chain.end, sweeps_left);
            return separate(matrix, chain.start..cut, sweeps_left);
        }
        sweep(matrix, &chain);
        *sweeps_left -= 1;
    }
}

/// One step of QR on `A − μI`, without forming it. By the implicit Q theorem, only the first turn
/// need know `μ`. Each turn couples two axes that are not neighbours, and the next undoes that.
fn sweep(matrix: &mut Matrix, chain: &Range<usize>) {
    let Range { start, end } = *chain;
    let (head, link) = (matrix[start][start], matrix[start][start + 1]);
    let mu = Some(eigenvalue_near(matrix, end - 1));
    let mu = mu.filter(|&mu| !lost(head.abs() + link.abs(), mu.abs())).unwrap_or(0.0);
    Rotation::levelling([head - mu, link]).apply(matrix, start, start..end.min(start + 3));
    for row in start..end - 2 {
        let rotation = Rotation::levelling([matrix[row][row + 1], matrix[row][row + 2]]);
        rotation.apply(matrix, row + 1, row..end.min(row + 4));
        set(matrix, row, row + 2, 0.0);
    }
}

/// Wilkinson's `μ`: what entry `n` of the diagonal would become if only axis `n - 1` met it. The
/// link pushes the two entries apart.
fn eigenvalue_near(matrix: &Matrix, n: usize) -> f32 {
    let (own, link) = (matrix[n][n], matrix[n - 1][n]);
    match (matrix[n - 1][n - 1] - own) / 2.0 {
        0.0 => own - link.abs(),
        half_gap => own - link * (link / (half_gap + length(half_gap, link).copysign(half_gap))),
    }
}

fn lost(value: f32, beside: f32) -> bool {
    f64::from(value.abs()) < LOST * f64::from(beside)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The matrix of `min(i, j)` is dense, and its spectrum has a closed form.
    #[test]
    fn the_spectrum_of_brownian_motion_is_found() {
        let mut found = eigenvalues(array::from_fn(|i| array::from_fn(|j| (i.min(j) + 1) as f32)));
        found.sort_by(|a, b| b.total_cmp(a));
        for (n, value) in found.into_iter().enumerate() {
            let angle = (2 * n + 1) as f32 * std::f32::consts::PI / (4 * PATCH + 2) as f32;
            approx::assert_relative_eq!(value, 0.25 / angle.sin().powi(2), max_relative = 1e-4);
        }
    }

    /// Pairs of axes that meet no others, so the matrix falls apart before any turn.
    #[test]
    fn independent_planes_keep_their_own_eigenvalues() {
        let entry = |i: usize, j: usize| match (i == j, i / 2 == j / 2) {
            (true, _) => (10 * (i / 2)) as f32,
            (false, true) => 3.0,
            (false, false) => 0.0,
        };
        let mut found = eigenvalues(array::from_fn(|i| array::from_fn(|j| entry(i, j))));
        found.sort_by(f32::total_cmp);
        for (n, value) in found.into_iter().enumerate() {
            let apart = if n == PATCH - 1 { 0.0 } else { [-3.0, 3.0][n % 2] };
            approx::assert_relative_eq!(value, entry(n, n) + apart, max_relative = 1e-5);
        }
    }

    #[test]
    fn a_matrix_that_cannot_converge_is_given_up() {
        assert!(eigenvalues([[f32::NAN; PATCH]; PATCH]).iter().all(|value| value.is_nan()));
    }
}
