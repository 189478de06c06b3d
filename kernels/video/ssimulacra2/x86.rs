//! The two steps that the compiler does not vectorise: a table look-up and a transposition.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::colour::Curve;
use super::tiles::{SIDE, Tile};
use crate::backend::{Instructions, Level};

/// Does the start of the row if `level` has AVX2, and returns what is left to do.
pub fn to_linear<'a>(level: Level, curve: &Curve, row: &'a mut [f32]) -> &'a mut [f32] {
    if level.instructions() == Instructions::Baseline {
        return row;
    }
    let (vectors, rest) = row.as_chunks_mut();
    // SAFETY: every level above the baseline has AVX2.
    unsafe { look_up(curve, vectors) };
    rest
}

/// Turns the tile if `level` has AVX2, and says whether it did.
pub fn transpose(level: Level, from: &[f32], stride: usize, out: &mut Tile) -> bool {
    let able = level.instructions() != Instructions::Baseline;
    if able {
        // SAFETY: every level above the baseline has AVX2.
        unsafe { turn(from, stride, out) };
    }
    able
}

#[target_feature(enable = "avx2")]
fn look_up(curve: &Curve, vectors: &mut [[f32; 8]]) {
    let last = curve.len() - 1;
    for vector in vectors {
        let above_black = _mm256_max_ps(cast(*vector), _mm256_setzero_ps());
        let encoded = _mm256_min_ps(above_black, _mm256_set1_ps(1.0));
        let position = _mm256_mul_ps(encoded, _mm256_set1_ps(last as f32));
        let points = _mm256_cvttps_epi32(position);
        let fraction = _mm256_sub_ps(position, _mm256_cvtepi32_ps(points));
        // One load a point beats two gather instructions. The mask spares the bounds check.
        let points: [u32; 8] = cast(points);
        let point = |lane: usize| cast::<_, f64>(curve[points[lane] as usize & last]);
        let first = _mm256_castpd_ps(_mm256_setr_pd(point(0), point(1), point(4), point(5)));
        let second = _mm256_castpd_ps(_mm256_setr_pd(point(2), point(3), point(6), point(7)));
        let value = _mm256_shuffle_ps::<0b10_00_10_00>(first, second);
        let rise = _mm256_shuffle_ps::<0b11_01_11_01>(first, second);
        *vector = cast(_mm256_add_ps(value, _mm256_mul_ps(rise, fraction)));
    }
}

/// Eight rows by four columns at a time: rows `n` and `n + 4` share a register.
#[target_feature(enable = "avx2")]
fn turn(from: &[f32], stride: usize, Tile(out): &mut Tile) {
    assert!(stride <= from.len() && (SIDE - 1) * stride + SIDE <= from.len());
    for top in [0, 8] {
        for left in [0, 4, 8, 12] {
            let mut rows = [_mm256_setzero_ps(); 4];
            for (y, row) in rows.iter_mut().enumerate() {
                // SAFETY: both runs of four are in the tile, whose end was checked above. Checking
                // each one doubles the time.
                *row = unsafe {
                    let upper = from.as_ptr().add((top + y) * stride + left);
                    _mm256_loadu2_m128(upper.add(4 * stride), upper)
                };
            }
            let [a, b, c, d] = rows;
            let low = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
            let high = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
            let columns: [[f32; 8]; 4] = cast([
                _mm256_shuffle_ps::<0b01_00_01_00>(low.0, low.1),
                _mm256_shuffle_ps::<0b11_10_11_10>(low.0, low.1),
                _mm256_shuffle_ps::<0b01_00_01_00>(high.0, high.1),
                _mm256_shuffle_ps::<0b11_10_11_10>(high.0, high.1),
            ]);
            for (x, column) in columns.iter().enumerate() {
                out[left + x][top..][..8].copy_from_slice(column);
            }
        }
    }
}
