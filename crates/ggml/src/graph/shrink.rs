//! Cuts a failing node down along the axes that its op treats alike, for as long as it fails.

use std::ops::Range;

use anyhow::Result;

use super::fragment::{Fragment, Op, Shape, Tensor, packed_strides};
use super::operand::coordinates;

/// The result, among the slots of the sources.
const RESULT: usize = usize::MAX;

/// The ops that make each row of their result from the same row of their sources.
const BY_ROW: [&str; 13] = [
    "ADD", "SUB", "MUL", "DIV", "SCALE", "UNARY", "GLU", "RMS_NORM", "NORM", "L2_NORM", "SUM_ROWS",
    "ARGSORT", "CLAMP",
];

/// The axes, by slot, that have to be cut together.
type Axis = Vec<(usize, usize)>;

pub fn shrink(mut nodes: Fragment, mut fails: impl FnMut(&Fragment) -> bool) -> Result<Fragment> {
    if nodes.is_group() {
        return shrink_group(nodes, fails);
    }
    for axis in axes(&nodes) {
        'smaller: while let Some(length) = tensor_in(&nodes, axis[0].0).map(|t| t.shape[axis[0].1])
        {
            // Halves first. Faults in a tail need the length's remainder, so whole tiles go next.
            let tiles = [256, 64, 32, 8].map(|tile| (length - 1) / tile * tile..length);
            for kept in [0..length / 2, length / 2..length].into_iter().chain(tiles) {
                if let Some(smaller) = cut(&nodes, &axis, &kept)?.filter(&mut fails) {
                    nodes = smaller;
                    continue 'smaller;
                }
            }
            break;
        }
    }
    Ok(nodes)
}

fn shrink_group(mut nodes: Fragment, mut fails: impl FnMut(&Fragment) -> bool) -> Result<Fragment> {
    'smaller: loop {
        for half in [0, 1] {
            if let Some(smaller) = halve_group(&nodes, half)?.filter(&mut fails) {
                nodes = smaller;
                continue 'smaller;
            }
        }
        return Ok(nodes);
    }
}

/// One half of the last axis, if every node goes row by row over memory of its own.
fn halve_group(nodes: &Fragment, half: usize) -> Result<Option<Fragment>> {
    let shape = nodes.result().shape;
    let Some(axis) = (1..4).rfind(|&axis| shape[axis] > 1) else { return Ok(None) };
    let kept = [0..shape[axis] / 2, shape[axis] / 2..shape[axis]][half].clone();
    let mut smaller = nodes.clone();
    for tensor in &mut smaller.tensors {
        let is_by_row = tensor.op.as_ref().is_none_or(|op| BY_ROW.contains(&&*op.family));
        let is_plain = tensor.views.is_none() && tensor.shape[axis + 1..].iter().all(|&n| n == 1);
        let Some(kind) = tensor.kind().filter(|_| is_by_row && is_plain) else { return Ok(None) };
        if tensor.shape[axis] == shape[axis] {
            let stride = tensor.strides[axis];
            if tensor.data.size() > 0 {
                let data = tensor.data.part(kept.start * stride, kept.len() * stride)?;
                tensor.data = data.into_owned().into();
            }
            tensor.shape[axis] = kept.len();
            tensor.strides = packed_strides(kind, tensor.shape);
        } else if tensor.shape[axis] > 1 {
            return Ok(None);
        }
    }
    Ok(Some(smaller))
}

fn tensor_in(nodes: &Fragment, slot: usize) -> Option<&Tensor> {
    if slot == RESULT { Some(nodes.result()) } else { nodes.source(slot) }
}

