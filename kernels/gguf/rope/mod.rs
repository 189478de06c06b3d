//! Rotary position embedding: a row is one head, and its pairs turn by position times frequency.
//!
//! Angles are fractions of a turn in 64-bit integers. Whole turns fall off as they wrap, so the
//! reduction is exact at any position and the same on every device.

mod scalar;
mod simd;

use std::f64::consts::TAU;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use ulpgate_formats::gguf::operation::Rope;

use super::estimate::{Estimate, FUNCTION, UNDERFLOW, gamma};
use super::operands::Rows;
use crate::backend::{Backend, vectorized};
use crate::device::Address;

pub const KERNELS: &[&str] = &["gguf_rope_pairs"];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Settings {
    rates: Address,
    position: u64,
    neox: u64,
}

/// In radians a position.
fn frequency(rope: &Rope, pair: usize, pairs: usize) -> f64 {
    libm::pow(rope.base, -(pair as f64) / pairs as f64)
}

/// `position` is that of the first row.
pub fn run(backend: &Backend, rows: Rows, rope: &Rope, position: u64) -> Result<Vec<f32>> {
    let (pairs, neox) = (rows.length / 2, rope.neox);
    let rate = |pair| libm::ldexp(frequency(rope, pair, pairs) / TAU, 64) as u64;
    let rates: Vec<u64> = (0..pairs).map(rate).collect();
    match backend {
        Backend::Scalar => rows
            .map(|index, row, out| scalar::turn(row, &rates, position + index as u64, neox, out)),
        &Backend::Cpu(level) => rows.par_map(|index, row, out| {
            vectorized!(level, simd::turn(row, &rates, position + index as u64, neox, out));
        }),
        Backend::Sycl(device) => {
            let rates = device.buffer_of(&rates)?;
            let settings = Settings { rates: rates.address(), position, neox: neox.into() };
            rows.map_on(device, c"gguf_rope", settings)
        }
    }
}

pub fn reference(rows: Rows, rope: &Rope, position: u64) -> Vec<Estimate> {
    let pairs = rows.length / 2;
    let turned = rows.iter().zip(position..).flat_map(|(row, position)| {
        (0..rows.length).map(move |at| {
            let (pair, is_second) =
                if rope.neox { (at % pairs, at >= pairs) } else { (at / 2, at % 2 == 1) };
            let distance = if rope.neox { pairs } else { 1 };
            let partner = if is_second { row[at - distance] } else { -row[at + distance] };
            let (own, partner) = (f64::from(row[at]), f64::from(partner));
            let angle = position as f64 * frequency(rope, pair, pairs);
            // A kernel may round the frequency and the angle to f32.
            let error = gamma(FUNCTION + 2.0) + angle * gamma(2.0);
            Estimate {
                value: own * libm::cos(angle) + partner * libm::sin(angle),
                bound: (own.abs() + partner.abs()) * error + 3.0 * UNDERFLOW,
            }
        })
    });
    turned.collect()
}

#[inline(always)]
fn phase(rate: u64, position: u64) -> u32 {
    (rate.wrapping_mul(position) >> 32) as u32
}
