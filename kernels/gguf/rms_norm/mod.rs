//! Divides each row by the root of its mean square.

mod scalar;
mod simd;

use anyhow::Result;

use super::estimate::{Estimate, UNDERFLOW};
use super::operands::Rows;
use crate::backend::{Backend, vectorized};

pub const KERNELS: &[&str] = &["gguf_rms_norm_rows"];

pub fn run(backend: &Backend, rows: Rows, eps: f32) -> Result<Vec<f32>> {
    match backend {
        Backend::Scalar => rows.map(|_, row, out| scalar::normalise(row, eps, out)),
        &Backend::Cpu(level) => {
            rows.par_map(|_, row, out| vectorized!(level, simd::normalise(row, eps, out)))
        }
        Backend::Sycl(device) => rows.map_on(device, c"gguf_rms_norm", [eps, 0.0]),
    }
}

pub fn reference(rows: Rows, eps: f32) -> Vec<Estimate> {
    let length = rows.length as f64;
    let normalised = rows.iter().flat_map(|row| {
        let squares: f64 = row.iter().map(|&x| f64::from(x).powi(2)).sum();
        let mean = squares / length + f64::from(eps);
        row.iter().map(move |&x| {
            let value = f64::from(x) / mean.sqrt();
            // The root halves the error of what is under it.
            Estimate::rounded(value, length / 2.0 + 8.0)
                .widened(value.abs() * 2.0 * UNDERFLOW / mean)
        })
    });
    normalised.collect()
}
