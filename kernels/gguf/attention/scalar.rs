use super::Run;
use crate::gguf::maths::{dot_in_order, exponential, sum_in_lanes};

pub fn attend(run: &Run, query: usize, out: &mut [f32]) {
    let (head, mask) = (run.kv_head(query), run.mask_of(query));
    let logit = |token: usize| match mask[token] {
        0 => f32::NEG_INFINITY,
        _ => dot_in_order(run.query(query), run.key(token, head)) * run.scale(),
    };
    let logits: Vec<f32> = (0..mask.len()).map(logit).collect();
    let peak = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let weights: Vec<f32> = logits.iter().map(|logit| exponential(logit - peak)).collect();
    let total = sum_in_lanes(weights.iter().copied());
    for (at, out) in out.iter_mut().enumerate() {
        let seen = (0..mask.len()).filter(|&token| mask[token] != 0);
        let terms = seen.map(|token| weights[token] * run.value(token, head)[at]);
        *out = terms.fold(0.0, |sum, term| sum + term) / total;
    }
}
