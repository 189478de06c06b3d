//! A square low-pass filter that keeps every few samples.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use crate::device::{Address, Device, Table};

pub struct Shrink {
    /// How far apart the kept samples are.
    pub step: usize,
    pub side: usize,
    /// Row after row.
    pub taps: Table<f32>,
}

/// Mirrors `Shrink` in `sycl.cpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct DeviceShrink {
    taps: Address,
    step: u32,
    side: u32,
}

impl Shrink {
    /// The mean of each block of `step` by `step` samples.
    pub fn by_blocks(step: usize) -> Self {
        let count = step * step;
        Self { step, side: step, taps: Table::new(vec![1.0 / count as f32; count]) }
    }

    /// libvmaf adds a sample to an odd line, whatever the step.
    pub fn size_after(&self, (width, height): (usize, usize)) -> (usize, usize) {
        (width / self.step + width % 2, height / self.step + height % 2)
    }

    /// Where tap number `tap` of output number `output` falls, along either axis.
    #[inline(always)]
    pub fn position(&self, output: usize, tap: usize) -> isize {
        (output * self.step + tap) as isize - (self.side / 2) as isize
    }

    pub fn on(&self, device: &Device) -> Result<DeviceShrink> {
        let (step, side) = (self.step as u32, self.side as u32);
        Ok(DeviceShrink { taps: self.taps.on(device)?, step, side })
    }
}
