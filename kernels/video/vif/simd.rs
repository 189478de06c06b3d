//! Walks down strips narrow enough to stay in cache, two rows at a time.
//!
//! Every quantity is filtered as 16-bit lines: a mean is one line, a product a low and a high one.

use std::array;

use bytemuck::Zeroable;

use super::pairs::{BIAS, BIAS_SUM, PairedTaps};
use super::prefetch::prefetch;
use super::simd_tally::Pixels;
use super::{SCALES, TAPS, Tally, Vif};
use crate::backend::Level;
use crate::lanes::{self, Kernel, Lanes, WIDEST};
use crate::video::frame::{Plane, mirror};

/// The columns that a strip measures.
pub const STRIP: usize = 320;
/// The pairs of columns that it reads: eight more, to the end of a vector.
const WORDS: usize = STRIP / 2 + WIDEST;

/// Two means, then the low and the high line of reference², distorted² and their product.
const LINES: usize = 8;
const PRODUCTS: [usize; 3] = [2, 4, 6];
/// The most pairs of rows that a filter spans.
const RING: usize = 9;
/// Added before 16 bits are rounded off.
const HALF: u32 = 0x8000;

/// A row; a word holds two neighbouring columns.
type Line = [u32; WORDS];
/// Two rows: each line's even columns, then its odd ones. A word holds one column of both rows.
type Pair = [[Line; 2]; LINES];

#[derive(Zeroable)]
#[repr(C, align(64))]
struct Strip {
    ring: [Pair; RING],
    /// The rows coming in, where they reach past the frame's edge.
    mirrored: [[u16; 2 * WORDS]; 4],
    /// Both rows filtered down and rounded.
    columns: [[Line; LINES]; 2],
    halves: [[u32; STRIP / 2]; 2],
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
    is_measured: bool,
    widening: u32,
    taps: PairedTaps<P, 2>,
    next_taps: PairedTaps<Q, 1>,
}

/// One pair of rows comes into a strip, and the pair at the centre of its filter goes out.
struct Step<'a, const P: usize, const Q: usize> {
    scale: &'a Scale<'a, P, Q>,
    planes: [&'a Plane; 2],
    strip: &'a mut Strip,
    next: Option<&'a mut [Plane; 2]>,
    tally: &'a mut Tally,
    left: usize,
    pair: usize,
}

impl<const P: usize, const Q: usize> Kernel for Step<'_, P, Q> {
    type Output = ();

    #[inline(always)]
    fn run<V: Lanes>(self) {
        let Self { scale, planes, strip, next, tally, left, pair } = self;
        let Strip { ring, mirrored, columns, halves, pixels } = strip;
        let (width, height) = (STRIP.min(planes[0].width - left), planes[0].height);
        let (measured, read) = (width.div_ceil(2), width.div_ceil(2) + P - 1);
        scale.split::<V>(scale.read(planes, left, pair, mirrored), read, &mut ring[pair % P]);
        let Some(oldest) = pair.checked_sub(P - 1) else { return };
        let pairs: [&Pair; P] = array::from_fn(|n| &ring[(oldest + n) % P]);
        if let Some(next) = next.filter(|_| oldest < height / 2) {
            scale.halve::<V>(&pairs, read, &mut columns[0], halves);
            for (plane, halves) in next.iter_mut().zip(halves) {
                prefetch(plane, left / 2, oldest + 2, STRIP / 2);
                for (out, &half) in plane.row_mut(oldest)[left / 2..].iter_mut().zip(&*halves) {
                    *out = half as u16;
                }
            }
        }
        if scale.is_measured {
            scale.filter_down::<V>(&pairs, read, columns);
            for lines in columns.iter().take(height - 2 * oldest) {
                scale.filter_across::<V>(lines, measured, pixels);
                pixels.add(scale.vif, scale.level, width, tally);
            }
        }
    }
}

/// Where each vector of the first `count` words starts. `most` lets the compiler drop its checks.
#[inline(always)]
fn vectors<V: Lanes>(count: usize, most: usize) -> impl Iterator<Item = usize> {
    (0..count.div_ceil(V::COUNT).min(most / V::COUNT)).map(|index| index * V::COUNT)
}

impl<'a, const P: usize, const Q: usize> Scale<'a, P, Q> {
    const RADIUS: usize = P - 1;

    fn new(vif: &'a Vif, level: Level, number: usize) -> Self {
        Self {
            vif,
            level,
            is_measured: number >= vif.report.first_scale,
            widening: if number == 0 { vif.widening } else { 0 },
            taps: PairedTaps::new(TAPS[number]),
            next_taps: PairedTaps::new(TAPS.get(number + 1).unwrap_or(&TAPS[number])),
        }
    }

    /// Products of 8-bit samples fit their high line.
    #[inline(always)]
    fn is_narrow(&self) -> bool {
        P == RING && self.widening == 8
    }

