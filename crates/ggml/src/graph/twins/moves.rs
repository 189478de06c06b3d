//! Ops that only move values.

use anyhow::{Context, Result};
use indexmap::IndexMap;
use ulpgate_quant::estimate::Estimate;

use super::{Node, storage, unknown};
use crate::graph::fit::Fit;
use crate::graph::operand::{Operand, coordinates, rows};

pub fn rearrange(node: &Node<'_>) -> Result<Fit> {
    let (source, exactly) = (node.values(0)?, |value: f64| Estimate::exactly(value));
    match node.name() {
        "REPEAT" => node.each(|at| exactly(source.tiled(at))),
        "CONCAT" => {
            let (second, axis) = (node.values(1)?, node.one_of(0, &[0, 1, 2, 3])? as usize);
            node.each(|mut at| match at[axis].checked_sub(source.shape[axis]) {
                None => exactly(source.at(at)),
                Some(past) => {
                    at[axis] = past;
                    exactly(second.at(at))
                }
            })
        }
        "PAD" => node.each(|at| {
            let from = std::array::from_fn(|n| at[n].wrapping_sub(node.whole(2 * n) as usize));
            let is_inside = (0..4).all(|axis| from[axis] < source.shape[axis]);
            exactly(if is_inside { source.at(from) } else { 0.0 })
        }),
        "DIAG" => node.each(|at| exactly(if at[0] == at[1] { source.tiled(at) } else { 0.0 })),
        "TRI" => {
            let keeps = [usize::ge, usize::gt, usize::le, usize::lt];
            let keeps = keeps[node.one_of(0, &[0, 1, 2, 3])? as usize];
            node.each(|at| exactly(if keeps(&at[0], &at[1]) { source.at(at) } else { 0.0 }))
        }
        _ => node.fit(source.values.into_iter().map(exactly).collect()),
    }
}

pub fn get_rows(node: &Node<'_>) -> Result<Fit> {
    let table = node.operand(0)?;
    let wanted = node.indices(1, 0, table.shape[1])?;
    let places = coordinates(wanted.shape).map(|at| [0, wanted.at(at) as usize, at[1], at[2]]);
    let values = table.gather(places)?;
    // Decoding rounds a product and an offset, which may be larger than their sum.
    let lost = if table.kind.is_quantised() { 8.0 * super::U } else { 0.0 };
    let of_row = |row: &[f64]| {
        let bound = lost * row.iter().fold(0.0, |peak, value| value.abs().max(peak));
        row.iter().map(|&value| Estimate { value, bound: bound.max(0.0) }).collect::<Vec<_>>()
    };
    node.fit(values.chunks(table.shape[0]).flat_map(of_row).collect())
}

/// Writes or adds the second source into a part of the first.
pub fn patch(node: &Node<'_>) -> Result<Fit> {
    let mut all: Vec<_> = node.values(0)?.values.into_iter().map(Estimate::exactly).collect();
    let (part, size) = (node.values(1)?, node.result.kind.block_bytes());
    let [n1, n2, n3, start] = [0, 1, 2, 3].map(|index| node.whole(index) as u32 as usize / size);
    for at in coordinates(part.shape) {
        let place = all.get_mut(start + at[0] + at[1] * n1 + at[2] * n2 + at[3] * n3);
        let place = place.ok_or_else(|| unknown("a part that reaches past the whole"))?;
        *place = match node.name() {
            "ACC" => Estimate::rounded(place.value + part.at(at), 2.0),
            _ => Estimate::exactly(part.at(at)),
        };
    }
    node.fit(all)
}

/// A write to the cache, which must also leave every other row as it was.
pub fn set_rows(node: &Node<'_>) -> Result<Fit> {
    let (new, cache, after) = (node.values(0)?, node.nodes.result(), node.result);
    let before = Operand::new(cache, &node.nodes.owner(cache).data).context("its type is known")?;
    let places = node.indices(1, 0, cache.shape[1])?;
    let target =
        |[_, row, i2, i3]: [usize; 4]| [0, places.tiled([row, i2, i3, 0]) as usize, i2, i3];
    let written: IndexMap<_, _> = rows(new.shape).map(|at| (target(at), new.row(at))).collect();

    let mut expected: Vec<_> =
        written.values().copied().flatten().map(|&it| Estimate::exactly(it)).collect();
    storage::allow_for(after.kind, &mut expected)?;
    let mut fit = Fit::new(storage::name(after.kind, &expected));
    let mut judged: Vec<_> = written.keys().copied().collect();
    if !before.differs_only_in(&after, &judged)? {
        let others: Vec<_> = rows(cache.shape).filter(|at| !written.contains_key(at)).collect();
        expected.extend(before.gather(others.iter().copied())?.into_iter().map(Estimate::exactly));
        judged.extend(others);
    }
    let places = judged
        .iter()
        .flat_map(|&[_, i1, i2, i3]| (0..new.shape[0]).map(move |i0| [i0, i1, i2, i3]));
    for ((at, found), expected) in places.zip(after.gather(judged.iter().copied())?).zip(expected) {
        fit.add(at, found, expected);
    }
    Ok(fit)
}
