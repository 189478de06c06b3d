//! How a frame's samples lie in its bytes, for the pixel formats that FFmpeg names.

use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::PixelFormat;
use crate::video::{Geometry, MAX_SIDE};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub width: usize,
    pub height: usize,
    pub format: PixelFormat,
}

impl Layout {
    pub fn new(width: usize, height: usize, format: PixelFormat) -> Result<Self> {
        ensure!(width > 0 && height > 0, "a frame of {width}x{height} is empty");
        ensure!(
            width <= MAX_SIDE && height <= MAX_SIDE,
            "a frame of {width}x{height} is past the limit of {MAX_SIDE}x{MAX_SIDE}"
        );
        Ok(Self { width, height, format })
    }

    pub fn of_clip(clip: Geometry) -> Result<Self> {
        let format = PixelFormat::new(&clip.chroma.to_string(), Some(clip.bit_depth))?;
        Self::new(clip.width, clip.height, format)
    }

    /// In the order that they are stored in.
    pub fn planes(&self) -> Vec<Plane> {
        let (bytes, mut start, mut planes) = (self.format.sample_bytes(), 0, Vec::new());
        for word in self.format.planes.split(' ') {
            let shifts = if word.contains(['U', 'V']) { self.format.shifts } else { (0, 0) };
            let width = self.width.div_ceil(1 << shifts.0);
            let (height, step) = (self.height.div_ceil(1 << shifts.1), word.len() * bytes);
            for (place, name) in word.chars().enumerate() {
                let skip = place * bytes;
                planes.push(Plane { name, width, height, shifts, start, skip, step, bytes });
            }
            start += width * height * step;
        }
        planes
    }

    pub fn frame_bytes(&self) -> usize {
        self.planes().iter().map(|plane| plane.width * plane.height * plane.bytes).sum()
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}x{} {}", self.width, self.height, self.format)
    }
}

/// The samples of one component, which may lie between those of others.
#[derive(Clone, Copy, Debug)]
pub struct Plane {
    pub name: char,
    pub width: usize,
    pub height: usize,
    /// How far a pixel's coordinates shift right to become its sample's: across and down.
    pub shifts: (u32, u32),
    /// In bytes, like the rest: its first pixel, its place in a pixel, and a pixel's size.
    start: usize,
    skip: usize,
    step: usize,
    bytes: usize,
}

impl Plane {
    /// The bytes that hold a row, and those of the planes that it is interleaved with.
    pub fn stored_row<'a>(&self, frame: &'a [u8], y: usize) -> &'a [u8] {
        &frame[self.start + y * self.width * self.step..][..self.width * self.step]
    }

    pub fn read_row(&self, frame: &[u8], y: usize, row: &mut Vec<u16>) {
        let stored = self.stored_row(frame, y);
        row.clear();
        // The first two are the loops that become vector code.
        match (self.step, self.bytes) {
            (1, _) => row.extend(stored.iter().map(|&sample| u16::from(sample))),
            (2, 2) => row.extend(stored.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it))),
            _ => row.extend((0..self.width).map(|x| self.sample(frame, x, y))),
        }
    }

    pub fn sample(&self, frame: &[u8], x: usize, y: usize) -> u16 {
        let at = self.offset(x, y);
        u16::from_le_bytes([frame[at], if self.bytes == 2 { frame[at + 1] } else { 0 }])
    }

    pub fn set(&self, frame: &mut [u8], x: usize, y: usize, value: u16) {
        frame[self.offset(x, y)..][..self.bytes]
            .copy_from_slice(&value.to_le_bytes()[..self.bytes]);
    }

    fn offset(&self, x: usize, y: usize) -> usize {
        self.start + (y * self.width + x) * self.step + self.skip
    }
}
