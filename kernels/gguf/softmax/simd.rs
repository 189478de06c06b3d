use crate::gguf::maths::{LANES, exponential, sum_in_vectors};

#[inline(always)]
pub fn softmax(row: &[f32], out: &mut [f32]) {
    let mut peaks = [f32::NEG_INFINITY; LANES];
    for logits in row.chunks(LANES) {
        for (peak, &logit) in peaks.iter_mut().zip(logits) {
            *peak = if logit > *peak { logit } else { *peak };
        }
    }
    let peak = peaks.into_iter().fold(f32::NEG_INFINITY, f32::max);
    for (out, logit) in out.iter_mut().zip(row) {
        *out = exponential(logit - peak);
    }
    let total = sum_in_vectors(out, out, |weight, _| weight);
    out.iter_mut().for_each(|weight| *weight /= total);
}
