//! Walks down strips in bands of rows, one quantity at a time, so that a filter's input stays in
//! the first cache. Each row's sums carry over from one strip to the next, which keeps their order.

use std::array;

use bytemuck::Zeroable;

use super::gaussian::{Gaussian, MAX_RADIUS};
use super::information::Channel;
use super::picture::Picture;
use super::{FloatVif, RowSums, SCALES};
use crate::backend::{Level, vectorized};
use crate::video::frame::{Plane, mirror};
use crate::video::vif::prefetch::prefetch;

/// The columns that a strip reads; it measures all but the filter's margins.
const SPAN: usize = 256;
/// Enough independent sums to keep the adders busy.
const BLOCK: usize = 64;
const LOGARITHMS: usize = 32;
const BAND: usize = 6;
/// Both sides' samples, their squares, and their product.
const QUANTITIES: usize = 5;

type Line = [f32; SPAN];

#[derive(Zeroable)]
#[repr(C, align(64))]
struct Strip {
    rings: [[Line; BAND + 2 * MAX_RADIUS]; QUANTITIES],
    /// A row filtered down, with room for the unused end of the filter across.
    columns: [f32; SPAN + 2 * MAX_RADIUS],
    moments: [[Line; QUANTITIES]; BAND],
    /// The information kept and offered.
    terms: [[Line; 2]; BAND],
    kept_if_flat: Line,
}

pub struct Scratch {
    strip: Box<Strip>,
    smaller: [[Plane<f32>; 2]; SCALES - 1],
}

impl Default for Scratch {
    fn default() -> Self {
        Self { strip: bytemuck::zeroed_box(), smaller: Default::default() }
    }
}

enum Input<'a> {
    Frame(&'a [Picture<'a>; 2]),
    Halved(&'a [Plane<f32>; 2]),
}

pub fn sum_scales(
    vif: &FloatVif,
    level: Level,
    pictures: &[Picture; 2],
    Scratch { strip, smaller }: &mut Scratch,
) -> [RowSums; SCALES] {
    array::from_fn(|number| {
        let (made, to_make) = smaller.split_at_mut(number);
        let scale = Scale {
            vif,
            level,
            number,
            input: made.last().map_or(Input::Frame(pictures), Input::Halved),
            width: vif.sampler.width >> number,
            height: vif.sampler.height >> number,
            radius: vif.filters[number].radius(),
        };
        scale.sum(strip, to_make.first_mut().map_or(&mut [], |planes| planes))
    })
}

struct Scale<'a> {
    vif: &'a FloatVif,
    level: Level,
    number: usize,
    input: Input<'a>,
    width: usize,
    height: usize,
    radius: usize,
}

