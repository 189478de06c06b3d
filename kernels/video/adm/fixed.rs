//! The fixed-point arithmetic that defines `adm`. `research/extractors.md` bounds every value.

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};

use super::arithmetic::{ALIGNED_COSINE_SQUARED, Arithmetic, Bands, Cubes, Mask};
use super::layout::{Layout, SCALES};

/// Daubechies' four-tap low and high pass, in 15 fractional bits.
pub const WAVELET: [[i32; 4]; 2] = [[15826, 27411, 7345, -4240], [-4240, -7345, 27411, -15826]];

/// Weights past these could overflow the steps after them.
const HEAVIEST_WEIGHTS: [Bands<f32>; SCALES] =
    [[0.018, 0.018, 0.006], [0.0625; 3], [0.125; 3], [0.125; 3]];

/// Drops fractional bits. libvmaf does not always add a half first, so the offset is explicit.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Rounding {
    pub offset: i64,
    pub shift: u64,
}

impl Rounding {
    pub const fn nearest(shift: u32) -> Self {
        Self { offset: (1 << shift) >> 1, shift: shift as u64 }
    }

    /// The shift is at most 32, so the sign need not be extended, which AVX2 cannot do.
    #[inline(always)]
    pub fn signed(self, value: i64) -> i32 {
        ((value + self.offset) as u64 >> self.shift) as i32
    }

