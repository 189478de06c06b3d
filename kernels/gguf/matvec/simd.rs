use rayon::prelude::*;
use ulpgate_formats::gguf::operation::Kernel;

use super::{Column, Task, term, term_values};
use crate::backend::{Level, vectorized};
use crate::gguf::blocks::{STRIP, Strip, unpack};
use crate::gguf::dequant::simd::decode;
use crate::gguf::maths::sum_in_vectors;
use crate::gguf::operands::TASK_VALUES;

pub fn multiply(level: Level, task: &Task, out: &mut [f32]) {
    let rows = (8 * TASK_VALUES).div_ceil(task.columns[0].floats.len()).next_multiple_of(8);
    let shares = task.matrix.par_chunks(rows * task.row_bytes);
    shares.zip(out.par_chunks_mut(rows * task.columns.len())).for_each(|(matrix, out)| {
        let task = Task { matrix, ..*task };
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if let Some(kernel) = super::native::kernel_for(level, task.kind) {
            return kernel.multiply(&task, out);
        }
        portable(level, &task, out);
    });
}

fn portable(level: Level, task: &Task, out: &mut [f32]) {
    let (kind, length) = (task.kind, task.columns[0].floats.len());
    let (mut strips, mut floats) = (Vec::new(), Vec::new());
    for (row, out) in task.matrix.chunks(task.row_bytes).zip(out.chunks_mut(task.columns.len())) {
        for (index, (column, out)) in task.columns.iter().zip(out).enumerate() {
            let anew = index == 0 || task.kernel == Kernel::PerEntry;
            *out = if kind.is_quantised() {
                if anew {
                    unpack(level, kind, row, &mut strips);
                }
                vectorized!(level, dot(&strips, term_values(kind), column))
            } else {
                if anew {
                    floats.resize(length, 0.0);
                    decode(level, kind, row, &mut strips, &mut floats);
                }
                vectorized!(level, sum_in_vectors(&floats, column.floats, |weight, x| weight * x))
            };
        }
    }
}

#[inline(always)]
fn dot(row: &[Strip], term_values: usize, column: &Column) -> f32 {
    let mut activations = column.codes.as_chunks::<STRIP>().0.iter().zip(column.sums);
    let mut sum = 0.0;
    for (index, strips) in row.chunks_exact(term_values / STRIP).enumerate() {
        let (mut products, mut offsets) = (0, 0);
        for (strip, (codes, &total)) in strips.iter().zip(&mut activations) {
            let mut product = 0;
            for (&weight, &code) in strip.codes.iter().zip(codes) {
                product += i32::from(weight) * i32::from(code);
            }
            products += strip.step * product;
            offsets += strip.depth * i32::from(total);
        }
        sum += term(&strips[0], column.scale_at(index * term_values), products, offsets);
    }
    sum
}
