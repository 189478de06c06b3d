use std::array;

use super::shrink::Shrink;
use super::sum::{SAMPLE_BIAS, Sum};
use super::window::{self, BIASES, Losses, SPAN, TAPS, moment_terms};
use crate::video::frame::{Plane, mirror_repeating};

pub fn to_floats(plane: &Plane, unit: f32) -> Plane<f32> {
    Plane::from_fn(plane.width, plane.height, |x, y| f32::from(plane[(x, y)]) * unit)
}

pub fn shrink(plane: &Plane<f32>, filter: &Shrink) -> Plane<f32> {
    let (width, height) = filter.size_after((plane.width, plane.height));
    Plane::from_fn(width, height, |x, y| {
        let terms = filter.taps.chunks(filter.side).enumerate().flat_map(|(down, taps)| {
            let row = plane.row(mirror_repeating(filter.position(y, down), plane.height));
            let at = move |across| row[mirror_repeating(filter.position(x, across), row.len())];
            taps.iter().enumerate().map(move |(across, tap)| tap * at(across))
        });
        Sum::of(SAMPLE_BIAS, terms)
    })
}

/// Sums the losses of every window that lies wholly inside the planes.
pub fn losses([reference, distorted]: &[Plane<f32>; 2]) -> Losses {
    let rows = Plane::from_fn(reference.width + 1 - SPAN, reference.height, |x, y| {
        filter(|tap| moment_terms(reference[(x + tap, y)], distorted[(x + tap, y)]))
    });
    let mut sums = Losses::default();
    for y in 0..=rows.height - SPAN {
        for x in 0..rows.width {
            window::add(&mut sums, window::losses(filter(|tap| rows[(x, y + tap)])));
        }
    }
    sums
}

fn filter(terms: impl FnMut(usize) -> [f32; 5]) -> [f32; 5] {
    let line: [_; SPAN] = array::from_fn(terms);
    array::from_fn(|moment| {
        Sum::of(BIASES[moment], line.iter().zip(TAPS).map(|(terms, tap)| tap * terms[moment]))
    })
}
