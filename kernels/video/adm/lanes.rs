//! The results of [`Scale`] from operations that vector units have, in the narrowest lanes.

use std::convert::identity;

use super::arithmetic::{Arithmetic, Bands, Mask, RowSums};
use super::cubes::sum_row;
use super::fixed::{
    Band, COARSE_SHARES, COARSE_WEIGHTING, EXACT_CUBE, FINE_MASKING, FINE_SHARES, Rounding, Scale,
    WAVELET, filter, times, within_one_degree,
};
use super::loops::{Reads, RowArithmetic, columns_each, halve_each, restore_each};
use crate::backend::Level;

/// Returns early with the result of a filter in `avx2.rs` or `neon.rs`, if the level and the width
/// allow it.
macro_rules! prefer_native {
    ($level:expr, $width:expr, $filter:ident($($argument:expr),*)) => {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if $level.instructions() != crate::backend::Instructions::Baseline && $width >= super::native::BLOCK {
            // SAFETY: every level above the baseline has AVX2 or NEON.
            return unsafe { super::native::$filter($($argument),*) };
        }
    };
}

/// Below this, the roundings of a ratio and of its product with the reference cancel.
const EXACT_RATIOS: u16 = 1 << 14;

/// The finest scale, whose coefficients take 16 bits.
pub struct Fine {
    general: Coarse,
    mid_grey: u16,
    whole_gain: Option<u16>,
    /// Amplified, this exceeds every coefficient and still fits.
    saturating: u16,
}

impl Fine {
    pub fn new(scale: &Scale, mid_grey: u16) -> Self {
        let gain = scale.gain() as u16;
        Self {
            general: Coarse::new(scale),
            mid_grey,
            whole_gain: (f64::from(gain) == scale.gain()).then_some(gain),
            saturating: i16::MAX as u16 / gain,
        }
    }
}

impl Reads<u16> for Fine {
    fn filter_columns(&self, level: Level, rows: [&[u16]; 4], out: [&mut [i16]; 2]) {
        let (mid_grey, rounding) = (self.mid_grey, self.general.scale.column);
        prefer_native!(level, out[0].len(), sample_columns(rows, mid_grey, rounding, out));
        columns_each(
            level,
            self,
            move |sample: u16| sample.wrapping_sub(mid_grey) as i16,
            rows,
            out,
        );
    }
}

#[inline(always)]
fn narrow(rounding: Rounding, value: i32) -> i32 {
    (value + rounding.offset as i32) >> rounding.shift as u32
}

#[inline(always)]
fn narrow_dot(a: [i16; 2], b: [i16; 2]) -> i32 {
    i32::from(a[0]) * i32::from(b[0]) + i32::from(a[1]) * i32::from(b[1])
}

#[inline(always)]
fn narrow_filter([a, b, c, d]: [i16; 4], rounding: Rounding) -> [i16; 2] {
    let sum = |t: [i32; 4]| {
        narrow_dot([t[0] as i16, t[1] as i16], [a, b])
            + narrow_dot([t[2] as i16, t[3] as i16], [c, d])
    };
    [narrow(rounding, sum(WAVELET[0])) as i16, narrow(rounding, sum(WAVELET[1])) as i16]
}

impl Arithmetic for Fine {
    type Value = i16;
    type Threshold = i32;
    type Sum = u64;

    #[inline(always)]
    fn filter_column(&self, values: [i16; 4]) -> [i16; 2] {
        narrow_filter(values, self.general.scale.column)
    }

    #[inline(always)]
    fn filter_row(&self, values: [i16; 4]) -> [i16; 2] {
        narrow_filter(values, Rounding::nearest(16))
    }

    #[inline(always)]
    fn aligned(&self, reference: [i16; 2], distorted: [i16; 2]) -> bool {
        let dot = |a, b| narrow_dot(a, b) as f32;
        let across = dot(reference, distorted);
        within_one_degree(across, dot(reference, reference), dot(distorted, distorted))
    }

    #[inline(always)]
    fn restore(&self, reference: i16, distorted: i16, aligned: bool) -> i16 {
        self.general.restore(reference.into(), distorted.into(), aligned) as i16
    }

