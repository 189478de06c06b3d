//! Feeds a tensor to an operation a piece at a time, so that memory does not grow with it.

use anyhow::Result;
use ulpgate_formats::gguf::operation::{KvCache, Matvec, Operation};
use ulpgate_formats::gguf::{Model, TensorInfo, TensorType};

use super::arrays::{Array, put_estimates};
use super::dequant::scalar::decoded;
use super::experts::Mixture;
use super::matvec::Activations;
use super::operands::{Rows, activations};
use super::{
    attention, combine, delta_net, dequant, kv_cache, matvec, quantize, rms_norm, rope, router,
    sampler, silu, softmax,
};
use crate::backend::Backend;

const PIECE_VALUES: usize = 1 << 20;

pub struct Subject<'a> {
    model: &'a Model,
    tensor: &'a TensorInfo,
    pub kind: TensorType,
    /// Of a row.
    pub length: usize,
}

impl<'a> Subject<'a> {
    pub fn new(model: &'a Model, tensor: &'a TensorInfo) -> Result<Self> {
        let (kind, length) = (tensor.known_type()?, tensor.row_length().try_into()?);
        Ok(Self { model, tensor, kind, length })
    }

    /// `out` has an array for each of the operation's parts.
    pub fn run(&self, operation: &Operation, on: &Backend, out: &mut [Array]) -> Result<()> {
        let kind = self.kind;
        match operation {
            Operation::Dequant {} => {
                self.in_pieces(PIECE_VALUES, |_, bytes| out[0].put(&dequant::run(on, kind, bytes)?))
            }
            Operation::Matvec(options) => {
                let columns = Rows { values: &self.columns(options)?, length: self.length };
                let activations = Activations::new(on, kind, columns)?;
                self.in_pieces(self.matrix_piece(options), |_, matrix| {
                    out[0].put(&matvec::run(on, kind, matrix, &activations)?)
                })
            }
            Operation::Experts(options) => {
                let parts = Mixture::new(self.model, self.tensor, options)?.run(on)?;
                out.iter_mut().zip(parts).try_for_each(|(array, values)| array.put(&values))
            }
            Operation::Quantize { to } => self
                .in_rows(1, |_, rows| out[0].put(&quantize::run(on, *to, rows.values)?.packed())),
            Operation::Router(choice) => self.in_rows(1, |_, rows| {
                let (ids, weights) = router::run(on, rows, choice.k.into())?;
                out[0].put(&ids)?;
                out[1].put(&weights)
            }),
            Operation::Combine(choice) => self.in_rows(choice.k.into(), |first, rows| {
                let weights = combine::seeded_weights(first, rows.count(), choice.k.into());
                out[0].put(&combine::run(on, rows, &weights, choice.k.into())?)
            }),
            Operation::RmsNorm(norm) => {
                self.in_rows(1, |_, rows| out[0].put(&rms_norm::run(on, rows, norm.eps)?))
            }
            Operation::Silu {} => {
                self.in_rows(1, |_, rows| out[0].put(&silu::run(on, rows, None)?))
            }
            Operation::Softmax {} => {
                self.in_rows(1, |_, rows| out[0].put(&softmax::run(on, rows)?))
            }
            Operation::Rope(options) => self.in_rows(1, |first, rows| {
                out[0].put(&rope::run(
                    on,
                    rows,
                    options,
                    u64::from(options.position) + first as u64,
                )?)
            }),
            Operation::Attention(options) => {
                self.in_runs(options.context, |run| out[0].put(&attention::run(on, run, options)?))
            }
            Operation::KvCache(cache) => self.in_rows(KvCache::BATCH, |first, rows| {
                let (cells, read) = kv_cache::run(on, cache.to, rows, first)?;
                out[0].put(&cells)?;
                out[1].put(&read)
            }),
            Operation::DeltaNet(options) => self.in_runs(options.context, |run| {
                let parts = delta_net::run(on, run, options)?;
                out.iter_mut().zip(parts).try_for_each(|(array, values)| array.put(&values))
            }),
            Operation::Sampler(options) => self.in_rows(1, |first, rows| {
                let drawn = sampler::run(on, rows, options, first)?;
                out[0].put(&drawn.ids)?;
                out[1].put(&drawn.weights)?;
                out[2].put(&drawn.tokens)
            }),
        }
    }

