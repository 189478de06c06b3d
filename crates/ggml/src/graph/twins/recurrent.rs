//! The ops of a gated-DeltaNet layer.

use ulpgate_quant::estimate::{Estimate, UNDERFLOW, gamma};

use super::{Node, Twin, U, exp_error};
use crate::graph::operand::index_in;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn length(vector: &[f64]) -> f64 {
    dot(vector, vector).sqrt()
}

pub fn convolve(node: &Node<'_>) -> Twin {
    let (signal, taps) = (node.values(0)?, node.values(1)?);
    node.each(|[channel, token, sequence, _]| {
        let window = &signal.row([0, channel, sequence, 0])[token..];
        Estimate::sum(taps.row([0, channel, 0, 0]).iter().zip(window).map(|(a, b)| a * b), 2.0)
    })
}

/// Each unknown is held to the ones before it as the backend found them. Substitution is stable in
/// that sense, however badly the system is conditioned.
pub fn solve(node: &Node<'_>) -> Twin {
    let (matrix, sides, found) = (node.values(0)?, node.values(1)?, node.result.dense()?);
    node.each(|at @ [column, row, i2, i3]| {
        let factors = matrix.row(at);
        let known = (0..row).map(|earlier| -factors[earlier] * found.at([column, earlier, i2, i3]));
        Estimate::sum(known.chain([sides.at(at)]).map(|term| term / factors[row]), 8.0)
    })
}

/// The result holds every token's output and then the last state. A row of the state is only ever
/// shrunk and reflected, so its error is followed as a length and does not grow by the token.
pub fn gated_delta_net(node: &Node<'_>) -> Twin {
    let (queries, keys, values) = (node.values(0)?, node.values(1)?, node.values(2)?);
    let (gates, betas, mut state) = (node.values(3)?, node.values(4)?, node.values(5)?.values);
    let [size, heads, tokens, sequences] = values.shape;
    let outputs = values.values.len();
    let keeps_one_state = node.shape().iter().product::<usize>() == outputs + state.len()
        && state.len() == size * size * heads * sequences;
    if !keeps_one_state {
        return Ok(None);
    }
    let (scale, of_dot) = (1.0 / (size as f64).sqrt(), gamma(size as f64 + 8.0));
    let mut all = vec![Estimate::exactly(0.0); outputs];
    for (index, row) in state.chunks_mut(size).enumerate() {
        let (channel, head, sequence) = (index % size, index / size % heads, index / size / heads);
        let mut error = 0.0;
        for token in 0..tokens {
            let at = [channel, head, token, sequence];
            let [query, key] = [&queries, &keys].map(|of| {
                of.row([0, head % of.shape[1], token, sequence / (sequences / of.shape[3])])
            });
            let (gate, beta) = (gates.row(at), betas.row(at)[0]);
            let widest = gate.iter().fold(0.0, |widest, g| g.abs().max(widest));
            let decays: Vec<_> = gate.iter().map(|g| g.exp()).collect();
            row.iter_mut().zip(decays.iter().cycle()).for_each(|(value, decay)| *value *= decay);
            error *= decays.iter().copied().fold(0.0, f64::max);
            error += length(row) * (exp_error(widest) + 2.0 * U);

            let (key_length, wanted) = (length(key), values.at(at));
            let of_change = of_dot * beta.abs() * (length(row) * key_length + wanted.abs());
            let change = beta * (wanted - dot(row, key));
            row.iter_mut().zip(key).for_each(|(value, key)| *value += change * key);
            error *= (1.0 - beta * key_length * key_length).abs().max(1.0);
            error += of_change * key_length + 2.0 * U * length(row) + UNDERFLOW * size as f64;

            let bound = scale * length(query) * (error + of_dot * length(row)) + UNDERFLOW;
            all[index_in(values.shape, at)] = Estimate { value: scale * dot(row, query), bound };
        }
        all.extend(row.iter().map(|&value| Estimate { value, bound: error }));
    }
    Ok(Some(all))
}
