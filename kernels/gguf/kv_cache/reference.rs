//! The format fixes every rounding of a write, so its bytes have no latitude.

use half::{bf16, f16};
use ulpgate_formats::gguf::TensorType::{self, *};
use ulpgate_formats::gguf::operation::KvCache;

use super::{BLOCK, seeded_cells};
use crate::gguf::estimate::Estimate;
use crate::gguf::guarded::Poison;
use crate::gguf::operands::Rows;
use crate::gguf::{dequant, quantize};

/// The cache, and the rows as they come back from it.
pub fn reference(kind: TensorType, rows: Rows, first: usize) -> [Vec<Estimate>; 2] {
    let (bytes, width) = (stored(kind, rows.values), kind.bytes_of(rows.length));
    let mut cache = vec![u8::POISON; bytes.len() * KvCache::CELLS_A_ROW];
    for (row, cell) in bytes.chunks(width).zip(seeded_cells(first, rows.count())) {
        cache[cell as usize * width..][..width].copy_from_slice(row);
    }
    [cache.into_iter().map(Estimate::exactly).collect(), dequant::reference(kind, &bytes)]
}

/// Works in f64 and rounds where the format does.
pub fn stored(kind: TensorType, values: &[f32]) -> Vec<u8> {
    let plain = values.iter().map(|&value| if value.is_nan() { f32::NAN } else { value });
    match kind {
        F32 => bytemuck::cast_slice(values).into(),
        F16 => plain.flat_map(|value| f16::from_f32(value).to_le_bytes()).collect(),
        BF16 => plain.flat_map(|value| bf16::from_f32(value).to_le_bytes()).collect(),
        Q8_0 => quantize::reference_bytes(kind, values),
        _ => values.chunks(BLOCK).flat_map(|block| few_bits(kind, block)).collect(),
    }
}

fn few_bits(kind: TensorType, block: &[f32]) -> Vec<u8> {
    let single = |value: f64| f64::from(value as f32);
    let values = || block.iter().map(|&value| f64::from(value));
    let first = |start: f32, beats: fn(f64, f64) -> bool| {
        values().fold(start.into(), |best, x| if beats(x, best) { x } else { best })
    };
    let levels = if matches!(kind, Q4_0 | Q4_1) { 16.0 } else { 32.0 };
    let (head, floor, zero) = if matches!(kind, Q4_1 | Q5_1) {
        let (least, most) = (first(f32::MAX, |x, y| x < y), first(f32::MIN, |x, y| x > y));
        (vec![single(single(most - least) / (levels - 1.0)), least], least, 0.0)
    } else {
        let peak = first(0.0, |x, y| x.abs() > y.abs());
        (vec![single(peak / (-levels / 2.0))], 0.0, levels / 2.0)
    };
    let factor = if head[0] == 0.0 { 0.0 } else { single(1.0 / head[0]) };
    let mut bytes: Vec<_> =
        head.iter().flat_map(|&x| f16::from_f32(x as f32).to_le_bytes()).collect();
    let (fifths, nibbles) = (bytes.len(), kind.block_bytes() - BLOCK / 2);
    bytes.resize(kind.block_bytes(), 0);
    for (at, value) in values().enumerate() {
        let steps = single(single(value - floor) * factor);
        let code = single(steps + (zero + 0.5)).clamp(0.0, levels - 1.0) as u8;
        bytes[nibbles + at % 16] |= (code % 16) << (at / 16 * 4);
        if code >= 16 {
            bytes[fifths + at / 8] |= 1 << (at % 8);
        }
    }
    bytes
}
