//! AVX2 and AVX-512.

use std::arch::x86_64::*;

use bytemuck::{Pod, Zeroable};

use super::{Kernel, Lanes};

#[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt")]
pub fn with_avx2<K: Kernel>(kernel: K) -> K::Output {
    kernel.run::<Avx2>()
}

#[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt")]
#[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]
pub fn with_avx512<K: Kernel>(kernel: K) -> K::Output {
    kernel.run::<Avx512>()
}

macro_rules! lanes {
    ($name:ident($vector:ty), $splat:ident $splat64:ident $add:ident $add64:ident $sub:ident
     $xor:ident $shl:ident $shr:ident $shr64:ident $dot:ident $low:ident $high:ident $wide:ident,
     $blend_halves:expr, $blend_words:expr) => {
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(transparent)]
        struct $name($vector);

        // Only the function above that enables its instructions can name the type.
        #[allow(clippy::undocumented_unsafe_blocks)]
        impl Lanes for $name {
            #[inline(always)]
            fn splat(word: u32) -> Self {
                Self(unsafe { $splat(word as i32) })
            }

            #[inline(always)]
            fn add(self, other: Self) -> Self {
                Self(unsafe { $add(self.0, other.0) })
            }

            #[inline(always)]
            fn sub(self, other: Self) -> Self {
                Self(unsafe { $sub(self.0, other.0) })
            }

            #[inline(always)]
            fn xor(self, other: Self) -> Self {
                Self(unsafe { $xor(self.0, other.0) })
            }

            #[inline(always)]
            fn shl(self, bits: u32) -> Self {
                Self(unsafe { $shl(self.0, Self::splat(bits).0) })
            }

            #[inline(always)]
            fn shr(self, bits: u32) -> Self {
                Self(unsafe { $shr(self.0, Self::splat(bits).0) })
            }

            #[inline(always)]
            fn under(self, other: Self) -> Self {
                Self(unsafe { $blend_halves(self.0, other.0) })
            }

            #[inline(always)]
            fn dot_halves(self, other: Self) -> Self {
                Self(unsafe { $dot(self.0, other.0) })
            }

            #[inline(always)]
            fn multiply_halves(self, other: Self) -> [Self; 2] {
                unsafe { [Self($low(self.0, other.0)), Self($high(self.0, other.0))] }
            }

            #[inline(always)]
            fn rounded_product(self, other: Self) -> Self {
                unsafe {
                    let half = $splat64(1 << 31);
                    let even = $add64($wide(self.0, other.0), half);
                    let odd = $add64($wide($shr64::<32>(self.0), $shr64::<32>(other.0)), half);
                    Self($blend_words($shr64::<32>(even), odd))
                }
            }
        }
    };
}

lanes!(
    Avx2(__m256i),
    _mm256_set1_epi32 _mm256_set1_epi64x _mm256_add_epi32 _mm256_add_epi64 _mm256_sub_epi32
    _mm256_xor_si256 _mm256_sllv_epi32 _mm256_srlv_epi32 _mm256_srli_epi64 _mm256_madd_epi16
    _mm256_mullo_epi16 _mm256_mulhi_epu16 _mm256_mul_epu32,
    _mm256_blend_epi16::<0xAA>,
    _mm256_blend_epi32::<0xAA>
);

lanes!(
    Avx512(__m512i),
    _mm512_set1_epi32 _mm512_set1_epi64 _mm512_add_epi32 _mm512_add_epi64 _mm512_sub_epi32
    _mm512_xor_si512 _mm512_sllv_epi32 _mm512_srlv_epi32 _mm512_srli_epi64 _mm512_madd_epi16
    _mm512_mullo_epi16 _mm512_mulhi_epu16 _mm512_mul_epu32,
    alternate_halves,
    alternate_words
);

#[inline]
#[target_feature(enable = "avx512bw")]
fn alternate_halves(even: __m512i, odd: __m512i) -> __m512i {
    _mm512_mask_blend_epi16(0xAAAA_AAAA, even, odd)
}

#[inline]
#[target_feature(enable = "avx512f")]
fn alternate_words(even: __m512i, odd: __m512i) -> __m512i {
    _mm512_mask_blend_epi32(0xAAAA, even, odd)
}
