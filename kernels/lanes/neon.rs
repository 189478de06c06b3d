//! NEON.

use std::arch::aarch64::*;

use bytemuck::cast;

use super::Lanes;

// Every AArch64 target has these instructions, and none of them takes a pointer.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Lanes for uint32x4_t {
    #[inline(always)]
    fn splat(word: u32) -> Self {
        unsafe { vdupq_n_u32(word) }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        unsafe { vaddq_u32(self, other) }
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        unsafe { vsubq_u32(self, other) }
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        unsafe { veorq_u32(self, other) }
    }

    #[inline(always)]
    fn shl(self, bits: u32) -> Self {
        unsafe { vshlq_u32(self, vdupq_n_s32(bits as i32)) }
    }

    #[inline(always)]
    fn shr(self, bits: u32) -> Self {
        unsafe { vshlq_u32(self, vdupq_n_s32(-(bits as i32))) }
    }

    #[inline(always)]
    fn under(self, other: Self) -> Self {
        unsafe { vbslq_u32(vdupq_n_u32(0xFFFF), self, other) }
    }

    #[inline(always)]
    fn dot_halves(self, other: Self) -> Self {
        let (a, b) = (cast(self), cast(other));
        cast(unsafe {
            vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b))
        })
    }

    #[inline(always)]
    fn multiply_halves(self, other: Self) -> [Self; 2] {
        let (a, b) = (cast(self), cast(other));
        unsafe {
            let first = cast(vmull_u16(vget_low_u16(a), vget_low_u16(b)));
            [cast(vmulq_u16(a, b)), cast(vuzp2q_u16(first, cast(vmull_high_u16(a, b))))]
        }
    }

    #[inline(always)]
    fn rounded_product(self, other: Self) -> Self {
        unsafe {
            let first = vrshrn_n_u64::<32>(vmull_u32(vget_low_u32(self), vget_low_u32(other)));
            vrshrn_high_n_u64::<32>(first, vmull_high_u32(self, other))
        }
    }

    #[inline(always)]
    fn transpose(self, second: Self) -> [Self; 2] {
        let (a, b) = (cast(self), cast(second));
        unsafe { [cast(vtrn1q_u16(a, b)), cast(vtrn2q_u16(a, b))] }
    }
}
