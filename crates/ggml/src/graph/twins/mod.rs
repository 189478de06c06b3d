//! ggml's ops in f64, each value with how far a sound kernel may be from it.
//! `research/bounds.md` derives the bounds.

mod arithmetic;
mod attention;
mod indexer;
mod moves;
mod pointwise;
mod product;
mod recurrent;
mod rope;
mod rows;
mod sample;
mod scan;
mod storage;
mod streams;
#[cfg(test)]
mod tests;
mod windows;

use std::fmt;

use anyhow::{Error, Result, ensure};
use ulpgate_quant::estimate::{Estimate, UNDERFLOW};

use super::fit::Fit;
use super::fragment::{Data, Fragment, Shape};
use super::operand::{Dense, Operand, coordinates};
use crate::{Device, DeviceKind};

/// The relative error of one rounding to f32, and to f16.
pub const U: f64 = f32::EPSILON as f64 / 2.0;
const HALF_U: f64 = 1.0 / 2048.0;
/// The smallest normal f16. A device may flush what is below it to zero.
const HALF_TINY: f64 = 1.0 / 16384.0;

/// Why a node has no twin.
#[derive(Debug)]
pub struct Refusal(pub String);

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

fn unknown(what: impl fmt::Display) -> Error {
    Refusal(format!("no f64 twin knows {what}")).into()
}

/// An op's names, how many parameters and sources its twin knows, and the twin.
type Known = (&'static str, usize, usize, fn(&Node<'_>) -> Result<Fit>);

const KNOWN: &[Known] = &[
    ("MUL_MAT", 4, 2, product::plain),
    ("MUL_MAT_ID", 4, 3, product::of_experts),
    ("OUT_PROD", 0, 2, product::outer),
    ("FLASH_ATTN_EXT", 5, 6, attention::flash),
    ("SOFT_MAX", 2, 3, attention::soft_max),
    ("LIGHTNING_INDEXER", 0, 4, indexer::scores),
    ("TOP_K_MASK", 0, 5, indexer::mask),
    ("ROPE ROPE_BACK", 16, 3, rope::rotate),
    ("GATED_DELTA_NET", 1, 6, recurrent::gated_delta_net),
    ("RWKV_WKV7", 0, 7, recurrent::wkv7),
    ("SOLVE_TRI", 0, 2, recurrent::solve),
    ("SSM_CONV", 0, 2, scan::convolve),
    ("SSM_SCAN", 1, 7, scan::selective),
    ("RWKV_WKV6", 0, 6, scan::linear_attention),
    ("GATED_LINEAR_ATTN", 1, 5, scan::linear_attention),
    ("DSV4_HC_COMB", 2, 3, streams::combination),
    ("DSV4_HC_PRE", 2, 2, streams::before),
    ("DSV4_HC_POST", 0, 4, streams::after),
    ("RMS_NORM NORM L2_NORM", 1, 1, rows::normalise),
    ("GROUP_NORM", 2, 1, rows::normalise),
    ("SUM SUM_ROWS MEAN CUMSUM", 0, 1, rows::sum),
    ("ARGSORT", 1, 1, rows::order),
    ("TOP_K ARGMAX", 0, 1, rows::order),
    ("ADD SUB MUL DIV", 0, 2, pointwise::binary),
    ("ADD_ID", 0, 3, pointwise::add_chosen),
    ("SWIGLU REGLU GEGLU GEGLU_ERF GEGLU_QUICK", 2, 2, pointwise::gated),
    ("SWIGLU_OAI SWIGLU_CLAMP", 4, 2, pointwise::gated),
    ("SQR SQRT LOG SIN COS", 0, 1, pointwise::unary),
    ("ABS NEG SGN STEP RELU FLOOR CEIL ROUND TRUNC FILL LEAKY_RELU", 1, 1, pointwise::unary),
    ("EXP EXPM1 ELU TANH SIGMOID SILU SOFTPLUS HARDSIGMOID HARDSWISH", 1, 1, pointwise::unary),
    ("GELU GELU_QUICK GELU_ERF", 1, 1, pointwise::unary),
    ("SCALE CLAMP", 2, 1, pointwise::unary),
    ("XIELU", 5, 1, pointwise::unary),
    ("ARANGE", 3, 0, pointwise::count),
    ("POOL_1D", 4, 1, windows::pool),
    ("POOL_2D", 7, 1, windows::pool),
    ("IM2COL", 7, 2, windows::columns),
    ("COL2IM_1D", 3, 1, windows::overlap),
    ("CONV_2D CONV_2D_DW", 6, 2, windows::convolve),
    ("CONV_TRANSPOSE_1D", 3, 2, windows::spread),
    ("CONT DUP REPEAT DIAG", 0, 1, moves::rearrange),
    ("CPY", 0, 2, moves::rearrange),
    ("TRI", 1, 1, moves::rearrange),
    ("CONCAT", 1, 2, moves::rearrange),
    ("PAD", 8, 1, moves::rearrange),
    ("SET ACC", 5, 2, moves::patch),
    ("GET_ROWS", 0, 2, moves::get_rows),
    ("SET_ROWS", 0, 3, moves::set_rows),
];

