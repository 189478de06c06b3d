//! Bilinear scaling to half the size, rounded up.

use bytemuck::{Pod, Zeroable};

use crate::device::Table;
use crate::video::frame::Plane;

/// A position between two samples. Mirrors `Between` in `sycl.cpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Between {
    before: u32,
    /// Of the way to the next sample, which is always inside the plane.
    fraction: f32,
}

pub struct Halving {
    pub columns: Table<Between>,
    pub rows: Table<Between>,
}

impl Halving {
    pub fn new((width, height): (usize, usize)) -> Self {
        let positions = |size: usize| {
            let half = size.div_ceil(2);
            let stride = f64::from(size as f32 / half as f32);
            let position = |index: usize| ((index as f64 + 0.5) * stride - 0.5) as f32;
            let between = |at: f32| Between { before: at as u32, fraction: at.fract() };
            Table::new((0..half).map(position).map(between).collect())
        };
        Self { columns: positions(width), rows: positions(height) }
    }

    #[inline(always)]
    pub fn sample(&self, plane: &Plane<f32>, x: usize, y: usize) -> f32 {
        let (column, row) = (self.columns[x], self.rows[y]);
        let at = |right, down| plane[(column.before as usize + right, row.before as usize + down)];
        let (right, down) = (column.fraction, row.fraction);
        let (left, up) = (1.0 - right, 1.0 - down);
        up * left * at(0, 0)
            + up * right * at(1, 0)
            + down * left * at(0, 1)
            + down * right * at(1, 1)
    }
}
