//! The ops that choose which cells sparse attention looks at.

use anyhow::Result;
use ulpgate_quant::estimate::Estimate;

use super::{HALF_U, Node, U, times, total};
use crate::graph::fit::Fit;
use crate::graph::operand::rows;

pub fn scores(node: &Node<'_>) -> Result<Fit> {
    let (queries, keys) = (node.values(0)?, node.values(1)?);
    let (weights, mask) = (node.values(2)?, node.values(3)?);
    // A GPU's matrix units take both in f16.
    let roundings = if node.is_on_gpu() { 3.0 * HALF_U / U } else { 2.0 };
    node.each(|[cell, token, _, stream]| {
        let bias = Estimate::exactly(mask.tiled([cell, token, 0, stream]));
        if bias.value.is_infinite() {
            return bias;
        }
        let key = keys.row([0, 0, cell, stream]);
        let of_head = |head: usize| {
            let query = queries.row([0, head, token, stream]);
            let dot = Estimate::sum(query.iter().zip(key).map(|(q, k)| q * k), roundings);
            let weight = Estimate::exactly(weights.at([head, token, 0, stream]));
            times(Estimate { value: dot.value.max(0.0), ..dot }, weight)
        };
        total((0..queries.shape[1]).map(of_head).chain([bias]))
    })
}

/// The mask at the picked cells, and minus infinity elsewhere. ggml passes over an index that names
/// nothing.
pub fn mask(node: &Node<'_>) -> Result<Fit> {
    let (mask, picks, scores) = (node.values(0)?, node.values(1)?, node.optional_values(2)?);
    let (blocks, extra) = (node.optional_values(3)?, node.optional_values(4)?);
    let width = mask.shape[0];
    let choices = blocks.as_ref().map(|it| it.shape[1]).or(scores.as_ref().map(|it| it.shape[0]));
    let within = |indices: &[f64], count: usize| -> Vec<usize> {
        let known = indices.iter().filter(|index| (0.0..count as f64).contains(index));
        known.map(|&index| index as usize).collect()
    };
    let mut all = Vec::new();
    for at @ [_, i1, i2, i3] in rows(node.shape()) {
        let mut cells = within(picks.row(at), choices.unwrap_or(width));
        cells.retain(|&pick| scores.as_ref().is_none_or(|it| it.row(at)[pick] > f64::NEG_INFINITY));
        if let Some(blocks) = &blocks {
            cells = cells.iter().flat_map(|&it| within(blocks.row([0, it, 0, 0]), width)).collect();
        }
        cells.extend(extra.iter().flat_map(|extra| within(extra.row(at), width)));
        let mut row = vec![Estimate::exactly(f64::NEG_INFINITY); width];
        cells.into_iter().for_each(|cell| row[cell].value = mask.tiled([cell, i1, i2, i3]));
        all.extend(row);
    }
    node.fit(all)
}
