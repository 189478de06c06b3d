//! The loops over one row, written so that compilers vectorise them.

use super::arithmetic::{Arithmetic, Bands, Mask, RowSums};
use crate::backend::{Level, vectorized};

/// A scale whose input has values of type `I`.
pub trait Reads<I>: RowArithmetic {
    /// Writes the low and the high pass of four rows' columns.
    fn filter_columns(&self, level: Level, rows: [&[I]; 4], out: [&mut [Self::Value]; 2]);
}

/// The loops for which a variant may know something better than point by point.
pub trait RowArithmetic: Arithmetic + Sized {
    /// Writes the low and the high pass of every other point of `input`.
    fn halve_row(&self, level: Level, input: &[Self::Value], out: [&mut [Self::Value]; 2]) {
        halve_each(level, self, input, out);
    }

    /// Moves the restored part of the distorted detail from `rest` to `out`.
    #[inline(always)]
    fn restore_row(
        &self,
        reference: &[Self::Value],
        aligned: &[bool],
        rest: &mut [Self::Value],
        out: &mut [Self::Value],
    ) {
        restore_each(self, reference, aligned, rest, out);
    }

    /// Takes the reference's, the restored and the added detail, and the last two's thresholds.
    fn sum_row(
        &self,
        details: [Bands<&[Self::Value]>; 3],
        thresholds: [&[Self::Threshold]; 2],
    ) -> RowSums<Self::Sum>;
}

pub fn columns_each<A: Arithmetic, I: Copy>(
    level: Level,
    scale: &A,
    load: impl Fn(I) -> A::Value,
    rows: [&[I]; 4],
    [low, high]: [&mut [A::Value]; 2],
) {
    vectorized!(level, filter_columns(scale, rows, load, low, high));
}

pub fn halve_each<A: Arithmetic>(
    level: Level,
    scale: &A,
    input: &[A::Value],
    [low, high]: [&mut [A::Value]; 2],
) {
    vectorized!(level, filter_row(scale, input, low, high));
}

#[inline(always)]
pub fn restore_each<A: Arithmetic>(
    scale: &A,
    reference: &[A::Value],
    aligned: &[bool],
    rest: &mut [A::Value],
    out: &mut [A::Value],
) {
    let points = reference.iter().zip(aligned).zip(rest.iter_mut().zip(out));
    for ((&reference, &aligned), (distorted, restored)) in points {
        *restored = scale.restore(reference, *distorted, aligned);
        *distorted = *distorted - *restored;
    }
}

#[inline(always)]
fn filter_columns<A: Arithmetic, I: Copy>(
    scale: &A,
    [a, b, c, d]: [&[I]; 4],
    load: impl Fn(I) -> A::Value,
    low: &mut [A::Value],
    high: &mut [A::Value],
) {
    let inputs = a.iter().zip(b).zip(c.iter().zip(d));
    for (((&a, &b), (&c, &d)), (low, high)) in inputs.zip(low.iter_mut().zip(high)) {
        [*low, *high] = scale.filter_column([load(a), load(b), load(c), load(d)]);
    }
}

#[inline(always)]
fn filter_row<A: Arithmetic>(
    scale: &A,
    input: &[A::Value],
    low: &mut [A::Value],
    high: &mut [A::Value],
) {
    let pairs = input.as_chunks::<2>().0;
    for ((near, far), (low, high)) in pairs.iter().zip(&pairs[1..]).zip(low.iter_mut().zip(high)) {
        [*low, *high] = scale.filter_row([near[0], near[1], far[0], far[1]]);
    }
}

#[inline(always)]
pub fn find_aligned<A: Arithmetic>(scale: &A, [a, b]: [Bands<&[A::Value]>; 2], out: &mut [bool]) {
    let sides = a[0].iter().zip(a[1]).zip(b[0].iter().zip(b[1]));
    for ((reference, distorted), aligned) in sides.zip(out) {
        *aligned = scale.aligned([*reference.0, *reference.1], [*distorted.0, *distorted.1]);
    }
}

#[inline(always)]
pub fn find_masks<A: Arithmetic>(
    scale: &A,
    [horizontal, vertical, diagonal]: Bands<&[A::Value]>,
    around: &mut [A::Threshold],
    extra: &mut [A::Threshold],
) {
    let details = horizontal.iter().zip(vertical).zip(diagonal);
    for (((&h, &v), &d), (around, extra)) in details.zip(around.iter_mut().zip(extra)) {
        Mask { around: *around, extra: *extra } = scale.mask([h, v, d]);
    }
}

#[inline(always)]
pub fn find_thresholds<T: Copy + std::ops::Add<Output = T>>(
    [above, beside, below]: [&[T]; 3],
    extra: &[T],
    out: &mut [T],
) {
    let columns = |from: usize| {
        let rows = above[from..].iter().zip(&beside[from..]).zip(&below[from..]);
        rows.map(|((&above, &beside), &below)| above + beside + below)
    };
    let blocks = columns(0).zip(columns(1)).zip(columns(2));
    for (((left, middle), right), (&extra, out)) in blocks.zip(extra.iter().zip(out)) {
        *out = left + middle + right + extra;
    }
}
