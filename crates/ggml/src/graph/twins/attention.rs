//! Softmax with its mask, and flash attention.

use anyhow::Result;
use rayon::prelude::*;
use ulpgate_formats::gguf::TensorType;
use ulpgate_quant::estimate::{Estimate, UNDERFLOW, gamma};

use super::arithmetic::{PRECISION_BF16, PRECISION_F32, PRECISIONS_OF_SUMS};
use super::product::quantising_variances;
use super::{HALF_TINY, HALF_U, Node, U, exp_error, sample};
use crate::graph::fit::{DEVIATIONS, Fit};
use crate::graph::operand::rows;

/// llama.cpp's SYCL backend takes no exponent below -80, so a masked cell weighs up to 1.8e-35.
const LEAST_WEIGHT: f64 = 4e-35;

/// ALiBi's factor on the mask.
fn slope(most_bias: f64, head: usize, heads: usize) -> f64 {
    let (head, whole) = (head as f64, (1u64 << heads.ilog2()) as f64);
    let steps = if head < whole { head + 1.0 } else { head - whole + 0.5 };
    if most_bias > 0.0 { (-most_bias * steps / whole).exp2() } else { 1.0 }
}

/// The weights of some scores. A sink takes its part and gives nothing.
fn weights(scores: &[f64], sink: Option<f64>) -> (Vec<f64>, f64) {
    let top = scores.iter().copied().chain(sink).fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = scores.iter().copied().chain(sink).map(|score| (score - top).exp()).sum();
    (scores.iter().map(|score| (score - top).exp() / total).collect(), top)
}

pub fn soft_max(node: &Node<'_>) -> Result<Fit> {
    let (source, mask, sinks) =
        (node.values(0)?, node.optional_values(1)?, node.optional_values(2)?);
    let mut all = Vec::with_capacity(source.values.len());
    for at @ [_, token, head, i3] in rows(source.shape) {
        let slope = slope(node.real(1), head, source.shape[2]);
        let bias =
            |cell| mask.as_ref().map_or(0.0, |mask| slope * mask.tiled([cell, token, head, i3]));
        let scaled: Vec<_> = source.row(at).iter().map(|x| x * node.real(0)).collect();
        let scores: Vec<_> = scaled.iter().enumerate().map(|(cell, x)| x + bias(cell)).collect();
        let (weights, top) = weights(&scores, sinks.as_ref().map(|sinks| sinks.values[head]));
        let own = |cell: usize| match weights[cell] {
            0.0 => 0.0,
            _ => {
                4.0 * U * (scaled[cell].abs() + 8.0 * bias(cell).abs())
                    + exp_error(scores[cell] - top)
            }
        };
        let live = weights.iter().filter(|&&weight| weight > 0.0).count() as f64;
        let shared = (0..weights.len()).map(|cell| weights[cell] * own(cell)).sum::<f64>();
        all.extend(weights.iter().enumerate().map(|(cell, &value)| Estimate {
            value,
            bound: value * (own(cell) + shared + gamma(live + 16.0)) + LEAST_WEIGHT,
        }));
    }
    node.fit(all)
}

