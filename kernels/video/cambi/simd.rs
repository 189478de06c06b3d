//! The filters, a row at a time, and the pooling. The counting is in `sliding.rs`.

use std::mem::swap;

use super::lanes::LANES;
use super::plan::Plan;
use super::sliding::{Counter, IGNORED};
use super::visibility::Visibility;
use super::{FLAT_RADIUS, PARTS, Pooled, mode, ten_bit};
use crate::backend::{Level, vectorized};
use crate::video::frame::Plane;

/// Marks a flat pixel, in a bit that its level leaves free.
const FLAT: u16 = 1 << 15;
const FLAT_SPAN: usize = 2 * FLAT_RADIUS + 1;
/// The rows that the filters keep.
const RING: usize = FLAT_SPAN + 1;

#[derive(Default)]
pub struct Scratch {
    rows: Rows,
    /// The levels of this scale and of the next, with their [`FLAT`] marks.
    marked: Plane,
    next: Plane,
    /// The filtered levels that are counted, in rows of whole vectors.
    counted: Plane,
    counter: Counter,
    /// The bits of the scores; most zeros are left out.
    scores: Vec<u32>,
}

#[derive(Default)]
struct Rows {
    /// These two repeat their last column.
    unsmoothed: Plane,
    levels: Plane,
    /// 1 where a level equals the next, both across and down.
    even: Plane,
    /// The sums of [`FLAT_SPAN`] rows of `even`, between margins of zeros.
    even_sums: Vec<u16>,
    modes_across: Plane,
    output: Vec<u16>,
}

pub fn pool(
    level: Level,
    luma: &Plane,
    plan: &Plan,
    visibility: &Visibility,
    scratch: &mut Scratch,
) -> Pooled {
    let Scratch { rows, marked, next, counted, counter, scores } = scratch;
    let brightest = visibility.brightest_counted();
    vectorized!(level, rows.mark_flat(luma, plan, marked));
    let pooled = plan.scales.map(|scale| {
        vectorized!(level, rows.filter(marked, brightest, counted, next));
        swap(marked, next);
        counter.score(level, counted, plan.radius, visibility, scores);
        vectorized!(level, sum_highest(scores, scale.kept as usize))
    });
    // After an odd number of scales, this gives each plane the size that it had before.
    swap(marked, next);
    pooled
}

impl Rows {
    #[inline(always)]
    fn mark_flat(&mut self, luma: &Plane, plan: &Plan, marked: &mut Plane) {
        let (width, height) = (plan.columns.len(), plan.rows.len());
        self.unsmoothed.resize(width + 1, 2);
        self.levels.resize(width + 1, RING);
        self.even.resize(width, FLAT_SPAN);
        self.even.samples.fill(0);
        self.even_sums.clear();
        self.even_sums.resize(width + 2 * FLAT_RADIUS, 0);
        self.output.resize(width, 0);
        marked.resize(plan.scales[0].width as usize, plan.scales[0].height as usize);

        read_row(luma, plan, 0, self.unsmoothed.row_mut(0));
        self.make_levels(luma, plan, 0);
        for y in 0..height + FLAT_RADIUS {
            if y + 1 < height {
                self.make_levels(luma, plan, y + 1);
            }
            self.slide_even_sums(y, height);
            let Some(centre) = y.checked_sub(FLAT_RADIUS) else { continue };
            let (levels, threshold) = (self.levels.row(centre % RING), plan.flat_threshold);
            if !plan.halved {
                mark_row(levels, &self.even_sums, threshold, marked.row_mut(centre));
            } else if centre % 2 == 0 {
                mark_row(levels, &self.even_sums, threshold, &mut self.output);
                halve_row(&self.output, marked.row_mut(centre / 2));
            }
        }
    }

    #[inline(always)]
    fn make_levels(&mut self, luma: &Plane, plan: &Plan, y: usize) {
        let out = self.levels.row_mut(y % RING);
        if !plan.smoothed {
            return read_row(luma, plan, y, out);
        }
        read_row(luma, plan, (y + 1).min(plan.rows.len() - 1), self.unsmoothed.row_mut(1 - y % 2));
        let width = out.len() - 1;
        let (upper, lower) = (self.unsmoothed.row(0), self.unsmoothed.row(1));
        let pairs = upper.windows(2).zip(lower.windows(2));
        for (out, (upper, lower)) in out.iter_mut().zip(pairs) {
            *out = (upper[0] + upper[1] + lower[0] + lower[1]) / 4;
        }
        out[width] = out[width - 1];
    }

