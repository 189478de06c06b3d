//! Ops whose state only decays and gathers, so that each of its values carries its own error.

use anyhow::Result;
use ulpgate_quant::estimate::Estimate;

use super::pointwise::softplus;
use super::{Node, exp_error, times, total};
use crate::graph::fit::Fit;
use crate::graph::operand::index_in;

pub fn convolve(node: &Node<'_>) -> Result<Fit> {
    let (signal, taps) = (node.values(0)?, node.values(1)?);
    node.each(|[channel, token, sequence, _]| {
        let window = &signal.row([0, channel, sequence, 0])[token..];
        Estimate::sum(taps.row([0, channel, 0, 0]).iter().zip(window).map(|(a, b)| a * b), 2.0)
    })
}

fn exactly(value: f64) -> Estimate {
    Estimate::exactly(value)
}

/// Mamba's scan. The result holds every token's output and then the last state.
pub fn selective(node: &Node<'_>) -> Result<Fit> {
    // More would keep earlier states as well.
    node.one_of(0, &[0, 1])?;
    let (states, inputs, steps) = (node.operand(0)?, node.values(1)?, node.values(2)?);
    let (rates, entering, leaving) = (node.values(3)?, node.values(4)?, node.values(5)?);
    let first_states = node.indices(6, 0, states.shape[3])?;
    let [channels, heads, tokens, sequences] = inputs.shape;
    let mut all = vec![exactly(0.0); inputs.values.len()];
    for index in 0..channels * heads * sequences {
        let (channel, head) = (index % channels, index / channels % heads);
        let (sequence, group) = (index / channels / heads, head / (heads / entering.shape[1]));
        let first = [0, channel, head, first_states.values[sequence] as usize];
        let mut state: Vec<_> =
            states.gather([first].into_iter())?.into_iter().map(exactly).collect();
        for token in 0..tokens {
            let (at, of_group) = ([channel, head, token, sequence], [0, group, token, sequence]);
            let step = softplus(steps.at([head, token, sequence, 0]));
            let decay = |&rate: &f64| {
                let power = times(step, exactly(rate));
                let value = power.value.exp();
                Estimate { value, bound: value * (power.bound + exp_error(power.value)) }
            };
            let decays: Vec<_> = rates.row([0, head, 0, 0]).iter().map(decay).collect();
            let input = times(exactly(inputs.at(at)), step);
            for ((value, &decay), &by) in
                state.iter_mut().zip(decays.iter().cycle()).zip(entering.row(of_group))
            {
                *value = total([times(*value, decay), times(input, exactly(by))]);
            }
            let terms = state.iter().zip(leaving.row(of_group));
            all[index_in(inputs.shape, at)] = total(terms.map(|(&it, &by)| times(it, exactly(by))));
        }
        all.extend(state);
    }
    node.fit(all)
}

/// RWKV-6 and gated linear attention. The result holds every token's output and then the states.
pub fn linear_attention(node: &Node<'_>) -> Result<Fit> {
    let (keys, values, queries) = (node.values(0)?, node.values(1)?, node.values(2)?);
    // RWKV reads the state before the token, and gives the token's own part a bonus.
    let bonus = (node.name() == "RWKV_WKV6").then(|| node.values(3)).transpose()?;
    let (slot, scale) = if bonus.is_some() { (4, 1.0) } else { (3, node.real(0)) };
    let (decays, first) = (node.values(slot)?, node.values(slot + 1)?);
    let ([size, heads, tokens, _], sequences) = (values.shape, first.shape[1]);
    let mut states: Vec<_> = first.values.into_iter().map(exactly).collect();
    let mut all = Vec::new();
    for token in 0..tokens {
        for head in 0..heads {
            let sequence = token / (tokens / sequences);
            let state = &mut states[(sequence * heads + head) * size * size..][..size * size];
            let [key, value, query, decay] = [&keys, &values, &queries, &decays]
                .map(|of| &of.values[(token * heads + head) * size..][..size]);
            for (column, value) in value.iter().enumerate() {
                let term = |row: usize| {
                    let (old, new) =
                        (state[row * size + column], Estimate::rounded(key[row] * value, 2.0));
                    state[row * size + column] = total([times(old, exactly(decay[row])), new]);
                    let read = bonus.as_ref().map_or(state[row * size + column], |bonus| {
                        total([old, times(new, exactly(bonus.values[head * size + row]))])
                    });
                    times(read, Estimate::rounded(query[row] * scale, 2.0))
                };
                all.push(total((0..size).map(term)));
            }
        }
    }
    all.extend(states);
    node.fit(all)
}
