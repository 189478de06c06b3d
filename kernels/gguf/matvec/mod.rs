//! Matrices times columns of activations, in groups: `matvec` is one group, `experts` many.
//!
//! With quantised weights, each run of values that shares its float scales is an exact integer
//! dot product and gives one term; a row's terms are added from left to right. Vectors run across
//! rows, so their width never shows in a result. Other weights are summed in lanes.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[cfg_attr(target_arch = "x86_64", path = "avx2/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "neon.rs")]
mod native;
mod scalar;
mod simd;

use anyhow::Result;
use bytemuck::{NoUninit, Pod, Zeroable};
use rayon::prelude::*;
use ulpgate_formats::gguf::TensorType::{self, *};
use ulpgate_formats::gguf::operation::Kernel;

use super::blocks::{STRIP, Strip, exact_terms};
use super::estimate::{Estimate, UNDERFLOW};
use super::guarded::{Guarded, OnDevice};
use super::operands::{Encoded, Rows};
use super::quantize::{self, Quantized};
use crate::backend::Backend;
use crate::device::{Address, Device};

pub const KERNELS: &[&str] = &["gguf_product_per_entry", "gguf_product_tiled"];

/// What ggml quantises activations to before it multiplies them by weights of this type.
fn activation_type(weights: TensorType) -> Option<TensorType> {
    match weights {
        Q4_1 | Q5_1 | Q8_1 => Some(Q8_1),
        _ if weights.block_values() == Q8_K.block_values() => Some(Q8_K),
        _ => weights.is_quantised().then_some(Q8_0),
    }
}

/// How many values share the float scales of both the weights and the activations.
fn term_values(weights: TensorType) -> usize {
    match weights {
        NVFP4 => STRIP,
        _ => activation_type(weights).map_or(1, TensorType::block_values),
    }
}

#[inline(always)]
fn term(weights: &Strip, activation_scale: f32, products: i32, offsets: i32) -> f32 {
    weights.scale * activation_scale * products as f32
        - weights.floor * activation_scale * offsets as f32
}

/// Columns in the form that weights of one type are multiplied by.
pub struct Activations<'a> {
    floats: Rows<'a>,
    quantized: Option<Quantized>,
}

/// One of them. Its floats are for weights that have no blocks, and the rest for the others.
#[derive(Clone, Copy, Default)]
struct Column<'a> {
    floats: &'a [f32],
    codes: &'a [i8],
    sums: &'a [i16],
    heads: &'a [[f32; 2]],
    /// A block holds 2^block_shift values.
    block_shift: u32,
}

impl Column<'_> {
    #[inline(always)]
    fn scale_at(&self, value: usize) -> f32 {
        self.heads[value >> self.block_shift][0]
    }
}

impl<'a> Activations<'a> {
    pub fn new(backend: &Backend, weights: TensorType, floats: Rows<'a>) -> Result<Self> {
        let quantized =
            activation_type(weights).map(|to| quantize::run(backend, to, floats.values));
        Ok(Self { floats, quantized: quantized.transpose()? })
    }

    fn column(&self, index: u32) -> Column<'_> {
        let length = self.floats.length;
        let (start, end) = (index as usize * length, (index as usize + 1) * length);
        let floats = &self.floats.values[start..end];
        let Some(Quantized { kind, codes, sums, heads }) = &self.quantized else {
            return Column { floats, ..Column::default() };
        };
        let size = kind.block_values();
        Column {
            floats,
            codes: &codes[start..end],
            sums: &sums[start / STRIP..end / STRIP],
            heads: &heads[start / size..end / size],
            block_shift: size.ilog2(),
        }
    }
}

/// One matrix with a run of entries, which may be empty. Each group starts where the last ended.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Group {
    pub matrix: u32,
    pub first: u32,
    pub count: u32,
}

pub struct Product<'a> {
    pub kind: TensorType,
    /// Matrices of `rows` rows, one after another.
    pub weights: &'a [u8],
    pub rows: usize,
    pub groups: &'a [Group],
    /// The column that each entry multiplies.
    pub entries: &'a [u32],
    pub activations: &'a Activations<'a>,
    pub kernel: Kernel,
}

/// What a host kernel does at a time: `out[row][column]`.
struct Task<'a> {
    kind: TensorType,
    matrix: &'a [u8],
    row_bytes: usize,
    columns: &'a [Column<'a>],
    kernel: Kernel,
}

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Args {
    weights: Encoded,
    groups: Address,
    entries: Address,
    /// Floats, or codes.
    columns: Address,
    heads: Address,
    out: Address,
    rows: u32,
    length: u32,
    group_count: u32,
    entry_count: u32,
    term_values: u32,
    activation_shift: u32,
}

