//! All scales in one pass down the frame, so that nothing but the frame leaves the cache, and only
//! where the score needs them.

use std::array;
use std::ops::{Deref, DerefMut, Range};

use super::arithmetic::{Arithmetic, Bands, Mask, RowSums};
use super::layout::{Layout, SCALES, taps_from};
use super::loops::{Reads, RowArithmetic, find_aligned, find_masks, find_thresholds};
use crate::backend::{Level, vectorized};
use crate::video::frame::Plane;

/// The finest scale, and the others, which may have another arithmetic.
pub struct Pyramid<F: RowArithmetic, C: RowArithmetic> {
    fine: Stage<F>,
    coarse: [Stage<C>; SCALES - 1],
}

impl<F, C> Pyramid<F, C>
where
    F: Reads<u16>,
    C: RowArithmetic<Sum = F::Sum> + Reads<F::Value> + Reads<<C as Arithmetic>::Value>,
{
    pub fn new(fine: F, coarse: impl Fn(usize) -> C, layouts: &[Layout; SCALES]) -> Self {
        let coarse = array::from_fn(|n| Stage::new(coarse(n + 1), layouts[n + 1]));
        Self { fine: Stage::new(fine, layouts[0]), coarse }
    }

    /// The sums of every counted row, from the finest scale to the coarsest.
    pub fn measure(&mut self, level: Level, frames: [&Plane; 2]) -> Vec<RowSums<F::Sum>> {
        let Self { fine, coarse: [second, third, fourth] } = self;
        for stage in [&mut *second, third, fourth] {
            stage.remaining = stage.layout.y.needed();
        }
        fine.remaining = fine.layout.y.needed();
        while !fine.remaining.is_empty() {
            fine.step(level, (frames[0].width, frames[0].height), |side, y| frames[side].row(y));
            while second.follow(level, fine) {
                while third.follow(level, second) {
                    while fourth.follow(level, third) {}
                }
            }
        }
        let scales = [&mut fine.sums, &mut second.sums, &mut third.sums, &mut fourth.sums];
        scales.into_iter().flat_map(|sums| sums.drain(..)).collect()
    }
}

/// A row in which the place where loops start is at the start of a cache line.
struct Line<T> {
    storage: Vec<T>,
    skipped: usize,
}

impl<T: Copy + Default> Line<T> {
    fn new(length: usize, start: usize) -> Self {
        const CACHE_LINE: usize = 64;
        let storage = vec![T::default(); length + CACHE_LINE];
        let skipped = storage[start..].as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Self { storage, skipped }
    }
}

impl<T> Deref for Line<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.storage[self.skipped..]
    }
}

impl<T> DerefMut for Line<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.skipped..]
    }
}

/// One scale's last few rows: row `y` is at `y` modulo the length of each outer array.
struct Stage<A: RowArithmetic> {
    scale: A,
    layout: Layout,
    remaining: Range<usize>,
    sums: Vec<RowSums<A::Sum>>,
    /// The low and the high pass down the input's columns, starting one column early.
    columns: [Line<A::Value>; 2],
    /// The reference and the distorted image at half their size: the next scale's input.
    halves: [[Line<A::Value>; 2]; 4],
    /// The reference's, the restored and the added detail.
    details: [[Bands<Line<A::Value>>; 3]; 2],
    aligned: Line<bool>,
    /// The masks over the restored and over the added detail. `around` starts one column early.
    masks: [[Mask<Line<A::Threshold>>; 2]; 3],
    thresholds: [Line<A::Threshold>; 2],
}

fn several<T, const N: usize>(make: impl Fn() -> T) -> [T; N] {
    array::from_fn(|_| make())
}

impl<A: RowArithmetic> Stage<A> {
    fn new(scale: A, layout: Layout) -> Self {
        let (width, start) = (layout.x.size(), layout.x.needed().start);
        let values = || Line::new(width, start);
        let mask =
            || Mask { around: Line::new(width + 2, start + 1), extra: Line::new(width, start) };
        Self {
            scale,
            layout,
            remaining: 0..0,
            sums: Vec::new(),
            columns: several(|| Line::new(2 * width + 3, 2 * start)),
            halves: several(|| several(values)),
            details: several(|| several(|| several(values))),
            aligned: Line::new(width, start),
            masks: several(|| several(mask)),
            thresholds: several(|| Line::new(width, layout.x.counted().start)),
        }
    }

