//! The commonest types in NEON. Each strip is unpacked into a register and multiplied there.

use std::arch::aarch64::*;

use bytemuck::cast;
use ulpgate_formats::gguf::TensorType::{self, *};

use super::{Column, Task, term, term_values};
use crate::backend::{Instructions, Level};
use crate::gguf::blocks::{CODEBOOKS, Codebooks, STRIP, Strip, strip};
use crate::lanes::rows::load;

pub struct Kernel(fn(&Task, &mut [f32]));

pub fn kernel_for(level: Level, kind: TensorType) -> Option<Kernel> {
    macro_rules! one_of {
        ($($name:ident)*) => {
            match kind {
                $($name => Some(Kernel(|task, out| multiply($name, task, out))),)*
                _ => None,
            }
        };
    }
    one_of!(Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4)
        .filter(|_| level.instructions() == Instructions::Neon)
}

impl Kernel {
    pub fn multiply(&self, task: &Task, out: &mut [f32]) {
        self.0(task, out);
    }
}

#[inline(always)]
fn multiply(kind: TensorType, task: &Task, out: &mut [f32]) {
    let books = &*CODEBOOKS;
    for (row, out) in task.matrix.chunks(task.row_bytes).zip(out.chunks_mut(task.columns.len())) {
        for (column, out) in task.columns.iter().zip(out) {
            *out = dot(kind, row, column, books);
        }
    }
}

/// In these types a block is one term.
#[inline(always)]
fn dot(kind: TensorType, row: &[u8], column: &Column, books: &Codebooks) -> f32 {
    let values = term_values(kind);
    let activations = column.codes.chunks_exact(values).zip(column.sums.chunks(values / STRIP));
    let mut sum = 0.0;
    for (index, (block, (codes, sums))) in
        row.chunks_exact(kind.block_bytes()).zip(activations).enumerate()
    {
        let (mut products, mut offsets, mut last) = (cast([0; 4]), 0, Strip::default());
        for (n, &total) in sums.iter().enumerate().take(values / STRIP) {
            last = strip(kind, block, n, books);
            // SAFETY: every AArch64 target has NEON.
            products = unsafe { add_products(products, &last, load(codes, n * STRIP)) };
            offsets += last.depth * i32::from(total);
        }
        let products = cast::<_, [i32; 4]>(products).iter().sum();
        sum += term(&last, column.heads[index][0], products, offsets);
    }
    sum
}

/// No activation is -128, so two products fit 16 bits.
#[inline]
#[target_feature(enable = "neon")]
fn add_products(sums: int32x4_t, strip: &Strip, codes: int8x16_t) -> int32x4_t {
    let weights = cast(strip.codes);
    let pairs = vmlal_high_s8(vmull_s8(vget_low_s8(weights), vget_low_s8(codes)), weights, codes);
    vmlaq_n_s32(sums, vpaddlq_s16(pairs), strip.step)
}
