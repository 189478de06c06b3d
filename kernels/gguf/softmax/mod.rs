//! Turns each row of logits into probabilities.

mod scalar;
mod simd;

use anyhow::Result;

use super::estimate::{Estimate, FUNCTION, UNDERFLOW};
use super::operands::Rows;
use crate::backend::{Backend, vectorized};

pub const KERNELS: &[&str] = &["gguf_softmax_rows"];

pub fn run(backend: &Backend, rows: Rows) -> Result<Vec<f32>> {
    match backend {
        Backend::Scalar => rows.map(|_, row, out| scalar::softmax(row, out)),
        &Backend::Cpu(level) => {
            rows.par_map(|_, row, out| vectorized!(level, simd::softmax(row, out)))
        }
        Backend::Sycl(device) => rows.map_on(device, c"gguf_softmax", ()),
    }
}

pub fn reference(rows: Rows) -> Vec<Estimate> {
    let length = rows.length as f64;
    let probabilities = rows.iter().flat_map(|row| {
        let peak = f64::from(row.iter().copied().fold(f32::NEG_INFINITY, f32::max));
        let gaps = row.iter().map(move |&logit| peak - f64::from(logit));
        let total: f64 = gaps.clone().map(|gap| libm::exp(-gap)).sum();
        gaps.map(move |gap| {
            // Rounding a gap costs its exponential that many roundings; past 104 that is zero.
            let roundings = gap.min(104.0) + libm::log(length) + 2.0 * FUNCTION + length + 2.0;
            Estimate::rounded(libm::exp(-gap) / total, roundings).widened(UNDERFLOW)
        })
    });
    probabilities.collect()
}
