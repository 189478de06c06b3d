//! One scale, a row at a time, and only where the score or a coarser scale needs it.

use std::ops::Range;

use super::arithmetic::{Arithmetic, Bands, Mask, RowSums};
use super::layout::{Layout, taps_from};
use crate::backend::{Level, vectorized};
use crate::video::frame::Plane;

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

    /// The thresholds are those of the restored and of the added detail.
    #[inline(always)]
    fn sum_row(
        &self,
        [reference, restored, added]: [Bands<&[Self::Value]>; 3],
        thresholds: [&[Self::Threshold]; 2],
    ) -> RowSums<Self::Sum> {
        let mut sums = RowSums::<Self::Sum>::default();
        for band in 0..3 {
            for &detail in reference[band] {
                sums[0][band] = sums[0][band] + self.reference_cube(band, detail);
            }
            for (part, details) in [restored[band], added[band]].into_iter().enumerate() {
                let mut sum = Self::Sum::default();
                for (&detail, &threshold) in details.iter().zip(thresholds[part]) {
                    sum = sum + self.visible_cube(band, detail, threshold);
                }
                sums[1 + part][band] = sum;
            }
        }
        sums
    }
}

/// Writes the low and the high pass of four rows' columns.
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

/// One row of a scale. Each vector has the scale's whole width.
#[derive(Default)]
struct Row<V, T> {
    /// The reference's, the restored and the added detail.
    details: [Bands<Vec<V>>; 3],
    /// The masks over the restored and over the added detail. `around` starts one column early.
    masks: [Mask<Vec<T>>; 2],
}

/// What one scale keeps between frames.
#[derive(Default)]
pub struct Workspace<V, T> {
    /// The reference and the distorted image at half their size: the next scale's input.
    pub halves: [Plane<V>; 2],
    /// The low and the high pass down the columns, starting one column early.
    columns: [Vec<V>; 2],
    aligned: Vec<bool>,
    rows: [Row<V, T>; 3],
    thresholds: [Vec<T>; 2],
}

impl<V: Copy + Default, T: Copy + Default + std::ops::Add<Output = T>> Workspace<V, T> {
    /// Appends the sums of the scale's counted rows. The first filter is apart from the scale's
    /// others because it also converts the images' values; see [`columns_each`].
    pub fn measure<A: RowArithmetic<Value = V, Threshold = T>, I: Copy + Default>(
        &mut self,
        level: Level,
        (scale, layout): (&A, &Layout),
        images: [&Plane<I>; 2],
        sums: &mut Vec<RowSums<A::Sum>>,
        filter_columns: impl Fn([&[I]; 4], [&mut [V]; 2]),
    ) {
        self.resize(layout);
        for y in layout.y.needed() {
            for (side, image) in images.into_iter().enumerate() {
                self.transform_columns(layout, image, &filter_columns, y);
                self.transform_rows(level, (scale, layout), side, y);
            }
            if layout.y.masking().contains(&y) {
                self.split(level, (scale, layout), y);
            }
            // A row is summed once the row below it is there, and the last row is its own.
            let complete = y.saturating_sub(1)..y + usize::from(y + 1 == layout.y.size());
            for y in complete.filter(|y| layout.y.counted().contains(y)) {
                sums.push(self.sum(level, (scale, layout), y));
            }
        }
    }

    /// Measures the images that a finer scale of the same type has left.
    pub fn measure_after<A: RowArithmetic<Value = V, Threshold = T>>(
        &mut self,
        level: Level,
        scale: (&A, &Layout),
        finer: &Self,
        sums: &mut Vec<RowSums<A::Sum>>,
    ) {
        self.measure(level, scale, finer.halves.each_ref(), sums, |rows, out| {
            columns_each(level, scale.0, |value| value, rows, out);
        });
    }

    fn resize(&mut self, layout: &Layout) {
        let width = layout.x.size();
        self.halves.iter_mut().for_each(|half| half.resize(width, layout.y.size()));
        self.columns.iter_mut().for_each(|row| row.resize(2 * width + 3, V::default()));
        self.aligned.resize(width, false);
        self.thresholds.iter_mut().for_each(|row| row.resize(width, T::default()));
        for row in &mut self.rows {
            row.details.iter_mut().flatten().for_each(|row| row.resize(width, V::default()));
            for mask in &mut row.masks {
                mask.around.resize(width + 2, T::default());
                mask.extra.resize(width, T::default());
            }
        }
    }