    fn tally(
        &self,
        planes: [&Plane; 2],
        strip: &mut Strip,
        mut next: Option<&mut [Plane; 2]>,
    ) -> Tally {
        let (width, height) = (planes[0].width, planes[0].height);
        for plane in next.iter_mut().flat_map(|planes| planes.iter_mut()) {
            plane.resize(width / 2, height / 2);
        }
        let mut tally = Tally::default();
        for left in (0..width).step_by(STRIP) {
            for pair in 0..height.div_ceil(2) + Self::RADIUS {
                let (next, tally) = (next.as_deref_mut(), &mut tally);
                lanes::run(
                    self.level,
                    Step { scale: self, planes, strip, next, tally, left, pair },
                );
            }
        }
        tally
    }

    /// Both rows of the reference, then of the distorted frame. Columns that no measured pixel
    /// reaches hold anything.
    #[inline(always)]
    fn read<'b>(
        &self,
        planes: [&'b Plane; 2],
        left: usize,
        pair: usize,
        mirrored: &'b mut [[u16; 2 * WORDS]; 4],
    ) -> [&'b [u16; 2 * WORDS]; 4] {
        let (width, height) = (planes[0].width, planes[0].height);
        let span = STRIP.min(width - left) + 2 * Self::RADIUS;
        let start = Self::RADIUS.saturating_sub(left);
        let end = span.min(width - left + Self::RADIUS);
        let first = left + start - Self::RADIUS;
        let mut rows = [&[0; 2 * WORDS]; 4];
        for (n, line) in mirrored.iter_mut().enumerate() {
            // The row after an odd height has no weight in any row that is measured.
            let y = (2 * pair + n % 2).min(height - 1 + 2 * Self::RADIUS);
            let y = mirror(y as isize - Self::RADIUS as isize, height);
            prefetch(planes[n / 2], first, y + 4, end - start);
            let row = planes[n / 2].row(y);
            if let Some(inside) = row[first..].first_chunk().filter(|_| start == 0) {
                rows[n] = inside;
                continue;
            }
            line[start..end].copy_from_slice(&row[first..][..end - start]);
            for x in (0..start).chain(end..span) {
                line[x] = row[mirror((left + x) as isize - Self::RADIUS as isize, width)];
            }
            rows[n] = line;
        }
        rows
    }

    #[inline(always)]
    fn split<V: Lanes>(&self, rows: [&[u16; 2 * WORDS]; 4], words: usize, out: &mut Pair) {
        let bias = V::splat(BIAS);
        for x in vectors::<V>(words, WORDS) {
            let mut widened = [bias; 4];
            for (widened, row) in widened.iter_mut().zip(rows) {
                *widened = V::load(row, 2 * x).shl(self.widening);
            }
            let sides = [widened[0].transpose(widened[1]), widened[2].transpose(widened[3])];
            for parity in 0..2 {
                let (r, d) = (sides[0][parity], sides[1][parity]);
                r.xor(bias).store(&mut out[0][parity], x);
                d.xor(bias).store(&mut out[1][parity], x);
                for (line, (a, b)) in PRODUCTS.into_iter().zip([(r, r), (d, d), (r, d)]) {
                    let [low, high] = a.multiply_halves(b);
                    if !self.is_narrow() {
                        low.xor(bias).store(&mut out[line][parity], x);
                    }
                    high.xor(bias).store(&mut out[line + 1][parity], x);
                }
            }
        }
    }

    #[inline(always)]
    fn filter_down<V: Lanes>(
        &self,
        pairs: &[&Pair; P],
        words: usize,
        out: &mut [[Line; LINES]; 2],
    ) {
        for x in vectors::<V>(words, WORDS) {
            let [r0, r1, d0, d1] = down::<V, P, 2, 4>(&self.taps, pairs, [0, 1], [HALF; 4], x);
            for (row, out) in out.iter_mut().enumerate() {
                r0[row].transpose(r1[row])[1].store(&mut out[0], x);
                d0[row].transpose(d1[row])[1].store(&mut out[1], x);
            }
        }
        let [rr, dd, rd] = PRODUCTS;
        if self.is_narrow() {
            for x in vectors::<V>(words, WORDS) {
                let [r0, r1, d0, d1] = down(&self.taps, pairs, [rr + 1, dd + 1], [0; 4], x);
                store_product::<V>([r0, r1], out, rr, x);
                store_product::<V>([d0, d1], out, dd, x);
                store_product::<V>(down(&self.taps, pairs, [rd + 1; 2], [0; 2], x), out, rd, x);
            }
            return;
        }
        for line in PRODUCTS {
            for x in vectors::<V>(words, WORDS) {
                let starts = [BIAS_SUM + HALF, BIAS_SUM + HALF, 0, 0];
                let [low0, low1, high0, high1] =
                    down::<V, P, 2, 4>(&self.taps, pairs, [line, line + 1], starts, x);
                store_product([join(high0, low0), join(high1, low1)], out, line, x);
            }
        }
    }

