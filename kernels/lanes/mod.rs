//! Vectors of 32-bit words, for the integer operations that compilers do not find by themselves.
//!
//! No operation moves a value from one word to another, so a kernel is written once for every width.

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
pub mod rows;
#[cfg(target_arch = "x86_64")]
mod x86;

use bytemuck::Pod;

use crate::backend::{Instructions, Level};

/// The most words in a vector.
pub const WIDEST: usize = 16;

/// All arithmetic wraps.
pub trait Lanes: Pod {
    const COUNT: usize = size_of::<Self>() / size_of::<u32>();

    fn splat(word: u32) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn shl(self, bits: u32) -> Self;
    fn shr(self, bits: u32) -> Self;
    /// The low halves of `self` under the high halves of `other`.
    fn under(self, other: Self) -> Self;
    /// Multiplies signed halves, and adds both products of a word.
    fn dot_halves(self, other: Self) -> Self;
    /// Multiplies unsigned halves: the products' low 16 bits, then their high 16.
    fn multiply_halves(self, other: Self) -> [Self; 2];
    /// The unsigned product with 32 bits rounded off.
    fn rounded_product(self, other: Self) -> Self;

    #[inline(always)]
    fn load<T: Pod>(values: &[T], at: usize) -> Self {
        rows::load(values, at)
    }

    #[inline(always)]
    fn store<T: Pod>(self, values: &mut [T], at: usize) {
        rows::store(values, at, self);
    }

    /// The low halves of two words as one word, and their high halves as another.
    #[inline(always)]
    fn transpose(self, second: Self) -> [Self; 2] {
        [self.under(second.shl(16)), self.shr(16).under(second)]
    }
}

/// Work for vectors of any width. `run` and all that it calls must be `#[inline(always)]`.
pub trait Kernel {
    type Output;

    fn run<V: Lanes>(self) -> Self::Output;
}

/// The only way to a type of vector, so none is used on a processor that lacks it.
pub fn run<K: Kernel>(level: Level, kernel: K) -> K::Output {
    match level.instructions() {
        Instructions::Baseline => kernel.run::<portable::Words>(),
        // SAFETY: a level is proof of its instructions.
        #[cfg(target_arch = "x86_64")]
        Instructions::Avx2 => unsafe { x86::with_avx2(kernel) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Instructions::Avx512 => unsafe { x86::with_avx512(kernel) },
        #[cfg(target_arch = "aarch64")]
        Instructions::Neon => kernel.run::<std::arch::aarch64::uint32x4_t>(),
    }
}
