use std::array;

use super::{Blur, Halving};
use crate::backend::{Level, vectorized};
use crate::video::frame::{Plane, fill_margins, mirror};

const MARGIN: usize = 2;
/// Each row is summed from left to right, so this many advance together.
const ROWS_AT_ONCE: usize = 8;

/// The last plane that was blurred, so that a run of frames blurs each only once.
#[derive(Default)]
pub struct Blurred {
    frame: Option<usize>,
    whole: Plane<f32>,
    half: Plane<f32>,
    columns: Vec<f32>,
    differences: Plane<f32>,
}

impl Blurred {
    /// Takes the planes of the frame before `frame`, and of `frame`.
    pub fn row_sums(
        &mut self,
        level: Level,
        blur: &Blur,
        frame: usize,
        ([earlier, current], halving): ([&Plane; 2], Option<&Halving>),
    ) -> Vec<f32> {
        if self.frame.replace(frame) != Some(frame - 1) {
            self.advance(level, blur, earlier, halving);
        }
        self.advance(level, blur, current, halving)
    }

    fn advance(
        &mut self,
        level: Level,
        blur: &Blur,
        plane: &Plane,
        halving: Option<&Halving>,
    ) -> Vec<f32> {
        let Self { whole, half, columns, differences, .. } = self;
        whole.resize(plane.width, plane.height);
        columns.resize(plane.width + 2 * MARGIN, 0.0);
        let mut sums = sum_changes(whole, differences, |y, row, changes| {
            let around =
                array::from_fn(|tap| plane.row(mirror((y + tap) as isize - 2, plane.height)));
            vectorized!(level, blur_columns(*blur, around, &mut columns[MARGIN..]));
            fill_margins(columns, MARGIN, mirror);
            vectorized!(level, blur_row(blur.along_rows, columns, row, changes));
        });
        if let Some(halving) = halving {
            half.resize(halving.columns.len(), halving.rows.len());
            sums.extend(sum_changes(half, differences, |y, row, changes| {
                for (x, (kept, change)) in row.iter_mut().zip(changes).enumerate() {
                    *change = replace(kept, halving.sample(whole, x, y));
                }
            }));
        }
        sums
    }
}

/// Has `renew` overwrite each row and give the size of each change, and returns each row's sum.
fn sum_changes(
    plane: &mut Plane<f32>,
    changes: &mut Plane<f32>,
    mut renew: impl FnMut(usize, &mut [f32], &mut [f32]),
) -> Vec<f32> {
    changes.resize(plane.width, ROWS_AT_ONCE);
    let mut sums = Vec::with_capacity(plane.height);
    for top in (0..plane.height).step_by(ROWS_AT_ONCE) {
        let rows = ROWS_AT_ONCE.min(plane.height - top);
        for row in 0..rows {
            renew(top + row, plane.row_mut(top + row), changes.row_mut(row));
        }
        sums.extend(&sum_rows(changes)[..rows]);
    }
    sums
}

fn sum_rows(plane: &Plane<f32>) -> [f32; ROWS_AT_ONCE] {
    let rows: [_; ROWS_AT_ONCE] = array::from_fn(|y| plane.row(y));
    let mut sums = [0.0; ROWS_AT_ONCE];
    for x in 0..plane.width {
        for (sum, row) in sums.iter_mut().zip(rows) {
            *sum += row[x];
        }
    }
    sums
}

#[inline(always)]
fn replace(kept: &mut f32, value: f32) -> f32 {
    (std::mem::replace(kept, value) - value).abs()
}

#[inline(always)]
fn filter(taps: [f32; 5], at: impl Fn(usize) -> f32) -> f32 {
    taps[0] * at(0) + taps[1] * at(1) + taps[2] * at(2) + taps[3] * at(3) + taps[4] * at(4)
}

#[inline(always)]
fn blur_columns(blur: Blur, [a, b, c, d, e]: [&[u16]; 5], out: &mut [f32]) {
    let columns = a.iter().zip(b).zip(c).zip(d).zip(e);
    for (((((&a, &b), &c), &d), &e), out) in columns.zip(out) {
        let centred = |tap: usize| (i32::from([a, b, c, d, e][tap]) - blur.mid_grey) as f32;
        *out = filter(blur.down_columns, centred);
    }
}

#[inline(always)]
fn blur_row(taps: [f32; 5], columns: &[f32], kept: &mut [f32], changes: &mut [f32]) {
    for (around, (kept, change)) in columns.windows(5).zip(kept.iter_mut().zip(changes)) {
        *change = replace(kept, filter(taps, |tap| around[tap]));
    }
}