    /// `out` has two arrays for each of the operation's parts: values, then bounds.
    pub fn reference(&self, operation: &Operation, out: &mut [Array]) -> Result<()> {
        let kind = self.kind;
        let mut put =
            |part: usize, estimates: Vec<_>| put_estimates(&mut out[2 * part..], &estimates);
        match operation {
            Operation::Dequant {} => {
                self.in_pieces(PIECE_VALUES, |_, bytes| put(0, dequant::reference(kind, bytes)))
            }
            Operation::Matvec(options) => {
                let columns = Rows { values: &self.columns(options)?, length: self.length };
                let columns = matvec::reference_columns(kind, columns);
                self.in_pieces(self.matrix_piece(options), |_, matrix| {
                    put(0, matvec::reference(kind, matrix, &columns))
                })
            }
            Operation::Experts(options) => {
                let [hidden, rows] = Mixture::new(self.model, self.tensor, options)?.reference()?;
                put(0, hidden)?;
                put(1, rows)
            }
            Operation::Quantize { to } => {
                self.in_rows(1, |_, rows| put(0, quantize::reference(*to, rows.values)))
            }
            Operation::Router(choice) => self.in_rows(1, |_, rows| {
                let (ids, weights) = router::reference(rows, choice.k.into());
                put(0, ids)?;
                put(1, weights)
            }),
            Operation::Combine(choice) => self.in_rows(choice.k.into(), |first, rows| {
                let weights = combine::seeded_weights(first, rows.count(), choice.k.into());
                put(0, combine::reference(rows, &weights, choice.k.into()))
            }),
            Operation::RmsNorm(norm) => {
                self.in_rows(1, |_, rows| put(0, rms_norm::reference(rows, norm.eps)))
            }
            Operation::Silu {} => self.in_rows(1, |_, rows| {
                put(0, rows.values.iter().map(|&x| silu::reference(x.into())).collect())
            }),
            Operation::Softmax {} => self.in_rows(1, |_, rows| put(0, softmax::reference(rows))),
            Operation::Rope(options) => self.in_rows(1, |first, rows| {
                put(0, rope::reference(rows, options, u64::from(options.position) + first as u64))
            }),
            Operation::Attention(options) => {
                self.in_runs(options.context, |run| put(0, attention::reference(run, options)?))
            }
            Operation::KvCache(cache) => self.in_rows(KvCache::BATCH, |first, rows| {
                (0..)
                    .zip(kv_cache::reference(cache.to, rows, first))
                    .try_for_each(|(n, all)| put(n, all))
            }),
            Operation::DeltaNet(options) => self.in_runs(options.context, |run| {
                (0..).zip(delta_net::reference(run, options)).try_for_each(|(n, all)| put(n, all))
            }),
            Operation::Sampler(options) => self.in_rows(1, |first, rows| {
                (0..)
                    .zip(sampler::reference(rows, options, first))
                    .try_for_each(|(n, all)| put(n, all))
            }),
        }
    }

    pub fn columns(&self, options: &Matvec) -> Result<Vec<f32>> {
        let count = usize::from(options.columns);
        let Some(name) = &options.input else {
            return Ok(activations(options.seed, count, self.length));
        };
        let input = self.model.tensor(name)?;
        let mut bytes = vec![0; input.known_type()?.bytes_of(count * self.length)];
        self.model.read_at(input, 0, &mut bytes)?;
        Ok(decoded(input.known_type()?, &bytes))
    }

    /// Whole rows, few enough that neither they nor their results are large.
    fn matrix_piece(&self, options: &Matvec) -> usize {
        (4 * PIECE_VALUES).div_ceil(self.length.max(options.columns.into())) * self.length
    }

    /// Calls `take(first value, bytes)` for each `values` values, and for the rest.
    fn in_pieces(
        &self,
        values: usize,
        mut take: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (total, mut bytes, mut offset) = (self.tensor.values(), Vec::new(), 0);
        for first in (0..total).step_by(values) {
            bytes.resize(self.kind.bytes_of((total - first).min(values as u64) as usize), 0);
            self.model.read_at(self.tensor, offset, &mut bytes)?;
            offset += bytes.len() as u64;
            take(first, &bytes)?;
        }
        Ok(())
    }

    /// Calls `take` with each `count` rows, and with the rest.
    fn in_runs(&self, count: u16, mut take: impl FnMut(Rows) -> Result<()>) -> Result<()> {
        self.in_rows(count.into(), |_, rows| {
            let mut runs = rows.values.chunks(usize::from(count) * rows.length);
            runs.try_for_each(|values| take(Rows { values, ..rows }))
        })
    }

    /// Calls `take(first row, rows)` with a multiple of `together` rows at a time. The host decodes
    /// them, so that a fault in a backend's `dequant` stays in its own cell.
    fn in_rows(
        &self,
        together: usize,
        mut take: impl FnMut(usize, Rows) -> Result<()>,
    ) -> Result<()> {
        let length = self.length;
        self.in_pieces(PIECE_VALUES.next_multiple_of(together * length), |first, bytes| {
            take(
                (first / length as u64) as usize,
                Rows { values: &decoded(self.kind, bytes), length },
            )
        })
    }
}
