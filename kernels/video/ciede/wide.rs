//! Numbers of about 44 bits from pairs of `f32`, for devices that have no `f64`.
//!
//! These use only operations that IEEE 754 rounds exactly. `wide.hpp` has the same ones in the
//! same order.

use std::ops::{Add, Div, Mul, Neg};

use bytemuck::{Pod, Zeroable};

/// The sum of its parts. To save work, `high` need not be the nearest `f32` to that sum.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Wide {
    pub high: f32,
    pub low: f32,
}

/// Added to a divisor to keep out 0/0. It is lost in the rounding of any that is not 0.
pub const TINY: f32 = 1e-30;

impl Wide {
    pub const fn new(value: f64) -> Self {
        let high = value as f32;
        Self { high, low: (value - high as f64) as f32 }
    }

    #[inline(always)]
    pub fn sum(a: f32, b: f32) -> Self {
        let high = a + b;
        let from_b = high - a;
        Self { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    #[inline(always)]
    pub fn product(a: f32, b: f32) -> Self {
        let high = a * b;
        Self { high, low: a.mul_add(b, -high) }
    }

    /// Both are computed first, so that this becomes a blend and not a branch.
    #[inline(always)]
    pub fn choose(first: bool, a: Self, b: Self) -> Self {
        Self { high: if first { a.high } else { b.high }, low: if first { a.low } else { b.low } }
    }

    #[inline(always)]
    pub fn rounded(self) -> f32 {
        self.high + self.low
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        let high = self.high.sqrt();
        Self { high, low: ((-high).mul_add(high, self.high) + self.low) / (high + high + TINY) }
    }

    /// The cube root or the fifth root of a positive number: a guess from its bits, two steps of
    /// Halley's method in `f32`, and one of Newton's.
    #[inline(always)]
    pub fn root<const N: i32>(self) -> Self {
        /// Just below the bits of 1, which centres the guess's error.
        const ONE: i32 = 0x3F7A_0000;
        let n = N as f32;
        let logarithm = (self.high.abs().to_bits() as i32 - ONE) as f32 * (1.0 / 256.0 / n);
        let mut rough = f32::from_bits((nearest_whole(logarithm) * 256 + ONE) as u32);
        for _ in 0..2 {
            let square = rough * rough;
            let power = if N == 3 { square } else { square * square } * rough;
            let halley = (n - 1.0) * power + (n + 1.0) * self.high;
            rough *= halley / ((n + 1.0) * power + (n - 1.0) * self.high);
        }
        let square = Self::product(rough, rough);
        let power = if N == 3 { square } else { square * square } * rough;
        let excess = (self.high - power.high) + (self.low - power.low);
        Self { high: rough, low: excess * rough / (n * power.high) }
    }
}

/// Of a number within 2^22 of 0. Unlike `as`, this is two vector instructions.
#[inline(always)]
pub fn nearest_whole(value: f32) -> i32 {
    const SHIFT: f32 = (3 << 22) as f32;
    (value + SHIFT).to_bits() as i32 - SHIFT.to_bits() as i32
}

impl Neg for Wide {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low }
    }
}

impl Add for Wide {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let sum = Self::sum(self.high, other.high);
        Self { low: sum.low + (self.low + other.low), ..sum }
    }
}

impl Add<f32> for Wide {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: f32) -> Self {
        let sum = Self::sum(self.high, other);
        Self { low: sum.low + self.low, ..sum }
    }
}

impl Mul for Wide {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let product = Self::product(self.high, other.high);
        Self { low: product.low + (self.high * other.low + self.low * other.high), ..product }
    }
}

impl Mul<f32> for Wide {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: f32) -> Self {
        let product = Self::product(self.high, other);
        Self { low: product.low + self.low * other, ..product }
    }
}

impl Div for Wide {
    type Output = Self;

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let high = self.high / other.high;
        let rest = (-high).mul_add(other.high, self.high) + (self.low - high * other.low);
        Self { high, low: rest / other.high }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roots_have_forty_bits() {
        // From below either curve's knee to above the brightest colour.
        for value in (0..20_000).map(|step| 0.005 * libm::pow(1.0004, step.into())) {
            let wide = Wide::new(value);
            for (root, n) in [(wide.sqrt(), 2.0), (wide.root::<3>(), 3.0), (wide.root::<5>(), 5.0)]
            {
                let ratio =
                    (f64::from(root.high) + f64::from(root.low)) / libm::pow(value, 1.0 / n);
                assert!((ratio - 1.0).abs() < 1e-12, "root {n} of {value} is off by {ratio}");
            }
        }
    }
}
