//! What operations take: encoded weights, rows of floats, and seeded activations.

use std::ffi::CStr;
use std::sync::LazyLock;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;
use ulpgate_formats::gguf::TensorType;

use super::blocks::{CODEBOOKS, Codebooks};
use super::guarded::{Guarded, OnDevice};
use crate::device::{Address, Buffer, Device, Table};

/// A thread takes about this many values at a time.
pub const TASK_VALUES: usize = 1 << 15;

/// Whole blocks of one type in a device's memory, as `blocks.hpp` has them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Encoded {
    bytes: Address,
    books: Address,
    type_id: u32,
    block_bytes: u32,
    block_shift: u32,
    padding: u32,
}

impl Encoded {
    pub fn new(device: &Device, kind: TensorType, bytes: &Buffer) -> Result<Self> {
        Self::at(device, kind, bytes.address())
    }

    pub fn at(device: &Device, kind: TensorType, bytes: Address) -> Result<Self> {
        static BOOKS: LazyLock<Table<Codebooks>> = LazyLock::new(|| Table::new(vec![*CODEBOOKS]));
        Ok(Self {
            bytes,
            books: BOOKS.on(device)?,
            type_id: kind.id(),
            block_bytes: kind.block_bytes() as u32,
            block_shift: kind.block_values().ilog2(),
            padding: 0,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub values: &'a [f32],
    pub length: usize,
}

/// [`Rows`] in a device's memory, as `maths.hpp` has them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct DeviceRows {
    values: Address,
    count: u32,
    length: u32,
}

impl<'a> Rows<'a> {
    #[inline(always)]
    pub fn count(self) -> usize {
        self.values.len() / self.length
    }

    pub fn iter(self) -> impl Iterator<Item = &'a [f32]> {
        self.values.chunks(self.length)
    }

    /// The buffer must outlive the passes that read the rows.
    pub fn upload(self, device: &Device) -> Result<(Buffer, DeviceRows)> {
        let buffer = device.buffer_of(self.values)?;
        let (count, length) = (self.count().try_into()?, self.length.try_into()?);
        let rows = DeviceRows { values: buffer.address(), count, length };
        Ok((buffer, rows))
    }

    /// Turns each row into one of the same length, by `kernel(index, row, out)`.
    pub fn map(self, kernel: impl Fn(usize, &[f32], &mut [f32])) -> Result<Vec<f32>> {
        Guarded::filled(self.values.len(), |out| {
            let pairs = self.iter().zip(out.chunks_mut(self.length));
            pairs.enumerate().for_each(|(index, (row, out))| kernel(index, row, out));
        })
    }

    /// [`Rows::map`] on all threads.
    pub fn par_map(self, kernel: impl Fn(usize, &[f32], &mut [f32]) + Sync) -> Result<Vec<f32>> {
        Guarded::filled(self.values.len(), |out| {
            let pairs = self.values.par_chunks(self.length).zip(out.par_chunks_mut(self.length));
            let tasks = pairs.enumerate().with_min_len(TASK_VALUES.div_ceil(self.length));
            tasks.for_each(|(index, (row, out))| kernel(index, row, out));
        })
    }

    /// [`Rows::map`] by a pass whose arguments are the rows, the output and `settings`.
    pub fn map_on(self, device: &Device, pass: &CStr, settings: impl Pod) -> Result<Vec<f32>> {
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C, packed)]
        struct Args<T>(DeviceRows, Address, T);

        let (_buffer, rows) = self.upload(device)?;
        let run = |out| device.enqueue(pass, &Args(rows, out, settings));
        OnDevice::filled(device, self.values.len(), run)
    }
}

/// A number that depends on its arguments alone, so a cut-down case keeps its inputs.
pub fn seeded(seed: u32, row: usize, index: usize) -> u64 {
    let key = mixed(u64::from(seed) << 32 ^ row as u64);
    mixed(key ^ index as u64)
}

/// One step of SplitMix64 (Steele, Lea and Flood).
fn mixed(state: u64) -> u64 {
    use rand_xoshiro::rand_core::{Rng, SeedableRng};
    rand_xoshiro::SplitMix64::seed_from_u64(state).next_u64()
}

/// Bell-shaped values of about 1, with one in 128 eight times as large, as in a real model.
pub fn activations(seed: u32, rows: usize, length: usize) -> Vec<f32> {
    let value = |at| {
        let bits = seeded(seed, at / length, at % length);
        let sum: i32 = (0..3).map(|n| (bits >> (19 * n) & 0x7_FFFF) as i32 - 0x4_0000).sum();
        sum as f32 / if bits >> 57 == 0 { 32_768.0 } else { 262_144.0 }
    };
    (0..rows * length).map(value).collect()
}
