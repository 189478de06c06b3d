use std::cmp::Reverse;

use super::{Cooling, nucleus, place_where, rank};
use crate::gguf::maths::{exponential, sum_in_order};

pub fn sample(row: &[f32], by: Cooling, chance: f32, ids: &mut [i32], weights: &mut [f32]) -> i32 {
    let mut ranked: Vec<usize> = (0..row.len()).collect();
    ranked.sort_by_key(|&id| (Reverse(rank(row[id])), id));
    let odds = |count: usize, temperature: f32| -> Vec<f32> {
        let gaps = ranked[..count].iter().map(|&id| row[id] - row[ranked[0]]);
        gaps.map(|gap| exponential(gap / temperature)).collect()
    };
    let kept = odds(nucleus(&odds(ids.len(), 1.0), by.p), by.temperature);
    let total = sum_in_order(&kept);
    for place in 0..ids.len() {
        ids[place] = ranked[place] as i32;
        weights[place] = kept.get(place).map_or(0.0, |odds| odds / total);
    }
    ids[place_where(&kept, |sum| sum > chance * total)]
}
