use super::window::{Stabilisers, moment_terms, taps_inside, weight_inside};
use crate::video::frame::Plane;

pub fn total_loss((reference, distorted): (&Plane, &Plane), stabilisers: &Stabilisers) -> i128 {
    let (width, height) = (reference.width, reference.height);
    let rows = Plane::from_fn(width, height, |x, y| {
        filter(x, width, |x| moment_terms(reference[(x, y)], distorted[(x, y)]).map(u64::from))
    });
    let mut total = 0;
    for y in 0..height {
        for x in 0..width {
            let weight = weight_inside(x, width) * weight_inside(y, height);
            let moments = filter(y, height, |y| rows[(x, y)]);
            total += i128::from(stabilisers.weighted(weight).loss(moments));
        }
    }
    total
}

/// The weighted sums around `centre`, over the part of the window that is inside the line.
fn filter(centre: usize, size: usize, terms: impl Fn(usize) -> [u64; 4]) -> [u64; 4] {
    let mut sums = [0; 4];
    for (at, tap) in taps_inside(centre, size) {
        for (sum, term) in sums.iter_mut().zip(terms(at)) {
            *sum += u64::from(tap) * term;
        }
    }
    sums
}
