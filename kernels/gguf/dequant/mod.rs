//! Decodes a tensor to f32, bit for bit as ggml does.

pub mod scalar;
pub mod simd;

use anyhow::Result;
use bytemuck::NoUninit;
use rayon::prelude::*;
use ulpgate_formats::gguf::TensorType;

use super::blocks::{exact_terms, values_in};
use super::estimate::Estimate;
use super::guarded::{Guarded, OnDevice};
use super::operands::{Encoded, TASK_VALUES};
use crate::backend::Backend;
use crate::device::Address;

pub const KERNELS: &[&str] = &["gguf_dequant_blocks", "gguf_dequant_plain"];

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Args {
    tensor: Encoded,
    out: Address,
    count: u64,
}

pub fn run(backend: &Backend, kind: TensorType, bytes: &[u8]) -> Result<Vec<f32>> {
    let count = values_in(kind, bytes);
    match backend {
        Backend::Scalar => Guarded::filled(count, |out| scalar::decode(kind, bytes, out)),
        Backend::Cpu(level) => Guarded::filled(count, |out| {
            let tasks = bytes.par_chunks(kind.bytes_of(TASK_VALUES));
            tasks
                .zip(out.par_chunks_mut(TASK_VALUES))
                .for_each_init(Vec::new, |strips, (bytes, out)| {
                    simd::decode(*level, kind, bytes, strips, out)
                });
        }),
        Backend::Sycl(device) => {
            let buffer = device.buffer_of(bytes)?;
            let tensor = Encoded::new(device, kind, &buffer)?;
            OnDevice::filled(device, count, |out| {
                device.enqueue(c"gguf_dequant", &Args { tensor, out, count: count as u64 })
            })
        }
    }
}

pub fn reference(kind: TensorType, bytes: &[u8]) -> Vec<Estimate> {
    // Decoding rounds once at most: in the product, or in adding an offset to an exact one.
    let estimate = |[product, offset]: [f64; 2]| Estimate::rounded(product + offset, 1.0);
    exact_terms(kind, bytes).into_iter().map(estimate).collect()
}
