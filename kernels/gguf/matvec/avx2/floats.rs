//! Weights that are floats, widened as they are multiplied.

use std::arch::x86_64::*;

use bytemuck::cast;

use crate::gguf::blocks::plain;
use crate::gguf::maths::{LANES, sum_in_order};
use crate::gguf::matvec::Task;
use crate::lanes::rows::load;

/// `widen` takes the bytes of eight weights, each of `SIZE` bytes.
#[target_feature(enable = "avx2,f16c")]
fn multiply<const SIZE: usize>(task: &Task, out: &mut [f32], widen: impl Fn(&[u8]) -> __m256) {
    // The processor's own prefetching stops at each page's end.
    const AHEAD: usize = 2048;
    for (row, out) in task.matrix.chunks(task.row_bytes).zip(out.chunks_mut(task.columns.len())) {
        for (column, out) in task.columns.iter().zip(out) {
            let (whole, rest) = column.floats.as_chunks::<LANES>();
            let mut sums = [_mm256_setzero_ps(); LANES / 8];
            for (weights, floats) in row.chunks_exact(LANES * SIZE).zip(whole) {
                for line in (0..LANES * SIZE).step_by(64) {
                    _mm_prefetch::<_MM_HINT_T0>(weights.as_ptr().wrapping_add(AHEAD + line).cast());
                }
                for (n, sum) in sums.iter_mut().enumerate() {
                    let terms = _mm256_mul_ps(widen(&weights[8 * n * SIZE..]), load(floats, 8 * n));
                    *sum = _mm256_add_ps(*sum, terms);
                }
            }
            let mut lanes: [f32; LANES] = cast(sums);
            let last_weights = row[whole.len() * LANES * SIZE..].chunks_exact(SIZE);
            for ((lane, weight), x) in lanes.iter_mut().zip(last_weights).zip(rest) {
                *lane += plain(task.kind, weight) * x;
            }
            *out = sum_in_order(&lanes);
        }
    }
}

#[target_feature(enable = "avx2,f16c")]
pub fn f32(task: &Task, out: &mut [f32]) {
    multiply::<4>(task, out, |bytes| load(bytes, 0));
}

#[target_feature(enable = "avx2,f16c")]
pub fn f16(task: &Task, out: &mut [f32]) {
    multiply::<2>(task, out, |bytes| _mm256_cvtph_ps(load(bytes, 0)));
}

#[target_feature(enable = "avx2,f16c")]
pub fn bf16(task: &Task, out: &mut [f32]) {
    multiply::<2>(task, out, |bytes| {
        cast(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(load(bytes, 0))))
    });
}
