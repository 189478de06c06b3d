//! Matrix products.

use anyhow::Result;
use half::{bf16, f16};
use indexmap::IndexMap;
use rayon::prelude::*;
use ulpgate_formats::gguf::TensorType::{self, *};
use ulpgate_quant::estimate::Estimate;
use ulpgate_quant::level::Level;
use ulpgate_quant::vectorized;

use super::arithmetic::{Fits, Product};
use super::{HALF_TINY, HALF_U, Node, U, sample};
use crate::graph::fit::{DEVIATIONS, Fit};
use crate::graph::fragment::Shape;
use crate::graph::operand::{Operand, rows};

const ROWS_AT_ONCE: usize = 16;
const LANES: usize = 16;
/// The fewest products that a GPU's matrix unit adds before it rounds.
const TILE: f64 = 8.0;

/// For each matrix, by its place on the last two axes: which columns it multiplies, and where in
/// the result each product goes.
type Work = IndexMap<[usize; 2], Vec<[Shape; 2]>>;

pub fn plain(node: &Node<'_>) -> Result<Fit> {
    let (matrices, shape, mut work) = (node.operand(0)?.shape, node.shape(), Work::new());
    for at in rows(shape) {
        let matrix = [2, 3].map(|axis| at[axis] / (shape[axis] / matrices[axis]));
        work.entry(matrix).or_default().push([at, at]);
    }
    judge(node, &work)
}

pub fn of_experts(node: &Node<'_>) -> Result<Fit> {
    let (experts, slots) = (node.operand(0)?.shape[2], node.operand(1)?.shape[1]);
    let (chosen, mut work) = (node.indices(2, -1, experts)?, Work::new());
    // The expert -1 gives zeros.
    let mut skipped = Fit::new("exact");
    for at @ [_, slot, token, _] in rows(node.shape()) {
        match chosen.at([slot, token, 0, 0]) {
            ..0.0 => {
                for (index, found) in node.result.gather([at].into_iter())?.into_iter().enumerate()
                {
                    skipped.add([index, slot, token, 0], found, Estimate::exactly(0));
                }
            }
            expert => {
                let places = work.entry([expert as usize, 0]).or_default();
                places.push([[0, slot % slots, token, 0], at]);
            }
        }
    }
    let mut fit = judge(node, &work)?;
    fit.join(&skipped);
    Ok(fit)
}

pub fn outer(node: &Node<'_>) -> Result<Fit> {
    let (left, right, shape) = (node.values(0)?, node.values(1)?, node.shape());
    let roundings = if node.is_on_gpu() { 4.0 * HALF_U / U } else { 2.0 };
    node.each(|[i0, i1, i2, i3]| {
        let (own2, own3) = (i2 / (shape[2] / left.shape[2]), i3 / (shape[3] / left.shape[3]));
        let term = |k| left.at([i0, k, own2, own3]) * right.at([i1, k, i2, i3]);
        Estimate::sum((0..left.shape[1]).map(term), roundings)
    })
}

/// Whether kernels multiply unsigned codes and take an offset off afterwards, so that an error
/// meets a larger factor than the weight.
pub fn has_offsets(kind: TensorType) -> bool {
    matches!(kind, Q4_0 | Q4_1 | Q5_0 | Q5_1 | Q2_0 | Q2_K | Q4_K | Q5_K | IQ1_S | IQ1_M)
}

fn peak(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |peak, value| value.abs().max(peak))
}

/// The variance of each value's error, in blocks of 8-bit codes. Values that round to zero all err
/// towards it, so they are weighted to cover the worst case.
pub fn quantising_variances(values: &[f32], block: usize) -> Vec<f32> {
    let steps = values.chunks(block).flat_map(|of| std::iter::repeat_n(peak(of) / 127.0, of.len()));
    let with_steps: Vec<_> = values.iter().zip(steps).collect();
    let is_lost = |&&(x, step): &&(&f32, f32)| *x != 0.0 && x.abs() < step / 2.0;
    let lost = with_steps.iter().filter(is_lost).count() as f32 / (DEVIATIONS * DEVIATIONS) as f32;
    let variance = |pair @ &(x, step): &(&f32, f32)| match is_lost(&pair) {
        true => (step * step / 12.0).max(x * x * lost),
        false => step * step / 12.0,
    };
    with_steps.iter().map(variance).collect()
}

