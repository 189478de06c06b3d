//! Up to 12 bits, a word holds the differences of two neighbouring columns. That halves the rows in
//! the cache, and the loads that straddle two of its lines.

use std::array;
use std::convert::Infallible;

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};
use ulpgate_formats::video::{Clip, Geometry};

use super::TAPS;
use crate::backend::{Level, vectorized};
use crate::video::frame::{Plane, fill_margins, mirror};

pub const DEEPEST: u32 = 12;
const MARGIN: usize = 2;

#[derive(Default)]
pub struct Scratch {
    pub words: Vec<i32>,
    /// The last frame that was read from the file, with its number.
    kept: (Option<usize>, Vec<u8>),
}

pub fn blurred_difference(
    level: Level,
    planes: [&Plane; 2],
    geometry: &Geometry,
    scratch: &mut Scratch,
) -> u64 {
    let peak = geometry.peak();
    let Ok(total) = blur_rows::<Infallible>(level, geometry, &mut scratch.words, |y, out| {
        vectorized!(level, subtract(planes[0].row(y), planes[1].row(y), peak, out));
        Ok(())
    });
    total
}

/// The same from two frames of an 8-bit file, of which the later is kept for the next call.
pub fn streamed_difference(
    level: Level,
    clip: &Clip,
    [earlier, current]: [usize; 2],
    Scratch { words, kept: (number, kept) }: &mut Scratch,
) -> Result<u64> {
    const BAND: usize = 16;
    let Geometry { width, height, .. } = clip.geometry();
    if number.take() != Some(earlier) {
        kept.resize(width * height, 0);
        clip.read_stored(earlier, 0, kept)?;
    }
    let mut band = vec![0; BAND * width];
    let total = blur_rows::<anyhow::Error>(level, &clip.geometry(), words, |y, out| {
        if y % BAND == 0 {
            clip.read_stored(current, y * width, &mut band[..BAND.min(height - y) * width])?;
        }
        let (kept, row) = (&mut kept[y * width..][..width], &band[y % BAND * width..][..width]);
        vectorized!(level, subtract(kept, row, u8::MAX.into(), out));
        kept.copy_from_slice(row);
        Ok(())
    })?;
    *number = Some(current);
    Ok(total)
}

/// Asks for each row's difference once, and keeps it while the filter passes over it.
fn blur_rows<E>(
    level: Level,
    geometry @ &Geometry { width, height, bit_depth, .. }: &Geometry,
    scratch: &mut Vec<i32>,
    mut difference: impl FnMut(usize, &mut [u16]) -> Result<(), E>,
) -> Result<u64, E> {
    // Rows start on cache lines, so that no load of the columns' pass straddles two.
    const LINE: usize = 16;
    let stride = (width.div_ceil(2) + MARGIN).next_multiple_of(LINE);
    scratch.resize(7 * stride + LINE, 0);
    let aligned = scratch.as_ptr().align_offset(LINE * size_of::<i32>()).min(LINE);
    let (ring, rest) = scratch[aligned..][..7 * stride].split_at_mut(5 * stride);
    let (even, odd) = rest.split_at_mut(stride);
    // It rounds, and takes off the peak that was added to each difference.
    let start = (1 << (bit_depth - 1)) - ((geometry.peak() as i32) << 16);
    let mut total = 0;
    for newest in 0..height + MARGIN {
        if newest < height {
            let row = cast_slice_mut(&mut ring[newest % 5 * stride..][..stride]);
            difference(newest, &mut row[MARGIN..][..width])?;
            fill_margins(&mut row[..width + 2 * MARGIN], MARGIN, mirror);
        }
        if newest >= MARGIN {
            let slot = |tap: usize| mirror((newest + tap) as isize - 4, height) % 5;
            let around = array::from_fn(|tap| cast_slice(&ring[slot(tap) * stride..][..stride]));
            vectorized!(level, blur_columns(around, start, bit_depth, even, odd));
            // As six slices they are six loads; as two, the compiler shuffles instead.
            let shifted = array::from_fn(|n| &[&*even, odd][n % 2][n / 2..][..width / 2]);
            total += u64::from(vectorized!(level, blur_and_sum_pairs(shifted)));
            if let (1, [a, c, e, ..], [b, d, ..]) =
                (width % 2, &even[width / 2..], &odd[width / 2..])
            {
                total += u64::from(across([*a, *b, *c, *d, *e]));
            }
        }
    }
    Ok(total)
}

/// With `peak` added no difference is negative, so the halves of words add without a carry.
#[inline(always)]
fn subtract<T: Copy + Into<u16>>(earlier: &[T], current: &[T], peak: u16, out: &mut [u16]) {
    for ((out, &earlier), &current) in out.iter_mut().zip(earlier).zip(current) {
        *out = earlier.into().wrapping_add(peak).wrapping_sub(current.into());
    }
}

#[inline(always)]
fn blur_columns(rows: [&[u32]; 5], start: i32, depth: u32, even: &mut [i32], odd: &mut [i32]) {
    let ([a, b, c, d, e], odd) = (rows.map(|row| &row[..even.len()]), &mut odd[..even.len()]);
    for x in 0..even.len() {
        let words = [a[x].wrapping_add(e[x]), b[x].wrapping_add(d[x]), c[x]];
        // Told that a half has 15 bits, the compiler takes the cheaper multiplication.
        let half = |shift: u32| {
            let term = |tap: usize| (words[tap] >> shift & 0x7FFF) as i32 * TAPS[tap];
            (term(0) + term(1) + term(2) + start) >> depth
        };
        let first = if cfg!(target_endian = "little") { 0 } else { 16 };
        (even[x], odd[x]) = (half(first), half(16 - first));
    }
}

#[inline(always)]
fn across([a, b, c, d, e]: [i32; 5]) -> u32 {
    super::simd::blur(a + e, b + d, c, 16).unsigned_abs()
}

#[inline(always)]
fn blur_and_sum_pairs(shifted: [&[i32]; 6]) -> u32 {
    let [a, b, c, d, e, f] = shifted.map(|row| &row[..shifted[0].len()]);
    let mut sum = 0;
    for x in 0..a.len() {
        sum += across([a[x], b[x], c[x], d[x], e[x]]) + across([b[x], c[x], d[x], e[x], f[x]]);
    }
    sum
}
