//! Frames on the host and on the device, and the borders that filters share.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use bytemuck::{Pod, Zeroable};

use crate::device::Address;

/// Rows follow each other with no gap. A frame's samples take 16 bits at every depth.
#[derive(Clone, Debug, Default)]
pub struct Plane<T = u16> {
    pub samples: Vec<T>,
    pub width: usize,
    pub height: usize,
}

impl<T: Copy + Default> Plane<T> {
    pub fn from_fn(width: usize, height: usize, mut sample: impl FnMut(usize, usize) -> T) -> Self {
        let mut samples = Vec::with_capacity(width * height);
        for y in 0..height {
            samples.extend((0..width).map(|x| sample(x, y)));
        }
        Self { samples, width, height }
    }

    /// Gives scratch a size and keeps its memory. The content is left over.
    pub fn resize(&mut self, width: usize, height: usize) {
        self.samples.resize(width * height, T::default());
        (self.width, self.height) = (width, height);
    }

    #[inline(always)]
    pub fn row(&self, y: usize) -> &[T] {
        &self.samples[y * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, y: usize) -> &mut [T] {
        &mut self.samples[y * self.width..][..self.width]
    }
}

impl<T> Index<(usize, usize)> for Plane<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, (x, y): (usize, usize)) -> &T {
        assert!(x < self.width);
        &self.samples[y * self.width + x]
    }
}

impl<T> IndexMut<(usize, usize)> for Plane<T> {
    #[inline(always)]
    fn index_mut(&mut self, (x, y): (usize, usize)) -> &mut T {
        assert!(x < self.width);
        &mut self.samples[y * self.width + x]
    }
}

/// Mirrors `Samples` in `frame.hpp`.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct DevicePlane {
    pub samples: Address,
    pub width: u32,
    pub height: u32,
}

/// The Y, Cb and Cr planes of both sides. One that no extractor needs is empty.
#[derive(Default)]
pub struct Frame<P> {
    pub reference: [P; 3],
    pub distorted: [P; 3],
}

/// The frame being measured, and as many before it as any extractor needs.
pub struct Window<P> {
    /// The current frame's number in the clip.
    pub number: usize,
    /// The current frame first.
    pub(super) frames: VecDeque<Frame<P>>,
}

pub type HostWindow = Window<Plane>;
pub type DeviceWindow = Window<DevicePlane>;

impl<P> Window<P> {
    pub fn current(&self) -> &Frame<P> {
        &self.frames[0]
    }

    /// The current reference and distorted planes of this index.
    pub fn planes(&self, plane: usize) -> (&P, &P) {
        (&self.current().reference[plane], &self.current().distorted[plane])
    }

    /// The frame `distance` before the current one, unless that is before the clip's start.
    pub fn earlier(&self, distance: usize) -> Option<&Frame<P>> {
        (distance <= self.number).then(|| &self.frames[distance])
    }

    /// Moves on to frame `number`, and returns the oldest frame's place for it.
    pub(super) fn advance(&mut self, number: usize) -> &mut Frame<P> {
        self.number = number;
        self.frames.rotate_right(1);
        &mut self.frames[0]
    }
}

/// Reflects about the edge sample: -1 is 1. It reaches at most `size - 1` outside.
#[inline(always)]
pub fn mirror(index: isize, size: usize) -> usize {
    let inside = index.unsigned_abs();
    if inside < size { inside } else { 2 * size - 2 - inside }
}

/// Reflects about the edge itself: -1 is 0. It reaches at most `size` outside.
#[inline(always)]
pub fn mirror_repeating(index: isize, size: usize) -> usize {
    let inside = if index < 0 { !index } else { index } as usize;
    if inside < size { inside } else { 2 * size - 1 - inside }
}

/// Fills `margin` samples at both ends of `row` from those between, by a border such as [`mirror`].
#[inline(always)]
pub fn fill_margins<T: Copy>(row: &mut [T], margin: usize, border: impl Fn(isize, usize) -> usize) {
    let width = row.len() - 2 * margin;
    for step in 1..=margin {
        row[margin - step] = row[margin + border(-(step as isize), width)];
        row[margin + width - 1 + step] = row[margin + border((width - 1 + step) as isize, width)];
    }
}
