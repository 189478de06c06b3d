//! A kernel in AVX2 for every type that ggml multiplies by.

mod band;
mod floats;
mod grids;
mod small_blocks;
mod spans;
mod super_blocks;

use ulpgate_formats::gguf::TensorType::{self, *};

use super::Task;
use crate::backend::{Instructions, Level};

/// Exists only where the processor has AVX2.
pub struct Kernel(unsafe fn(&Task, &mut [f32]));

pub fn kernel_for(level: Level, kind: TensorType) -> Option<Kernel> {
    let kernel = match kind {
        F32 => floats::f32,
        F16 => floats::f16,
        BF16 => floats::bf16,
        Q1_0 => small_blocks::q1_0,
        Q2_0 => small_blocks::q2_0,
        Q4_0 => small_blocks::q4_0,
        Q4_1 => small_blocks::q4_1,
        Q5_0 => small_blocks::q5_0,
        Q5_1 => small_blocks::q5_1,
        Q8_0 => small_blocks::q8_0,
        Q8_1 => small_blocks::q8_1,
        IQ4_NL => small_blocks::iq4_nl,
        MXFP4 => small_blocks::mxfp4,
        NVFP4 => small_blocks::nvfp4,
        Q2_K => super_blocks::q2_k,
        Q3_K => super_blocks::q3_k,
        Q4_K => super_blocks::q4_k,
        Q5_K => super_blocks::q5_k,
        Q6_K => super_blocks::q6_k,
        Q8_K => super_blocks::q8_k,
        IQ4_XS => super_blocks::iq4_xs,
        TQ1_0 => super_blocks::tq1_0,
        TQ2_0 => super_blocks::tq2_0,
        IQ1_S => grids::iq1_s,
        IQ1_M => grids::iq1_m,
        IQ2_XXS => grids::iq2_xxs,
        IQ2_XS => grids::iq2_xs,
        IQ2_S => grids::iq2_s,
        IQ3_XXS => grids::iq3_xxs,
        IQ3_S => grids::iq3_s,
        F8_E4M3 | F64 | I8 | I16 | I32 | I64 => return None,
    };
    (level.instructions() != Instructions::Baseline).then_some(Kernel(kernel))
}

impl Kernel {
    pub fn multiply(&self, task: &Task, out: &mut [f32]) {
        // SAFETY: `kernel_for` saw a level that has AVX2 and F16C.
        unsafe { self.0(task, out) }
    }
}
