use ulpgate_formats::gguf::TensorType::{self, BF16, F16, F32};

use super::{BLOCK, Extent, Grid, scalar};
use crate::backend::{Level, vectorized};
use crate::gguf::maths::ROUNDER;

pub fn write(level: Level, kind: TensorType, row: &[f32], cell: &mut [u8]) {
    match kind {
        F32 => cell.copy_from_slice(bytemuck::cast_slice(row)),
        F16 => vectorized!(level, narrow(row, cell, half)),
        BF16 => vectorized!(level, narrow(row, cell, brain_half)),
        _ => vectorized!(level, quantize(kind, row, cell)),
    }
}

#[inline(always)]
fn narrow(row: &[f32], cell: &mut [u8], convert: impl Fn(f32) -> u16) {
    for (out, &value) in cell.as_chunks_mut().0.iter_mut().zip(row) {
        *out = convert(value).to_le_bytes();
    }
}

#[inline(always)]
fn half(value: f32) -> u16 {
    let (size, sign) = (value.abs().to_bits(), value.to_bits() >> 16 & 0x8000);
    let normal = ((size + 0xFFF + (size >> 13 & 1)) >> 13).wrapping_sub(112 << 10).min(0x7C00);
    // Floats from 0.5 to 1 are as far apart as subnormal halves.
    let subnormal = (value.abs() + 0.5).to_bits() & 0x7FF;
    let rest = if size < 113 << 23 { subnormal } else { normal };
    (if value.is_nan() { 0x7E00 } else { sign | rest }) as u16
}

#[inline(always)]
fn brain_half(value: f32) -> u16 {
    let rounded = value.to_bits().wrapping_add(0x7FFF + (value.to_bits() >> 16 & 1)) >> 16;
    (if value.is_nan() { 0x7FC0 } else { rounded }) as u16
}

#[inline(always)]
fn quantize(kind: TensorType, row: &[f32], cell: &mut [u8]) {
    for (values, out) in row.as_chunks().0.iter().zip(cell.chunks_mut(kind.block_bytes())) {
        let grid = Grid::of(kind, extent(values));
        out[..2].copy_from_slice(&half(grid.scale).to_le_bytes());
        if let Some(floor) = grid.floor {
            out[2..4].copy_from_slice(&half(floor).to_le_bytes());
        }
        // A whole number that has the rounder added is in the low bits of its float.
        let mut codes = [0; BLOCK];
        if grid.bits == 8 {
            for (code, &value) in codes.iter_mut().zip(values) {
                let steps = grid.steps(value);
                let held = if steps.is_nan() { 0.0 } else { steps.clamp(-127.0, 127.0) };
                *code = (held.round() + ROUNDER).to_bits() as u8;
            }
            out[2..].copy_from_slice(&codes);
            continue;
        }
        let mut fifth = 0;
        for (at, (code, &value)) in codes.iter_mut().zip(values).enumerate() {
            let held = (grid.steps(value) + grid.bias).max(0.0).min(grid.top());
            let whole = (held.floor() + ROUNDER).to_bits();
            (*code, fifth) = (whole as u8, fifth | (whole >> 4 & 1) << at);
        }
        let (head, nibbles) = out.split_at_mut(out.len() - BLOCK / 2);
        for (at, byte) in nibbles[..BLOCK / 2].iter_mut().enumerate() {
            *byte = codes[at] & 15 | codes[at + BLOCK / 2] << 4;
        }
        if let (5, Some(end)) = (grid.bits, head.last_chunk_mut()) {
            *end = fifth.to_le_bytes();
        }
    }
}

#[inline(always)]
fn extent(values: &[f32; BLOCK]) -> Extent {
    let (mut lows, mut highs) = ([f32::MAX; 8], [f32::MIN; 8]);
    for values in values.as_chunks::<8>().0 {
        for lane in 0..8 {
            lows[lane] = if values[lane] < lows[lane] { values[lane] } else { lows[lane] };
            highs[lane] = if values[lane] > highs[lane] { values[lane] } else { highs[lane] };
        }
    }
    let least = lows.into_iter().fold(f32::MAX, f32::min);
    let most = highs.into_iter().fold(f32::MIN, f32::max);
    // Lanes do not know which of two equals came first, and here a sign depends on it.
    if least == 0.0 || least == -most {
        return scalar::extent(values);
    }
    Extent { least, most, peak: if most > -least { most } else { least } }
}
