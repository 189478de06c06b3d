use crate::gguf::maths::{exponential, sum_in_lanes};

pub fn softmax(row: &[f32], out: &mut [f32]) {
    let peak = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let total = sum_in_lanes(row.iter().map(|logit| exponential(logit - peak)));
    for (out, logit) in out.iter_mut().zip(row) {
        *out = exponential(logit - peak) / total;
    }
}
