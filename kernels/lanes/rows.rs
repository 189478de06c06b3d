//! Vectors of any type, from and to any place in a row.

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

/// The starts of blocks that cover a row. The last one overlaps the one before it.
#[inline(always)]
pub fn blocks(width: usize, block: usize) -> impl Iterator<Item = usize> {
    (0..width.div_ceil(block)).map(move |index| (index * block).min(width - block))
}

#[inline(always)]
pub fn load<T: Pod, V: Pod>(row: &[T], at: usize) -> V {
    pod_read_unaligned(cast_slice(&row[at..at + size_of::<V>() / size_of::<T>()]))
}

#[inline(always)]
pub fn store<T: Pod, V: Pod>(row: &mut [T], at: usize, values: V) {
    let place = &mut row[at..at + size_of::<V>() / size_of::<T>()];
    cast_slice_mut(place).copy_from_slice(bytes_of(&values));
}
