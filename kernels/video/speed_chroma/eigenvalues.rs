//! The eigenvalues of a symmetric matrix: Householder reduction to three diagonals, then implicit
//! QR steps with Wilkinson's shift. It rounds as libvmaf does, which no library's solver would.

use super::mixture::{Matrix, PATCH};

/// Relative to its neighbours, an entry this small counts as zero.
const NEGLIGIBLE: f64 = 1e-6;
const MOST_STEPS: usize = 500;

pub fn eigenvalues(matrix: Matrix) -> [f32; PATCH] {
    let (mut diagonal, mut beside) = tridiagonal(matrix);
    deflate(&diagonal, &mut beside);
    for _ in 0..MOST_STEPS {
        let Some(last) = beside.iter().rposition(|&value| value != 0.0) else { break };
        let first = beside[..last].iter().rposition(|&value| value == 0.0).map_or(0, |n| n + 1);
        let (diagonal, beside) = (&mut diagonal[first..last + 2], &mut beside[first..=last]);
        chase_bulge(diagonal, beside);
        deflate(diagonal, beside);
    }
    diagonal
}

fn tridiagonal(mut matrix: Matrix) -> ([f32; PATCH], [f32; PATCH - 1]) {
    let mut beside = [0.0; PATCH - 1];
    for (step, beside) in beside.iter_mut().enumerate() {
        // The matrix stays symmetric to the bit, so a row serves as a column.
        let mut row = matrix[step];
        let normal = &mut row[step + 1..];
        let (head, tail) = (normal[0], dot(&normal[1..], &normal[1..]).sqrt());
        *beside = head;
        if tail != 0.0 {
            *beside = if head >= 0.0 { -hypot(head, tail) } else { hypot(head, tail) };
            normal.iter_mut().for_each(|value| *value /= head - *beside);
            normal[0] = 1.0;
            reflect(&mut matrix[step + 1..], normal, (*beside - head) / *beside);
        }
    }
    (std::array::from_fn(|n| matrix[n][n]), beside)
}

/// Applies `I - strength × normal × normalᵀ` to both sides of the matrix's last corner.
fn reflect(rows: &mut [[f32; PATCH]], normal: &[f32], strength: f32) {
    let corner = PATCH - normal.len();
    let image = &mut [0.0; PATCH][corner..];
    for (row, along) in rows.iter().zip(normal) {
        image
            .iter_mut()
            .zip(&row[corner..])
            .for_each(|(sum, value)| *sum += strength * value * along);
    }
    let overlap = -0.5 * strength * dot(image, normal);
    image.iter_mut().zip(normal).for_each(|(value, along)| *value += overlap * along);
    for (n, row) in rows.iter_mut().enumerate() {
        for (value, (across, along)) in row[corner..].iter_mut().zip(image.iter().zip(normal)) {
            *value -= image[n] * along + normal[n] * across;
        }
    }
}

fn deflate(diagonal: &[f32], beside: &mut [f32]) {
    for (value, ends) in beside.iter_mut().zip(diagonal.windows(2)) {
        if f64::from(value.abs()) < NEGLIGIBLE * f64::from(ends[0].abs() + ends[1].abs()) {
            *value = 0.0;
        }
    }
}

fn chase_bulge(diagonal: &mut [f32], beside: &mut [f32]) {
    let (mut pivot, mut bulge) = (diagonal[0] - shift(diagonal, beside), beside[0]);
    for n in 0..beside.len() {
        let (cos, sin) = rotation(pivot, bulge);
        if n > 0 {
            beside[n - 1] = cos * pivot - sin * bulge;
        }
        let (upper, off, lower) = (diagonal[n], beside[n], diagonal[n + 1]);
        let (left, right) = (sin * upper + cos * off, sin * off + cos * lower);
        diagonal[n] = cos * (cos * upper - sin * off) + sin * (sin * lower - cos * off);
        diagonal[n + 1] = sin * left + cos * right;
        pivot = cos * left - sin * right;
        beside[n] = pivot;
        if let Some(next) = beside.get_mut(n + 1) {
            (bulge, *next) = (-sin * *next, cos * *next);
        }
    }
}

/// The eigenvalue of the last 2x2 corner nearer to its last entry, unless it would swamp the first.
fn shift(diagonal: &[f32], beside: &[f32]) -> f32 {
    let end = beside.len();
    let (last, off) = (diagonal[end], beside[end - 1]);
    let gap = (diagonal[end - 1] - last) / 2.0;
    let step = if gap == 0.0 { off.abs() } else { off * (off / (gap.abs() + hypot(gap, off))) };
    let shift = if gap >= 0.0 { last - step } else { last + step };
    let first = f64::from(diagonal[0].abs() + beside[0].abs());
    if NEGLIGIBLE * f64::from(shift.abs()) > first { 0.0 } else { shift }
}

/// The cosine and sine of the Givens rotation that clears `bulge` against `pivot`.
fn rotation(pivot: f32, bulge: f32) -> (f32, f32) {
    let sides = |ratio: f32| {
        let longer = (1.0 / f64::from(1.0 + ratio * ratio).sqrt()) as f32;
        (longer, longer * ratio)
    };
    if bulge == 0.0 {
        (1.0, 0.0)
    } else if bulge.abs() > pivot.abs() {
        let (sin, cos) = sides(-pivot / bulge);
        (cos, sin)
    } else {
        sides(-bulge / pivot)
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn hypot(a: f32, b: f32) -> f32 {
    (a * a + b * b).sqrt()
}

#[cfg(test)]
mod tests {
    use std::array;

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
}
