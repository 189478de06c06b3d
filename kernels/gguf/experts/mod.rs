//! Grouped experts: each row is `Down . Q(silu(Gate . Q(x)) * (Up . Q(x)))`.
//!
//! The twins are those of `quantize`, `matvec` and `silu`. One projection runs at a time, so only
//! one tensor is ever in memory.

mod routing;

use anyhow::Result;
use rayon::prelude::*;
use ulpgate_formats::gguf::operation::{Experts, Layer};
use ulpgate_formats::gguf::{Model, TensorInfo};

use super::estimate::Estimate;
use super::matvec::{self, Activations, Group, Product};
use super::operands::{Rows, activations};
use super::silu;
use crate::backend::Backend;

/// How many experts are streamed in at a time.
const SLOTS: usize = 8;

pub struct Mixture<'a> {
    model: &'a Model,
    layer: Layer<'a>,
    options: &'a Experts,
    rows_by_expert: Vec<Vec<u32>>,
    tokens: Vec<f32>,
}

/// A projection's input, of which each `shared_by` output rows use the same row.
#[derive(Clone, Copy)]
struct Input<'a> {
    rows: Rows<'a>,
    shared_by: u32,
}

impl<'a> Mixture<'a> {
    pub fn new(model: &'a Model, gate: &'a TensorInfo, options: &'a Experts) -> Result<Self> {
        let layer = Layer::of(model, gate)?;
        let rows_by_expert = routing::rows_by_expert(options, &layer);
        let tokens = activations(options.seed, options.tokens.into(), layer.width as usize);
        Ok(Self { model, layer, options, rows_by_expert, tokens })
    }

    /// The hidden activations, and the expert rows.
    pub fn run(&self, backend: &Backend) -> Result<[Vec<f32>; 2]> {
        let hidden = self.hidden(backend)?;
        let rows = self.project(backend, self.layer.down, self.after_gate(&hidden))?;
        Ok([hidden, rows])
    }

    /// Quantising is not continuous, so Down's reference takes the hidden values that `scalar`
    /// computes. Those have a reference of their own.
    pub fn reference(&self) -> Result<[Vec<Estimate>; 2]> {
        let gate = self.project_exactly(self.layer.gate, self.tokens())?;
        let up = self.project_exactly(self.layer.up, self.tokens())?;
        let hidden = gate.into_iter().zip(up).map(|(gate, up)| silu::gated_reference(gate, up));
        let rounded = self.hidden(&Backend::Scalar)?;
        Ok([hidden.collect(), self.project_exactly(self.layer.down, self.after_gate(&rounded))?])
    }

    fn tokens(&self) -> Input<'_> {
        let rows = Rows { values: &self.tokens, length: self.layer.width as usize };
        Input { rows, shared_by: self.options.k.into() }
    }

    fn after_gate<'b>(&self, values: &'b [f32]) -> Input<'b> {
        Input { rows: Rows { values, length: self.layer.hidden as usize }, shared_by: 1 }
    }

    fn hidden(&self, backend: &Backend) -> Result<Vec<f32>> {
        let gate = self.project(backend, self.layer.gate, self.tokens())?;
        let up = self.project(backend, self.layer.up, self.tokens())?;
        silu::run(backend, self.after_gate(&gate).rows, Some(&up))
    }

    fn busy_experts(&self) -> Vec<usize> {
        let experts = 0..self.rows_by_expert.len();
        experts.filter(|&expert| !self.rows_by_expert[expert].is_empty()).collect()
    }

    /// The slices of `experts`, each by a positioned read on whichever thread is free.
    fn stream(&self, tensor: &TensorInfo, experts: &[usize]) -> Result<Vec<u8>> {
        let size = tensor.known_type()?.bytes_of((self.layer.width * self.layer.hidden) as usize);
        let mut slices = vec![0; size * experts.len()];
        slices.par_chunks_mut(size).zip(experts).try_for_each(|(slice, &expert)| {
            self.model.read_at(tensor, expert as u64 * size as u64, slice)
        })?;
        Ok(slices)
    }

    fn project(&self, backend: &Backend, tensor: &TensorInfo, input: Input) -> Result<Vec<f32>> {
        let (kind, rows) = (tensor.known_type()?, tensor.dimensions[1] as usize);
        let activations = &Activations::new(backend, kind, input.rows)?;
        let mut out = vec![f32::NAN; self.options.entries() as usize * rows];
        let mut multiply = |weights: &[u8], experts: &[usize]| -> Result<()> {
            let (mut groups, mut entries) = (Vec::new(), Vec::new());
            for (matrix, &expert) in (0..).zip(experts) {
                let own = &self.rows_by_expert[expert];
                groups.push(Group { matrix, first: entries.len() as u32, count: own.len() as u32 });
                entries.extend(own.iter().map(|row| row / input.shared_by));
            }
            let (groups, entries, kernel) = (&groups[..], &entries[..], self.options.kernel);
            let product = Product { kind, weights, rows, groups, entries, activations, kernel };
            let results = product.run(backend)?;
            for (group, &expert) in groups.iter().zip(experts) {
                self.scatter(expert, &results[group.first as usize * rows..], rows, &mut out);
            }
            Ok(())
        };
        if self.options.streamed {
            for experts in self.busy_experts().chunks(SLOTS) {
                multiply(&self.stream(tensor, experts)?, experts)?;
            }
        } else {
            multiply(&self.model.read(tensor)?, &Vec::from_iter(0..self.rows_by_expert.len()))?;
        }
        Ok(out)
    }

    /// One output row at a time, with no groups to get wrong.
    fn project_exactly(&self, tensor: &TensorInfo, input: Input) -> Result<Vec<Estimate>> {
        let kind = tensor.known_type()?;
        let columns = matvec::reference_columns(kind, input.rows);
        let mut out = vec![Vec::new(); self.options.entries() as usize];
        for expert in self.busy_experts() {
            let matrix = self.stream(tensor, &[expert])?;
            for &row in &self.rows_by_expert[expert] {
                let column = std::slice::from_ref(&columns[(row / input.shared_by) as usize]);
                out[row as usize] = matvec::reference(kind, &matrix, column);
            }
        }
        Ok(out.concat())
    }

    /// Moves an expert's results, which lie by matrix row and then by entry, to its output rows.
    fn scatter(&self, expert: usize, results: &[f32], length: usize, out: &mut [f32]) {
        let own = &self.rows_by_expert[expert];
        for (entry, &row) in own.iter().enumerate() {
            let out = &mut out[row as usize * length..][..length];
            out.iter_mut()
                .zip(results[entry..].iter().step_by(own.len()))
                .for_each(|(o, r)| *o = *r);
        }
    }
}
