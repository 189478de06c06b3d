//! Ops whose state is also reflected: the delta rules.

use anyhow::{Result, ensure};
use ulpgate_quant::estimate::{Estimate, UNDERFLOW, gamma};

use super::{Node, U, exp_error, unknown};
use crate::graph::fit::Fit;
use crate::graph::operand::index_in;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn length(vector: &[f64]) -> f64 {
    dot(vector, vector).sqrt()
}

/// Each unknown is held to the ones before it as the backend found them. Substitution is stable in
/// that sense, however badly the system is conditioned.
pub fn solve(node: &Node<'_>) -> Result<Fit> {
    let (matrix, sides, found) = (node.values(0)?, node.values(1)?, node.result.dense()?);
    node.each(|at @ [column, row, i2, i3]| {
        let factors = matrix.row(at);
        let known = (0..row).map(|earlier| -factors[earlier] * found.at([column, earlier, i2, i3]));
        Estimate::sum(known.chain([sides.at(at)]).map(|term| term / factors[row]), 8.0)
    })
}

/// The result holds every token's output and then the last state. A row of the state is only ever
/// shrunk and reflected, so its error is followed as a length and does not grow by the token.
pub fn gated_delta_net(node: &Node<'_>) -> Result<Fit> {
    let (queries, keys, values) = (node.values(0)?, node.values(1)?, node.values(2)?);
    let (gates, betas, mut state) = (node.values(3)?, node.values(4)?, node.values(5)?.values);
    let [size, heads, tokens, sequences] = values.shape;
    let outputs = values.values.len();
    let keeps_one_state = node.shape().iter().product::<usize>() == outputs + state.len()
        && state.len() == size * size * heads * sequences;
    node.one_of(0, &[0, 1])?;
    ensure!(keeps_one_state, unknown("a result with several states"));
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
    node.fit(all)
}

/// RWKV-7's step, which also only shrinks and reflects a row of the state.
pub fn wkv7(node: &Node<'_>) -> Result<Fit> {
    let inputs = (0..6).map(|slot| node.values(slot)).collect::<Result<Vec<_>>>()?;
    let (mut state, [size, heads, tokens, _]) = (node.values(6)?, inputs[1].shape);
    let (each, of_dot) = (tokens / state.shape[1], gamma(size as f64 + 8.0));
    let mut all = vec![Estimate::exactly(0.0); size * heads * tokens];
    for (index, row) in state.values.chunks_mut(size).enumerate() {
        let (channel, head, sequence) = (index % size, index / size % heads, index / size / heads);
        let mut error = 0.0;
        for token in sequence * each..(sequence + 1) * each {
            let start = (token * heads + head) * size;
            let [query, decay, key, value, removed, replaced] =
                std::array::from_fn(|slot| &inputs[slot].values[start..][..size]);
            let (taken, reach) = (dot(row, removed), length(removed) * length(replaced));
            error *= decay.iter().fold(1.0, |most, by| by.abs().max(most));
            error +=
                of_dot * length(row) * (1.0 + reach) + 4.0 * U * value[channel].abs() * length(key);
            for (at, old) in row.iter_mut().enumerate() {
                *old = *old * decay[at] + value[channel] * key[at] + taken * replaced[at];
            }
            let bound = length(query) * (error + of_dot * length(row)) + UNDERFLOW;
            all[start + channel] = Estimate { value: dot(row, query), bound };
        }
        all.extend(row.iter().map(|&value| Estimate { value, bound: error + UNDERFLOW }));
    }
    node.fit(all)
}