/// The costliest first.
fn axes(nodes: &Fragment) -> Vec<Axis> {
    let (op, shape) = (nodes.op(), nodes.result().shape);
    // Every source that is not broadcast along it.
    let shared = |axis: usize| -> Axis {
        let has_it =
            |&slot: &usize| nodes.source(slot).is_some_and(|s| s.shape[axis] == shape[axis]);
        [RESULT].into_iter().chain((0..2).filter(has_it)).map(|slot| (slot, axis)).collect()
    };
    let is_tiled =
        |axis: usize| nodes.source(1).is_some_and(|s| ![1, shape[axis]].contains(&s.shape[axis]));
    let with = |slot: usize, axis: usize| nodes.source(slot).map(|_| (slot, axis));
    match &*op.family {
        _ if nodes.result().views.is_some() => Vec::new(),
        "MUL_MAT" => {
            vec![vec![(0, 1), (RESULT, 0)], vec![(1, 1), (RESULT, 1)], vec![(0, 0), (1, 0)]]
        }
        "MUL_MAT_ID" => {
            vec![vec![(0, 1), (RESULT, 0)], vec![(1, 2), (2, 1), (RESULT, 2)], vec![(0, 0), (1, 0)]]
        }
        "FLASH_ATTN_EXT" => vec![
            [(1, 1), (2, 1)].into_iter().chain(with(3, 0)).collect(),
            [(0, 1), (RESULT, 2)].into_iter().chain(with(3, 1)).collect(),
        ],
        "SOFT_MAX" => vec![[(0, 1), (RESULT, 1)].into_iter().chain(with(1, 1)).collect()],
        // With several sections, a token has four positions.
        "ROPE" if nodes.source(1).is_some_and(|positions| positions.shape[0] == shape[2]) => {
            vec![vec![(0, 2), (1, 0), (RESULT, 2)], vec![(0, 1), (RESULT, 1)]]
        }
        "ROPE" => vec![vec![(0, 1), (RESULT, 1)]],
        // Rows that are not asked for can go only from the end, and `fails` tells how many.
        "GET_ROWS" => vec![vec![(1, 0), (RESULT, 1)], vec![(0, 1)]],
        family if family == "CONT" || BY_ROW.contains(&family) => {
            let is_alike = op.family != "CONT" || nodes.source(0).is_some_and(|s| s.shape == shape);
            (1..4).rev().filter(|&axis| is_alike && !is_tiled(axis)).map(shared).collect()
        }
        _ => Vec::new(),
    }
}

/// The node with only `kept` of an axis, each source in memory of its own.
fn cut(nodes: &Fragment, axis: &Axis, kept: &Range<usize>) -> Result<Option<Fragment>> {
    let (mut smaller, mut sources) = (Fragment::default(), Vec::new());
    for slot in (0..nodes.op().sources.len()).chain([RESULT]) {
        let Some(mut tensor) = tensor_in(nodes, slot).cloned() else {
            sources.push(None);
            continue;
        };
        let Some(kind) = tensor.kind() else { return Ok(None) };
        if let Some(&(_, along)) = axis.iter().find(|&&(of, _)| of == slot) {
            let block = if along == 0 { kind.block_values() } else { 1 };
            let is_whole = kept.start.is_multiple_of(block) && kept.len().is_multiple_of(block);
            let is_less = (1..tensor.shape[along]).contains(&kept.len());
            if !is_whole || !is_less || kept.end > tensor.shape[along] {
                return Ok(None);
            }
            tensor.offset += kept.start / block * tensor.strides[along];
            tensor.shape[along] = kept.len();
        }
        if slot == RESULT {
            let op = Some(Op { sources: std::mem::take(&mut sources), ..nodes.op().clone() });
            let strides = packed_strides(kind, tensor.shape);
            smaller.tensors.push(Tensor { op, strides, offset: 0, ..tensor });
            break;
        }
        // The axes keep their order in memory, since a permuted source takes another kernel.
        let mut order = [0, 1, 2, 3];
        order.sort_by_key(|&axis| tensor.strides[axis]);
        let shape: Shape = order.map(|axis| tensor.shape[axis]);
        let (mut data, mut blocks) = (Vec::new(), shape);
        let runs_on = tensor.strides[order[0]] == kind.block_bytes();
        let size = if runs_on { kind.bytes_of(shape[0]) } else { kind.block_bytes() };
        blocks[0] = if runs_on { 1 } else { shape[0] };
        let owner = nodes.owner(&tensor);
        for at in coordinates(blocks) {
            let start = (0..4).map(|axis| at[axis] * tensor.strides[order[axis]]).sum::<usize>();
            data.extend_from_slice(&owner.data.part(tensor.offset + start, size)?);
        }
        let (packed, weights_in) = (packed_strides(kind, shape), owner.weights_in.clone());
        let mut view = Tensor { views: Some(smaller.tensors.len()), offset: 0, ..tensor.clone() };
        (0..4).for_each(|axis| view.strides[order[axis]] = packed[axis]);
        view.data = Default::default();
        let (data, strides) = (data.into(), packed);
        smaller.tensors.push(Tensor {
            shape,
            strides,
            weights_in,
            views: None,
            offset: 0,
            data,
            ..tensor
        });
        smaller.tensors.extend((order != [0, 1, 2, 3]).then_some(view));
        sources.push(Some(smaller.tensors.len() - 1));
    }
    Ok(Some(smaller).filter(names_only_its_rows))
}

/// ggml would read past a table that lacks a row which is asked for.
fn names_only_its_rows(nodes: &Fragment) -> bool {
    let Some((table, rows)) = nodes.source(0).zip(nodes.source(1)) else { return true };
    nodes.op().family != "GET_ROWS"
        || nodes.owner(rows).data.whole().is_ok_and(|rows| {
            bytemuck::pod_collect_to_vec::<_, u32>(&rows)
                .iter()
                .all(|&row| (row as usize) < table.shape[1])
        })
}
