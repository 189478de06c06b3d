//! Slides the windows of all columns down a scale at once.
//!
//! Flat pixels next to each other have few levels between them, so a vector of pixels is handled
//! one distinct level at a time, with whole-vector loads in the place of gathers and scatters.

use super::visibility::Visibility;
use crate::backend::{Level, vectorized};
use crate::video::frame::Plane;

pub const LANES: usize = 16;
/// In the place of the level of a pixel that is not flat, or too bright to matter.
pub const IGNORED: u16 = u16::MAX;

/// The lanes that one byte of a bit set stands for.
const BYTE: usize = 8;
/// The steps that are scored in one visit to each distinct level.
const STEPS_AT_ONCE: usize = 4;

type Vector = [u16; LANES];

#[derive(Default)]
pub struct Counter {
    /// How many pixels of each level are in each column's window. Column `x` is at `x + radius`,
    /// and level `l` in row `l + spare_levels`, so that no access needs a test for an edge.
    counts: Plane,
    spare_levels: usize,
    radius: usize,
    /// For each set of [`BYTE`] adjacent pixels, how many of them each column's window covers.
    /// A row starts with zeros, so that reading it earlier shifts it by a byte's lanes.
    coverage: Plane,
}

impl Counter {
    /// Replaces `scores` with the bits of those of every vector that has one above zero.
    pub fn score(
        &mut self,
        level: Level,
        counted: &Plane,
        radius: usize,
        visibility: &Visibility,
        scores: &mut Vec<u32>,
    ) {
        self.reset(counted.width, radius, visibility);
        scores.clear();
        let outside = vec![IGNORED; counted.width];
        let row = |y: Option<usize>| {
            let row = y.filter(|&y| y < counted.height).map_or(&outside[..], |y| counted.row(y));
            row.as_chunks::<LANES>().0
        };
        for y in 0..counted.height + radius {
            let (entering, leaving) = (row(Some(y)), row(y.checked_sub(2 * radius + 1)));
            vectorized!(level, self.slide(entering, leaving));
            vectorized!(level, self.score_row(row(y.checked_sub(radius)), visibility, scores));
        }
    }

    fn reset(&mut self, width: usize, radius: usize, visibility: &Visibility) {
        let reach = (LANES + 2 * radius).next_multiple_of(LANES);
        if self.coverage.height == 0 || self.radius != radius {
            self.coverage = Plane::from_fn(LANES - BYTE + reach, 1 << BYTE, |column, set| {
                let covers = |pixel| (pixel..=pixel + 2 * radius).contains(&column);
                (0..BYTE).filter(|bit| set >> bit & 1 == 1 && covers(LANES - BYTE + bit)).count()
                    as u16
            });
        }
        self.radius = radius;
        self.spare_levels = visibility.steps.len().next_multiple_of(STEPS_AT_ONCE);
        let levels = usize::from(visibility.brightest_counted()) + 1 + 2 * self.spare_levels;
        self.counts.samples.clear();
        self.counts.resize(width + reach, levels);
    }

    #[inline(always)]
    fn slide(&mut self, entering: &[Vector], leaving: &[Vector]) {
        for (index, (entering, leaving)) in entering.iter().zip(leaving).enumerate() {
            let changed = lanes_where(|lane| entering[lane] != leaving[lane]);
            if changed != 0 {
                self.update(index * LANES, entering, changed, u16::wrapping_add);
                self.update(index * LANES, leaving, changed, u16::wrapping_sub);
            }
        }
    }

    #[inline(always)]
    fn update(&mut self, x: usize, pixels: &Vector, changed: u32, apply: impl Fn(u16, u16) -> u16) {
        let reach = self.coverage.width - (LANES - BYTE);
        let mut pending = changed & lanes_where(|lane| pixels[lane] != IGNORED);
        while pending != 0 {
            let level = pixels[pending.trailing_zeros() as usize % LANES];
            let set = pending & lanes_where(|lane| pixels[lane] == level);
            pending ^= set;
            let [low, high, ..] = set.to_le_bytes();
            let low = self.coverage.row(low.into())[BYTE..][..reach].as_chunks::<LANES>().0;
            let high = self.coverage.row(high.into())[..reach].as_chunks::<LANES>().0;
            let counts = &mut self.counts.row_mut(usize::from(level) + self.spare_levels)[x..];
            for ((counts, &low), &high) in counts.as_chunks_mut().0.iter_mut().zip(low).zip(high) {
                let before: Vector = *counts;
                *counts = each_lane(|lane| apply(before[lane], low[lane] + high[lane]));
            }
        }
    }

    #[inline(always)]
    fn score_row(&self, row: &[Vector], visibility: &Visibility, scores: &mut Vec<u32>) {
        for (index, pixels) in row.iter().enumerate() {
            let flat = lanes_where(|lane| pixels[lane] != IGNORED);
            if flat == 0 {
                continue;
            }
            let (mut best, mut scored) = ([0; LANES], false);
            for (group, steps) in visibility.steps.chunks(STEPS_AT_ONCE).enumerate() {
                let (same, others) = self.count(index * LANES, pixels, flat, group * STEPS_AT_ONCE);
                for (step, other) in steps.iter().zip(&others) {
                    let other: Vector =
                        each_lane(|lane| only_if(step.is_visible_from(pixels[lane]), other[lane]));
                    if other != [0; LANES] {
                        let score =
                            each_lane(|lane| visibility.score(step, same[lane], other[lane]));
                        best = each_lane(|lane| best[lane].max(score[lane].to_bits()));
                        scored = true;
                    }
                }
            }
            if scored {
                scores.extend_from_slice(&best);
            }
        }
    }

    /// The count of each pixel's own level, and for each step after the first `skipped`, the
    /// larger of the counts above and below.
    #[inline(always)]
    fn count(
        &self,
        x: usize,
        pixels: &Vector,
        mut pending: u32,
        skipped: usize,
    ) -> (Vector, [Vector; STEPS_AT_ONCE]) {
        let (mut same, mut others) = ([0; LANES], [[0; LANES]; STEPS_AT_ONCE]);
        let columns = &self.counts.samples[x + self.radius..];
        let at = |row: usize| &columns[row * self.counts.width..][..LANES];
        while pending != 0 {
            let level = pixels[pending.trailing_zeros() as usize % LANES];
            pending &= !lanes_where(|lane| pixels[lane] == level);
            let row = usize::from(level) + self.spare_levels;
            let own = at(row);
            same = each_lane(|lane| same[lane] | only_if(pixels[lane] == level, own[lane]));
            for (step, other) in others.iter_mut().enumerate() {
                let (above, below) = (at(row + skipped + step + 1), at(row - skipped - step - 1));
                *other = each_lane(|lane| {
                    other[lane] | only_if(pixels[lane] == level, above[lane].max(below[lane]))
                });
            }
        }
        (same, others)
    }
}

#[inline(always)]
fn only_if(condition: bool, value: u16) -> u16 {
    value & u16::from(condition).wrapping_neg()
}

#[inline(always)]
fn each_lane<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; LANES] {
    let mut vector = [T::default(); LANES];
    for (lane, out) in vector.iter_mut().enumerate() {
        *out = value(lane);
    }
    vector
}

#[inline(always)]
fn lanes_where(holds: impl Fn(usize) -> bool) -> u32 {
    let mut set = 0;
    for lane in 0..LANES {
        set |= u16::from(holds(lane)) << lane;
    }
    set.into()
}