impl Product<'_> {
    /// Each group's results in turn, by row and then by entry.
    pub fn run(&self, backend: &Backend) -> Result<Vec<f32>> {
        match backend {
            Backend::Scalar => self.on_host(scalar::multiply),
            Backend::Cpu(level) => self.on_host(|task, out| simd::multiply(*level, task, out)),
            Backend::Sycl(device) => self.on_device(device),
        }
    }

    fn on_host(&self, multiply: impl Fn(&Task, &mut [f32])) -> Result<Vec<f32>> {
        let Self { kind, rows, kernel, .. } = *self;
        let row_bytes = kind.bytes_of(self.activations.floats.length);
        let columns: Vec<_> = self.entries.iter().map(|&at| self.activations.column(at)).collect();
        Guarded::filled(rows * columns.len(), |out| {
            for group in self.groups.iter().filter(|group| group.count > 0) {
                let [matrix, first, count] =
                    [group.matrix, group.first, group.count].map(|n| n as usize);
                let matrix = &self.weights[matrix * rows * row_bytes..][..rows * row_bytes];
                let task =
                    Task { kind, matrix, row_bytes, columns: &columns[first..][..count], kernel };
                multiply(&task, &mut out[first * rows..][..count * rows]);
            }
        })
    }

    fn on_device(&self, device: &Device) -> Result<Vec<f32>> {
        let Activations { floats, quantized } = self.activations;
        let weights = device.buffer_of(self.weights)?;
        let (groups, entries) = (device.buffer_of(self.groups)?, device.buffer_of(self.entries)?);
        let (columns, heads) = match quantized {
            Some(blocks) => {
                (device.buffer_of(&blocks.codes)?, Some(device.buffer_of(&blocks.heads)?))
            }
            None => (device.buffer_of(floats.values)?, None),
        };
        let pass = match self.kernel {
            Kernel::PerEntry => c"gguf_product_per_entry",
            Kernel::Tiled => c"gguf_product_tiled",
        };
        OnDevice::filled(device, self.rows * self.entries.len(), |out| {
            let args = Args {
                weights: Encoded::new(device, self.kind, &weights)?,
                groups: groups.address(),
                entries: entries.address(),
                columns: columns.address(),
                heads: heads.as_ref().map(|heads| heads.address()).unwrap_or_default(),
                out,
                rows: self.rows.try_into()?,
                length: floats.length.try_into()?,
                group_count: self.groups.len().try_into()?,
                entry_count: self.entries.len().try_into()?,
                term_values: term_values(self.kind) as u32,
                activation_shift: quantized.as_ref().map_or(0, |q| q.kind.block_values().ilog2()),
            };
            device.enqueue(pass, &args)
        })
    }
}

/// One matrix times every column: `out[row][column]`.
pub fn run(
    backend: &Backend,
    kind: TensorType,
    weights: &[u8],
    activations: &Activations,
) -> Result<Vec<f32>> {
    let count = activations.floats.count() as u32;
    let product = Product {
        kind,
        weights,
        rows: weights.len() / kind.bytes_of(activations.floats.length),
        groups: &[Group { matrix: 0, first: 0, count }],
        entries: &(0..count).collect::<Vec<_>>(),
        activations,
        kernel: if count == 1 { Kernel::PerEntry } else { Kernel::Tiled },
    };
    product.run(backend)
}

/// The columns that weights of this type really meet, in f64.
pub fn reference_columns(weights: TensorType, floats: Rows) -> Vec<Vec<f64>> {
    let exact = |column: &[f32]| match activation_type(weights) {
        Some(to) => {
            let blocks = quantize::reference_bytes(to, column);
            exact_terms(to, &blocks).into_iter().map(|[value, _]| value).collect()
        }
        None => column.iter().map(|&value| value.into()).collect(),
    };
    floats.iter().map(exact).collect()
}

/// Knows nothing of blocks or lanes: every product of a weight and an activation is a term.
pub fn reference(kind: TensorType, weights: &[u8], columns: &[Vec<f64>]) -> Vec<Estimate> {
    let length = columns[0].len();
    // A product of two scales may underflow before its integers, up to 2^21, multiply it.
    let underflow = length as f64 * UNDERFLOW * f64::from(1 << 21);
    let rows = weights.par_chunks(kind.bytes_of(length)).flat_map_iter(|row| {
        let row = exact_terms(kind, row);
        columns.iter().map(move |column| {
            let terms = row.iter().zip(column).flat_map(|(parts, x)| parts.map(|part| part * x));
            Estimate::sum(terms, 4.0).widened(underflow)
        })
    });
    rows.collect()
}
