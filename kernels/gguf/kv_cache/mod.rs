//! Writes rows to scattered cells of a KV cache, in the bytes of ggml's reference quantisers, and
//! reads them back.
//!
//! Where that code's result is undefined, a code is held to its range, and a NaN becomes the code
//! 0. Every NaN in F16 or BF16 is the same quiet one.

mod reference;
mod scalar;
mod simd;

use anyhow::Result;
use bytemuck::NoUninit;
use rayon::prelude::*;
use ulpgate_formats::gguf::TensorType::{self, Q4_0, Q4_1, Q5_0, Q5_1};
use ulpgate_formats::gguf::operation::KvCache;

pub use self::reference::{reference, stored};
use super::dequant;
use super::guarded::{Guarded, OnDevice};
use super::operands::{DeviceRows, Encoded, Rows, TASK_VALUES, seeded};
use crate::backend::{Backend, Level};
use crate::device::{Address, Device};

pub const KERNELS: &[&str] = &["gguf_kv_cache_write", "gguf_kv_cache_read"];

/// Of every quantised type that a cache may have.
const BLOCK: usize = 32;

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Args {
    rows: DeviceRows,
    cells: Address,
    cache: Address,
    written: Encoded,
    out: Address,
}

/// The cells of the rows from `first` on, which starts a batch.
fn seeded_cells(first: usize, count: usize) -> Vec<u32> {
    let of_batch = |start: usize| {
        let rows = KvCache::BATCH.min(count - start);
        let mut cells: Vec<_> = (0..rows * KvCache::CELLS_A_ROW).collect();
        cells.sort_by_cached_key(|&cell| seeded(0, first + start, cell));
        cells.into_iter().take(rows).map(move |cell| (start * KvCache::CELLS_A_ROW + cell) as u32)
    };
    (0..count).step_by(KvCache::BATCH).flat_map(of_batch).collect()
}

/// The cache, and the rows as they come back from it. `first` is the number of the first row.
pub fn run(
    backend: &Backend,
    kind: TensorType,
    rows: Rows,
    first: usize,
) -> Result<(Vec<u8>, Vec<f32>)> {
    let (cells, width) = (seeded_cells(first, rows.count()), kind.bytes_of(rows.length));
    let bytes = cells.len() * KvCache::CELLS_A_ROW * width;
    let place = |row: usize| cells[row] as usize * width..(cells[row] as usize + 1) * width;
    match backend {
        Backend::Scalar => {
            let mut cache = Guarded::new(bytes);
            for (row, values) in rows.iter().enumerate() {
                scalar::write(kind, values, &mut cache.inside()[place(row)]);
            }
            let cache = cache.within_ends()?;
            let read =
                rows.map(|row, _, out| dequant::scalar::decode(kind, &cache[place(row)], out));
            Ok((cache, read?))
        }
        &Backend::Cpu(level) => {
            let cache = write_on_threads(level, kind, rows, &cells)?;
            let read = rows.par_map(|row, _, out| {
                dequant::simd::decode(level, kind, &cache[place(row)], &mut Vec::new(), out);
            });
            Ok((cache, read?))
        }
        Backend::Sycl(device) => run_on(device, kind, rows, &cells, bytes),
    }
}

/// Threads share out the cells, so that no two can write the same one.
fn write_on_threads(level: Level, kind: TensorType, rows: Rows, cells: &[u32]) -> Result<Vec<u8>> {
    let mut tenants = vec![None; cells.len() * KvCache::CELLS_A_ROW];
    cells.iter().zip(rows.iter()).for_each(|(&cell, row)| tenants[cell as usize] = Some(row));
    let width = kind.bytes_of(rows.length);
    let mut cache = Guarded::new(tenants.len() * width);
    let tasks = cache.inside().par_chunks_mut(width).zip(tenants);
    tasks.with_min_len(TASK_VALUES.div_ceil(rows.length)).for_each(|(cell, tenant)| {
        tenant.into_iter().for_each(|row| simd::write(level, kind, row, cell));
    });
    cache.within_ends()
}

fn run_on(
    device: &Device,
    kind: TensorType,
    rows: Rows,
    cells: &[u32],
    bytes: usize,
) -> Result<(Vec<u8>, Vec<f32>)> {
    let (count, (_buffer, rows)) = (rows.values.len(), rows.upload(device)?);
    let (cells, cache) = (device.buffer_of(cells)?, OnDevice::new(device, bytes)?);
    let written = Encoded::at(device, kind, cache.address())?;
    let read = OnDevice::filled(device, count, |out| {
        let args = Args { rows, cells: cells.address(), cache: cache.address(), written, out };
        device.enqueue(c"gguf_kv_cache", &args)
    })?;
    Ok((cache.within_ends()?, read))
}

/// Of a block's values that are numbers. The first of equals wins, which fixes the signs.
#[derive(Clone, Copy)]
struct Extent {
    least: f32,
    most: f32,
    /// The value of greatest size.
    peak: f32,
}

/// The evenly spaced values that a block's codes stand for.
#[derive(Clone, Copy)]
struct Grid {
    scale: f32,
    /// The value of code 0, in the types that store one.
    floor: Option<f32>,
    /// The code of the floor, or else of zero, plus the half that makes a cut round.
    bias: f32,
    bits: u32,
}

impl Grid {
    #[inline(always)]
    fn of(kind: TensorType, Extent { least, most, peak }: Extent) -> Self {
        let (scale, floor, bias, bits) = match kind {
            Q4_0 => (peak / -8.0, None, 8.5, 4),
            Q5_0 => (peak / -16.0, None, 16.5, 5),
            Q4_1 => ((most - least) / 15.0, Some(least), 0.5, 4),
            Q5_1 => ((most - least) / 31.0, Some(least), 0.5, 5),
            _ => (peak.abs() / 127.0, None, 0.0, 8),
        };
        Self { scale, floor, bias, bits }
    }

    /// How many steps of the grid a value is from the floor, or else from zero.
    #[inline(always)]
    fn steps(self, value: f32) -> f32 {
        let factor = if self.scale == 0.0 { 0.0 } else { 1.0 / self.scale };
        (value - self.floor.unwrap_or(0.0)) * factor
    }

    #[inline(always)]
    fn top(self) -> f32 {
        ((1 << self.bits) - 1) as f32
    }
}