pub struct Node<'a> {
    nodes: &'a Fragment,
    result: Operand<'a>,
    device: &'a Device,
    /// Chooses the sample of a large product. With none, every value is judged.
    turn: Option<usize>,
}

/// Judges a fragment's one node, or fails with a [`Refusal`].
pub fn judge(nodes: &Fragment, result: &Data, device: &Device, turn: Option<usize>) -> Result<Fit> {
    let op = nodes.op();
    let known = KNOWN.iter().find(|(names, ..)| names.split(' ').any(|name| name == op.name));
    let &(_, parameters, sources, twin) = known.ok_or_else(|| unknown("this op"))?;
    if let Some(index) = (parameters..op.params.len()).find(|&index| op.params[index] != 0) {
        return Err(unknown(format!("its parameter {index}")));
    }
    if let Some(slot) = (sources..op.sources.len()).find(|&slot| op.sources[slot].is_some()) {
        return Err(unknown(format!("its source {slot}")));
    }
    let used = (0..sources).filter_map(|slot| nodes.source(slot)).chain([nodes.result()]);
    let strange = used.into_iter().find(|tensor| tensor.kind().is_none());
    let result = Operand::new(nodes.result(), result).filter(|_| strange.is_none());
    let result = result.ok_or_else(|| unknown(strange.unwrap_or(nodes.result()).type_name()))?;
    twin(&Node { nodes, result, device, turn })
}

impl<'a> Node<'a> {
    fn name(&self) -> &str {
        &self.nodes.op().name
    }

    fn shape(&self) -> Shape {
        self.result.shape
    }

    fn is_on_gpu(&self) -> bool {
        self.device.kind == DeviceKind::Gpu
    }

    fn whole(&self, index: usize) -> i32 {
        self.nodes.op().params.get(index).copied().unwrap_or(0)
    }

    /// A parameter that chooses among ways to compute.
    fn one_of(&self, index: usize, known: &[i32]) -> Result<i32> {
        let value = self.whole(index);
        ensure!(known.contains(&value), unknown(format!("{value} as its parameter {index}")));
        Ok(value)
    }

    fn real(&self, index: usize) -> f64 {
        f32::from_bits(self.whole(index) as u32).into()
    }

    fn optional(&self, slot: usize) -> Option<Operand<'a>> {
        let source = self.nodes.source(slot)?;
        Operand::new(source, &self.nodes.owner(source).data)
    }

    fn operand(&self, slot: usize) -> Result<Operand<'a>> {
        self.optional(slot).ok_or_else(|| unknown(format!("it without its source {slot}")))
    }

    fn values(&self, slot: usize) -> Result<Dense> {
        self.operand(slot)?.dense()
    }

    fn optional_values(&self, slot: usize) -> Result<Option<Dense>> {
        self.optional(slot).map(|operand| operand.dense()).transpose()
    }

    /// A source whose values name places below `count`, or none by a number down to `least`.
    fn indices(&self, slot: usize, least: i32, count: usize) -> Result<Dense> {
        let indices = self.values(slot)?;
        let known = f64::from(least)..count as f64;
        match indices.values.iter().find(|index| !known.contains(index)) {
            Some(index) => Err(unknown(format!("the index {index} into {count}"))),
            None => Ok(indices),
        }
    }

    /// The absolute error of `sin` and `cos`. Vulkan promises no more than this of a GPU.
    fn sine_error(&self) -> f64 {
        if self.is_on_gpu() { HALF_U } else { 8.0 * U }
    }

    /// Holds each value of the result to the estimate for its coordinate.
    fn each(&self, estimate: impl FnMut(Shape) -> Estimate) -> Result<Fit> {
        self.fit(coordinates(self.shape()).map(estimate).collect())
    }

    /// The same, from estimates in the order of memory.
    fn fit(&self, mut estimates: Vec<Estimate>) -> Result<Fit> {
        let found = self.result.dense()?.values;
        ensure!(found.len() == estimates.len(), unknown("a result of this shape"));
        storage::allow_for(self.result.kind, &mut estimates)?;
        let mut fit = Fit::new(storage::name(self.result.kind, &estimates));
        for ((at, found), expected) in coordinates(self.shape()).zip(found).zip(estimates) {
            fit.add(at, found, expected);
        }
        Ok(fit)
    }
}

/// The relative error of `exp(x)`: a GPU rounds `x * log2(e)` before it takes a power of two.
fn exp_error(x: f64) -> f64 {
    (16.0 + 4.0 * x.abs().min(200.0)) * U
}

/// A rounded product of two values that have errors already.
fn times(a: Estimate, b: Estimate) -> Estimate {
    let carried = a.bound * (b.value.abs() + b.bound) + b.bound * a.value.abs();
    let value = a.value * b.value;
    Estimate { value, bound: carried + 2.0 * U * value.abs() + UNDERFLOW }
}

/// A sum, in any order, of values that have errors already.
fn total(terms: impl IntoIterator<Item = Estimate>) -> Estimate {
    let mut carried = 0.0;
    let values = terms.into_iter().map(|term| {
        carried += term.bound;
        term.value
    });
    Estimate::sum(values, 0.0).widened(carried)
}
