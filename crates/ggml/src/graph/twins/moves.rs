//! Ops that only move values.

use anyhow::{Context, Result};
use ulpgate_quant::estimate::Estimate;

use super::{Node, Twin, storage};
use crate::graph::fit::Fit;
use crate::graph::operand::{Operand, coordinates, index_in, rows};

pub fn rearrange(node: &Node<'_>) -> Twin {
    let exactly = |value: f64| Estimate::exactly(value);
    match node.name() {
        "GET_ROWS" => get_rows(node),
        "CPY" | "CONT" | "DUP" => {
            Ok(Some(node.values(0)?.values.into_iter().map(exactly).collect()))
        }
        "REPEAT" => {
            let source = node.values(0)?;
            node.each(|at| exactly(source.tiled(at)))
        }
        "CONCAT" => {
            let (first, second, axis) = (node.values(0)?, node.values(1)?, node.whole(0) as usize);
            node.each(|mut at| match at[axis].checked_sub(first.shape[axis]) {
                None => exactly(first.at(at)),
                Some(past) => {
                    at[axis] = past;
                    exactly(second.at(at))
                }
            })
        }
        // The ninth parameter asks for padding that wraps around.
        "PAD" if node.whole(8) == 0 => {
            let source = node.values(0)?;
            node.each(|at| {
                let from = std::array::from_fn(|n| at[n].wrapping_sub(node.whole(2 * n) as usize));
                let is_inside = (0..4).all(|axis| from[axis] < source.shape[axis]);
                exactly(if is_inside { source.at(from) } else { 0.0 })
            })
        }
        "DIAG" => {
            let source = node.values(0)?;
            node.each(|at| exactly(if at[0] == at[1] { source.tiled(at) } else { 0.0 }))
        }
        "TRI" => {
            let source = node.values(0)?;
            let keeps = [usize::ge, usize::gt, usize::le, usize::lt];
            let Some(keeps) = keeps.get(node.whole(0) as usize) else { return Ok(None) };
            node.each(|at| exactly(if keeps(&at[0], &at[1]) { source.at(at) } else { 0.0 }))
        }
        "SET" | "ACC" => patch(node),
        _ => Ok(None),
    }
}

fn get_rows(node: &Node<'_>) -> Twin {
    let (table, wanted) = (node.operand(0)?, node.values(1)?);
    let places = coordinates(wanted.shape).map(|at| [0, wanted.at(at) as usize, at[1], at[2]]);
    let values = table.gather(places)?;
    // Decoding rounds a product and an offset, which may be larger than their sum.
    let lost = if table.kind.is_quantised() { 8.0 * super::U } else { 0.0 };
    let of_row = |row: &[f64]| {
        let bound = lost * row.iter().fold(0.0, |peak, value| value.abs().max(peak));
        row.iter().map(|&value| Estimate { value, bound: bound.max(0.0) }).collect::<Vec<_>>()
    };
    Ok(Some(values.chunks(table.shape[0]).flat_map(of_row).collect()))
}

/// Writes or adds the second source into a part of the first.
fn patch(node: &Node<'_>) -> Twin {
    let mut all: Vec<_> = node.values(0)?.values.into_iter().map(Estimate::exactly).collect();
    let (part, size) = (node.values(1)?, node.result.kind.block_bytes());
    let [n1, n2, n3, start] = [0, 1, 2, 3].map(|index| node.whole(index) as usize / size);
    for at in coordinates(part.shape) {
        let place = all.get_mut(start + at[0] + at[1] * n1 + at[2] * n2 + at[3] * n3);
        let place = place.context("a node writes past the end of a tensor")?;
        *place = match node.name() {
            "ACC" => Estimate::rounded(place.value + part.at(at), 2.0),
            _ => Estimate::exactly(part.at(at)),
        };
    }
    Ok(Some(all))
}

/// A write to the cache, which must also leave every other row as it was.
pub fn set_rows(node: &Node<'_>) -> Result<Option<Fit>> {
    let (new, places, cache) = (node.values(0)?, node.values(1)?, node.nodes.result());
    let before = Operand::new(cache, &node.nodes.owner(cache).data).context("its type is known")?;
    let mut all: Vec<_> = before.dense()?.values.into_iter().map(Estimate::exactly).collect();
    for at @ [_, row, i2, i3] in rows(new.shape) {
        let place = places.tiled([row, i2, i3, 0]) as usize;
        let start = (place < cache.shape[1]).then(|| index_in(cache.shape, [0, place, i2, i3]));
        let written =
            &mut all[start.context("a node names a row past the last")?..][..new.shape[0]];
        written.iter_mut().zip(new.row(at)).for_each(|(to, &value)| *to = Estimate::exactly(value));
        if !storage::allow_for(node.result.kind, written) {
            return Ok(None);
        }
    }
    node.fit(&all).map(Some)
}
