//! The definition of each operation.

use bytemuck::{Pod, Zeroable};

use super::Lanes;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Words([u32; 4]);

impl Words {
    #[inline(always)]
    fn each(self, other: Self, operation: impl Fn(u32, u32) -> u32) -> Self {
        Self(std::array::from_fn(|lane| operation(self.0[lane], other.0[lane])))
    }
}

impl Lanes for Words {
    #[inline(always)]
    fn splat(word: u32) -> Self {
        Self([word; 4])
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.each(other, u32::wrapping_add)
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.each(other, u32::wrapping_sub)
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        self.each(other, |a, b| a ^ b)
    }

    #[inline(always)]
    fn shl(self, bits: u32) -> Self {
        Self(self.0.map(|word| word << bits))
    }

    #[inline(always)]
    fn shr(self, bits: u32) -> Self {
        Self(self.0.map(|word| word >> bits))
    }

    #[inline(always)]
    fn under(self, other: Self) -> Self {
        self.each(other, |low, high| low & 0xFFFF | high & 0xFFFF_0000)
    }

    #[inline(always)]
    fn dot_halves(self, other: Self) -> Self {
        let product = |a: u32, b: u32| (i32::from(a as i16) * i32::from(b as i16)) as u32;
        self.each(other, |a, b| product(a, b).wrapping_add(product(a >> 16, b >> 16)))
    }

    #[inline(always)]
    fn multiply_halves(self, other: Self) -> [Self; 2] {
        let of_low = self.each(other, |a, b| (a & 0xFFFF) * (b & 0xFFFF));
        of_low.transpose(self.each(other, |a, b| (a >> 16) * (b >> 16)))
    }

    #[inline(always)]
    fn rounded_product(self, other: Self) -> Self {
        self.each(other, |a, b| ((u64::from(a) * u64::from(b) + (1 << 31)) >> 32) as u32)
    }
}
