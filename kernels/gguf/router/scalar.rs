use std::cmp::Reverse;

use super::rank;
use crate::gguf::maths::sum_in_order;

pub fn pick(probabilities: &[f32], ids: &mut [i32], weights: &mut [f32]) {
    let mut ranked: Vec<usize> = (0..probabilities.len()).collect();
    ranked.sort_by_key(|&id| (Reverse(rank(probabilities[id])), id));
    let top: Vec<f32> = ranked[..ids.len()].iter().map(|&id| probabilities[id]).collect();
    let total = sum_in_order(&top);
    for place in 0..ids.len() {
        (ids[place], weights[place]) = (ranked[place] as i32, top[place] / total);
    }
}
