//! What the bytes of a tensor mean. Every quantised type unpacks to the same thing, [`Strip`]s of
//! small integers, so each operation is written once for all of them.

mod codebooks;
mod layouts;

use half::{bf16, f16};
use ulpgate_formats::gguf::TensorType::{self, *};
use ulpgate_formats::tensor::Small;

pub use self::codebooks::{CODEBOOKS, Codebooks};
pub use self::layouts::strip;
use crate::level::Level;
use crate::vectorized;

pub const STRIP: usize = 16;

/// Sixteen neighbouring values: `scale * step * code - floor * depth`.
///
/// The floats belong to the whole block and the integers to the strip, so a block's dot product
/// with integer activations is exact.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Strip {
    pub codes: [i8; STRIP],
    pub scale: f32,
    pub step: i32,
    pub floor: f32,
    pub depth: i32,
}

impl Strip {
    #[inline(always)]
    pub fn value(&self, code: i8) -> f32 {
        self.scale * self.step as f32 * f32::from(code) - self.floor * self.depth as f32
    }
}

/// The strips of whole blocks of a quantised type.
#[inline]
pub fn strips(kind: TensorType, bytes: &[u8]) -> impl Iterator<Item = Strip> {
    #[inline(never)]
    fn strip(kind: TensorType, block: &[u8], index: usize) -> Strip {
        layouts::strip(kind, block, index, &CODEBOOKS)
    }
    bytes.chunks_exact(kind.block_bytes()).flat_map(move |block| {
        (0..kind.block_values() / STRIP).map(move |index| strip(kind, block, index))
    })
}

/// [`strips`], compiled for each type and each level of vector instructions.
pub fn unpack(level: Level, kind: TensorType, bytes: &[u8], strips: &mut Vec<Strip>) {
    #[inline(always)]
    fn unpack_as(kind: TensorType, bytes: &[u8], strips: &mut [Strip], books: &Codebooks) {
        let blocks = bytes.chunks_exact(kind.block_bytes());
        for (block, strips) in blocks.zip(strips.chunks_exact_mut(kind.block_values() / STRIP)) {
            for (index, strip) in strips.iter_mut().enumerate() {
                *strip = layouts::strip(kind, block, index, books);
            }
        }
    }
    strips.resize(values_in(kind, bytes) / STRIP, Strip::default());
    let books = &*CODEBOOKS;
    macro_rules! for_each_of {
        ($($name:ident)*) => {
            match kind {
                $($name => vectorized!(level, unpack_as($name, bytes, strips, books)),)*
                F32 | F16 | BF16 | F8_E4M3 | F64 | I8 | I16 | I32 | I64 => unreachable!("{kind} has no blocks"),
            }
        };
    }
    for_each_of!(
        Q1_0 Q2_0 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q8_1 Q2_K Q3_K Q4_K Q5_K Q6_K Q8_K TQ1_0 TQ2_0 MXFP4 NVFP4
        IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ4_NL IQ4_XS
    );
}

#[inline]
pub fn values_in(kind: TensorType, bytes: &[u8]) -> usize {
    bytes.len() / kind.block_bytes() * kind.block_values()
}

/// One value of a type that has no blocks, rounded to nearest.
#[inline(always)]
pub fn plain(kind: TensorType, bytes: &[u8]) -> f32 {
    use bytemuck::pod_read_unaligned as read;
    match kind {
        F32 => read(bytes),
        F16 => read::<f16>(bytes).to_f32_const(),
        // `half` would quieten a signalling NaN, and ggml does not.
        BF16 => f32::from_bits(u32::from(read::<bf16>(bytes).to_bits()) << 16),
        F8_E4M3 => Small::E4m3.table()[usize::from(bytes[0])],
        F64 => read::<f64>(bytes) as f32,
        I8 => read::<i8>(bytes).into(),
        I16 => read::<i16>(bytes).into(),
        I32 => read::<i32>(bytes) as f32,
        I64 => read::<i64>(bytes) as f32,
        _ => unreachable!("{kind} has blocks"),
    }
}

/// Each value in f64, as a product and an offset that add up to it.
pub fn exact_terms(kind: TensorType, bytes: &[u8]) -> Vec<[f64; 2]> {
    use bytemuck::pod_read_unaligned as read;
    if kind.is_quantised() {
        let terms = strips(kind, bytes).flat_map(|strip| {
            let scale = f64::from(strip.scale) * f64::from(strip.step);
            let offset = -f64::from(strip.floor) * f64::from(strip.depth);
            strip.codes.map(|code| [scale * f64::from(code), offset])
        });
        return terms.collect();
    }
    let exact = |bytes| match kind {
        F64 => read(bytes),
        I32 => read::<i32>(bytes).into(),
        I64 => read::<i64>(bytes) as f64,
        _ => plain(kind, bytes).into(),
    };
    bytes.chunks_exact(kind.block_bytes()).map(|bytes| [exact(bytes), -0.0]).collect()
}
