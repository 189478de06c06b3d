//! What is lost when a result is stored in its type.

use anyhow::{Result, ensure};
use ulpgate_formats::gguf::TensorType::{self, *};
use ulpgate_quant::estimate::Estimate;

use super::{HALF_TINY, HALF_U, unknown};

/// Of the arithmetic that these bounds allow for.
pub fn name(kind: TensorType, estimates: &[Estimate]) -> &'static str {
    match kind {
        _ if estimates.iter().all(|estimate| estimate.bound == 0.0) => "exact",
        F16 => "f16",
        BF16 => "bf16",
        _ if kind.is_quantised() => "half a step",
        _ => "f32",
    }
}

/// Widens the bounds of whole blocks. It refuses a type whose quantiser has no simple bound.
pub fn allow_for(kind: TensorType, estimates: &mut [Estimate]) -> Result<()> {
    if kind.is_quantised() {
        let is_known = estimates.chunks_mut(kind.block_values()).all(|block| quantise(kind, block));
        ensure!(is_known, unknown(format!("how {kind} is quantised")));
        return Ok(());
    }
    for estimate in estimates {
        let size = estimate.value.abs();
        // A whole step, since a GPU may round towards zero.
        let (lost, largest) = match kind {
            F16 => (if size < HALF_TINY { size } else { 2.0 * HALF_U * size }, 65520.0),
            BF16 => (size / 128.0, f32::MAX.into()),
            F32 => (0.0, f32::MAX.into()),
            _ => {
                estimate.value = estimate.value.trunc();
                continue;
            }
        };
        *estimate = match size >= largest * (1.0 + f64::EPSILON) {
            true => Estimate::exactly(estimate.value * f64::INFINITY),
            false => estimate.widened(lost),
        };
    }
    Ok(())
}

/// The bound holds for either way of rounding a tie.
fn quantise(kind: TensorType, block: &mut [Estimate]) -> bool {
    let values = || block.iter().map(|estimate| estimate.value);
    let (low, high) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
    let peak = if values().all(f64::is_finite) { high.max(-low) } else { f64::INFINITY };
    let (step, is_lopsided) = match kind {
        Q8_0 => (peak / 127.0, false),
        Q4_0 => (peak / 8.0, true),
        Q5_0 => (peak / 16.0, true),
        Q4_1 => ((high - low) / 15.0, false),
        Q5_1 => ((high - low) / 31.0, false),
        // Its widest gap, with room for a scale that is fitted afterwards.
        IQ4_NL => (peak * 0.4, false),
        _ => return false,
    };
    // The scale and the minimum are f16, and may be subnormal.
    let of_scales = 6.0 * HALF_U * peak + 127.0 * HALF_TINY / 1024.0;
    for estimate in block {
        // There is one code fewer on the side opposite the peak.
        let is_clipped = is_lopsided && estimate.value.abs() > peak - step / 2.0;
        estimate.bound += if is_clipped { step } else { step / 2.0 } + of_scales;
    }
    true
}
