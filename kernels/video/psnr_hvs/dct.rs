//! Daala's 8-point integer DCT: butterflies, and rotations that are each made of three shears.

use super::SIDE;

/// The shears of each rotation, in 1/32768.
pub const ROTATIONS: [[i32; 3]; 5] = [
    [-13573, 23170, -13573],
    [-21895, 30274, -21895],
    [19195, 23170, -29956],
    [3227, -6393, 3227],
    [9940, -18205, 9940],
];

#[inline(always)]
pub fn dct(line: [i32; SIDE]) -> [i32; SIDE] {
    // Differences of samples that mirror each other feed the odd frequencies, and sums the even.
    let (outer, inner) = (line[0] - line[7], line[2] - line[5]);
    let (second, middle) = (line[1] + line[6], line[3] + line[4]);
    let (outer_mean, inner_mean) = (line[0] - outer / 2, line[2] - inner / 2);

    let (ends, between) = (outer_mean + middle / 2, second / 2 - inner_mean);
    let (f0, f4) = rotate(ends, between - second, ROTATIONS[0]);
    let (f6, f2) = rotate(ends - middle, between, ROTATIONS[1]);

    let (a, b) = rotate(inner, line[6] - second / 2, ROTATIONS[2]);
    let (c, d) = (b / 2 - (middle / 2 - line[4]), outer / 2 - a);
    let (f7, f1) = rotate(c, outer - d, ROTATIONS[3]);
    let (f5, f3) = rotate(b - c, d, ROTATIONS[4]);
    [f0, f1, f2, f3, f4, f5, f6, f7]
}

#[inline(always)]
fn rotate(x: i32, y: i32, shears: [i32; 3]) -> (i32, i32) {
    let x = x + shear(y, shears[0]);
    let y = y + shear(x, shears[1]);
    (x + shear(y, shears[2]), y)
}

/// Halves round up before the factor's sign is applied.
#[inline(always)]
fn shear(value: i32, factor: i32) -> i32 {
    factor.signum() * ((value * factor.abs() + (1 << 14)) >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The transform is linear but for rounding, so its products peak at the corners of its range.
    /// Test builds panic on overflow.
    #[test]
    fn twelve_bits_overflow_neither_pass() {
        let corners = |low: i32, high: i32| {
            (0..256).map(move |set| std::array::from_fn(|n| [low, high][set >> n & 1]))
        };
        let peak = |low, high| corners(low, high).flat_map(dct).map(i32::abs).max().unwrap();
        let first = peak(0, 4095);
        assert!(first < 11600);
        assert!(peak(-first, first) < 32800);
    }
}
