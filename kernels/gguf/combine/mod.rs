//! Adds each token's `k` expert rows by their routing weights, from the first to the last. The
//! last token may have fewer.

mod scalar;
mod simd;

use anyhow::Result;
use bytemuck::NoUninit;
use rayon::prelude::*;

use super::estimate::Estimate;
use super::guarded::{Guarded, OnDevice};
use super::operands::{DeviceRows, Rows, seeded};
use crate::backend::{Backend, vectorized};
use crate::device::Address;

pub const KERNELS: &[&str] = &["gguf_combine_rows"];

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Args {
    rows: DeviceRows,
    weights: Address,
    out: Address,
    k: u64,
}

/// Routing weights of about `1 / k` for the rows from `first` on.
pub fn seeded_weights(first: usize, count: usize, k: usize) -> Vec<f32> {
    let weight = |row| ((seeded(0, row, 0) >> 40) + 1) as f32 / (k << 23) as f32;
    (first..first + count).map(weight).collect()
}

pub fn run(backend: &Backend, rows: Rows, weights: &[f32], k: usize) -> Result<Vec<f32>> {
    let length = rows.length;
    let count = rows.count().div_ceil(k) * length;
    match backend {
        Backend::Scalar => Guarded::filled(count, |out| {
            let tokens = rows.values.chunks(k * length).zip(weights.chunks(k));
            for ((rows, weights), out) in tokens.zip(out.chunks_mut(length)) {
                scalar::combine(rows, weights, out);
            }
        }),
        &Backend::Cpu(level) => Guarded::filled(count, |out| {
            let tokens = rows.values.par_chunks(k * length).zip(weights.par_chunks(k));
            tokens.zip(out.par_chunks_mut(length)).for_each(|((rows, weights), out)| {
                vectorized!(level, simd::combine(rows, weights, out));
            });
        }),
        Backend::Sycl(device) => {
            let ((_buffer, rows), weights) = (rows.upload(device)?, device.buffer_of(weights)?);
            OnDevice::filled(device, count, |out| {
                let args = Args { rows, weights: weights.address(), out, k: k as u64 };
                device.enqueue(c"gguf_combine", &args)
            })
        }
    }
}

pub fn reference(rows: Rows, weights: &[f32], k: usize) -> Vec<Estimate> {
    let tokens = rows.values.chunks(k * rows.length).zip(weights.chunks(k));
    let sums = tokens.flat_map(|(values, weights)| {
        (0..rows.length).map(move |at| {
            let pairs = values[at..].iter().step_by(rows.length).zip(weights);
            Estimate::sum(pairs.map(|(&x, &weight)| f64::from(x) * f64::from(weight)), 1.0)
        })
    });
    sums.collect()
}