/// A column of activations, padded to whole [`LANES`].
struct Column {
    values: Vec<f32>,
    /// What ggml's CPU path adds to each value as it rounds it for these weights.
    changes: Vec<f32>,
    /// Empty unless the weights are quantised.
    variances: Vec<f32>,
    /// The values that may round either way, with their steps.
    ties: Vec<(usize, f32)>,
    terms: f64,
    /// Of all of it, and of the values that are too small for an f16.
    lengths: [f64; 2],
}

impl Column {
    fn new(mut values: Vec<f32>, weights: TensorType) -> Self {
        values.resize(values.len().next_multiple_of(LANES), 0.0);
        let (mut changes, mut ties, mut variances) = (vec![], vec![], vec![]);
        changes.resize(if weights == F32 { 0 } else { values.len() }, 0.0);
        if weights.is_quantised() {
            let block = if weights.block_values() == 256 { 256 } else { 32 };
            variances = quantising_variances(&values, block);
            for (number, of_block) in values.chunks(block).enumerate() {
                let step = peak(of_block) / 127.0;
                let stored = if block == 256 { step } else { f16::from_f32(step).to_f32() };
                for (index, &x) in (number * block..).zip(of_block).filter(|_| step > 0.0) {
                    let code = f64::from(x) / f64::from(step);
                    changes[index] = (code.round() * f64::from(stored) - f64::from(x)) as f32;
                    ties.extend(((code.abs().fract() - 0.5).abs() < 1e-4).then_some((index, step)));
                }
            }
        } else if matches!(weights, F16 | BF16) {
            for (index, &x) in values.iter().enumerate() {
                let (rounded, dropped_bits) = match weights {
                    F16 => (f16::from_f32(x).to_f32(), 13),
                    _ => (bf16::from_f32(x).to_f32(), 16),
                };
                changes[index] = rounded - x;
                let is_tie = x.to_bits().trailing_zeros() == dropped_bits - 1;
                ties.extend(is_tie.then_some((index, 2.0 * changes[index].abs())));
            }
        }
        // An overflow is a fault, and no rounding.
        changes.iter_mut().filter(|change| !change.is_finite()).for_each(|change| *change = 0.0);
        ties.retain(|(_, step)| step.is_finite());
        let terms = values.iter().filter(|&&x| x != 0.0).count() as f64;
        let squares = values.iter().map(|&x| f64::from(x).powi(2));
        let small = squares.clone().filter(|&square| square < HALF_TINY * HALF_TINY);
        let lengths = [squares.sum::<f64>().sqrt(), small.sum::<f64>().sqrt()];
        Self { values, changes, variances, ties, terms, lengths }
    }
}

/// A row of weights, padded likewise.
struct Row {
    values: Vec<f32>,
    /// The square of the factor that an activation's error meets.
    squares: Vec<f32>,
    length: f64,
}

impl Row {
    #[inline(always)]
    fn new(mut values: Vec<f32>, kind: TensorType) -> Self {
        values.resize(values.len().next_multiple_of(LANES), 0.0);
        let mut squares: Vec<_> = values.iter().map(|w| w * w).collect();
        if has_offsets(kind) {
            for block in squares.as_chunks_mut::<32>().0 {
                // The bits of floats with no sign are in their order, and integers vectorise.
                let offset = f32::from_bits(block.iter().fold(0, |most, x| x.to_bits().max(most)));
                block.iter_mut().for_each(|square| *square += offset);
            }
        }
        let mut sums = [0.0f32; LANES];
        for chunk in squares.as_chunks::<LANES>().0 {
            (0..LANES).for_each(|lane| sums[lane] += chunk[lane]);
        }
        Self {
            values,
            squares,
            length: std::hint::black_box(sums).iter().sum::<f32>().sqrt().into(),
        }
    }

