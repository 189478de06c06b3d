//! Walking down a strip outruns the processor's own guess of what will be read next.

use crate::video::frame::Plane;

/// Asks for `count` samples from `(left, y)` on, if the plane has them.
#[inline(always)]
pub fn prefetch<T>(plane: &Plane<T>, left: usize, y: usize, count: usize) {
    let start = y * plane.width + left;
    let samples = plane.samples.get(start..start + count).unwrap_or_default();
    for _cache_line in samples.chunks(64 / size_of::<T>()) {
        // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(_cache_line.as_ptr().cast());
        }
    }
}