    /// Row `y` takes the place of the oldest. Rows past the frame's end add nothing.
    #[inline(always)]
    fn slide_even_sums(&mut self, y: usize, height: usize) {
        let (row, below) = (self.levels.row(y % RING), (y + 1).min(height - 1));
        let neighbours = row.windows(2).zip(self.levels.row(below % RING));
        let kept = self.even.row_mut(y % FLAT_SPAN).iter_mut();
        for ((pair, &below), (kept, sum)) in
            neighbours.zip(kept.zip(&mut self.even_sums[FLAT_RADIUS..]))
        {
            let even = u16::from((pair[0] == pair[1]) & (pair[0] == below) & (y < height));
            *sum = *sum + even - *kept;
            *kept = even;
        }
    }

    /// Applies the mode filter, and makes from its output both `counted` and the next scale.
    #[inline(always)]
    fn filter(&mut self, marked: &Plane, brightest: u16, counted: &mut Plane, next: &mut Plane) {
        let (width, height) = (marked.width, marked.height);
        self.modes_across.resize(width, 3);
        self.output.resize(width, 0);
        counted.resize(width.next_multiple_of(LANES), height);
        next.resize(width.div_ceil(2), height.div_ceil(2));
        modes_across(marked.row(0), self.modes_across.row_mut(0));
        for y in 0..height {
            if y + 1 < height {
                modes_across(marked.row(y + 1), self.modes_across.row_mut((y + 1) % 3));
            }
            let mut filtered = marked.row(y);
            if 0 < y && y + 1 < height {
                modes_down(&self.modes_across, filtered, &mut self.output);
                filtered = &self.output;
            }
            let (inside, padding) = counted.row_mut(y).split_at_mut(width);
            for (out, &pixel) in inside.iter_mut().zip(filtered) {
                *out = if pixel ^ FLAT <= brightest { pixel ^ FLAT } else { IGNORED };
            }
            padding.fill(IGNORED);
            if y % 2 == 0 {
                halve_row(filtered, next.row_mut(y / 2));
            }
        }
    }
}

#[inline(always)]
fn read_row(luma: &Plane, plan: &Plan, y: usize, out: &mut [u16]) {
    let (row, width, depth) = (luma.row(plan.rows[y] as usize), plan.columns.len(), plan.depth);
    if width == luma.width {
        for (out, &sample) in out.iter_mut().zip(row) {
            *out = ten_bit(sample, depth);
        }
    } else {
        for (out, &column) in out.iter_mut().zip(&*plan.columns) {
            *out = ten_bit(row[column as usize], depth);
        }
    }
    out[width] = out[width - 1];
}

#[inline(always)]
fn mark_row(levels: &[u16], even_sums: &[u16], threshold: u16, out: &mut [u16]) {
    for ((out, &level), sums) in out.iter_mut().zip(levels).zip(even_sums.windows(FLAT_SPAN)) {
        *out = if sums.iter().sum::<u16>() > threshold { level | FLAT } else { level };
    }
}

#[inline(always)]
fn halve_row(row: &[u16], out: &mut [u16]) {
    out[out.len() - 1] = row[2 * (out.len() - 1)];
    for (out, pair) in out.iter_mut().zip(row.chunks_exact(2)) {
        *out = pair[0];
    }
}

#[inline(always)]
fn modes_across(marked: &[u16], out: &mut [u16]) {
    let last = marked.len() - 1;
    (out[0], out[last]) = (marked[0] & !FLAT, marked[last] & !FLAT);
    for (out, three) in out[1..].iter_mut().zip(marked.windows(3)) {
        *out = mode(three[0] & !FLAT, three[1] & !FLAT, three[2] & !FLAT);
    }
}

/// The mode does not depend on the order of the three rows.
#[inline(always)]
fn modes_down(rows: &Plane, marked: &[u16], out: &mut [u16]) {
    let columns = rows.row(0).iter().zip(rows.row(1)).zip(rows.row(2));
    for ((out, &pixel), ((&a, &b), &c)) in out.iter_mut().zip(marked).zip(columns) {
        *out = mode(a, b, c) | pixel & FLAT;
    }
}

/// Scores are never negative, so their bits sort as they do.
#[inline(always)]
fn sum_highest(scores: &mut [u32], kept: usize) -> u128 {
    /// Scores are below 2^14, so this many add up in `f64` with no rounding, in any order.
    const EXACT_RUN: usize = 1 << 15;
    let positive = scores.iter().map(|&score| u32::from(score != 0)).sum::<u32>();
    if positive as usize > kept {
        let dropped = scores.len() - kept;
        scores.select_nth_unstable(dropped).0.fill(0);
    }
    let mut total = 0;
    for run in scores.chunks(EXACT_RUN) {
        let mut sums = [0.0; LANES];
        for scores in run.as_chunks::<LANES>().0 {
            for lane in 0..LANES {
                sums[lane] += f64::from(f32::from_bits(scores[lane]));
            }
        }
        total += (sums.iter().sum::<f64>() * f64::from(PARTS)) as u128;
    }
    total
}