    #[inline(always)]
    fn filter_across<V: Lanes>(&self, lines: &[Line; LINES], words: usize, out: &mut Pixels) {
        const LOW: u32 = BIAS_SUM + HALF;
        let [rr, dd, rd] = PRODUCTS;
        for x in vectors::<V>(words, STRIP / 2) {
            let starts = [BIAS_SUM, BIAS_SUM, LOW, BIAS_SUM];
            let [r, d, low, high] =
                across::<V, P, 2, 4>(&self.taps, lines, [0, 1, rd, rd + 1], starts, x);
            centre([r, d], join(high, low), &mut out.variances[2], x);
            let starts = [LOW, BIAS_SUM, LOW, BIAS_SUM];
            let [low_r, high_r, low_d, high_d] =
                across(&self.taps, lines, [rr, rr + 1, dd, dd + 1], starts, x);
            centre([r, r], join(high_r, low_r), &mut out.variances[0], x);
            centre([d, d], join(high_d, low_d), &mut out.variances[1], x);
        }
    }

    /// A row of the next scale, of both sides. `columns` is only room to work in.
    #[inline(always)]
    fn halve<V: Lanes>(
        &self,
        pairs: &[&Pair; P],
        words: usize,
        columns: &mut [Line; LINES],
        out: &mut [[u32; STRIP / 2]; 2],
    ) {
        let margin = (P - Q) / 2;
        let middle = pairs[margin..].first_chunk().expect("the next filter is no longer");
        for x in vectors::<V>(words, WORDS) {
            let [[r0], [r1], [d0], [d1]] =
                down::<V, Q, 1, 4>(&self.next_taps, middle, [0, 1], [HALF; 4], x);
            r0.transpose(r1)[1].store(&mut columns[0], x);
            d0.transpose(d1)[1].store(&mut columns[1], x);
        }
        for x in vectors::<V>(words - Self::RADIUS, STRIP / 2) {
            let sums: [[V; 1]; 2] =
                across(&self.next_taps, columns, [0, 1], [BIAS_SUM + HALF; 2], x + margin);
            for ([sum], out) in sums.into_iter().zip(&mut *out) {
                sum.shr(16).store(out, x);
            }
        }
    }
}

/// The even and then the odd columns of one or two `lines`, filtered down.
#[inline(always)]
fn down<V: Lanes, const P: usize, const N: usize, const L: usize>(
    taps: &PairedTaps<P, N>,
    pairs: &[&Pair; P],
    lines: [usize; 2],
    starts: [u32; L],
    x: usize,
) -> [[V; N]; L] {
    taps.weigh(
        starts,
        #[inline(always)]
        |pair, n| V::load(&pairs[pair][lines[n / 2]][n % 2], x),
    )
}

/// The `chosen` lines filtered across: each one's even columns, then its odd ones.
#[inline(always)]
fn across<V: Lanes, const P: usize, const N: usize, const L: usize>(
    taps: &PairedTaps<P, N>,
    lines: &[Line; LINES],
    chosen: [usize; L],
    starts: [u32; L],
    x: usize,
) -> [[V; N]; L] {
    // One check here spares one for each word.
    let window = &lines.as_flattened()[x..][..(LINES - 1) * WORDS + P - 1 + V::COUNT];
    taps.weigh(
        starts,
        #[inline(always)]
        |word, n| V::load(window, chosen[n] * WORDS + word),
    )
}

/// `high * 65536 + low`, with 16 bits cut off.
#[inline(always)]
fn join<V: Lanes>(high: [V; 2], low: [V; 2]) -> [V; 2] {
    [high[0].add(low[0].shr(16)), high[1].add(low[1].shr(16))]
}

/// Splits both rows of a product, whose sums still lack `BIAS_SUM`, into its two lines.
#[inline(always)]
fn store_product<V: Lanes>(
    [even, odd]: [[V; 2]; 2],
    out: &mut [[Line; LINES]; 2],
    line: usize,
    x: usize,
) {
    for (row, out) in out.iter_mut().enumerate() {
        let [low, high] = even[row].transpose(odd[row]);
        low.xor(V::splat(BIAS)).store(&mut out[line], x);
        high.store(&mut out[line + 1], x);
    }
}

/// A variance or a covariance: the mean of a product, less the product of the means.
#[inline(always)]
fn centre<V: Lanes>([a, b]: [[V; 2]; 2], product: [V; 2], out: &mut [i32; STRIP], x: usize) {
    for parity in 0..2 {
        let centred = product[parity].sub(a[parity].rounded_product(b[parity]));
        centred.store(out, parity * STRIP / 2 + x);
    }
}
