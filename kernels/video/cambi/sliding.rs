//! Slides the windows of all columns down a scale at once.
//!
//! Flat pixels next to each other have few levels between them, so a vector of pixels is handled
//! one distinct level at a time, with whole-vector loads in the place of gathers and scatters.

use super::lanes::{LANES, Lanes, Portable, Vector};
use super::visibility::Visibility;
use crate::backend::{Level, vectorized};
use crate::video::frame::Plane;

/// In the place of the level of a pixel that is not flat, or too bright to matter.
pub const IGNORED: u16 = u16::MAX;

/// The lanes that one byte of a bit set stands for.
const BYTE: usize = 8;
/// The steps that are scored in one visit to each distinct level.
const STEPS_AT_ONCE: usize = 4;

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
        #[cfg(target_arch = "x86_64")]
        if let Some(lanes) = super::lanes::x86::Avx2::at(level) {
            return vectorized!(level, self.sweep(lanes, counted, visibility, scores));
        }
        #[cfg(target_arch = "aarch64")]
        if level.instructions() == crate::backend::Instructions::Neon {
            return self.sweep(super::lanes::neon::Neon, counted, visibility, scores);
        }
        vectorized!(level, self.sweep(Portable, counted, visibility, scores));
    }

    fn reset(&mut self, width: usize, radius: usize, visibility: &Visibility) {
        let reach = (LANES + 2 * radius).next_multiple_of(LANES);
        if self.coverage.height == 0 || self.radius != radius {
            self.coverage = Plane::from_fn(BYTE + reach, 1 << BYTE, |column, set| {
                let covers = |pixel| (pixel..=pixel + 2 * radius).contains(&column);
                (0..BYTE).filter(|bit| set >> bit & 1 == 1 && covers(BYTE + bit)).count() as u16
            });
        }
        self.radius = radius;
        self.spare_levels = visibility.steps.len().next_multiple_of(STEPS_AT_ONCE);
        let levels = usize::from(visibility.brightest_counted()) + 1 + 2 * self.spare_levels;
        self.counts.resize(width + reach, levels);
    }

    #[inline(always)]
    fn sweep(
        &mut self,
        lanes: impl Lanes,
        counted: &Plane,
        visibility: &Visibility,
        scores: &mut Vec<u32>,
    ) {
        let outside = vec![IGNORED; counted.width];
        let row = |y: Option<usize>| {
            let row = y.filter(|&y| y < counted.height).map_or(&outside[..], |y| counted.row(y));
            row.as_chunks::<LANES>().0
        };
        // The window slides right out at the bottom, which leaves zeros for the next sweep.
        for y in 0..=counted.height + 2 * self.radius {
            let moving = row(Some(y)).iter().zip(row(y.checked_sub(2 * self.radius + 1)));
            for (index, (entering, leaving)) in moving.enumerate() {
                let changed = !lanes.equal(*entering, *leaving);
                if changed != 0 {
                    self.update::<true>(lanes, index * LANES, entering, changed);
                    self.update::<false>(lanes, index * LANES, leaving, changed);
                }
            }
            for (index, pixels) in row(y.checked_sub(self.radius)).iter().enumerate() {
                let flat = !lanes.equal(*pixels, [IGNORED; LANES]);
                if flat != 0 {
                    self.score_vector(lanes, index * LANES, pixels, flat, visibility, scores);
                }
            }
        }
    }

    #[inline(always)]
    fn update<const ENTERING: bool>(
        &mut self,
        lanes: impl Lanes,
        x: usize,
        pixels: &Vector,
        changed: u16,
    ) {
        let reach = self.coverage.width - BYTE;
        let mut pending = changed & !lanes.equal(*pixels, [IGNORED; LANES]);
        while pending != 0 {
            let level = pixels[pending.trailing_zeros() as usize];
            let set = pending & lanes.equal(*pixels, [level; LANES]);
            pending ^= set;
            let [low, high] = set.to_le_bytes();
            let low = self.coverage.row(low.into())[BYTE..].as_chunks().0;
            let high = self.coverage.row(high.into())[..reach].as_chunks().0;
            let counts = &mut self.counts.row_mut(usize::from(level) + self.spare_levels)[x..];
            for ((counts, &low), &high) in counts.as_chunks_mut().0.iter_mut().zip(low).zip(high) {
                let covered = lanes.add(low, high);
                *counts = if ENTERING {
                    lanes.add(*counts, covered)
                } else {
                    lanes.subtract(*counts, covered)
                };
            }
        }
    }

    #[inline(always)]
    fn score_vector(
        &self,
        lanes: impl Lanes,
        x: usize,
        pixels: &Vector,
        flat: u16,
        visibility: &Visibility,
        scores: &mut Vec<u32>,
    ) {
        let (mut best, mut scored) = ([0; LANES], false);
        for (group, steps) in visibility.steps.chunks(STEPS_AT_ONCE).enumerate() {
            let (same, others) = self.count(lanes, x, pixels, flat, group * STEPS_AT_ONCE);
            for (step, &other) in steps.iter().zip(&others) {
                let other = lanes.only_within(*pixels, step.darkest, step.brightest, other);
                if lanes.equal(other, [0; LANES]) != u16::MAX {
                    (best, scored) = (lanes.raise(best, visibility, step, [same, other]), true);
                }
            }
        }
        if scored {
            scores.extend_from_slice(&best);
        }
    }

    /// The count of each pixel's own level, and for each step after the first `skipped`, the
    /// larger of the counts above and below.
    #[inline(always)]
    fn count(
        &self,
        lanes: impl Lanes,
        x: usize,
        pixels: &Vector,
        mut pending: u16,
        skipped: usize,
    ) -> (Vector, [Vector; STEPS_AT_ONCE]) {
        let (mut same, mut others) = ([0; LANES], [[0; LANES]; STEPS_AT_ONCE]);
        let (samples, width) = (&self.counts.samples[..], self.counts.width);
        let at = |start: usize| -> Vector { samples[start..start + LANES].as_chunks().0[0] };
        while pending != 0 {
            let level = pixels[pending.trailing_zeros() as usize];
            pending &= !lanes.equal(*pixels, [level; LANES]);
            let own = (usize::from(level) + self.spare_levels) * width + x + self.radius;
            same = lanes.add(same, lanes.only_within(*pixels, level, level, at(own)));
            for (step, other) in others.iter_mut().enumerate() {
                let apart = (skipped + step + 1) * width;
                let larger = lanes.max(at(own + apart), at(own - apart));
                *other = lanes.add(*other, lanes.only_within(*pixels, level, level, larger));
            }
        }
        (same, others)
    }
}
