//! ggml's ops in f64, each value with how far a sound kernel may be from it.
//! `research/graph-nodes.md` derives the bounds.

mod attention;
mod moves;
mod pointwise;
mod product;
mod recurrent;
mod rope;
mod rows;
mod storage;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use ulpgate_quant::estimate::Estimate;

use super::fit::Fit;
use super::fragment::{Data, Fragment, Shape};
use super::operand::{Dense, Operand, coordinates};
use crate::DeviceKind;

/// The relative error of one rounding to f32, and to f16.
const U: f64 = f32::EPSILON as f64 / 2.0;
const HALF_U: f64 = 1.0 / 2048.0;
/// The smallest normal f16. A device may flush what is below it to zero.
const HALF_TINY: f64 = 1.0 / 16384.0;

/// `None` where the op, or this form of it, has no twin.
type Twin = Result<Option<Vec<Estimate>>>;

pub struct Node<'a> {
    nodes: &'a Fragment,
    result: Operand<'a>,
    is_on_gpu: bool,
}

/// `None` if there is no twin for the fragment's one node.
pub fn judge(nodes: &Fragment, result: &Data, device: DeviceKind) -> Result<Option<Fit>> {
    let is_known = nodes.tensors.iter().all(|tensor| tensor.kind().is_some());
    let Some(result) = Operand::new(nodes.result(), result).filter(|_| is_known) else {
        return Ok(None);
    };
    let node = Node { nodes, result, is_on_gpu: device == DeviceKind::Gpu };
    let estimates = match &*nodes.op().family {
        "MUL_MAT" => return product::plain(&node).map(Some),
        "MUL_MAT_ID" => return product::of_experts(&node).map(Some),
        "FLASH_ATTN_EXT" => return attention::flash(&node).map(Some),
        "ARGSORT" | "TOP_K" => return rows::order(&node).map(Some),
        "SOFT_MAX" => attention::soft_max(&node),
        "ROPE" => rope::rotate(&node),
        "GATED_DELTA_NET" => recurrent::gated_delta_net(&node),
        "SSM_CONV" => recurrent::convolve(&node),
        "SOLVE_TRI" => recurrent::solve(&node),
        "RMS_NORM" | "NORM" | "L2_NORM" => rows::normalise(&node),
        "SUM" | "SUM_ROWS" | "MEAN" | "CUMSUM" => rows::sum(&node),
        "ADD" | "SUB" | "MUL" | "DIV" | "ADD_ID" => pointwise::binary(&node),
        "GLU" => pointwise::gated(&node),
        "UNARY" | "SQR" | "SQRT" | "LOG" | "SIN" | "COS" | "SCALE" | "CLAMP" | "FILL" => {
            pointwise::unary(&node)
        }
        "SET_ROWS" => return moves::set_rows(&node),
        _ => moves::rearrange(&node),
    }?;
    let Some(mut estimates) = estimates else { return Ok(None) };
    if !storage::allow_for(node.result.kind, &mut estimates) {
        return Ok(None);
    }
    node.fit(&estimates).map(Some)
}

impl<'a> Node<'a> {
    fn name(&self) -> &str {
        &self.nodes.op().name
    }

    fn shape(&self) -> Shape {
        self.result.shape
    }

    fn whole(&self, index: usize) -> i32 {
        self.nodes.op().params.get(index).copied().unwrap_or(0)
    }

    fn real(&self, index: usize) -> f64 {
        f32::from_bits(self.whole(index) as u32).into()
    }

    fn optional(&self, slot: usize) -> Option<Operand<'a>> {
        let source = self.nodes.source(slot)?;
        Operand::new(source, &self.nodes.owner(source).data)
    }

    fn operand(&self, slot: usize) -> Result<Operand<'a>> {
        self.optional(slot).with_context(|| format!("{} lacks its source {slot}", self.name()))
    }

    fn values(&self, slot: usize) -> Result<Dense> {
        self.operand(slot)?.dense()
    }

    fn optional_values(&self, slot: usize) -> Result<Option<Dense>> {
        self.optional(slot).map(|operand| operand.dense()).transpose()
    }

    /// An estimate for each coordinate of the result.
    fn each(&self, estimate: impl FnMut(Shape) -> Estimate) -> Twin {
        Ok(Some(coordinates(self.shape()).map(estimate).collect()))
    }

    /// The absolute error of `sin` and `cos`. Vulkan promises no more than this of a GPU.
    fn sine_error(&self) -> f64 {
        if self.is_on_gpu { HALF_U } else { 8.0 * U }
    }

    fn fit(&self, estimates: &[Estimate]) -> Result<Fit> {
        let found = self.result.dense()?.values;
        ensure!(found.len() == estimates.len(), "{} has a shape that it cannot have", self.name());
        let is_exact = estimates.iter().all(|estimate| estimate.bound == 0.0);
        let mut fit = Fit::new(if is_exact { "exact" } else { storage::name(self.result.kind) });
        for ((at, found), &expected) in coordinates(self.shape()).zip(found).zip(estimates) {
            fit.add(at, found, expected);
        }
        Ok(fit)
    }
}

/// The relative error of `exp(x)`: a GPU rounds `x * log2(e)` before it takes a power of two.
fn exp_error(x: f64) -> f64 {
    (16.0 + 4.0 * x.abs().min(200.0)) * U
}
