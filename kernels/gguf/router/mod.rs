//! Picks each token's experts: a softmax over all, the top `k` with ties to the lowest index, and
//! their probabilities scaled to add up to 1. A NaN ranks below every number.

mod scalar;
mod simd;

use anyhow::Result;
use bytemuck::NoUninit;
use rayon::prelude::*;

use super::estimate::Estimate;
use super::guarded::{Guarded, OnDevice};
use super::operands::{DeviceRows, Rows};
use super::softmax;
use crate::backend::{Backend, vectorized};
use crate::device::Address;

pub const KERNELS: &[&str] = &["gguf_router_top"];

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Args {
    probabilities: DeviceRows,
    ids: Address,
    weights: Address,
    k: u64,
}

/// The experts and their weights, `k` to a row of logits.
pub fn run(backend: &Backend, logits: Rows, k: usize) -> Result<(Vec<i32>, Vec<f32>)> {
    let rows = Rows { values: &softmax::run(backend, logits)?, ..logits };
    let count = rows.count() * k;
    if let Backend::Sycl(device) = backend {
        let (_buffer, probabilities) = rows.upload(device)?;
        let (ids, weights) = (OnDevice::new(device, count)?, OnDevice::new(device, count)?);
        let args =
            Args { probabilities, ids: ids.address(), weights: weights.address(), k: k as u64 };
        device.enqueue(c"gguf_router", &args)?;
        return Ok((ids.checked()?, weights.checked()?));
    }
    let (mut ids, mut weights) = (Guarded::new(count), Guarded::new(count));
    let outputs = ids.inside().chunks_mut(k).zip(weights.inside().chunks_mut(k));
    let tokens: Vec<_> = rows.iter().zip(outputs).collect();
    match backend {
        &Backend::Cpu(level) => tokens.into_par_iter().for_each(|(row, (ids, weights))| {
            vectorized!(level, simd::pick(row, ids, weights));
        }),
        _ => tokens.into_iter().for_each(|(row, (ids, weights))| scalar::pick(row, ids, weights)),
    }
    Ok((ids.checked()?, weights.checked()?))
}

pub fn reference(logits: Rows, k: usize) -> (Vec<Estimate>, Vec<Estimate>) {
    let (mut ids, mut weights) = (Vec::new(), Vec::new());
    for (row, odds) in logits.iter().zip(softmax::reference(logits).chunks(logits.length)) {
        let mut ranked: Vec<usize> = (0..row.len()).collect();
        ranked.sort_by(|&a, &b| odds[b].value.total_cmp(&odds[a].value));
        let total: f64 = ranked[..k].iter().map(|&id| odds[id].value).sum();
        let doubt: f64 = ranked[..k].iter().map(|&id| odds[id].bound).sum();
        for &id in &ranked[..k] {
            // Any expert that rounding could put level with this one is as good an answer.
            let is_rival = |other: &usize| {
                let gap = (odds[*other].value - odds[id].value).abs();
                row[*other] != row[id] && gap <= odds[*other].bound + odds[id].bound
            };
            let has_rival = ranked.iter().any(is_rival);
            ids.push(Estimate::exactly(id as f64).widened(if has_rival {
                row.len() as f64
            } else {
                0.0
            }));
            let weight = odds[id].value / total;
            let carried = (odds[id].bound + weight * doubt) / (total - doubt).max(0.0);
            weights.push(Estimate::rounded(weight, k as f64 + 1.0).widened(carried));
        }
    }
    (ids, weights)
}

/// Probabilities are never negative, so they are in the same order as their bits.
#[inline(always)]
fn rank(probability: f32) -> i32 {
    if probability.is_nan() { -1 } else { probability.to_bits() as i32 }
}
