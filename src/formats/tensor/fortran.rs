//! Reads a column-major array in row-major order, one window at a time.
//!
//! A window is a run of row-major elements that forms a box: the axes before the `split` one are
//! fixed, that one covers a range, and those after it are whole. The box is visited in the file's
//! order, so that reads only move forward.

use anyhow::Result;

use crate::formats::positioned::PositionedFile;

/// Small under test, so that small arrays take many windows.
const WINDOW_BYTES: u64 = if cfg!(test) { 96 } else { 32 << 20 };
const BLOCK_BYTES: u64 = if cfg!(test) { 32 } else { 8 << 10 };

pub(super) struct Transposer {
    blocks: Blocks,
    size: usize,
    axes: Vec<Axis>,
    split: usize,
    /// The row-major index of the first element after the window.
    next: u64,
    window: Vec<u8>,
    served: usize,
}

struct Axis {
    len: u64,
    /// Strides, in elements.
    in_file: u64,
    in_rows: u64,
}

impl Transposer {
    /// `shape` is not empty, and its values lie within `file`.
    pub(super) fn new(file: PositionedFile, offset: u64, shape: Vec<u64>, size: usize) -> Self {
        let axes: Vec<Axis> = (0..shape.len())
            .map(|axis| Axis {
                len: shape[axis],
                in_file: shape[..axis].iter().product(),
                in_rows: shape[axis + 1..].iter().product(),
            })
            .collect();
        let split = axes.partition_point(|axis| axis.in_rows * size as u64 > WINDOW_BYTES);
        let blocks = Blocks { file, offset, start: 0, bytes: Vec::new() };
        Self { blocks, size, axes, split, next: 0, window: Vec::new(), served: 0 }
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
        let (split, whole) = (&self.axes[self.split], &self.axes[self.split + 1..]);
        let rows = (WINDOW_BYTES / (split.in_rows * SIZE as u64)).min(split.len - corner(split));
        let mut from: u64 = self.axes.iter().map(|axis| corner(axis) * axis.in_file).sum();
        let mut to = 0;
        self.window.resize((rows * split.in_rows) as usize * SIZE, 0);
        let window = self.window.as_chunks_mut::<SIZE>().0;

        let mut index = vec![0; whole.len()];
        for _ in 0..split.in_rows {
            for row in 0..rows {
                window[(to + row * split.in_rows) as usize] =
                    self.blocks.element(from + row * split.in_file)?;
            }
            for (at, axis) in index.iter_mut().zip(whole) {
                (*at, from, to) = (*at + 1, from + axis.in_file, to + axis.in_rows);
                if *at < axis.len {
                    break;
                }
                (*at, from, to) = (0, from - axis.len * axis.in_file, to - axis.len * axis.in_rows);
            }
        }
        self.next += rows * split.in_rows;
        self.served = 0;
        Ok(())
    }
}

/// Keeps the block last read, so that neighbouring elements cost one read.
struct Blocks {
    file: PositionedFile,
    offset: u64,
    /// The index in the file's order of the first element in `bytes`.
    start: u64,
    bytes: Vec<u8>,
}

impl Blocks {
    #[inline]
    fn element<const SIZE: usize>(&mut self, index: u64) -> Result<[u8; SIZE]> {
        if index.wrapping_sub(self.start) >= (self.bytes.len() / SIZE) as u64 {
            let at = self.offset + index * SIZE as u64;
            self.bytes.resize(BLOCK_BYTES.min(self.file.size() - at) as usize, 0);
            self.file.read_exact_at(&mut self.bytes, at)?;
            self.start = index;
        }
        Ok(self.bytes.as_chunks().0[(index - self.start) as usize])
    }
}