    #[inline(always)]
    fn times(&self, column: &Column) -> Product {
        #[inline(always)]
        fn chunks(values: &[f32]) -> impl Iterator<Item = &[f32; LANES]> {
            values.as_chunks().0.iter()
        }
        #[inline(always)]
        fn dot(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f64 {
            if b.is_empty() {
                return 0.0;
            }
            let mut sums = [0.0; LANES];
            for (a, b) in chunks(a).zip(chunks(b)) {
                for lane in 0..LANES {
                    sums[lane] += term(a[lane], b[lane]);
                }
            }
            folded(sums).into()
        }
        #[inline(always)]
        fn folded<T: Copy + std::ops::Add<Output = T>>(sums: [T; LANES]) -> T {
            // If the compiler saw how these are added, it would split the vectors into pairs.
            let sums = std::hint::black_box(sums);
            let four: [T; 4] =
                std::array::from_fn(|n| (sums[n] + sums[n + 8]) + (sums[n + 4] + sums[n + 12]));
            (four[0] + four[2]) + (four[1] + four[3])
        }
        let mut product = [0.0; LANES];
        for (w, x) in chunks(&self.values).zip(chunks(&column.values)) {
            for lane in 0..LANES {
                product[lane] += f64::from(w[lane]) * f64::from(x[lane]);
            }
        }
        let tied = column.ties.iter().map(|&(at, step)| f64::from(self.values[at].abs() * step));
        Product {
            value: folded(product),
            change: dot(&self.values, &column.changes, |w, change| w * change),
            ties: tied.sum(),
            squares: dot(&self.squares, &column.values, |square, x| square * x * x),
            quantising: dot(&self.squares, &column.variances, |square, variance| square * variance),
            terms: column.terms,
            tiles: column.terms.min(column.values.len() as f64 / TILE),
            lengths: [self.length, column.lengths[0], column.lengths[1]],
        }
    }
}

/// The rows of a matrix that are judged, and its columns.
fn chosen(
    node: &Node<'_>,
    work: &Work,
    (number, places): (usize, &[[Shape; 2]]),
    results: &[Vec<f32>],
) -> Result<[Vec<usize>; 2]> {
    let [terms, height, ..] = node.operand(0)?.shape;
    let cost = |columns: usize| terms * (columns + sample::DECODING);
    let all: usize = work.values().map(|places| height * cost(places.len())).sum();
    let Some(turn) = node.turn.filter(|_| all > sample::BUDGET).map(|turn| turn + number) else {
        return Ok([height, places.len()].map(|count| (0..count).collect()));
    };
    let mut columns = sample::columns(places.len(), turn);
    let (least, tail) = if work.len() == 1 { (256, 64) } else { (64, 16) };
    let affordable = sample::BUDGET / work.len() / cost(columns.len());
    let mut rows = sample::places(height, affordable.max(least), tail, turn);
    // No sample may pass over an overflow, or a value that was never written.
    let wild = |(column, found): (usize, &Vec<f32>)| {
        Some((found.iter().position(|value| !value.is_finite())?, column))
    };
    for (row, column) in results.iter().enumerate().filter_map(wild).take(ROWS_AT_ONCE) {
        rows.extend((!rows.contains(&row)).then_some(row));
        columns.extend((!columns.contains(&column)).then_some(column));
    }
    Ok([rows, columns])
}

fn judge(node: &Node<'_>, work: &Work) -> Result<Fit> {
    let (matrices, activations) = (node.operand(0)?, node.operand(1)?);
    let (kind, level, empty) = (matrices.kind, Level::detect(0), Fits::of(node)?);
    let read = |operand: &Operand<'_>, at| {
        let mut values = Vec::with_capacity(operand.shape[0] + LANES);
        operand.append_row(level, at, &mut values).map(|()| values)
    };
    let (mut all, mut left_out) = (empty, 0);
    for (number, (&[i2, i3], places)) in work.iter().enumerate() {
        let results = places.iter().map(|&[_, to]| read(&node.result, to));
        let results = results.collect::<Result<Vec<_>>>()?;
        let [rows, columns] = chosen(node, work, (number, places), &results)?;
        left_out += matrices.shape[1] * places.len() - rows.len() * columns.len();
        let column = |&index: &usize| Ok(Column::new(read(&activations, places[index][0])?, kind));
        let inputs = columns.par_iter().map(column).collect::<Result<Vec<_>>>()?;
        let of_rows = |indices: &[usize]| {
            let row = |&index: &usize| read(&matrices, [0, index, i2, i3]);
            let row = |index| row(index).map(|values| vectorized!(level, Row::new(values, kind)));
            let (rows, mut fits) = (indices.iter().map(row).collect::<Result<Vec<_>>>()?, empty);
            for (&column, input) in columns.iter().zip(&inputs) {
                let [_, i1, i2, i3] = places[column][1];
                for (&index, row) in indices.iter().zip(&rows) {
                    let product = vectorized!(level, row.times(input));
                    fits.add([index, i1, i2, i3], results[column][index], &product);
                }
            }
            Ok(fits)
        };
        let parts = rows.par_chunks(ROWS_AT_ONCE).map(of_rows).collect::<Result<Vec<_>>>()?;
        parts.iter().for_each(|fits| all.join(fits));
    }
    Ok(all.verdict().sampled(left_out))
}