    fn transform_columns<I: Copy + Default>(
        &mut self,
        layout: &Layout,
        image: &Plane<I>,
        filter: impl Fn([&[I]; 4], [&mut [V]; 2]),
        y: usize,
    ) {
        let span = layout.x.sources(image.width);
        let rows = taps_from(2 * y, image.height).map(|y| &image.row(y)[span.clone()]);
        filter(rows, self.columns.each_mut().map(|row| &mut row[1..][span.clone()]));
        for row in &mut self.columns {
            fill_borders(row, image.width);
            row[image.width + 2] = row[image.width - 1];
        }
    }

    fn transform_rows<A: RowArithmetic<Value = V>>(
        &mut self,
        level: Level,
        (scale, layout): (&A, &Layout),
        side: usize,
        y: usize,
    ) {
        let span = layout.x.needed();
        let [low, high] = self.columns.each_ref().map(|row| &row[2 * span.start..]);
        // All the distorted detail counts as added until the restored part is moved out.
        let [horizontal, vertical, diagonal] =
            self.rows[y % 3].details[2 * side].each_mut().map(|row| &mut row[span.clone()]);
        let half = &mut self.halves[side].row_mut(y)[span];
        scale.halve_row(level, low, [half, vertical]);
        scale.halve_row(level, high, [horizontal, diagonal]);
    }

    fn split<A: RowArithmetic<Value = V, Threshold = T>>(
        &mut self,
        level: Level,
        (scale, layout): (&A, &Layout),
        y: usize,
    ) {
        let span = layout.x.masking();
        let Row { details: [reference, restored, added], masks } = &mut self.rows[y % 3];
        let aligned = &mut self.aligned[span.clone()];
        let sides = [slices(reference, &span), slices(added, &span)];
        vectorized!(level, find_aligned(scale, sides, aligned));
        for band in 0..3 {
            let reference = &reference[band][span.clone()];
            let (rest, out) = (&mut added[band][span.clone()], &mut restored[band][span.clone()]);
            vectorized!(level, scale.restore_row(reference, aligned, rest, out));
        }
        for (mask, masking) in masks.iter_mut().zip([added, restored]) {
            let (around, extra) =
                (&mut mask.around[1..][span.clone()], &mut mask.extra[span.clone()]);
            let details = slices(masking, &span);
            vectorized!(level, find_masks(scale, details, around, extra));
            fill_borders(&mut mask.around, layout.x.size());
        }
    }

    fn sum<A: RowArithmetic<Value = V, Threshold = T>>(
        &mut self,
        level: Level,
        (scale, layout): (&A, &Layout),
        y: usize,
    ) -> RowSums<A::Sum> {
        let span = layout.x.counted();
        let rows = taps_from::<3>(y, layout.y.size()).map(|y| &self.rows[y % 3]);
        for (part, out) in self.thresholds.iter_mut().enumerate() {
            let around = rows.map(|row| &row.masks[part].around[span.start..]);
            let extra = &rows[1].masks[part].extra[span.clone()];
            vectorized!(level, find_thresholds(around, extra, &mut out[span.clone()]));
        }
        let details = rows[1].details.each_ref().map(|bands| slices(bands, &span));
        let thresholds = slices(&self.thresholds, &span);
        vectorized!(level, scale.sum_row(details, thresholds))
    }
}

fn slices<'a, T, const N: usize>(rows: &'a [Vec<T>; N], span: &Range<usize>) -> [&'a [T]; N] {
    rows.each_ref().map(|row| &row[span.clone()])
}

/// Fills one place before and one after the `width` values that start at index 1.
fn fill_borders<T: Copy>(row: &mut [T], width: usize) {
    row[0] = row[2];
    row[width + 1] = row[width];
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
fn find_aligned<A: Arithmetic>(scale: &A, [a, b]: [Bands<&[A::Value]>; 2], out: &mut [bool]) {
    let sides = a[0].iter().zip(a[1]).zip(b[0].iter().zip(b[1]));
    for ((reference, distorted), aligned) in sides.zip(out) {
        *aligned = scale.aligned([*reference.0, *reference.1], [*distorted.0, *distorted.1]);
    }
}

#[inline(always)]
fn find_masks<A: Arithmetic>(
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
fn find_thresholds<T: Copy + std::ops::Add<Output = T>>(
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
