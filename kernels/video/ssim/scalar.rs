use super::window::{Stabilisers, TAPS, moment_terms, taps_inside, weight_inside};
use crate::video::frame::Plane;

pub fn total_loss((reference, distorted): (&Plane, &Plane), stabilisers: &Stabilisers) -> i128 {
    let (width, height) = (reference.width, reference.height);
    let across = |x, y| {
        filter(x, width, |x| moment_terms(reference[(x, y)], distorted[(x, y)]).map(u64::from))
    };
    // Row `y` filtered across is at `y` modulo the window's height, while the window covers it.
    let mut rows = Plane::from_fn(width, TAPS.len(), |_, _| [0; 4]);
    let mut total = 0;
    for newest in 0..height + TAPS.len() / 2 {
        for x in (0..width).filter(|_| newest < height) {
            rows[(x, newest % TAPS.len())] = across(x, newest);
        }
        let Some(y) = newest.checked_sub(TAPS.len() / 2) else { continue };
        for x in 0..width {
            let weight = weight_inside(x, width) * weight_inside(y, height);
            let moments = filter(y, height, |y| rows[(x, y % TAPS.len())]);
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