impl Scale<'_> {
    fn sum(&self, strip: &mut Strip, next: &mut [Plane<f32>]) -> RowSums {
        next.iter_mut().for_each(|plane| plane.resize(self.width / 2, self.height / 2));
        let margins = 2 * self.radius;
        let mut sums = vec![[0.0; 2]; self.height.next_multiple_of(BAND)];
        for left in (0..self.width).step_by(SPAN - margins) {
            let count = (SPAN - margins).min(self.width - left);
            for (top, sums) in (0..).step_by(BAND).zip(sums.as_chunks_mut().0) {
                let rows = top..self.height.min(top + BAND);
                for row in if top == 0 { 0 } else { top + margins }..rows.end + margins {
                    vectorized!(self.level, self.read(strip, left, count, row));
                }
                for (side, plane) in next.iter_mut().enumerate() {
                    for y in top / 2..rows.end / 2 {
                        let out = &mut plane.row_mut(y)[left / 2..][..count / 2];
                        self.halve(strip, side, 2 * y, out);
                    }
                }
                if self.number >= self.vif.report.first_scale {
                    self.add_band(strip, rows, count, sums);
                }
            }
        }
        sums.truncate(self.height);
        sums
    }

    /// Puts a row in the rings. Rows count from the top of the margin.
    #[inline(always)]
    fn read(&self, strip: &mut Strip, left: usize, count: usize, row: usize) {
        let y = mirror(row as isize - self.radius as isize, self.height);
        let start = self.radius.saturating_sub(left);
        let end = (count + 2 * self.radius).min(self.width - left + self.radius);
        let first = left + start - self.radius;
        let slot = row % (BAND + 2 * self.radius);
        let [r, d, rr, dd, rd] = strip.rings.each_mut().map(|ring| &mut ring[slot]);
        for (side, line) in [&mut *r, &mut *d].into_iter().enumerate() {
            let inside = &mut line[start..end];
            match self.input {
                Input::Frame(pictures) => {
                    prefetch(pictures[side].plane, first, y + BAND, end - start);
                    self.vif.sampler.row(&pictures[side], first, y, inside);
                }
                Input::Halved(planes) => {
                    prefetch(&planes[side], first, y + BAND, end - start);
                    inside.copy_from_slice(&planes[side].row(y)[first..][..end - start]);
                }
            }
            for x in (0..start).chain(end..count + 2 * self.radius) {
                let column = mirror((left + x) as isize - self.radius as isize, self.width);
                line[x] = line[column + self.radius - left];
            }
        }
        for x in 0..SPAN {
            (rr[x], dd[x], rd[x]) = (r[x] * r[x], d[x] * d[x], r[x] * d[x]);
        }
    }

    fn halve(&self, strip: &mut Strip, side: usize, y: usize, out: &mut [f32]) {
        let blurred = &mut strip.moments[0][0];
        let filter = &self.vif.filters[self.number + 1];
        self.blur(filter, &strip.rings[side], y, &mut strip.columns, &mut blurred[..]);
        for (out, pair) in out.iter_mut().zip(blurred.as_chunks::<2>().0) {
            *out = pair[0];
        }
    }

    fn add_band(
        &self,
        strip: &mut Strip,
        rows: std::ops::Range<usize>,
        count: usize,
        sums: &mut [[f32; 2]; BAND],
    ) {
        let filter = &self.vif.filters[self.number];
        for (quantity, ring) in strip.rings.iter().enumerate() {
            for (y, moments) in rows.clone().zip(&mut strip.moments) {
                self.blur(
                    filter,
                    ring,
                    y,
                    &mut strip.columns,
                    &mut moments[quantity][..count.next_multiple_of(BLOCK)],
                );
            }
        }
        for (moments, terms) in strip.moments.iter().zip(&mut strip.terms).take(rows.len()) {
            let (channel, flat) = (self.vif.channel, &mut strip.kept_if_flat);
            vectorized!(self.level, find_ratios(channel, moments, count, terms, flat));
            vectorized!(self.level, take_logarithms(channel, count, terms, flat));
        }
        vectorized!(self.level, add_in_order(&strip.terms, count, sums));
    }

    /// `filter` may be shorter than this scale's. `out` holds whole blocks.
    fn blur(
        &self,
        filter: &Gaussian,
        ring: &[Line],
        y: usize,
        columns: &mut [f32],
        out: &mut [f32],
    ) {
        let ring = &ring[..BAND + 2 * self.radius];
        let inset = self.radius - filter.radius();
        let (older, newer) = ring.split_at((y + inset) % ring.len());
        vectorized!(self.level, {
            for (n, block) in columns[..SPAN].as_chunks_mut().0.iter_mut().enumerate() {
                let mut sums = [0.0; BLOCK];
                let (early, late) = filter.taps.split_at(newer.len().min(filter.taps.len()));
                for (taps, lines) in [(early, newer), (late, older)] {
                    for (&tap, line) in taps.iter().zip(lines) {
                        add_scaled(&mut sums, tap, &line[n * BLOCK..][..BLOCK]);
                    }
                }
                *block = sums;
            }
            for (n, block) in out.as_chunks_mut().0.iter_mut().enumerate() {
                let mut sums = [0.0; BLOCK];
                let windows = columns[n * BLOCK + inset..].windows(BLOCK);
                for (&tap, window) in filter.taps.iter().zip(windows) {
                    add_scaled(&mut sums, tap, window);
                }
                *block = sums;
            }
        });
    }
}

#[inline(always)]
fn add_scaled(sums: &mut [f32; BLOCK], tap: f32, values: &[f32]) {
    for x in 0..BLOCK {
        sums[x] += tap * values[x];
    }
}

#[inline(always)]
fn find_ratios(
    channel: Channel,
    [r, d, rr, dd, rd]: &[Line; QUANTITIES],
    count: usize,
    [kept, offered]: &mut [Line; 2],
    kept_if_flat: &mut Line,
) {
    for x in 0..count.next_multiple_of(LOGARITHMS).min(SPAN) {
        let ratios = channel.ratios([r[x], d[x], rr[x], dd[x], rd[x]]);
        (kept[x], offered[x], kept_if_flat[x]) = (ratios.kept, ratios.offered, ratios.kept_if_flat);
    }
}

#[inline(always)]
fn take_logarithms(channel: Channel, count: usize, terms: &mut [Line; 2], kept_if_flat: &Line) {
    for line in &mut *terms {
        for run in line.as_chunks_mut::<LOGARITHMS>().0.iter_mut().take(count.div_ceil(LOGARITHMS))
        {
            *run = channel.log2(*run);
        }
    }
    terms[0].iter_mut().zip(kept_if_flat).for_each(|(kept, if_flat)| *kept += if_flat);
}

/// Each sum waits for its last addition, so a band's rows take turns.
#[inline(always)]
fn add_in_order(terms: &[[Line; 2]; BAND], count: usize, totals: &mut [[f32; 2]; BAND]) {
    let mut sums = *totals;
    for x in 0..count.min(SPAN) {
        for (sum, terms) in sums.iter_mut().zip(terms) {
            *sum = [sum[0] + terms[0][x], sum[1] + terms[1][x]];
        }
    }
    *totals = sums;
}