/// Judged as if in f32 throughout, and as if with a rounded query and f16 weights and sums.
pub fn flash(node: &Node<'_>) -> Result<Fit> {
    let (queries, keys, values) = (node.values(0)?, node.values(1)?, node.values(2)?);
    let (mask, sinks, found) =
        (node.optional_values(3)?, node.optional_values(4)?, node.result.dense()?);
    let (scale, cap, size) = (node.real(0), node.real(2), queries.shape[0] as f64);
    let [of_keys, of_values] = [node.operand(1)?.kind, node.operand(2)?.kind];
    // Where each cell's key and value are, if not in the cells' order. Below 0 there are none.
    let listed = node.optional(5).map(|_| node.indices(5, i32::MIN, keys.shape[1])).transpose()?;
    let precision = node.one_of(3, &PRECISIONS_OF_SUMS)?;
    let is_brain = |kind| kind == TensorType::BF16 || precision == PRECISION_BF16;
    let narrow = |kind| if is_brain(kind) { 8.0 * HALF_U } else { HALF_U };
    let sums_in_half = if precision == PRECISION_F32 { 0.0 } else { size / 6.0 };
    let empty =
        [Fit::new("f32"), Fit::new(if of_keys.is_quantised() { "Q8 query, f16" } else { "f16" })];

    let of_row = |at @ [_, token, head, i3]: [usize; 4]| {
        let (query, heads) = (queries.row(at), queries.shape[2]);
        let listed = listed.as_ref().map(|listed| listed.row([0, i3, 0, 0]));
        let shared = |[_, _, n2, n3]: [usize; 4], cell: usize| {
            [
                0,
                listed.map_or(cell, |rows| rows[cell] as usize),
                head / (heads / n2),
                i3 / (queries.shape[3] / n3),
            ]
        };
        let slope = slope(node.real(1), head, heads);
        let bias =
            |cell| mask.as_ref().map_or(0.0, |mask| slope * mask.tiled([cell, token, head, i3]));
        let mut cells = Vec::from_iter(0..listed.map_or(keys.shape[1], <[f64]>::len));
        cells.retain(|&cell| {
            bias(cell) != f64::NEG_INFINITY && listed.is_none_or(|rows| rows[cell] >= 0.0)
        });
        let narrowed: Vec<_> = query.iter().map(|&x| x as f32).collect();
        let variances = of_keys.is_quantised().then(|| quantising_variances(&narrowed, 32));

        // Each score, and how far each arithmetic may move it.
        let (mut scores, mut moves) = (Vec::new(), Vec::new());
        for &cell in &cells {
            let key = keys.row(shared(keys.shape, cell));
            let (mut product, mut squares) = (0.0, 0.0);
            for term in query.iter().zip(key).map(|(q, k)| q * k * scale) {
                (product, squares) = (product + term, squares + term * term);
            }
            let score =
                if cap == 0.0 { product } else { cap * (product / cap).tanh() } + bias(cell);
            let peak = || key.iter().fold(0.0, |peak, k| (k * k).max(peak));
            let offset = if super::product::has_offsets(of_keys) { peak() } else { 0.0 };
            let quantised = variances.iter().flatten().zip(key);
            let quantised: f64 = quantised.map(|(&v, k)| f64::from(v) * (k * k + offset)).sum();
            let variance = narrow(of_keys).powi(2) * squares
                + HALF_U.powi(2) * sums_in_half * (squares + product * product)
                + quantised * scale * scale;
            let plain =
                gamma(size + 8.0) * (size * squares).sqrt() + exp_error(score) + 32.0 * U * cap;
            let rough =
                DEVIATIONS * variance.sqrt() + 2.0 * HALF_U * (product.abs() + bias(cell).abs());
            scores.push(score);
            moves.push([plain, plain + rough]);
        }
        let (weights, _) = weights(&scores, sinks.as_ref().map(|sinks| sinks.values[head]));
        let rows: Vec<_> =
            cells.iter().map(|&cell| values.row(shared(values.shape, cell))).collect();
        let (count, sunk) = (cells.len() as f64, 1.0 - weights.iter().sum::<f64>());
        let of_sums = [gamma(4.0 * count + 32.0), narrow(of_values) * (6.0 + 3.0 * count.sqrt())];

        let width = values.shape[0];
        let mean = weighted(&rows, &weights, &vec![0.0; width], |v, _| v);
        let sizes = weighted(&rows, &weights, &mean, |v, _| v.abs());
        let squares = weighted(&rows, &vec![1.0; rows.len()], &mean, |v, _| v * v);
        // However the weights move, the result stays among the values.
        let mut furthest: Vec<_> = mean.iter().map(|value| value.abs()).collect();
        for row in &rows {
            let each = furthest.iter_mut().zip(*row).zip(&mean);
            each.for_each(|((far, v), value)| *far = (v - value).abs().max(*far));
        }
        let mut fits = empty;
        for (tier, fit) in fits.iter_mut().enumerate() {
            let each = || weights.iter().zip(&moves).map(|(weight, moves)| (weight, moves[tier]));
            let least: f64 = each().map(|(weight, by)| weight * (-by).exp()).sum::<f64>() + sunk;
            let shifts: Vec<_> = each().map(|(weight, by)| weight * by.exp_m1() / least).collect();
            let shifted = weighted(&rows, &shifts, &mean, |v, value| (v - value).abs());
            for (channel, &value) in mean.iter().enumerate() {
                let flushed = [UNDERFLOW, HALF_TINY][tier] * (8.0 + squares[channel].sqrt());
                let moved = shifted[channel].min(furthest[channel]);
                let bound = moved + of_sums[tier] * sizes[channel] + flushed;
                let at = [channel, head, token, i3];
                fit.add(at, found.at(at), Estimate { value, bound });
            }
        }
        fits
    };
    let mut judged: Vec<_> = rows(queries.shape).collect();
    let count = judged.len();
    if let Some(turn) = node.turn.filter(|_| queries.values.len() * keys.shape[1] > sample::BUDGET)
    {
        let tokens = sample::columns(queries.shape[1], turn);
        let is_wild = |[_, token, head, i3]: [usize; 4]| {
            found.row([0, head, token, i3]).iter().any(|value| !value.is_finite())
        };
        judged.retain(|&at| tokens.contains(&at[1]) || is_wild(at));
    }
    let left_out = (count - judged.len()) * values.shape[0];
    let all: Vec<_> = judged.into_par_iter().map(of_row).collect();
    let mut fits = empty;
    all.iter().for_each(|row| fits.iter_mut().zip(row).for_each(|(all, row)| all.join(row)));
    Ok(Fit::tightest(&fits).sampled(left_out))
}

/// For each channel, a weighted sum over the rows of what `term` makes of its value and its `mean`.
fn weighted(
    rows: &[&[f64]],
    weights: &[f64],
    mean: &[f64],
    term: impl Fn(f64, f64) -> f64,
) -> Vec<f64> {
    let mut sums = vec![0.0; mean.len()];
    for (row, weight) in rows.iter().zip(weights) {
        let each = sums.iter_mut().zip(*row).zip(mean);
        each.for_each(|((sum, &value), &mean)| *sum += weight * term(value, mean));
    }
    sums
}
