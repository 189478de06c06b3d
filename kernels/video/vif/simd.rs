//! Walks down strips narrow enough to stay in cache, two rows at a time.
//!
//! Every quantity is filtered as 16-bit lines: a mean is one line, a product a low and a high one.

use std::array;

use bytemuck::{Zeroable, cast_mut};

use super::pairs::{BIAS, PairedTaps, WORD_BIAS, transpose};
use super::prefetch::prefetch;
use super::simd_tally::{Moments, Pixels, join};
use super::{SCALES, TAPS, Tally, Vif};
use crate::backend::{Level, vectorized};
use crate::video::frame::{Plane, mirror};

/// The columns that a strip measures, and those that it reads.
const STRIP: usize = 240;
const SPAN: usize = STRIP + 16;
const WORDS: usize = SPAN / 2;
pub const HALF_STRIP: usize = STRIP / 2;

/// Two means, the low halves of three products, then their high halves.
const LINES: usize = 8;
const LOW: usize = 2;
const HIGH: usize = 5;
/// The most pairs of rows that a filter spans.
const RING: usize = 9;

/// A row; a word holds two neighbouring columns.
type Line = [u32; WORDS];
/// A value for each even column, then for each odd one.
type Columns = [u32; SPAN];

#[derive(Zeroable)]
#[repr(C, align(64))]
struct Strip {
    /// The latest pairs of rows; a word holds one column of both.
    ring: [[Columns; LINES]; RING],
    /// Both rows of the pair coming in: the reference's, then the distorted frame's.
    samples: [[Line; 2]; 2],
    /// Two rows of one quantity filtered down: its low line, then its high one.
    column_sums: [[Columns; 2]; 2],
    /// Both rows filtered down and rounded.
    columns: [[Line; LINES]; 2],
    /// One row filtered across: each line's even columns, then its odd ones.
    sums: [[[u32; HALF_STRIP]; 2]; LINES],
    pixels: Pixels,
}

pub struct Scratch {
    strip: Box<Strip>,
    smaller: [[Plane; 2]; SCALES - 1],
}

impl Default for Scratch {
    fn default() -> Self {
        Self { strip: bytemuck::zeroed_box(), smaller: Default::default() }
    }
}

pub fn tally_scales(
    vif: &Vif,
    level: Level,
    planes: [&Plane; 2],
    Scratch { strip, smaller: [half, quarter, eighth] }: &mut Scratch,
) -> [Tally; SCALES] {
    [
        Scale::<9, 5>::new(vif, level, 0).tally(planes, strip, Some(half)),
        Scale::<5, 3>::new(vif, level, 1).tally(half.each_ref(), strip, Some(quarter)),
        Scale::<3, 3>::new(vif, level, 2).tally(quarter.each_ref(), strip, Some(eighth)),
        Scale::<2, 2>::new(vif, level, 3).tally(eighth.each_ref(), strip, None),
    ]
}

/// A scale whose filter spans `P` pairs, and the next scale's `Q` in their middle.
struct Scale<'a, const P: usize, const Q: usize> {
    vif: &'a Vif,
    level: Level,
    number: usize,
    widening: u32,
    /// Products of 8-bit samples fit one line.
    narrow: bool,
    taps: PairedTaps<P, 2>,
}

impl<'a, const P: usize, const Q: usize> Scale<'a, P, Q> {
    const RADIUS: usize = P - 1;

    fn new(vif: &'a Vif, level: Level, number: usize) -> Self {
        let widening = if number == 0 { vif.widening } else { 0 };
        let taps = PairedTaps::new(TAPS[number]);
        Self { vif, level, number, widening, narrow: widening == 8, taps }
    }

    fn tally(
        &self,
        planes: [&Plane; 2],
        strip: &mut Strip,
        next: Option<&mut [Plane; 2]>,
    ) -> Tally {
        let (width, height) = (planes[0].width, planes[0].height);
        let mut next = next.map(|planes| {
            planes.iter_mut().for_each(|plane| plane.resize(width / 2, height / 2));
            (planes, PairedTaps::<Q, 1>::new(TAPS[self.number + 1]))
        });
        let mut tally = Tally::default();
        for left in (0..width).step_by(STRIP) {
            for pair in 0..height.div_ceil(2) + Self::RADIUS {
                self.read_pair(planes, left, pair, &mut strip.samples);
                vectorized!(self.level, self.split(&strip.samples, &mut strip.ring[pair % P]));
                let Some(oldest) = pair.checked_sub(Self::RADIUS) else { continue };
                if let Some((planes, taps)) = next.as_mut().filter(|_| oldest < height / 2) {
                    for (side, plane) in planes.iter_mut().enumerate() {
                        let out = &mut plane.row_mut(oldest)[left / 2..];
                        vectorized!(self.level, self.halve(taps, strip, oldest, side, out));
                    }
                }
                if self.number >= self.vif.report.first_scale {
                    vectorized!(self.level, self.filter_down(strip, oldest));
                    for row in 0..(height - 2 * oldest).min(2) {
                        self.tally_row(strip, row, STRIP.min(width - left), &mut tally);
                    }
                }
            }
        }
        tally
    }