    #[inline(always)]
    pub fn unsigned(self, value: u64) -> u64 {
        (value + self.offset as u64) >> self.shift
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Cube {
    pub square: Rounding,
    pub cube: Rounding,
}

impl Cube {
    #[inline(always)]
    pub fn of(self, value: u32) -> u64 {
        let square = self.square.unsigned(u64::from(value) * u64::from(value)) as u32;
        self.cube.unsigned(u64::from(square) * u64::from(value))
    }

    pub fn dropped_bits(self) -> u32 {
        (self.square.shift + self.cube.shift) as u32
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Band {
    pub weight: i32,
    /// Brings a threshold to the precision of visible detail.
    pub threshold_shift: u32,
    /// Of weighted detail that masks.
    pub masking: Rounding,
    /// Of weighted detail that is masked.
    pub visible: Rounding,
    pub cube: Cube,
}

/// The shares of a weighted detail in a threshold: 1/30 for a neighbour, 1/15 for the centre.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Shares {
    pub neighbour: i32,
    pub centre: i32,
    pub rounding: Rounding,
    /// libvmaf keeps the finest scale's centre share in 16 bits, and sharp detail wraps there.
    pub centre_lost_bits: u64,
}

pub const FINE_SHARES: Shares =
    Shares { neighbour: 4369, centre: 8738, rounding: Rounding::nearest(12), centre_lost_bits: 16 };
pub const COARSE_SHARES: Shares = Shares {
    neighbour: 143_165_577,
    centre: 286_331_153,
    rounding: Rounding { offset: -(1 << 31), shift: 32 },
    centre_lost_bits: 0,
};
pub const FINE_MASKING: Bands<Rounding> =
    [Rounding::nearest(15), Rounding::nearest(15), Rounding { offset: 65535, shift: 17 }];
pub const EXACT_CUBE: Cube = Cube { square: Rounding::nearest(0), cube: Rounding::nearest(0) };
pub const COARSE_WEIGHTING: Rounding = Rounding::nearest(28);

/// Mirrors `Scale` in `sycl.cpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Scale {
    pub column: Rounding,
    pub row: Rounding,
    pub bands: Bands<Band>,
    pub shares: Shares,
    pub reference_cube: Cube,
    /// The most that aligned detail is amplified by, in 52 fractional bits.
    gain: u64,
    wavelet: [[i32; 4]; 2],
    aligned_cosine_squared: f32,
    /// Of the coefficients.
    pub fractional_bits: u32,
}

pub fn ceil_log2(count: usize) -> u32 {
    count.next_power_of_two().ilog2()
}

/// The fractional bits of each band's weight.
pub fn weight_bits(scale: usize) -> Bands<u32> {
    if scale == 0 { [21, 21, 23] } else { [32; 3] }
}

pub fn fixed_weights(scale: usize, weights: Bands<f32>) -> Result<Bands<i32>> {
    for (weight, most) in weights.into_iter().zip(HEAVIEST_WEIGHTS[scale]) {
        ensure!(
            weight <= most,
            "scale {scale} has a contrast weight of {weight}, and fixed point holds {most}; lower \
             adm_csf_scale and adm_csf_diag_scale, or use float_adm"
        );
    }
    let one = weight_bits(scale).map(|bits| (1_u64 << bits) as f32);
    Ok(std::array::from_fn(|band| (weights[band] * one[band]) as i32))
}

impl Scale {
    pub fn new(scale: usize, layout: &Layout, depth: u32, weights: Bands<i32>, gain: f64) -> Self {
        let nearest = Rounding::nearest;
        let width_bits = ceil_log2(layout.x.size());
        let fine_band = |band: usize| {
            let (threshold_shift, square, spare) = if band < 2 { (10, 29, 4) } else { (12, 30, 3) };
            Band {
                weight: weights[band],
                threshold_shift,
                masking: FINE_MASKING[band],
                visible: nearest(0),
                cube: Cube { square: nearest(square), cube: nearest(width_bits - spare) },
            }
        };
        let coarse_band = |weight| Band {
            weight,
            threshold_shift: 0,
            masking: COARSE_WEIGHTING,
            visible: COARSE_WEIGHTING,
            cube: Cube { square: nearest(30), cube: nearest(width_bits) },
        };
        let coarse_cube = |shift: u64| Cube {
            square: Rounding { offset: 1 << shift, shift },
            cube: nearest(ceil_log2(layout.x.counted().len())),
        };
        let (column, row, fractional_bits, reference_cube) = match scale {
            0 => (depth, 16, 6, EXACT_CUBE),
            1 => (0, 15, 21, coarse_cube(31)),
            2 => (16, 16, 19, coarse_cube(30)),
            _ => (16, 15, 18, coarse_cube(31)),
        };
        Self {
            column: nearest(column),
            row: nearest(row),
            bands: if scale == 0 { [0, 1, 2].map(fine_band) } else { weights.map(coarse_band) },
            shares: if scale == 0 { FINE_SHARES } else { COARSE_SHARES },
            reference_cube,
            gain: (gain / f64::EPSILON) as u64,
            wavelet: WAVELET,
            aligned_cosine_squared: ALIGNED_COSINE_SQUARED,
            fractional_bits,
        }
    }

    pub fn gain(&self) -> f64 {
        self.gain as f64 * f64::EPSILON
    }
}

#[inline(always)]
pub fn times(a: i32, b: i32) -> i64 {
    i64::from(a) * i64::from(b)
}

#[inline(always)]
pub fn filter([a, b, c, d]: [i32; 4], rounding: Rounding) -> [i32; 2] {
    let sum = |t: [i32; 4]| times(t[0], a) + times(t[1], b) + times(t[2], c) + times(t[3], d);
    [rounding.signed(sum(WAVELET[0])), rounding.signed(sum(WAVELET[1]))]
}

/// Takes the product of two vectors, and of each with itself.
#[inline(always)]
pub fn within_one_degree(across: f32, reference: f32, distorted: f32) -> bool {
    let least = f64::from(ALIGNED_COSINE_SQUARED) * f64::from(reference) * f64::from(distorted);
    (across >= 0.0) & (f64::from(across) * f64::from(across) >= least)
}

/// `distorted / reference` from 0 to 1, in 15 fractional bits, by a reciprocal of 15 bits.
fn ratio(reference: i32, distorted: i32) -> i32 {
    let magnitude = reference.abs().max(1);
    let dropped = (magnitude.ilog2() + 1).saturating_sub(15);
    let reciprocal = (1 << 30) / Rounding::nearest(dropped).signed(magnitude.into());
    let product = times(reciprocal * reference.signum(), distorted).max(0) as u64;
    Rounding::nearest(15 + dropped).unsigned(product).min(1 << 15) as i32
}

impl Arithmetic for Scale {
    type Value = i32;
    type Threshold = i32;
    type Sum = u64;

    fn filter_column(&self, values: [i32; 4]) -> [i32; 2] {
        filter(values, self.column)
    }

    fn filter_row(&self, values: [i32; 4]) -> [i32; 2] {
        filter(values, self.row)
    }

    #[inline(always)]
    fn aligned(&self, reference: [i32; 2], distorted: [i32; 2]) -> bool {
        let dot = |a: [i32; 2], b: [i32; 2]| (times(a[0], b[0]) + times(a[1], b[1])) as f32;
        let across = dot(reference, distorted);
        within_one_degree(across, dot(reference, reference), dot(distorted, distorted))
    }

    fn restore(&self, reference: i32, distorted: i32, aligned: bool) -> i32 {
        let restored = Rounding::nearest(15).signed(times(ratio(reference, distorted), reference));
        if !aligned {
            return restored;
        }
        let amplified = f64::from(restored.abs()) * self.gain();
        restored.signum() * amplified.min(distorted.abs().into()) as i32
    }

    fn mask(&self, detail: Bands<i32>) -> Mask<i32> {
        let Shares { neighbour, centre, rounding, centre_lost_bits: lost } = self.shares;
        let mut mask = Mask::default();
        for (band, detail) in self.bands.iter().zip(detail) {
            let weighted = band.masking.signed(times(band.weight, detail)).abs();
            let share = |share| rounding.signed(times(share, weighted));
            mask.around += share(neighbour);
            mask.extra += (share(centre) << lost >> lost) - share(neighbour);
        }
        mask
    }
}

impl Cubes for Scale {
    fn visible_cube(&self, band: usize, detail: i32, threshold: i32) -> u64 {
        let band = &self.bands[band];
        let weighted = band.visible.signed(times(band.weight, detail)).abs();
        band.cube.of((weighted - (threshold << band.threshold_shift)).max(0) as u32)
    }

    fn reference_cube(&self, _band: usize, detail: i32) -> u64 {
        self.reference_cube.of(detail.unsigned_abs())
    }
}