    #[inline(always)]
    fn mask(&self, detail: Bands<i16>) -> Mask<i32> {
        let mut mask = Mask::default();
        for band in 0..3 {
            let product = self.general.scale.bands[band].weight * i32::from(detail[band]);
            let weighted = narrow(FINE_MASKING[band], product).abs();
            let share = |share| narrow(FINE_SHARES.rounding, share * weighted);
            mask.around += share(FINE_SHARES.neighbour);
            mask.extra += i32::from(share(FINE_SHARES.centre) as i16);
        }
        Mask { extra: mask.extra - mask.around, ..mask }
    }
}

impl RowArithmetic for Fine {
    #[inline(always)]
    fn sum_row(&self, details: [Bands<&[i16]>; 3], thresholds: [&[i32]; 2]) -> RowSums<u64> {
        let scale = &self.general.scale;
        sum_row(scale, EXACT_CUBE, details, thresholds, |band, detail, threshold| {
            band.weight * i32::from(detail.unsigned_abs()) - (threshold << band.threshold_shift)
        })
    }

    fn halve_row(&self, level: Level, input: &[i16], out: [&mut [i16]; 2]) {
        prefer_native!(level, out[0].len(), fine_row(input, out));
        halve_each(level, self, input, out);
    }

    #[inline(always)]
    fn restore_row(&self, reference: &[i16], aligned: &[bool], rest: &mut [i16], out: &mut [i16]) {
        let bits = reference.iter().fold(0, |bits, value| bits | value.unsigned_abs());
        let Some(gain) = self.whole_gain.filter(|_| bits < EXACT_RATIOS) else {
            return restore_each(self, reference, aligned, rest, out);
        };
        let points = reference.iter().zip(aligned).zip(rest.iter_mut().zip(out));
        for ((&reference, &aligned), (distorted, restored)) in points {
            let magnitude = reference.unsigned_abs();
            let amplified = magnitude.min(self.saturating) * gain;
            let most = if aligned { amplified } else { magnitude } as i16;
            let signed = if reference < 0 { -most } else { most };
            *restored = (*distorted).min(signed.max(0)).max(signed.min(0));
            *distorted -= *restored;
        }
    }
}

/// The other scales, whose coefficients take 32 bits.
pub struct Coarse {
    scale: Scale,
    gain: f64,
}

impl Coarse {
    pub fn new(scale: &Scale) -> Self {
        Self { scale: *scale, gain: scale.gain() }
    }
}

#[inline(always)]
fn weighted(band: &Band, detail: i32) -> i32 {
    COARSE_WEIGHTING.signed(times(band.weight, detail)).abs()
}

/// Unlike `f64::min`, this is one instruction.
#[inline(always)]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

impl Arithmetic for Coarse {
    type Value = i32;
    type Threshold = i32;
    type Sum = u64;

    #[inline(always)]
    fn filter_column(&self, values: [i32; 4]) -> [i32; 2] {
        filter(values, self.scale.column)
    }

    #[inline(always)]
    fn filter_row(&self, values: [i32; 4]) -> [i32; 2] {
        filter(values, self.scale.row)
    }

    #[inline(always)]
    fn aligned(&self, reference: [i32; 2], distorted: [i32; 2]) -> bool {
        self.scale.aligned(reference, distorted)
    }

    /// In doubles, which hold every step exactly, and whose exponent counts the leading zeros.
    #[inline(always)]
    fn restore(&self, reference: i32, distorted: i32, aligned: bool) -> i32 {
        const ONE: f64 = (1 << 15) as f64;
        const EXPONENT: u64 = f64::INFINITY.to_bits();
        const PAST_15_BITS: u64 = (1 << 38) - 1;
        /// Added to a whole number, this leaves it in the lowest bits.
        const SHIFTER: f64 = 1.5 / f64::EPSILON;

        let (reference, distorted) = (f64::from(reference), f64::from(distorted));
        let magnitude = greater(reference.abs(), 1.0).to_bits();
        let rounded = f64::from_bits((magnitude + PAST_15_BITS / 2 + 1) & !PAST_15_BITS);
        let unit = greater(f64::from_bits(magnitude & EXPONENT) * 2.0, ONE);
        let per_unit = f64::from_bits(2 * 1_f64.to_bits() - unit.to_bits());
        let reciprocal = (ONE * unit / rounded).floor().copysign(reference);
        let ratio = lesser(greater((reciprocal * per_unit * distorted + 0.5).floor(), 0.0), ONE);
        let restored = (ratio * (reference / ONE) + 0.5).floor();
        let amplified = lesser(restored.abs() * self.gain, distorted.abs()).floor();
        (if aligned { amplified.copysign(reference) } else { restored } + SHIFTER).to_bits() as i32
    }

