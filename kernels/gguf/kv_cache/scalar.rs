use half::{bf16, f16};
use ulpgate_formats::gguf::TensorType::{self, BF16, F16, F32};

use super::{Extent, Grid};

pub fn write(kind: TensorType, row: &[f32], cell: &mut [u8]) {
    let blocks = row.chunks(kind.block_values()).zip(cell.chunks_mut(kind.block_bytes()));
    for (values, out) in blocks {
        let plain = if values[0].is_nan() { f32::NAN } else { values[0] };
        match kind {
            F32 => out.copy_from_slice(&values[0].to_le_bytes()),
            F16 => out.copy_from_slice(&f16::from_f32(plain).to_le_bytes()),
            BF16 => out.copy_from_slice(&bf16::from_f32(plain).to_le_bytes()),
            _ => out.copy_from_slice(&block(Grid::of(kind, extent(values)), values)),
        }
    }
}

pub fn extent(values: &[f32]) -> Extent {
    let start = Extent { least: f32::MAX, most: f32::MIN, peak: 0.0 };
    values.iter().fold(start, |Extent { least, most, peak }, &x| Extent {
        least: if x < least { x } else { least },
        most: if x > most { x } else { most },
        peak: if x.abs() > peak.abs() { x } else { peak },
    })
}

fn block(grid: Grid, values: &[f32]) -> Vec<u8> {
    let head = [grid.scale].into_iter().chain(grid.floor);
    let mut bytes: Vec<u8> = head.flat_map(|x| f16::from_f32(x).to_le_bytes()).collect();
    let steps = values.iter().map(|&value| grid.steps(value));
    if grid.bits == 8 {
        bytes.extend(steps.map(|steps| steps.round().clamp(-127.0, 127.0) as i8 as u8));
        return bytes;
    }
    let codes: Vec<u8> = steps.map(|x| (x + grid.bias).clamp(0.0, grid.top()) as u8).collect();
    if grid.bits == 5 {
        let fifth = codes.iter().rev().fold(0, |bits, code| bits << 1 | u32::from(code >> 4));
        bytes.extend(fifth.to_le_bytes());
    }
    let (low, high) = codes.split_at(codes.len() / 2);
    bytes.extend(low.iter().zip(high).map(|(low, high)| low & 15 | high << 4));
    bytes
}
