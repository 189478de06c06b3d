//! Reads only the rows that decimation keeps a trace of.

use super::speed::{DECIMATION, Speed};
use crate::backend::{Level, vectorized};
use crate::video::float_vif::picture::Picture;
use crate::video::frame::{Plane, fill_margins, mirror};

#[derive(Default)]
pub struct Scratch {
    line: Vec<f32>,
    /// A row filtered down, between margins.
    columns: Vec<f32>,
    small: Plane<f32>,
    detail: Plane<f32>,
}

pub fn detail<'a>(
    speed: &Speed,
    level: Level,
    picture: &Picture,
    scratch: &'a mut Scratch,
) -> &'a Plane<f32> {
    let (width, height) = (speed.sampler.width / DECIMATION, speed.sampler.height / DECIMATION);
    scratch.small.resize(width, height);
    scratch.detail.resize(width, height);
    vectorized!(level, decimate(speed, picture, scratch));
    vectorized!(level, subtract_local_mean(speed, scratch));
    &scratch.detail
}

#[inline(always)]
fn decimate(speed: &Speed, picture: &Picture, Scratch { line, columns, small, .. }: &mut Scratch) {
    let (filter, sampler) = (&speed.antialias, &speed.sampler);
    line.resize(sampler.width, 0.0);
    for y in 0..small.height {
        clear(columns, sampler.width + 2 * filter.radius());
        for (tap, row) in filter.around(y * DECIMATION, sampler.height) {
            sampler.add_row(picture, row, tap, line, &mut columns[filter.radius()..]);
        }
        fill_margins(columns, filter.radius(), mirror);
        for (x, out) in small.row_mut(y).iter_mut().enumerate() {
            let terms = filter.taps.iter().zip(&columns[x * DECIMATION..]);
            *out = terms.fold(0.0, |sum, (tap, value)| sum + tap * value);
        }
    }
}

#[inline(always)]
fn subtract_local_mean(speed: &Speed, Scratch { line, columns, small, detail }: &mut Scratch) {
    let filter = &speed.local_mean;
    for y in 0..small.height {
        clear(columns, small.width + 2 * filter.radius());
        for (tap, row) in filter.around(y, small.height) {
            add_scaled(&mut columns[filter.radius()..], tap, small.row(row));
        }
        fill_margins(columns, filter.radius(), mirror);
        clear(line, small.width);
        for (offset, &tap) in filter.taps.iter().enumerate() {
            add_scaled(line, tap, &columns[offset..]);
        }
        for ((out, value), mean) in detail.row_mut(y).iter_mut().zip(small.row(y)).zip(&*line) {
            *out = value - mean;
        }
    }
}

#[inline(always)]
fn clear(sums: &mut Vec<f32>, length: usize) {
    sums.clear();
    sums.resize(length, 0.0);
}

#[inline(always)]
fn add_scaled(sums: &mut [f32], tap: f32, values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += tap * value;
    }
}
