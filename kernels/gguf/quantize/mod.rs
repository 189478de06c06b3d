//! Quantises activations to Q8_0, Q8_1 or Q8_K, byte for byte as ggml's reference code does.
//!
//! Where that code's result is undefined, a NaN becomes the code 0 and the rest stay within 127.

mod scalar;
mod simd;

use anyhow::Result;
use bytemuck::NoUninit;
use half::f16;
use rayon::prelude::*;
use ulpgate_formats::gguf::TensorType::{self, Q8_1, Q8_K};

use super::blocks::STRIP;
use super::estimate::Estimate;
use super::guarded::{Guarded, OnDevice};
use super::operands::{DeviceRows, Rows, TASK_VALUES};
use crate::backend::Backend;
use crate::device::Address;

pub const KERNELS: &[&str] = &["gguf_quantize_blocks"];

/// ggml's blocks with each field in an array of its own, as the products read them.
pub struct Quantized {
    pub kind: TensorType,
    pub codes: Vec<i8>,
    /// Of each strip's codes.
    pub sums: Vec<i16>,
    /// Each block's scale, and the sum of its values, which Q8_1 stores.
    pub heads: Vec<[f32; 2]>,
}

/// Where a host kernel writes one block.
struct Block<'a> {
    codes: &'a mut [i8],
    sums: &'a mut [i16],
    head: &'a mut [f32],
}

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Args {
    blocks: DeviceRows,
    codes: Address,
    sums: Address,
    heads: Address,
}

pub fn run(backend: &Backend, kind: TensorType, values: &[f32]) -> Result<Quantized> {
    let (count, size) = (values.len(), kind.block_values());
    let (strips, head_values) = (count / STRIP, count / size * 2);
    let (codes, sums, heads) = if let Backend::Sycl(device) = backend {
        let (_buffer, blocks) = Rows { values, length: size }.upload(device)?;
        let codes = OnDevice::new(device, count)?;
        let (sums, heads) = (OnDevice::new(device, strips)?, OnDevice::new(device, head_values)?);
        let args =
            Args { blocks, codes: codes.address(), sums: sums.address(), heads: heads.address() };
        device.enqueue(c"gguf_quantize", &args)?;
        (codes.checked()?, sums.checked()?, heads.checked()?)
    } else {
        let mut codes = Guarded::new(count);
        let (mut sums, mut heads) = (Guarded::new(strips), Guarded::new(head_values));
        let blocks: Vec<_> = (codes.inside().chunks_mut(size))
            .zip(sums.inside().chunks_mut(size / STRIP).zip(heads.inside().chunks_mut(2)))
            .map(|(codes, (sums, head))| Block { codes, sums, head })
            .zip(values.chunks(size))
            .collect();
        match backend {
            &Backend::Cpu(level) => (blocks.into_par_iter().with_min_len(TASK_VALUES / size))
                .for_each(|(block, values)| simd::quantize(level, values, block)),
            _ => blocks.into_iter().for_each(|(block, values)| scalar::quantize(values, block)),
        }
        (codes.checked()?, sums.checked()?, heads.checked()?)
    };
    Ok(Quantized { kind, codes, sums, heads: heads.as_chunks().0.to_vec() })
}

impl Quantized {
    /// The blocks as ggml lays them out.
    pub fn packed(&self) -> Vec<u8> {
        let size = self.kind.block_values();
        let mut bytes = Vec::with_capacity(self.kind.bytes_of(self.codes.len()));
        let fields = self.codes.chunks(size).zip(self.sums.chunks(size / STRIP));
        for ((codes, sums), head) in fields.zip(&self.heads) {
            let halves = head.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes());
            match self.kind {
                Q8_K => bytes.extend(head[0].to_le_bytes()),
                Q8_1 => bytes.extend(halves),
                _ => bytes.extend(halves.take(2)),
            }
            bytes.extend(codes.iter().map(|&code| code as u8));
            if self.kind == Q8_K {
                bytes.extend(sums.iter().flat_map(|sum| sum.to_le_bytes()));
            }
        }
        bytes
    }
}

/// The format fixes every rounding, so the bytes have no latitude.
pub fn reference(kind: TensorType, values: &[f32]) -> Vec<Estimate> {
    reference_bytes(kind, values).into_iter().map(Estimate::exactly).collect()
}

/// Works in f64 and rounds where the format does.
pub fn reference_bytes(kind: TensorType, values: &[f32]) -> Vec<u8> {
    let single = |value: f64| f64::from(value as f32);
    let half = |value: f64| f16::from_f32(value as f32).to_le_bytes();
    let mut bytes = Vec::new();
    for block in values.chunks(kind.block_values()) {
        let block = || block.iter().map(|&value| f64::from(value));
        let peak = block().fold(0.0f64, |peak, x| if x.abs() > peak.abs() { x } else { peak });
        let coded = |factor: f64, round: fn(f64) -> f64| -> Vec<i8> {
            block().map(|x| round(single(x * factor)).clamp(-127.0, 127.0) as i8).collect()
        };
        let sum = |codes: &[i8]| codes.iter().map(|&code| i16::from(code)).sum::<i16>();
        if kind == Q8_K {
            let factor = if peak == 0.0 { 0.0 } else { single(-127.0 / peak) };
            let codes = coded(factor, f64::round_ties_even);
            bytes.extend(if peak == 0.0 { 0.0 } else { (1.0 / factor) as f32 }.to_le_bytes());
            bytes.extend_from_slice(bytemuck::cast_slice(&codes));
            bytes.extend(codes.chunks(STRIP).flat_map(|strip| sum(strip).to_le_bytes()));
        } else {
            let scale = single(peak.abs() / 127.0);
            let codes = coded(if scale == 0.0 { 0.0 } else { single(1.0 / scale) }, f64::round);
            bytes.extend(half(scale));
            if kind == Q8_1 {
                bytes.extend(half(f64::from(sum(&codes)) * scale));
            }
            bytes.extend_from_slice(bytemuck::cast_slice(&codes));
        }
    }
    bytes
}

/// What a block's value of greatest size makes of it.
struct Scaling {
    /// Turns values into codes.
    factor: f32,
    scale: f32,
    /// Q8_K rounds ties to even and stores an f32; the others round them outward and store halves.
    is_k: bool,
}

impl Scaling {
    #[inline(always)]
    fn of(peak: f32, block_values: usize) -> Self {
        let is_k = block_values == Q8_K.block_values();
        let (factor, scale) = if is_k {
            (-127.0 / peak, 1.0 / (-127.0 / peak))
        } else {
            (1.0 / (peak.abs() / 127.0), peak.abs() / 127.0)
        };
        let blank = if is_k { peak == 0.0 } else { scale == 0.0 };
        if blank { Self { factor: 0.0, scale: 0.0, is_k } } else { Self { factor, scale, is_k } }
    }

    #[inline(always)]
    fn head(&self, sums: &[i16]) -> [f32; 2] {
        let total = f32::from(sums.iter().sum::<i16>()) * self.scale;
        [self.scale, total].map(|x| if self.is_k { x } else { f16::from_f32(x).to_f32() })
    }
}
