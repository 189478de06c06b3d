use super::{Cooling, nucleus, place_where, rank};
use crate::gguf::maths::{LANES, exponential, sum_in_order};

#[inline(always)]
pub fn sample(row: &[f32], by: Cooling, chance: f32, ids: &mut [i32], weights: &mut [f32]) -> i32 {
    choose(row, ids);
    let gaps: Vec<f32> = ids.iter().map(|&id| row[id as usize] - row[ids[0] as usize]).collect();
    for (weight, &gap) in weights.iter_mut().zip(&gaps) {
        *weight = exponential(gap);
    }
    let (kept, dropped) = weights.split_at_mut(nucleus(weights, by.p));
    dropped.fill(0.0);
    for (weight, gap) in kept.iter_mut().zip(&gaps) {
        *weight = exponential(gap / by.temperature);
    }
    let total = sum_in_order(kept);
    let token = ids[place_where(kept, |sum| sum > chance * total)];
    kept.iter_mut().for_each(|weight| *weight /= total);
    token
}

/// One pass. Soon few logits beat the worst of the best so far, and a vectorised maximum passes
/// over whole tiles that have none.
#[inline(always)]
fn choose(row: &[f32], ids: &mut [i32]) {
    let mut ranks = vec![i32::MIN; ids.len()];
    let last = ids.len() - 1;
    for (tile, logits) in row.chunks(LANES).enumerate() {
        let mut best = i32::MIN;
        for &logit in logits {
            best = best.max(rank(logit));
        }
        if best <= ranks[last] {
            continue;
        }
        for (id, own) in (tile * LANES..).zip(logits.iter().map(|&logit| rank(logit))) {
            if own > ranks[last] {
                let place = ranks.partition_point(|&other| other >= own);
                ranks.copy_within(place..last, place + 1);
                ids.copy_within(place..last, place + 1);
                (ranks[place], ids[place]) = (own, id as i32);
            }
        }
    }
}