    /// Takes a step if the finer scale has made the rows for one.
    fn follow<F: RowArithmetic>(&mut self, level: Level, finer: &Stage<F>) -> bool
    where
        A: Reads<F::Value>,
    {
        let size = (finer.layout.x.size(), finer.layout.y.size());
        let last_tap = (2 * self.remaining.start + 2).min(size.1 - 1);
        let ready = !self.remaining.is_empty() && last_tap < finer.remaining.start;
        if ready {
            self.step(level, size, |side, y| &finer.halves[y % 4][side]);
        }
        ready
    }

    /// Makes the next row from `input(side, y)`.
    fn step<'a, I: 'a>(
        &mut self,
        level: Level,
        (width, height): (usize, usize),
        input: impl Fn(usize, usize) -> &'a [I],
    ) where
        A: Reads<I>,
    {
        let y = self.remaining.start;
        self.remaining.start += 1;
        for side in 0..2 {
            let span = self.layout.x.sources(width);
            let rows = taps_from(2 * y, height).map(|y| &input(side, y)[span.clone()]);
            let columns = self.columns.each_mut().map(|row| &mut row[1..][span.clone()]);
            self.scale.filter_columns(level, rows, columns);
            for row in &mut self.columns {
                fill_borders(row, width);
                row[width + 2] = row[width - 1];
            }
            self.filter_rows(level, side, y);
        }
        if self.layout.y.masking().contains(&y) {
            self.split(level, y);
        }
        // A row is summed once the row below it is there, and the last row is its own.
        for y in y.saturating_sub(1)..y + usize::from(y + 1 == self.layout.y.size()) {
            if self.layout.y.counted().contains(&y) {
                self.sum(level, y);
            }
        }
    }

    fn filter_rows(&mut self, level: Level, side: usize, y: usize) {
        let span = self.layout.x.needed();
        let [low, high] = self.columns.each_ref().map(|row| &row[2 * span.start..]);
        // All the distorted detail counts as added until the restored part is moved out.
        let [horizontal, vertical, diagonal] =
            self.details[y % 2][2 * side].each_mut().map(|row| &mut row[span.clone()]);
        self.scale.halve_row(level, low, [&mut self.halves[y % 4][side][span], vertical]);
        self.scale.halve_row(level, high, [horizontal, diagonal]);
    }

    fn split(&mut self, level: Level, y: usize) {
        let (scale, span) = (&self.scale, self.layout.x.needed());
        let [reference, restored, added] = &mut self.details[y % 2];
        let aligned = &mut self.aligned[span.clone()];
        let sides = [slices(reference, &span), slices(added, &span)];
        vectorized!(level, find_aligned(scale, sides, aligned));
        for band in 0..3 {
            let reference = &reference[band][span.clone()];
            let (rest, out) = (&mut added[band][span.clone()], &mut restored[band][span.clone()]);
            vectorized!(level, scale.restore_row(reference, aligned, rest, out));
        }
        for (Mask { around, extra }, masking) in self.masks[y % 3].iter_mut().zip([added, restored])
        {
            let details = slices(masking, &span);
            let out = (&mut around[1 + span.start..], &mut extra[span.start..]);
            vectorized!(level, find_masks(scale, details, out.0, out.1));
            fill_borders(around, self.layout.x.size());
        }
    }

    fn sum(&mut self, level: Level, y: usize) {
        let (scale, span) = (&self.scale, self.layout.x.counted());
        let masks = taps_from::<3>(y, self.layout.y.size()).map(|y| &self.masks[y % 3]);
        for (part, out) in self.thresholds.iter_mut().enumerate() {
            let around = masks.map(|row| &row[part].around[span.start..]);
            let (extra, out) = (&masks[1][part].extra[span.clone()], &mut out[span.clone()]);
            vectorized!(level, find_thresholds(around, extra, out));
        }
        let details = self.details[y % 2].each_ref().map(|bands| slices(bands, &span));
        let thresholds = slices(&self.thresholds, &span);
        self.sums.push(vectorized!(level, scale.sum_row(details, thresholds)));
    }
}

fn slices<'a, T, const N: usize>(rows: &'a [Line<T>; N], span: &Range<usize>) -> [&'a [T]; N] {
    rows.each_ref().map(|row| &row[span.clone()])
}

/// Fills one place before and one after the `width` values that start at index 1.
fn fill_borders<T: Copy>(row: &mut [T], width: usize) {
    row[0] = row[2];
    row[width + 1] = row[width];
}
