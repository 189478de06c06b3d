//! Reads an array with any strides in row-major order, one window at a time.
//!
//! A window is a run of row-major elements that forms a box: the axes before the `split` one are
//! fixed, that one covers a range, and those after it are whole. The box is visited in the order
//! of its strides, so that reads move forward.

use anyhow::Result;

use super::reader::Bytes;
use super::view::Step;

/// Small under test, so that small arrays take many windows.
const WINDOW_BYTES: u64 = if cfg!(test) { 96 } else { 32 << 20 };
const BLOCK_BYTES: u64 = if cfg!(test) { 32 } else { 8 << 10 };

pub(super) struct Gatherer {
    blocks: Blocks,
    size: usize,
    axes: Vec<Axis>,
    split: usize,
    window_bytes: u64,
    /// The row-major index of the first element after the window.
    next: u64,
    window: Vec<u8>,
    served: usize,
}

#[derive(Clone, Copy)]
struct Axis {
    len: u64,
    /// Strides, in elements.
    stored: u64,
    in_rows: u64,
}

impl Gatherer {
    /// There is a step, none is empty, and all that they reach lies within `bytes`.
    pub(super) fn new(bytes: Bytes, offset: u64, steps: &[Step], size: usize) -> Self {
        let mut in_rows: u64 = steps.iter().map(|step| step.len).product();
        let axis = |step: &Step| {
            in_rows /= step.len;
            Axis { len: step.len, stored: step.stride, in_rows }
        };
        let axes: Vec<_> = steps.iter().map(axis).collect();
        // A slice is read forward as it is, and gains nothing from a large window.
        let is_a_slice = axes.is_sorted_by(|outer, inner| outer.stored >= inner.stored);
        let window_bytes = if is_a_slice { BLOCK_BYTES } else { WINDOW_BYTES };
        let split = axes.partition_point(|axis| axis.in_rows > window_bytes / size as u64);
        let blocks = Blocks { from: bytes, offset, start: 0, bytes: Vec::new() };
        Self { blocks, size, axes, split, window_bytes, next: 0, window: Vec::new(), served: 0 }
    }

    /// `out` asks for no more than remains of the array.
    pub(super) fn fill(&mut self, mut out: &mut [u8]) -> Result<()> {
        while !out.is_empty() {
            if self.served == self.window.len() {
                match self.size {
                    1 => self.load::<1>()?,
                    2 => self.load::<2>()?,
                    4 => self.load::<4>()?,
                    _ => self.load::<8>()?,
                }
            }
            let count = out.len().min(self.window.len() - self.served);
            out[..count].copy_from_slice(&self.window[self.served..][..count]);
            self.served += count;
            out = &mut out[count..];
        }
        Ok(())
    }

    fn load<const SIZE: usize>(&mut self) -> Result<()> {
        let corner = |axis: &Axis| self.next / axis.in_rows % axis.len;
        let split = self.axes[self.split];
        let rows =
            (self.window_bytes / (split.in_rows * SIZE as u64)).min(split.len - corner(&split));
        let mut from: u64 = self.axes.iter().map(|axis| corner(axis) * axis.stored).sum();
        let (mut to, count) = (0, rows * split.in_rows);
        self.window.resize(count as usize * SIZE, 0);
        let window = self.window.as_chunks_mut::<SIZE>().0;

        let mut sides = self.axes[self.split..].to_vec();
        sides[0].len = rows;
        sides.sort_by_key(|axis| axis.stored);
        let (nearest, further) = (sides[0], &sides[1..]);
        let mut index = vec![0; further.len()];
        for _ in 0..count / nearest.len {
            for at in 0..nearest.len {
                window[(to + at * nearest.in_rows) as usize] =
                    self.blocks.element(from + at * nearest.stored)?;
            }
            for (at, axis) in index.iter_mut().zip(further) {
                (*at, from, to) = (*at + 1, from + axis.stored, to + axis.in_rows);
                if *at < axis.len {
                    break;
                }
                (*at, from, to) = (0, from - axis.len * axis.stored, to - axis.len * axis.in_rows);
            }
        }
        self.next += count;
        self.served = 0;
        Ok(())
    }
}

/// Keeps the block last read, so that neighbouring elements cost one read.
struct Blocks {
    from: Bytes,
    offset: u64,
    /// The stored index of the first element in `bytes`.
    start: u64,
    bytes: Vec<u8>,
}

impl Blocks {
    #[inline]
    fn element<const SIZE: usize>(&mut self, index: u64) -> Result<[u8; SIZE]> {
        if index.wrapping_sub(self.start) >= (self.bytes.len() / SIZE) as u64 {
            let at = self.offset + index * SIZE as u64;
            self.bytes.resize(BLOCK_BYTES.min(self.from.size() - at) as usize, 0);
            self.from.read_exact_at(&mut self.bytes, at)?;
            self.start = index;
        }
        Ok(self.bytes.as_chunks().0[(index - self.start) as usize])
    }
}
