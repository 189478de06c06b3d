//! Measures how far rounding alone moves a model's logits.
//!
//! The twins have shown how large each node's error is. A run in which each result is moved at
//! random by that much shows what such errors come to, on this model, backend and input.

use std::collections::HashMap;

use anyhow::Result;
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use ulpgate_formats::gguf::TensorType;

use super::fragment::Data;
use super::logits::Logits;
use super::probe::{Live, Next, Probe};
use super::session::Watcher;
use crate::findings::{Drift, Place};

/// Two sound runs may be this many times the noise apart, or twice the noise and [`SLACK`] more,
/// whichever is less. `research/bounds.md` has the measurements.
const MARGIN: f64 = 20.0;
const SLACK: f64 = 0.02;
/// Zeros are 1 away from any logits, so no limit may come near that.
const WIDEST: f64 = 0.7;
/// A smaller move would be lost in rounding.
const LEAST_ERROR: f64 = 2e-7;

/// For each value, the mean of its square and of the mean square of its row. Short rows say too
/// little, and count as one.
pub fn squared_sizes(values: &[f64], row: usize) -> Vec<f64> {
    let square = |value: &f64| if value.abs() < 1e30 { value * value } else { 0.0 };
    let of_row = |row: &[f64]| {
        let mean = row.iter().map(square).sum::<f64>() / row.len() as f64;
        row.iter().map(|value| (square(value) + mean) / 2.0).collect::<Vec<_>>()
    };
    values.chunks(if row < 8 { values.len().max(1) } else { row }).flat_map(of_row).collect()
}

pub struct Jitter(Xoshiro256PlusPlus);

impl Jitter {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// Moves each f32 up or down by `share` of its size. Zeros and masks stay.
    pub fn apply(&mut self, data: &Data, row: usize, share: f64) -> Result<Vec<u8>> {
        let mut values: Vec<f32> = bytemuck::pod_collect_to_vec(&data.whole()?);
        let squares = squared_sizes(&Vec::from_iter(values.iter().copied().map(f64::from)), row);
        for (value, square) in values.iter_mut().zip(squares).filter(|(value, _)| value.is_normal())
        {
            let sign = if self.0.next_u32() & 1 == 0 { 1.0 } else { -1.0 };
            *value += (sign * share * square.sqrt()) as f32;
        }
        Ok(bytemuck::pod_collect_to_vec(&values))
    }
}

/// Moves each node of a run by the error that it had.
pub struct Noisy<'a> {
    errors: &'a HashMap<Place, f64>,
    jitter: Jitter,
    /// The node that is being computed, with its error.
    running: Option<(Live, f64)>,
}

impl<'a> Noisy<'a> {
    pub fn new(errors: &'a HashMap<Place, f64>, seed: u64) -> Self {
        Self { errors, jitter: Jitter::new(seed), running: None }
    }

    fn shake(&mut self, probe: &mut Probe, live: &Live, error: f64) -> Result<()> {
        let home = live.home();
        if home.tensor.kind() != Some(TensorType::F32) || !home.tensor.weights_in.is_empty() {
            return Ok(());
        }
        let moved = self.jitter.apply(&probe.read(home.address)?, home.tensor.shape[0], error)?;
        probe.write(home.address, &moved)
    }
}

impl Watcher for Noisy<'_> {
    fn next(&mut self, probe: &mut Probe, next: Next) -> Result<()> {
        let error = self.errors.get(&next.place).copied().unwrap_or(0.0);
        match (&*next.op.family, next.sources.first()) {
            // What goes into a cache is moved before it is rounded.
            ("SET_ROWS" | "CPY", Some(Some(source))) if error > 0.0 => {
                self.shake(probe, source, error)?
            }
            ("MUL_MAT" | "MUL_MAT_ID", _) => {
                self.running = Some((next.result, error.max(LEAST_ERROR)))
            }
            _ if error > LEAST_ERROR && next.result.owner.is_none() => {
                self.running = Some((next.result, error))
            }
            _ => {}
        }
        Ok(())
    }

    fn computed(&mut self, probe: &mut Probe) -> Result<()> {
        self.running.take().map_or(Ok(()), |(result, error)| self.shake(probe, &result, error))
    }
}

/// Holds the distance between each row of two runs to the `noise` of that row.
pub fn drift([own, other]: [&Logits; 2], noise: &[f64]) -> Drift {
    let (distances, width) = (own.distances(other), own.width());
    let mut sorted = noise.to_vec();
    sorted.sort_by(f64::total_cmp);
    let usual = sorted.get(sorted.len() / 2).copied().unwrap_or(0.0);
    let mut drift = Drift { rows: distances.len() as u64, width: width as u64, ..Drift::default() };
    let pairs = own.rows.iter().flatten().zip(other.rows.iter().flatten()).filter(|(a, b)| a != b);
    drift.max_abs = pairs.fold(0.0, |most, (a, b)| f64::from(a - b).abs().min(f64::MAX).max(most));
    for (row, &distance) in distances.iter().enumerate().filter(|(_, distance)| **distance > 0.0) {
        // One noisy run may have been kind to a token.
        let noise = noise[row].max(usual).max(LEAST_ERROR);
        let allowed = (MARGIN * noise).min(2.0 * noise + SLACK).min(WIDEST);
        drift.differing += 1;
        drift.furthest = drift.furthest.max(distance);
        drift.failing.extend((distance > allowed).then_some(row as u64));
        if (distance / allowed).min(f64::MAX) > drift.share {
            drift.share = (distance / allowed).min(f64::MAX);
            (drift.row, drift.distance, drift.noise) = (row as u64, distance, noise);
        }
    }
    drift
}
