//! The operations that take each row of a tensor as one token.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::{Part, check_activations};
use crate::gguf::TensorType::{self, BF16, F16, F32, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0};
use crate::tensor::Element;

options!(Attention {
    heads: u16 = 4,
    /// Each serves `heads / kv_heads` neighbouring heads.
    kv_heads: u16 = 2,
    /// Rows attend to each other in runs of this many.
    context: u16 = 128,
    causal: bool = true,
    /// A token sees only those fewer than this many rows away.
    window: Option<u16> = None,
    /// So many sequences take turns in a run, and none sees another.
    sequences: u16 = 1,
    /// What keys and values are stored as.
    cache: TensorType = F32,
});
options!(KvCache { to: TensorType = F16 });
options!(DeltaNet {
    heads: u16 = 2,
    /// The state starts from zero after this many rows.
    context: u16 = 128,
});
options!(Sampler { k: u16 = 40, p: f32 = 0.95, temperature: f32 = 0.8, seed: u32 = 0 });

fn floats(name: &'static str, shape: Vec<u64>) -> Part {
    Part { name, element: Element::F32, shape }
}

fn check_runs(heads: u16, context: u16) -> Result<()> {
    ensure!((1..=256).contains(&heads), "`heads` must be from 1 to 256");
    ensure!((1..=4096).contains(&context), "`context` must be from 1 to 4096");
    Ok(())
}

impl Attention {
    /// A row is its query heads, key heads and value heads, as a fused projection leaves them.
    pub fn head_size(&self, row_length: usize) -> usize {
        row_length / (usize::from(self.heads) + 2 * usize::from(self.kv_heads))
    }

    pub(super) fn check(&self) -> Result<()> {
        check_runs(self.heads, self.context)?;
        ensure!(self.heads.is_multiple_of(self.kv_heads), "`kv_heads` must divide `heads`");
        ensure!(self.window != Some(0), "`window` must be at least 1");
        ensure!(self.sequences > 0, "`sequences` must be at least 1");
        KvCache::check_type("cache", self.cache)
    }

    pub(super) fn parts(&self, rows: u64, length: u64) -> Result<Vec<Part>> {
        let (size, cache) = (self.head_size(length as usize), self.cache);
        ensure!(size > 0, "rows of {length} values are too short for these heads");
        let whole = size.is_multiple_of(cache.block_values());
        ensure!(whole, "heads of {size} values are not whole {cache} blocks");
        check_activations(rows.min(self.context.into()), length)?;
        Ok(vec![floats("", vec![rows, self.heads.into(), size as u64])])
    }
}

impl KvCache {
    pub const TYPES: [TensorType; 8] = [F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1];
    /// So many rows are scattered together.
    pub const BATCH: usize = 64;
    /// The cells that get no row show a write that strays.
    pub const CELLS_A_ROW: usize = 2;

    pub(super) fn check_type(option: &str, kind: TensorType) -> Result<()> {
        let names = Self::TYPES.map(|kind| kind.to_string()).join(", ");
        ensure!(Self::TYPES.contains(&kind), "`{option}` must be one of {names}");
        Ok(())
    }

    pub(super) fn parts(&self, rows: u64, length: u64) -> Result<Vec<Part>> {
        let whole = length.is_multiple_of(self.to.block_values() as u64);
        ensure!(whole, "rows of {length} values are not whole {} blocks", self.to);
        check_activations(rows.min(Self::BATCH as u64), length)?;
        let shape = vec![rows * Self::CELLS_A_ROW as u64, self.to.bytes_of(length as usize) as u64];
        let cells = Part { name: "cells", element: Element::U8, shape };
        Ok(vec![cells, floats("rows", vec![rows, length])])
    }
}

impl DeltaNet {
    /// For each head in turn, a row has a query, a key, a value and the logits of two gates.
    pub fn head_size(&self, row_length: usize) -> usize {
        (row_length / usize::from(self.heads)).saturating_sub(2) / 3
    }

    pub(super) fn check(&self) -> Result<()> {
        check_runs(self.heads, self.context)
    }

    pub(super) fn parts(&self, rows: u64, length: u64) -> Result<Vec<Part>> {
        let (heads, size) = (u64::from(self.heads), self.head_size(length as usize) as u64);
        ensure!(size > 0, "rows of {length} values are too short for these heads");
        check_activations(rows.min(self.context.into()), length)?;
        check_activations(heads * size, size)?;
        let states = vec![rows.div_ceil(self.context.into()), heads, size, size];
        Ok(vec![floats("rows", vec![rows, heads, size]), floats("state", states)])
    }
}

impl Sampler {
    pub fn candidates(&self, row_length: usize) -> usize {
        row_length.min(self.k.into())
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!((1..=1024).contains(&self.k), "`k` must be from 1 to 1024");
        ensure!((0.0..=1.0).contains(&self.p), "`p` must be from 0 to 1");
        ensure!((0.0..=1e6).contains(&self.temperature), "`temperature` must be from 0 to 1e6");
        Ok(())
    }

    pub(super) fn parts(&self, rows: u64, length: u64) -> Vec<Part> {
        let whole = |name, shape| Part { name, element: Element::I32, shape };
        let shape = vec![rows, self.candidates(length as usize) as u64];
        vec![whole("ids", shape.clone()), floats("weights", shape), whole("token", vec![rows])]
    }
}
