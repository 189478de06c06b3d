//! Scaled dot-product attention within a run of tokens: `softmax(Q Kᵀ / √size) V` for each head,
//! over the tokens that a mask leaves visible. Nothing of a hidden token counts, not even a NaN.

mod reference;
mod scalar;
mod simd;

use anyhow::Result;
use bytemuck::NoUninit;
use rayon::prelude::*;
use ulpgate_formats::gguf::TensorType;
use ulpgate_formats::gguf::operation::Attention;

pub use self::reference::reference;
use super::guarded::{Guarded, OnDevice};
use super::kv_cache;
use super::operands::{DeviceRows, Rows};
use crate::backend::{Backend, vectorized};
use crate::device::Address;

pub const KERNELS: &[&str] = &["gguf_attention_heads"];

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Args {
    tokens: DeviceRows,
    cached: DeviceRows,
    mask: Address,
    out: Address,
    heads: u32,
    kv_heads: u32,
    size: u32,
    scale: f32,
}

/// One run. A query is a token's head, numbered as the output's rows are.
struct Run<'a> {
    tokens: Rows<'a>,
    /// Each token's keys and then its values, as they come back from the cache.
    cached: Vec<f32>,
    /// For each token, 1 for each that it sees.
    mask: Vec<u8>,
    heads: usize,
    kv_heads: usize,
    /// Of a head.
    size: usize,
}

impl<'a> Run<'a> {
    fn new(
        tokens: Rows<'a>,
        options: &Attention,
        through_cache: impl FnOnce(Rows) -> Result<Vec<f32>>,
    ) -> Result<Self> {
        let (heads, kv_heads) = (usize::from(options.heads), usize::from(options.kv_heads));
        let (size, count) = (options.head_size(tokens.length), tokens.count());
        let length = 2 * kv_heads * size;
        let fresh = tokens.iter().flat_map(|row| &row[heads * size..][..length]);
        let mut cached: Vec<f32> = fresh.copied().collect();
        if options.cache != TensorType::F32 {
            cached = through_cache(Rows { values: &cached, length })?;
        }
        let sees = |token: usize, other: usize| {
            let distance = token.abs_diff(other);
            (other <= token || !options.causal)
                && options.window.is_none_or(|window| distance < window.into())
                && distance.is_multiple_of(options.sequences.into())
        };
        let mask = (0..count * count).map(|at| u8::from(sees(at / count, at % count))).collect();
        Ok(Self { tokens, cached, mask, heads, kv_heads, size })
    }

    #[inline(always)]
    fn query(&self, query: usize) -> &[f32] {
        let start = query / self.heads * self.tokens.length + query % self.heads * self.size;
        &self.tokens.values[start..][..self.size]
    }

    #[inline(always)]
    fn kv_head(&self, query: usize) -> usize {
        query % self.heads / (self.heads / self.kv_heads)
    }

    #[inline(always)]
    fn key(&self, token: usize, kv_head: usize) -> &[f32] {
        &self.cached[(2 * token * self.kv_heads + kv_head) * self.size..][..self.size]
    }

    #[inline(always)]
    fn value(&self, token: usize, kv_head: usize) -> &[f32] {
        self.key(token, self.kv_heads + kv_head)
    }

    #[inline(always)]
    fn mask_of(&self, query: usize) -> &[u8] {
        &self.mask[query / self.heads * self.tokens.count()..][..self.tokens.count()]
    }

    #[inline(always)]
    fn scale(&self) -> f32 {
        1.0 / (self.size as f32).sqrt()
    }
}

pub fn run(backend: &Backend, tokens: Rows, options: &Attention) -> Result<Vec<f32>> {
    let run =
        Run::new(tokens, options, |rows| Ok(kv_cache::run(backend, options.cache, rows, 0)?.1))?;
    let count = tokens.count() * run.heads * run.size;
    match backend {
        Backend::Scalar => Guarded::filled(count, |out| {
            let queries = out.chunks_mut(run.size).enumerate();
            queries.for_each(|(query, out)| scalar::attend(&run, query, out));
        }),
        &Backend::Cpu(level) => Guarded::filled(count, |out| {
            let keys = simd::Keys::of(&run);
            let queries = out.par_chunks_mut(run.size).enumerate();
            queries.for_each_init(Vec::new, |weights, (query, out)| {
                vectorized!(level, simd::attend(&run, &keys, query, weights, out));
            });
        }),
        Backend::Sycl(device) => {
            let cached = Rows { values: &run.cached, length: 2 * run.kv_heads * run.size };
            let ((_tokens, tokens), (_cached, cached)) =
                (tokens.upload(device)?, cached.upload(device)?);
            let (buffer, scale) = (device.buffer_of(&run.mask)?, run.scale());
            let [heads, kv_heads, size] = [run.heads, run.kv_heads, run.size].map(|n| n as u32);
            OnDevice::filled(device, count, |out| {
                let mask = buffer.address();
                let args = Args { tokens, cached, mask, out, heads, kv_heads, size, scale };
                device.enqueue(c"gguf_attention", &args)
            })
        }
    }
}
