//! Which chroma sample goes with a pixel.

use bytemuck::{Pod, Zeroable};
use ulpgate_formats::video::Geometry;

use crate::video::frame::Plane;

/// libvmaf pads the rows of a plane with zeros to a multiple of this many samples.
const ROW_ALIGNMENT: usize = 32;

/// The nearest sample, but with libvmaf's exchange of the two subsampling shifts. That changes only
/// 4:2:2, where a row reads on through its padding into the next. Mirrored in `sycl.cpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Siting {
    column_shift: u32,
    row_shift: u32,
    padded_width: u32,
}

impl Siting {
    pub fn new(geometry: &Geometry) -> Self {
        let (across, down) = geometry.chroma.shifts();
        let padded_width = geometry.plane_size(1).0.next_multiple_of(ROW_ALIGNMENT) as u32;
        Self { column_shift: down, row_shift: across, padded_width }
    }

    #[inline(always)]
    pub fn sample(&self, chroma: &Plane, x: usize, y: usize) -> u16 {
        let (mut column, mut row) = (x >> self.column_shift, y >> self.row_shift);
        if column >= self.padded_width as usize {
            (column, row) = (column - self.padded_width as usize, row + 1);
        }
        if column < chroma.width && row < chroma.height { chroma[(column, row)] } else { 0 }
    }

    /// Whether row `y` has the samples of the row above.
    pub fn repeats(&self, y: usize) -> bool {
        !y.is_multiple_of(1 << self.row_shift)
    }
}
