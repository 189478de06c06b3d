use super::TAPS;
use crate::video::frame::{Plane, mirror};

pub fn blurred_difference(earlier: &Plane, current: &Plane, depth: u32) -> u64 {
    let (width, height) = (current.width, current.height);
    let columns = Plane::from_fn(width, height, |x, y| {
        blur(y, height, depth, |y| i64::from(earlier[(x, y)]) - i64::from(current[(x, y)]))
    });
    let blurred = Plane::from_fn(width, height, |x, y| blur(x, width, 16, |x| columns[(x, y)]));
    blurred.samples.iter().map(|value| value.unsigned_abs()).sum()
}

/// Filters a line of `size` samples around `centre`, and rounds away `shift` bits.
fn blur(centre: usize, size: usize, shift: u32, sample: impl Fn(usize) -> i64) -> i64 {
    let around = (centre as isize - 2..).map(|index| sample(mirror(index, size)));
    let sum: i64 = TAPS.iter().zip(around).map(|(&tap, value)| i64::from(tap) * value).sum();
    (sum + (1 << (shift - 1))) >> shift
}
