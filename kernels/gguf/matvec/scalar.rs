use ulpgate_formats::gguf::TensorType;
use ulpgate_formats::gguf::operation::Kernel;

use super::{Column, Task, term, term_values};
use crate::gguf::blocks::{STRIP, Strip, strips};
use crate::gguf::dequant::scalar::decoded;
use crate::gguf::maths::sum_in_lanes;

pub fn multiply(task: &Task, out: &mut [f32]) {
    let tile = if task.kernel == Kernel::Tiled { task.columns.len() } else { 1 };
    for (row, out) in task.matrix.chunks(task.row_bytes).zip(out.chunks_mut(task.columns.len())) {
        for (columns, out) in task.columns.chunks(tile).zip(out.chunks_mut(tile)) {
            row_times(task.kind, row, columns, out);
        }
    }
}

fn row_times(kind: TensorType, row: &[u8], columns: &[Column], out: &mut [f32]) {
    if kind.is_quantised() {
        let strips: Vec<Strip> = strips(kind, row).collect();
        for (column, out) in columns.iter().zip(out) {
            *out = dot(&strips, term_values(kind), column);
        }
    } else {
        let weights = decoded(kind, row);
        for (column, out) in columns.iter().zip(out) {
            *out = sum_in_lanes(weights.iter().zip(column.floats).map(|(weight, x)| weight * x));
        }
    }
}

fn dot(row: &[Strip], term_values: usize, column: &Column) -> f32 {
    let mut sum = 0.0;
    for (index, strips) in row.chunks(term_values / STRIP).enumerate() {
        let start = index * term_values;
        let (mut products, mut offsets) = (0, 0);
        for (strip, activations) in strips.iter().zip(column.codes[start..].chunks(STRIP)) {
            for (&code, &activation) in strip.codes.iter().zip(activations) {
                products += strip.step * i32::from(code) * i32::from(activation);
                offsets += strip.depth * i32::from(activation);
            }
        }
        sum += term(&strips[0], column.scale_at(start), products, offsets);
    }
    sum
}
