//! Where rounding could move the cut at `p` or the draw, the bounds reach every outcome.

use ulpgate_formats::gguf::operation::Sampler;

use super::{Cooling, chance};
use crate::gguf::estimate::{Estimate, FUNCTION, UNDERFLOW, gamma};
use crate::gguf::operands::Rows;

/// The candidates, their weights and the tokens drawn.
pub fn reference(logits: Rows, options: &Sampler, first: usize) -> [Vec<Estimate>; 3] {
    let (k, Cooling { p, temperature }) = (options.candidates(logits.length), Cooling::of(options));
    let doubt = gamma(2.0 * (k as f64 + FUNCTION + 2.0 * libm::log(k as f64)) + 3.0);
    let [mut ids, mut weights, mut tokens] = [const { Vec::new() }; 3];
    for (row, number) in logits.iter().zip(first..) {
        let mut ranked: Vec<usize> = (0..row.len()).collect();
        let level = |id: usize| if row[id].is_nan() { f32::NAN } else { row[id] + 0.0 };
        ranked.sort_by(|&a, &b| level(b).total_cmp(&level(a)));
        let gap = |&id: &usize| f64::from(row[ranked[0]]) - f64::from(row[id]);
        let gaps: Vec<f64> = ranked[..k].iter().map(gap).collect();
        let (plain, chance) = (softmax(&gaps, 1.0), f64::from(chance(options, number)));
        let [fewest, kept, most] = [-doubt, 0.0, doubt]
            .map(|off| 1 + place_where(&plain, |sum| p < 1.0 && sum >= f64::from(p) + off));
        let draw = |odds: &[Estimate], off| place_where(odds, |sum| sum > chance + off);
        let mut own = softmax(&gaps[..kept], temperature);
        let mut token = Estimate::exactly(ranked[draw(&own, 0.0)] as f64);
        own.resize(k, Estimate::exactly(0.0));
        for count in fewest..=most {
            let mut other = softmax(&gaps[..count], temperature);
            for &id in &ranked[draw(&other, -doubt)..=draw(&other, doubt)] {
                token = token.or(Estimate::exactly(id as f64));
            }
            other.resize(k, Estimate::exactly(0.0));
            own.iter_mut().zip(other).for_each(|(own, other)| *own = own.or(other));
        }
        ids.extend(ranked[..k].iter().map(|&id| Estimate::exactly(id as f64)));
        weights.extend(own);
        tokens.push(token);
    }
    [ids, weights, tokens]
}

fn softmax(gaps: &[f64], temperature: f32) -> Vec<Estimate> {
    let (count, gaps) = (gaps.len() as f64, gaps.iter().map(|gap| gap / f64::from(temperature)));
    let total: f64 = gaps.clone().map(|gap| libm::exp(-gap)).sum();
    let weight = |gap: f64| {
        // As in `softmax`, but a gap is rounded twice.
        let roundings = 2.0 * (gap.min(104.0) + libm::log(count) + FUNCTION) + count + 2.0;
        Estimate::rounded(libm::exp(-gap) / total, roundings).widened(UNDERFLOW)
    };
    gaps.map(weight).collect()
}

fn place_where(weights: &[Estimate], enough: impl Fn(f64) -> bool) -> usize {
    let mut sums = weights.iter().scan(0.0, |sum, weight| {
        *sum += weight.value;
        Some(*sum)
    });
    sums.position(enough).unwrap_or(weights.len() - 1)
}
