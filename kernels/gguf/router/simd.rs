use super::rank;
use crate::gguf::maths::sum_in_order;

/// A key holds the rank above the inverted index, so each place is one vectorised maximum.
#[inline(always)]
pub fn pick(probabilities: &[f32], ids: &mut [i32], weights: &mut [f32]) {
    let mut last = i64::MAX;
    for (id, weight) in ids.iter_mut().zip(&mut *weights) {
        let mut best = i64::MIN;
        for (index, &probability) in probabilities.iter().enumerate() {
            let key = i64::from(rank(probability)) << 32 | i64::from(!(index as u32));
            best = best.max(if key < last { key } else { i64::MIN });
        }
        (last, *id) = (best, !(best as i32));
        *weight = probabilities[*id as usize];
    }
    let total = sum_in_order(weights);
    weights.iter_mut().for_each(|weight| *weight /= total);
}
