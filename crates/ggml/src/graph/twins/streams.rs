//! DeepSeek V4's hyper-connections, which mix several residual streams.

use anyhow::{Result, ensure};
use ulpgate_quant::estimate::Estimate;

use super::{Node, U, exp_error, times, total, unknown};
use crate::graph::fit::Fit;

/// For each token, a square of weights whose rows and columns are scaled in turn to add up to 1.
pub fn combination(node: &Node<'_>) -> Result<Fit> {
    let (mixes, scale, base) = (node.values(0)?, node.values(1)?, node.values(2)?);
    let (size, epsilon, rounds) = (node.shape()[0], node.real(0), node.whole(1));
    ensure!((1..=1000).contains(&rounds), unknown(format!("{rounds} rounds")));
    let mut all = Vec::new();
    for mix in mixes.rows() {
        let terms = |at: usize| [mix[2 * size + at] * scale.values[2], base.values[2 * size + at]];
        let mut square: Vec<f64> = (0..size * size).map(|at| terms(at).iter().sum()).collect();
        let largest = (0..size * size).flat_map(terms).fold(0.0, |most, it| it.abs().max(most));
        for row in square.chunks_mut(size) {
            let top = row.iter().copied().fold(f64::MIN, f64::max);
            let sum: f64 = row.iter().map(|score| (score - top).exp()).sum();
            row.iter_mut().for_each(|score| *score = (*score - top).exp() / sum + epsilon);
        }
        // Columns first and last.
        for [between, along] in
            [[1, size], [size, 1]].into_iter().cycle().take(2 * rounds as usize - 1)
        {
            for line in 0..size {
                let places = (0..size).map(|at| line * between + at * along);
                let sum = epsilon + places.clone().map(|at| square[at]).sum::<f64>();
                places.for_each(|at| square[at] /= sum);
            }
        }
        // Scaling a line at most doubles an error that is its own, and later rounds even it out.
        let share = 8.0 * exp_error(4.0 * largest) + 16.0 * f64::from(rounds) * U;
        all.extend(square.iter().map(|&value| Estimate::rounded(value, share / U)));
    }
    node.fit(all)
}

/// The streams, weighted into one.
pub fn before(node: &Node<'_>) -> Result<Fit> {
    let (streams, weights) = (node.values(0)?, node.values(1)?);
    let (scale, is_gated) = (Estimate::exactly(node.real(0)), node.one_of(1, &[0, 1])? == 1);
    node.each(|[channel, token, ..]| {
        let term = |stream: usize| {
            let at = [channel, stream, token, 0];
            let weight = match is_gated {
                true => super::pointwise::sigmoid(weights.at(at)),
                false => Estimate::exactly(weights.at([stream, token, 0, 0])),
            };
            times(Estimate::exactly(streams.at(at)), weight)
        };
        times(total((0..streams.shape[1]).map(term)), scale)
    })
}

/// A layer's result, spread over the streams and added to their mixture.
pub fn after(node: &Node<'_>) -> Result<Fit> {
    let (result, streams) = (node.values(0)?, node.values(1)?);
    let (weights, mixture) = (node.values(2)?, node.optional_values(3)?);
    node.each(|[channel, to, token, _]| {
        let own = result.at([channel, token, 0, 0]) * weights.at([to, token, 0, 0]);
        let share = |from: usize| match &mixture {
            Some(mixture) => mixture.at([to, from, token, 0]),
            None => u8::from(from == to).into(),
        };
        let mixed =
            (0..streams.shape[1]).map(|from| streams.at([channel, from, token, 0]) * share(from));
        Estimate::sum(mixed.chain([own]), 2.0)
    })
}
