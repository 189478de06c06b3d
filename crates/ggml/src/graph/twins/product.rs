//! Matrix products. A backend may multiply in any of five arithmetics, and is held to the one that
//! it is seen to use.

use anyhow::Result;
use half::f16;
use indexmap::IndexMap;
use rayon::prelude::*;
use ulpgate_formats::gguf::TensorType::{self, *};
use ulpgate_quant::estimate::Estimate;
use ulpgate_quant::level::Level;
use ulpgate_quant::vectorized;

use super::{HALF_TINY, HALF_U, Node, U};
use crate::graph::fit::{DEVIATIONS, Fit};
use crate::graph::fragment::Shape;
use crate::graph::operand::{Operand, rows};

/// `GGML_PREC_F32`, by which a node asks for sums in f32.
pub const F32_SUMS: i32 = 10;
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
    let (slots, chosen, mut work) = (node.operand(1)?.shape[1], node.values(2)?, Work::new());
    for at @ [_, slot, token, _] in rows(node.shape()) {
        let expert = chosen.at([slot, token, 0, 0]) as usize;
        work.entry([expert, 0]).or_default().push([[0, slot % slots, token, 0], at]);
    }
    judge(node, &work)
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
    /// What ggml's CPU quantiser adds to each value.
    changes: Vec<f32>,
    variances: Vec<f32>,
    /// The values that may round either way, with their steps.
    ties: Vec<(usize, f32)>,
    terms: f64,
    length: f64,
    at: Shape,
    found: Vec<f32>,
}

