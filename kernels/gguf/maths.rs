//! The order of sums and the polynomials that the twins share. They use only `+`, `-` and `*`,
//! whose results IEEE 754 fixes; a platform's own `exp` and `sin` differ in the last bits.

use std::f32::consts::{LOG2_E, TAU};

/// A long sum is this many interleaved sums, then added from the first to the last. That suits
/// vectors of any width, and a work-group.
pub const LANES: usize = 32;

/// Adding it leaves no bits for a fraction.
pub const ROUNDER: f32 = 12_582_912.0;

pub fn sum_in_lanes(terms: impl Iterator<Item = f32>) -> f32 {
    let mut lanes = [0.0; LANES];
    for (index, term) in terms.enumerate() {
        lanes[index % LANES] += term;
    }
    sum_in_order(&lanes)
}

/// [`sum_in_lanes`] of `term(a[i], b[i])`, in the form that vectorises.
#[inline(always)]
pub fn sum_in_vectors(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let mut lanes = [0.0; LANES];
    let ((whole_a, rest_a), (whole_b, rest_b)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    for (a, b) in whole_a.iter().zip(whole_b) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    for (lane, (&a, &b)) in rest_a.iter().zip(rest_b).enumerate() {
        lanes[lane] += term(a, b);
    }
    sum_in_order(&lanes)
}

#[inline(always)]
pub fn sum_in_order(terms: &[f32]) -> f32 {
    terms.iter().fold(0.0, |sum, term| sum + term)
}

#[inline(always)]
pub fn dot_in_order(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
}

/// Zero below -87 and infinite above 88, so that no result is subnormal.
#[inline(always)]
pub fn exponential(x: f32) -> f32 {
    // The first part of ln 2 is short enough for its product to be exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let shifted = x * LOG2_E + ROUNDER;
    let twos = shifted - ROUNDER;
    let r = x - twos * LN_2[0] - twos * LN_2[1];
    let tail = polynomial(r, [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5]);
    let power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    let value = (tail * r * r + r + 1.0) * power;
    let value = if x > 88.0 { f32::INFINITY } else { value };
    if x < -87.0 { 0.0 } else { value }
}

/// Of an angle in units of 2^-32 turns.
#[inline(always)]
pub fn sine_and_cosine(phase: u32) -> (f32, f32) {
    let quadrant = phase.wrapping_add(1 << 29) >> 30;
    let x = phase.wrapping_sub(quadrant << 30) as i32 as f32 * (TAU / 4_294_967_296.0);
    let square = x * x;
    let odd = polynomial(square, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0]);
    let even = polynomial(square, [1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5]);
    let (sine, cosine) = (odd * square * x + x, even * square + 1.0);
    let (sine, cosine) = if quadrant & 1 == 0 { (sine, cosine) } else { (cosine, -sine) };
    if quadrant & 2 == 0 { (sine, cosine) } else { (-sine, -cosine) }
}

/// The highest power comes first.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    coefficients[1..].iter().fold(coefficients[0], |sum, next| sum * x + next)
}
