//! The table of logarithms, and a polynomial that gives every entry of it with no look-up.

use super::{BIT, MANTISSA_BITS};

/// libvmaf rounds each logarithm twice, first to `f32`.
pub fn table() -> Vec<u16> {
    let entry = |mantissa: i32| {
        let logarithm = libm::log2(mantissa.into()) as f32 - MANTISSA_BITS as f32;
        (logarithm * BIT as f32).round() as u16
    };
    (1 << MANTISSA_BITS..2 << MANTISSA_BITS).map(entry).collect()
}

/// Of a value that has a whole mantissa.
#[inline(always)]
pub fn looked_up(table: &[u16], value: i64) -> i64 {
    let exponent = value.ilog2();
    let mantissa = (value >> (exponent - MANTISSA_BITS)) as usize - (1 << MANTISSA_BITS);
    i64::from(exponent) * i64::from(BIT) + i64::from(table[mantissa])
}

/// An entry less half a bit, from its mantissa less 1.5; the highest power comes first. They are
/// fitted to keep each entry furthest from rounding the other way, and a test tries them all.
const COEFFICIENTS: [f32; 9] = [
    -20.456348, 28.11516, -41.343773, 77.58564, -146.13313, 291.7924, -656.57526, 1969.7616,
    174.00395,
];

/// The sum of what [`looked_up`] gives. It is slow without a fused multiply-add.
#[inline(always)]
pub fn sum_computed(values: &[i32]) -> i64 {
    const FRACTION: u32 = (1 << 23) - (1 << (23 - MANTISSA_BITS));
    /// Adding it rounds a number, and leaves that in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let (mut exponents, mut entries) = (0u32, 0u32);
    for &value in values {
        // The bit after the mantissa is cleared, so that the conversion cannot round into it.
        let bits = ((value & !(value >> (MANTISSA_BITS + 1))) as f32).to_bits();
        let x = f32::from_bits(bits & FRACTION | 1f32.to_bits()) - 1.5;
        let mut entry = COEFFICIENTS[0];
        for next in &COEFFICIENTS[1..] {
            entry = entry.mul_add(x, *next);
        }
        exponents = exponents.wrapping_add(bits >> 23);
        entries = entries.wrapping_add((entry + ROUNDER).to_bits());
    }
    let count = values.len() as u32;
    let entries = entries.wrapping_sub(count.wrapping_mul(ROUNDER.to_bits() - BIT as u32 / 2));
    i64::from(exponents - 127 * count) * i64::from(BIT) + i64::from(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_polynomial_gives_every_entry_whatever_bits_follow_the_mantissa() {
        let table = table();
        for mantissa in 1 << MANTISSA_BITS..2 << MANTISSA_BITS {
            for shift in 2..=15 {
                let least: i32 = mantissa << shift;
                for value in [least, least | ((1 << shift) - 1)] {
                    assert_eq!(sum_computed(&[value]), looked_up(&table, value.into()), "{value}");
                }
            }
        }
    }
}