    /// Columns that no measured pixel reaches keep what they held.
    fn read_pair(&self, planes: [&Plane; 2], left: usize, pair: usize, out: &mut [[Line; 2]; 2]) {
        let (width, height) = (planes[0].width, planes[0].height);
        let span = STRIP.min(width - left) + 2 * Self::RADIUS;
        let start = Self::RADIUS.saturating_sub(left);
        let end = span.min(width - left + Self::RADIUS);
        for (plane, lines) in planes.iter().zip(out) {
            for (n, line) in lines.iter_mut().enumerate() {
                // The row after an odd height has no weight in any row that is measured.
                let y = (2 * pair + n).min(height - 1 + 2 * Self::RADIUS);
                let line: &mut [u16; SPAN] = cast_mut(line);
                let y = mirror(y as isize - Self::RADIUS as isize, height);
                prefetch(plane, left + start - Self::RADIUS, y + 2, end - start);
                let row = plane.row(y);
                line[start..end]
                    .copy_from_slice(&row[left + start - Self::RADIUS..][..end - start]);
                for x in (0..start).chain(end..span) {
                    line[x] = row[mirror((left + x) as isize - Self::RADIUS as isize, width)];
                }
            }
        }
    }

    #[inline(always)]
    fn split(&self, samples: &[[Line; 2]; 2], lines: &mut [Columns; LINES]) {
        for ([upper, lower], line) in samples.iter().zip(&mut *lines) {
            for x in 0..WORDS {
                let words = transpose(upper[x] << self.widening, lower[x] << self.widening);
                (line[x], line[WORDS + x]) = (words[0] ^ WORD_BIAS, words[1] ^ WORD_BIAS);
            }
        }
        let lines: &mut [[u16; 2 * SPAN]; LINES] = cast_mut(lines);
        let [r, d, low_rr, low_dd, low_rd, rr, dd, rd] = lines;
        for (a, b, low, high) in [(&*r, &*r, low_rr, rr), (d, d, low_dd, dd), (r, d, low_rd, rd)] {
            for x in 0..2 * SPAN {
                high[x] = ((u32::from(a[x] ^ BIAS) * u32::from(b[x] ^ BIAS)) >> 16) as u16 ^ BIAS;
            }
            if !self.narrow {
                for x in 0..2 * SPAN {
                    low[x] = (a[x] ^ BIAS).wrapping_mul(b[x] ^ BIAS) ^ BIAS;
                }
            }
        }
    }

    #[inline(always)]
    fn filter_down(&self, strip: &mut Strip, oldest: usize) {
        let Strip { ring, column_sums: [low, high], columns, .. } = strip;
        for mean in 0..LOW {
            self.taps.apply(self.level, Self::down(ring, oldest, mean), low);
            for (sums, lines) in low.iter().zip(&mut *columns) {
                round_line(sums, &mut lines[mean]);
            }
        }
        for product in 0..HIGH - LOW {
            self.taps.apply(self.level, Self::down(ring, oldest, HIGH + product), high);
            if !self.narrow {
                self.taps.apply(self.level, Self::down(ring, oldest, LOW + product), low);
                for (high, &low) in high.as_flattened_mut().iter_mut().zip(low.as_flattened()) {
                    *high = join(*high, low);
                }
            }
            for row in 0..2 {
                for x in 0..WORDS {
                    let [low, high] = transpose(high[row][x], high[row][WORDS + x]);
                    columns[row][LOW + product][x] = low ^ WORD_BIAS;
                    columns[row][HIGH + product][x] = high ^ WORD_BIAS;
                }
            }
        }
    }

    fn tally_row(&self, strip: &mut Strip, row: usize, width: usize, tally: &mut Tally) {
        for (line, sums) in strip.columns[row].iter().zip(&mut strip.sums) {
            vectorized!(self.level, self.taps.apply(self.level, Self::across(line), sums));
        }
        for (parity, count) in [width.div_ceil(2), width / 2].into_iter().enumerate() {
            let line = |n: usize| &strip.sums[n][parity];
            let moments = Moments {
                means: array::from_fn(line),
                low: array::from_fn(|n| line(LOW + n)),
                high: array::from_fn(|n| line(HIGH + n)),
            };
            strip.pixels.add(self.vif, self.level, &moments, count, tally);
        }
    }

    #[inline(always)]
    fn halve(
        &self,
        taps: &PairedTaps<Q, 1>,
        strip: &mut Strip,
        oldest: usize,
        side: usize,
        out: &mut [u16],
    ) {
        let column_sums = array::from_mut(&mut strip.column_sums[0][0]);
        taps.apply(self.level, Self::down(&strip.ring, oldest, side), column_sums);
        let columns = &mut strip.columns[0][0];
        round_line(&column_sums[0], columns);
        let sums = array::from_mut(&mut strip.sums[0][0]);
        taps.apply(self.level, Self::across(columns), sums);
        for (out, &sum) in out.iter_mut().zip(&sums[0]) {
            *out = join(0, sum) as u16;
        }
    }

    /// The middle `N` of the `P` words that a filter spans.
    #[inline(always)]
    fn down<const N: usize>(
        ring: &[[Columns; LINES]; RING],
        oldest: usize,
        line: usize,
    ) -> [&Columns; N] {
        array::from_fn(|pair| &ring[(oldest + (P - N) / 2 + pair) % P][line])
    }

    #[inline(always)]
    fn across<const N: usize>(line: &Line) -> [&[u32; HALF_STRIP]; N] {
        array::from_fn(|pair| line[(P - N) / 2 + pair..].first_chunk().expect("the span covers it"))
    }
}

#[inline(always)]
fn round_line(sums: &Columns, line: &mut Line) {
    for x in 0..WORDS {
        line[x] = (join(0, sums[x]) | join(0, sums[WORDS + x]) << 16) ^ WORD_BIAS;
    }
}
