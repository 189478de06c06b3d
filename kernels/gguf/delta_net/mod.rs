//! The gated delta rule (Yang, Kautz and Hatamizadeh). A head's state `S` maps keys to values. At
//! each token it fades, and what it recalls for the key moves toward the value:
//!
//! `S ← αS`, then `S ← S + k β(v − Sᵀk)ᵀ`, and the output is `Sᵀq / √size`.
//!
//! Queries and keys get unit length first. From the gates' logits `a` and `b`, `α` is
//! `exp(−softplus(a))`, which is `sigmoid(−a)`, and `β` is `sigmoid(b)`.

mod reference;
mod scalar;
mod simd;

use anyhow::Result;
use bytemuck::NoUninit;
use rayon::prelude::*;
use ulpgate_formats::gguf::operation::DeltaNet;

pub use self::reference::reference;
use super::guarded::{Guarded, OnDevice};
use super::maths::{dot_in_order, exponential};
use super::operands::{DeviceRows, Rows};
use crate::backend::{Backend, vectorized};
use crate::device::Address;

pub const KERNELS: &[&str] = &["gguf_delta_net_columns"];

/// Added to a squared length.
const EPSILON: f32 = 1e-6;

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Args {
    tokens: DeviceRows,
    out: Address,
    states: Address,
    heads: u32,
    size: u32,
    scale: f32,
    epsilon: f32,
}

/// A head's part of a token's row: the query, the key, the value, and the logits `a` and `b`.
fn inputs(row: &[f32], head: usize, size: usize) -> ([&[f32]; 3], [f32; 2]) {
    let own = &row[head * (3 * size + 2)..];
    ([0, 1, 2].map(|n| &own[n * size..][..size]), [own[3 * size], own[3 * size + 1]])
}

/// What one token does to one head.
struct Step<'a> {
    query: Vec<f32>,
    key: Vec<f32>,
    value: &'a [f32],
    alpha: f32,
    beta: f32,
    scale: f32,
}

impl<'a> Step<'a> {
    fn new(row: &'a [f32], head: usize, size: usize) -> Self {
        let ([query, key, value], [a, b]) = inputs(row, head, size);
        let [query, key] = [query, key].map(|vector| {
            let factor = 1.0 / (dot_in_order(vector, vector) + EPSILON).sqrt();
            vector.iter().map(|x| x * factor).collect()
        });
        let [alpha, beta] = [a, -b].map(|x| 1.0 / (1.0 + exponential(x)));
        Self { query, key, value, alpha, beta, scale: scale(size) }
    }
}

fn scale(size: usize) -> f32 {
    1.0 / (size as f32).sqrt()
}

/// Each token's outputs, and each head's last state with a row for each place in a key.
pub fn run(backend: &Backend, tokens: Rows, options: &DeltaNet) -> Result<[Vec<f32>; 2]> {
    let (heads, size) = (usize::from(options.heads), options.head_size(tokens.length));
    let counts = [tokens.count() * heads * size, heads * size * size];
    if let Backend::Sycl(device) = backend {
        let (_buffer, tokens) = tokens.upload(device)?;
        let (out, states) = (OnDevice::new(device, counts[0])?, OnDevice::new(device, counts[1])?);
        let args = Args {
            tokens,
            out: out.address(),
            states: states.address(),
            heads: heads as u32,
            size: size as u32,
            scale: scale(size),
            epsilon: EPSILON,
        };
        device.enqueue(c"gguf_delta_net", &args)?;
        return Ok([out.checked()?, states.checked()?]);
    }
    let [mut out, mut states] = counts.map(Guarded::new);
    let mut by_head: Vec<_> =
        states.inside().chunks_mut(size * size).map(|state| (state, Vec::new())).collect();
    out.inside().chunks_mut(size).enumerate().for_each(|(n, out)| by_head[n % heads].1.push(out));
    let steps = |head| tokens.iter().map(move |row| Step::new(row, head, size));
    match backend {
        &Backend::Cpu(level) => {
            by_head.into_par_iter().enumerate().for_each(|(head, (state, outs))| {
                state.fill(0.0);
                for (step, out) in steps(head).zip(outs) {
                    vectorized!(level, simd::advance(&step, state, out));
                }
            })
        }
        _ => by_head.into_iter().enumerate().for_each(|(head, (state, outs))| {
            state.fill(0.0);
            steps(head).zip(outs).for_each(|(step, out)| scalar::advance(&step, state, out));
        }),
    }
    Ok([out.checked()?, states.checked()?])
}