    #[inline(always)]
    fn mask(&self, detail: Bands<i32>) -> Mask<i32> {
        let mut mask = Mask::default();
        for (band, detail) in detail.into_iter().enumerate() {
            let weighted = weighted(&self.scale.bands[band], detail);
            let share = |share| COARSE_SHARES.rounding.signed(times(share, weighted));
            mask.around += share(COARSE_SHARES.neighbour);
            mask.extra += share(COARSE_SHARES.centre);
        }
        Mask { extra: mask.extra - mask.around, ..mask }
    }
}

impl Reads<i16> for Coarse {
    fn filter_columns(&self, level: Level, rows: [&[i16]; 4], out: [&mut [i32]; 2]) {
        prefer_native!(level, out[0].len(), widening_columns(rows, out));
        columns_each(level, self, i32::from, rows, out);
    }
}

impl Reads<i32> for Coarse {
    fn filter_columns(&self, level: Level, rows: [&[i32]; 4], out: [&mut [i32]; 2]) {
        columns_each(level, self, identity, rows, out);
    }
}

impl RowArithmetic for Coarse {
    #[inline(always)]
    fn sum_row(&self, details: [Bands<&[i32]>; 3], thresholds: [&[i32]; 2]) -> RowSums<u64> {
        let scale = &self.scale;
        sum_row(scale, scale.reference_cube, details, thresholds, |band, detail, threshold| {
            weighted(band, detail) - threshold
        })
    }

    fn halve_row(&self, level: Level, input: &[i32], out: [&mut [i32]; 2]) {
        prefer_native!(level, out[0].len(), coarse_row(input, self.scale.row, out));
        halve_each(level, self, input, out);
    }
}

#[cfg(test)]
mod tests {
    use std::array;

    use bytemuck::Zeroable;
    use rand_xoshiro::Xoshiro256PlusPlus;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    use super::*;
    use crate::video::adm::layout::Layout;

    const GAINS: [f64; 4] = [1.0, 1.2, 3.0, 100.0];
    const LARGEST_FINE: i16 = 22930;

    fn scale(gain: f64) -> Scale {
        Scale::new(1, &Layout::zeroed(), 8, [0; 3], gain)
    }

    #[test]
    fn doubles_restore_as_integers_do() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for scale in GAINS.map(scale) {
            for _ in 0..200_000 {
                let shift = random.next_u32() % 31;
                let [reference, distorted] = array::from_fn(|_| {
                    (random.next_u32() as i32 / 4 * 3) >> (shift + random.next_u32() % 2)
                });
                for aligned in [false, true] {
                    assert_eq!(
                        Coarse::new(&scale).restore(reference, distorted, aligned),
                        scale.restore(reference, distorted, aligned),
                        "{distorted} from {reference}"
                    );
                }
            }
        }
    }

    #[test]
    fn the_finest_scale_divides_wherever_a_clamp_would_differ() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
        for scale in GAINS.map(scale) {
            let fine = Fine::new(&scale, 128);
            for reference in -LARGEST_FINE..=LARGEST_FINE {
                let mut any = || (random.next_u32() as i32 % i32::from(LARGEST_FINE)) as i16;
                let distorted: [i16; 16] =
                    array::from_fn(|n| if n < 8 { reference + n as i16 - 4 } else { any() });
                let aligned: [bool; 16] = array::from_fn(|n| (n as i16 ^ reference) & 1 == 0);
                let mut restored = [0; 16];
                fine.restore_row(&[reference; 16], &aligned, &mut { distorted }, &mut restored);
                let expected = array::from_fn(|n| {
                    scale.restore(reference.into(), distorted[n].into(), aligned[n])
                });
                assert_eq!(restored.map(i32::from), expected, "{distorted:?} from {reference}");
            }
        }
    }
}
