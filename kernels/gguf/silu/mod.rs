//! `x / (1 + e^-x)`, alone or as the gate of a second array.

mod scalar;
mod simd;

use anyhow::Result;

use super::estimate::{Estimate, FUNCTION, UNDERFLOW};
use super::operands::Rows;
use crate::backend::{Backend, vectorized};

pub const KERNELS: &[&str] = &["gguf_silu_values"];

/// `up` has the shape of `gate`.
pub fn run(backend: &Backend, gate: Rows, up: Option<&[f32]>) -> Result<Vec<f32>> {
    let up_row = |index| up.map(|up| &up[index * gate.length..][..gate.length]);
    match backend {
        Backend::Scalar => gate.map(|index, row, out| scalar::silu(row, up_row(index), out)),
        &Backend::Cpu(level) => {
            gate.par_map(|index, row, out| vectorized!(level, simd::silu(row, up_row(index), out)))
        }
        Backend::Sycl(device) => {
            let up = up.map(|up| device.buffer_of(up)).transpose()?;
            gate.map_on(
                device,
                c"gguf_silu",
                up.as_ref().map(|up| up.address()).unwrap_or_default(),
            )
        }
    }
}

pub fn reference(x: f64) -> Estimate {
    // Where e^-x overflows, the result is zero instead of x times a subnormal.
    Estimate::rounded(x / (1.0 + libm::exp(-x)), FUNCTION + 4.0).widened(x.abs() * UNDERFLOW)
}

pub fn gated_reference(gate: Estimate, up: Estimate) -> Estimate {
    const STEEPEST_SLOPE: f64 = 1.1;
    let silu = reference(gate.value).widened(STEEPEST_SLOPE * gate.bound);
    let carried = silu.bound * (up.value.abs() + up.bound) + silu.value.abs() * up.bound;
    // The thousandth covers the products of two errors.
    Estimate::rounded(silu.value * up.value, 1.0).widened(carried * 1.001)
}
