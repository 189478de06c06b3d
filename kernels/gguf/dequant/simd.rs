use ulpgate_formats::gguf::TensorType::{self, *};

use crate::backend::{Level, vectorized};
use crate::gguf::blocks::{STRIP, Strip, plain, unpack};

/// `strips` is only room to work in.
pub fn decode(
    level: Level,
    kind: TensorType,
    bytes: &[u8],
    strips: &mut Vec<Strip>,
    out: &mut [f32],
) {
    match kind {
        F32 => vectorized!(level, widen(F32, bytes, out)),
        F16 => vectorized!(level, widen_halves(bytes, out)),
        BF16 => vectorized!(level, widen(BF16, bytes, out)),
        F8_E4M3 | F64 | I8 | I16 | I32 | I64 => vectorized!(level, widen(kind, bytes, out)),
        _ => {
            unpack(level, kind, bytes, strips);
            vectorized!(level, scale(strips, out));
        }
    }
}

#[inline(always)]
fn scale(strips: &[Strip], out: &mut [f32]) {
    for (strip, out) in strips.iter().zip(out.as_chunks_mut::<STRIP>().0) {
        let mut values = [0.0; STRIP];
        for (value, &code) in values.iter_mut().zip(&strip.codes) {
            *value = strip.value(code);
        }
        *out = values;
    }
}

#[inline(always)]
fn widen(kind: TensorType, bytes: &[u8], out: &mut [f32]) {
    for (bytes, out) in bytes.chunks_exact(kind.block_bytes()).zip(out) {
        *out = plain(kind, bytes);
    }
}

#[inline(always)]
fn widen_halves(bytes: &[u8], out: &mut [f32]) {
    for (&bytes, out) in bytes.as_chunks().0.iter().zip(out) {
        let half = u32::from(u16::from_le_bytes(bytes));
        let rest = half & 0x7FFF;
        let subnormal = (rest as i32 as f32 / 16_777_216.0).to_bits();
        let finite = if rest < 0x400 { subnormal } else { (rest << 13) + (112 << 23) };
        let beyond = rest << 13 | if rest == 0x7C00 { 0x7F80_0000 } else { 0x7FC0_0000 };
        *out = f32::from_bits(if rest < 0x7C00 { finite } else { beyond } | (half & 0x8000) << 16);
    }
}