impl Column {
    fn new(mut values: Vec<f32>, weights: TensorType, at: Shape, found: Vec<f32>) -> Self {
        values.resize(values.len().next_multiple_of(LANES), 0.0);
        let (mut changes, mut ties) = (vec![0.0; values.len()], Vec::new());
        let mut variances = changes.clone();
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
        }
        let terms = values.iter().filter(|&&x| x != 0.0).count() as f64;
        let length = values.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
        Self { values, changes, variances, ties, terms, length, at, found }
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
        Self { values, squares, length: sums.iter().sum::<f32>().sqrt().into() }
    }

    /// The product; what quantising adds to it; its terms' squares; its variance under quantising.
    #[inline(always)]
    fn sums(&self, column: &Column) -> [f64; 4] {
        #[inline(always)]
        fn chunks(values: &[f32]) -> impl Iterator<Item = &[f32; LANES]> {
            values.as_chunks().0.iter()
        }
        #[inline(always)]
        fn dot(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f64 {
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
        [
            folded(product),
            dot(&self.values, &column.changes, |w, change| w * change),
            dot(&self.squares, &column.values, |square, x| square * x * x),
            dot(&self.squares, &column.variances, |square, variance| square * variance),
        ]
    }
}

/// The fits to each arithmetic, from the tightest.
#[derive(Clone, Copy)]
struct Fits {
    fits: [Fit; 5],
    /// How many values are far inside each of the first three bounds, and how many could tell.
    snug: [u64; 3],
    telling: u64,
    /// The relative error of rounding an input, and whether sums may be kept in f16.
    narrow: f64,
    sums_in_half: bool,
}

impl Fits {
    #[inline(always)]
    fn add(&mut self, index: usize, row: &Row, column: &Column, sums: [f64; 4]) {
        let [value, change, squares, quantising] = sums;
        let (found, terms) = (f64::from(column.found[index]), column.terms);
        let single = (2.0 * terms + 8.0) * U * squares.sqrt() + 1e-18;
        let ties = column.ties.iter().map(|&(at, step)| f64::from(row.values[at].abs() * step));
        let tied = single + ties.sum::<f64>();
        let flushed = HALF_TINY * (1.0 + row.length + column.length / 256.0);
        let fixed = single + flushed + 2.0 * self.narrow * value.abs();
        let of_inputs = self.narrow * self.narrow * squares;
        let half = fixed + DEVIATIONS * of_inputs.sqrt();
        let of_step = HALF_U * HALF_U / 6.0 * (squares + value * value);
        let of_step = if self.sums_in_half { of_step } else { 0.0 };
        let tiles = terms.min(column.values.len() as f64 / TILE);
        let tiled = fixed + DEVIATIONS * (of_inputs + tiles * of_step).sqrt();
        let rough = fixed + DEVIATIONS * (of_inputs + quantising + terms * of_step).sqrt();

        let quantised = (value + change, tied + half);
        let tiers = [(value, single), quantised, (value, half), (value, tiled), (value, rough)];
        let at = [index, column.at[1], column.at[2], column.at[3]];
        for (fit, (value, bound)) in self.fits.iter_mut().zip(tiers) {
            fit.add(at, found, Estimate { value, bound });
        }
        if squares > 0.0 {
            self.telling += 1;
            let near = [(value, single), (value + change, tied), (value, half - flushed)];
            for (snug, (value, bound)) in self.snug.iter_mut().zip(near) {
                *snug += u64::from((found - value).abs() <= bound / DEVIATIONS);
            }
        }
    }

    fn join(&mut self, other: &Self) {
        self.fits.iter_mut().zip(&other.fits).for_each(|(all, more)| all.join(more));
        self.snug.iter_mut().zip(other.snug).for_each(|(all, more)| *all += more);
        self.telling += other.telling;
    }
}

fn judge(node: &Node<'_>, work: &Work) -> Result<Fit> {
    let (matrices, activations) = (node.operand(0)?, node.operand(1)?);
    let (kind, level) = (matrices.kind, Level::detect(0));
    // Of processors, only Arm's add in f16.
    let may_sum_in_half = node.is_on_gpu || cfg!(target_arch = "aarch64") && kind == F16;
    let sums_in_half = may_sum_in_half && node.whole(0) != F32_SUMS;
    let rough = match (kind.is_quantised(), sums_in_half) {
        (true, true) => "any Q8 activations, f16 sums",
        (true, false) => "any Q8 activations",
        (false, true) => "f16 sums",
        (false, false) => "16-bit inputs",
    };
    let fits = [
        Fit::new("f32"),
        Fit::new("ggml's Q8 activations"),
        Fit::statistical("16-bit inputs"),
        Fit::statistical("f16 sums of tiles"),
        Fit::statistical(rough),
    ];
    let narrow = if kind == BF16 { 8.0 * HALF_U } else { HALF_U };
    let empty = Fits { fits, snug: [0; 3], telling: 0, narrow, sums_in_half };

    let read = |operand: &Operand<'_>, at| {
        let mut values = Vec::with_capacity(operand.shape[0] + LANES);
        operand.append_row(level, at, &mut values).map(|()| values)
    };
    let mut all = empty;
    for (&[i2, i3], places) in work {
        let column = |&[from, to]: &[Shape; 2]| {
            Ok(Column::new(read(&activations, from)?, kind, to, read(&node.result, to)?))
        };
        let columns = places.iter().map(column).collect::<Result<Vec<_>>>()?;
        let of_rows = |first: usize| {
            let (last, mut fits) = (matrices.shape[1].min(first + ROWS_AT_ONCE), empty);
            let row = |index| read(&matrices, [0, index, i2, i3]);
            let row = |index| row(index).map(|values| vectorized!(level, Row::new(values, kind)));
            let rows = (first..last).map(row).collect::<Result<Vec<_>>>()?;
            for column in &columns {
                for (index, row) in (first..).zip(&rows) {
                    fits.add(index, row, column, vectorized!(level, row.sums(column)));
                }
            }
            Ok(fits)
        };
        let firsts = (0..matrices.shape[1]).into_par_iter().step_by(ROWS_AT_ONCE);
        firsts.map(of_rows).collect::<Result<Vec<_>>>()?.iter().for_each(|fits| all.join(fits));
    }

    let tiers = match kind {
        F32 if !node.is_on_gpu => &[0][..],
        _ if kind.is_quantised() => &[0, 1, 2, 3, 4],
        _ => &[0, 2, 3, 4],
    };
    // One kernel makes all of a product of weights, so the arithmetic that most values show binds
    // the rest. A GPU may choose a kernel for each expert, and attention has many exact products.
    let is_weights =
        node.nodes.source(0).is_some_and(|at| !node.nodes.owner(at).weights_in.is_empty());
    let is_one_kernel = is_weights && (node.name() == "MUL_MAT" || !node.is_on_gpu);
    let is_shown = |&&tier: &&usize| all.snug.get(tier).is_some_and(|&n| 4 * n >= 3 * all.telling);
    let shown = tiers.iter().find(is_shown).filter(|_| is_one_kernel && all.telling >= 64);
    // Sums of tiles round so seldom that most values look as if only the inputs were narrow.
    let loosest = shown.map(|&tier| if tier == 2 { 3 } else { tier });
    let allowed = tiers.iter().filter(|&&tier| loosest.is_none_or(|loosest| tier <= loosest));
    Ok(Fit::tightest(&allowed.map(|&tier| all.fits[tier]).collect::<Vec<_>>()))
}
