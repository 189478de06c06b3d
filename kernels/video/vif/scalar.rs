use std::array;

use super::logarithm::looked_up;
use super::{EPSILON, NOISE, SCALES, TAPS, Tally, Vif};
use crate::video::frame::{Plane, mirror};

pub fn tally_scales(vif: &Vif, planes: [&Plane; 2]) -> [Tally; SCALES] {
    let mut planes = planes.map(|plane| {
        Plane::from_fn(plane.width, plane.height, |x, y| plane[(x, y)] << vif.widening)
    });
    array::from_fn(|scale| {
        if scale > 0 {
            planes = planes.each_ref().map(|plane| halve(plane, TAPS[scale]));
        }
        tally(vif, &planes, TAPS[scale])
    })
}

fn halve(plane: &Plane, taps: &[u32]) -> Plane {
    let blurred: Vec<_> = (0..plane.height / 2)
        .map(|y| blur_row(plane, taps, 2 * y, |x, y| plane[(x, y)].into()))
        .collect();
    Plane::from_fn(plane.width / 2, blurred.len(), |x, y| round_off(blurred[y][2 * x], 16) as u16)
}

fn tally(vif: &Vif, [reference, distorted]: &[Plane; 2], taps: &[u32]) -> Tally {
    let mut tally = Tally::default();
    for y in 0..reference.height {
        let mean = |of: &Plane| blur_row(of, taps, y, |x, y| of[(x, y)].into());
        let covariance = |a: &Plane, b: &Plane, mean_a: &[u64], mean_b: &[u64]| -> Vec<i32> {
            let product = blur_row(a, taps, y, |x, y| u64::from(a[(x, y)]) * u64::from(b[(x, y)]));
            let centred =
                |x: usize| round_off(product[x], 16) - round_off(mean_a[x] * mean_b[x], 32);
            (0..a.width).map(|x| centred(x) as i32).collect()
        };
        let (mean_r, mean_d) = (mean(reference), mean(distorted));
        let variance_r = covariance(reference, reference, &mean_r, &mean_r);
        let variance_d = covariance(distorted, distorted, &mean_d, &mean_d);
        let shared = covariance(reference, distorted, &mean_r, &mean_d);
        for x in 0..reference.width {
            add_pixel(vif, &mut tally, variance_r[x], variance_d[x].max(0), shared[x]);
        }
    }
    tally
}

/// Models the distorted pixel as a gain times the reference, plus unrelated noise.
fn add_pixel(vif: &Vif, tally: &mut Tally, reference: i32, distorted: i32, covariance: i32) {
    let log2 = |value| looked_up(&vif.logarithms, value);
    let [reference, distorted, covariance, noise] =
        [reference, distorted, covariance, NOISE].map(i64::from);
    if reference < noise {
        tally.flat_pixels += 1;
        tally.flat_variance += distorted;
        return;
    }
    tally.offered += log2(noise + reference) - log2(noise);
    if covariance > 0 && distorted > 0 {
        let gain = covariance as f64 / (reference as f64 + EPSILON);
        let noise = noise + ((distorted as f64 - gain * covariance as f64) as i64).max(0);
        let gain = gain.min(vif.gain_limit);
        let signal = (gain * gain * reference as f64) as i64;
        tally.kept += log2(noise + signal) - log2(noise);
    }
}

/// Row `y` of `value` filtered down, rounded, and filtered across: 65536 times its local mean.
fn blur_row(
    shape: &Plane,
    taps: &[u32],
    y: usize,
    value: impl Fn(usize, usize) -> u64,
) -> Vec<u64> {
    let columns: Vec<_> = (0..shape.width)
        .map(|x| round_off(weigh(taps, y, shape.height, |y| value(x, y)), 16) as u64)
        .collect();
    (0..shape.width).map(|x| weigh(taps, x, shape.width, |x| columns[x])).collect()
}

fn weigh(taps: &[u32], centre: usize, size: usize, value: impl Fn(usize) -> u64) -> u64 {
    let around = (centre as isize - taps.len() as isize / 2..).map(|index| mirror(index, size));
    taps.iter().zip(around).map(|(&tap, index)| u64::from(tap) * value(index)).sum()
}

fn round_off(value: u64, bits: u32) -> i64 {
    ((value + (1 << (bits - 1))) >> bits) as i64
}
