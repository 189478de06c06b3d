//! Which wavelet coefficients each scale has, counts and needs.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::Geometry;

use crate::video::frame::mirror_repeating;

pub const SCALES: usize = 4;

/// One direction of a scale's bands. Mirrors `Axis` in `pipeline.hpp`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Axis {
    size: u32,
    /// How many coefficients at each end are left out of the score.
    margin: u32,
    first_needed: u32,
    needed_count: u32,
}

impl Axis {
    fn of_scales(samples: usize) -> [Self; SCALES] {
        let mut axes = [Self::default(); SCALES];
        for scale in (0..SCALES).rev() {
            let size = samples.div_ceil(2 << scale);
            let margin = (size as f64 * 0.1 - 0.5) as u32;
            let axis = Self { size: size as u32, margin, ..Self::default() };
            let own = axis.masking();
            let passed_on = axes.get(scale + 1).map_or(own.clone(), |next| next.sources(size));
            let needed = own.start.min(passed_on.start)..own.end.max(passed_on.end);
            axes[scale] = Self {
                first_needed: needed.start as u32,
                needed_count: needed.len() as u32,
                ..axis
            };
        }
        axes
    }

    pub fn size(&self) -> usize {
        self.size as usize
    }

    pub fn counted(&self) -> Range<usize> {
        self.margin as usize..(self.size - self.margin) as usize
    }

    /// The counted coefficients and their neighbours.
    pub fn masking(&self) -> Range<usize> {
        let margin = self.margin.saturating_sub(1) as usize;
        margin..self.size() - margin
    }

    /// All that this scale or a coarser one reads.
    pub fn needed(&self) -> Range<usize> {
        self.first_needed as usize..(self.first_needed + self.needed_count) as usize
    }

    /// What the needed coefficients are made from, in an input of `size`.
    pub fn sources(&self, size: usize) -> Range<usize> {
        (2 * self.needed().start).saturating_sub(1)..(2 * self.needed().end + 1).min(size)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub x: Axis,
    pub y: Axis,
}

impl Layout {
    pub fn of_scales(geometry: &Geometry) -> [Self; SCALES] {
        let (x, y) = (Axis::of_scales(geometry.width), Axis::of_scales(geometry.height));
        std::array::from_fn(|scale| Self { x: x[scale], y: y[scale] })
    }

    pub fn counted_area(&self) -> usize {
        self.x.counted().len() * self.y.counted().len()
    }
}

/// The `N` indices from one before `index`. The far edge repeats its sample; the near one does not.
#[inline(always)]
pub fn taps_from<const N: usize>(index: usize, size: usize) -> [usize; N] {
    std::array::from_fn(|tap| mirror_repeating((index + tap).abs_diff(1) as isize, size))
}
