//! Draws a token from each row of logits, by llama.cpp's order of steps: the top `k`, the fewest of
//! those whose probabilities reach `p`, the temperature, and the draw.
//!
//! Of equal logits the lowest index comes first. A NaN comes before all, so that it shows.

mod reference;
mod scalar;
mod simd;

use anyhow::Result;
use bytemuck::NoUninit;
use rayon::prelude::*;
use ulpgate_formats::gguf::operation::Sampler;

pub use self::reference::reference;
use super::guarded::{Guarded, OnDevice};
use super::maths::sum_in_order;
use super::operands::{DeviceRows, Rows, seeded};
use crate::backend::{Backend, vectorized};
use crate::device::Address;

pub const KERNELS: &[&str] = &["gguf_sampler_rows"];

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Args {
    logits: DeviceRows,
    chances: Address,
    ids: Address,
    weights: Address,
    tokens: Address,
    k: u64,
    cooling: Cooling,
}

/// Mirrors the end of `Args` in `sycl.cpp`.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Cooling {
    p: f32,
    temperature: f32,
}

impl Cooling {
    /// At a temperature of zero only the first candidate is left, as it is at a `p` of zero.
    fn of(&Sampler { p, temperature, .. }: &Sampler) -> Self {
        if temperature == 0.0 { Self { p: 0.0, temperature: 1.0 } } else { Self { p, temperature } }
    }
}

/// For each row: the candidates from the best down, their chances in the draw, and the one drawn.
pub struct Drawn {
    pub ids: Vec<i32>,
    pub weights: Vec<f32>,
    pub tokens: Vec<i32>,
}

/// The number from 0 up to 1 that decides a row's draw.
fn chance(options: &Sampler, row: usize) -> f32 {
    (seeded(options.seed, row, 0) >> 40) as f32 / 16_777_216.0
}

/// `first` is the number of the first row.
pub fn run(backend: &Backend, logits: Rows, options: &Sampler, first: usize) -> Result<Drawn> {
    let (count, k, cooling) =
        (logits.count(), options.candidates(logits.length), Cooling::of(options));
    let chances: Vec<f32> = (first..first + count).map(|row| chance(options, row)).collect();
    if let Backend::Sycl(device) = backend {
        let ((_buffer, logits), chances) = (logits.upload(device)?, device.buffer_of(&chances)?);
        let (ids, weights) = (OnDevice::new(device, count * k)?, OnDevice::new(device, count * k)?);
        let tokens = OnDevice::new(device, count)?;
        let args = Args {
            logits,
            chances: chances.address(),
            ids: ids.address(),
            weights: weights.address(),
            tokens: tokens.address(),
            k: k as u64,
            cooling,
        };
        device.enqueue(c"gguf_sampler", &args)?;
        let (ids, weights) = (ids.checked()?, weights.checked()?);
        return Ok(Drawn { ids, weights, tokens: tokens.checked()? });
    }
    let (mut ids, mut weights) = (Guarded::new(count * k), Guarded::new(count * k));
    let outputs = ids.inside().chunks_mut(k).zip(weights.inside().chunks_mut(k));
    let rows: Vec<_> = logits.iter().zip(chances).zip(outputs).collect();
    let tokens = match backend {
        &Backend::Cpu(level) => (rows.into_par_iter())
            .map(|((row, chance), (ids, weights))| {
                vectorized!(level, simd::sample(row, cooling, chance, ids, weights))
            })
            .collect(),
        _ => (rows.into_iter())
            .map(|((row, chance), (ids, weights))| {
                scalar::sample(row, cooling, chance, ids, weights)
            })
            .collect(),
    };
    Ok(Drawn { ids: ids.checked()?, weights: weights.checked()?, tokens })
}

/// In the order of the logits, with both zeros level.
#[inline(always)]
fn rank(logit: f32) -> i32 {
    let size = logit.abs().to_bits() as i32;
    let signed = if logit < 0.0 { -size } else { size };
    if logit.is_nan() { i32::MAX } else { signed }
}

/// The first place at which the sum of `weights` so far is `enough`, or else the last.
#[inline(always)]
fn place_where(weights: &[f32], enough: impl Fn(f32) -> bool) -> usize {
    let mut sum = 0.0;
    let found = weights.iter().position(|weight| {
        sum += weight;
        enough(sum)
    });
    found.unwrap_or(weights.len() - 1)
}

/// How many of the candidates stay. At a `p` of 1 that is also those that the sum rounds away.
#[inline(always)]
fn nucleus(weights: &[f32], p: f32) -> usize {
    let goal = p * sum_in_order(weights);
    1 + place_where(weights, |sum| p < 1.0 && sum >= goal)
}
