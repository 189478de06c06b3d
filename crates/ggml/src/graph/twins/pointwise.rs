//! Ops in which each result depends on one or two values.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use anyhow::Result;
use ulpgate_quant::estimate::Estimate;

use super::{HALF_U, Node, U, exp_error, total, unknown};
use crate::graph::fit::Fit;

pub fn add_chosen(node: &Node<'_>) -> Result<Fit> {
    let (left, right) = (node.values(0)?, node.values(1)?);
    let chosen = node.indices(2, 0, right.shape[1])?;
    node.each(|at| {
        let row = chosen.at([at[1], at[2], 0, 0]) as usize;
        rounded(left.at(at) + right.at([at[0], row, 0, 0]), 2.0)
    })
}

pub fn count(node: &Node<'_>) -> Result<Fit> {
    node.each(|[index, ..]| {
        Estimate::sum([node.real(0), node.real(2) * index as f64].into_iter(), 1.0)
    })
}

pub fn binary(node: &Node<'_>) -> Result<Fit> {
    let (left, right) = (node.values(0)?, node.values(1)?);
    // Vulkan allows a division 2.5 ULP.
    let (combine, roundings): (fn(f64, f64) -> f64, _) = match node.name() {
        "ADD" => (|a, b| a + b, 2.0),
        "SUB" => (|a, b| a - b, 2.0),
        "MUL" => (|a, b| a * b, 2.0),
        _ => (|a, b| a / b, 6.0),
    };
    node.each(|at| rounded(combine(left.at(at), right.tiled(at)), roundings))
}

pub fn unary(node: &Node<'_>) -> Result<Fit> {
    let estimates = node.values(0)?.values.into_iter().map(|x| function(node, node.name(), x));
    node.fit(estimates.collect::<Option<_>>().ok_or_else(|| unknown("this op"))?)
}

/// An activation of one half, times the other half.
pub fn gated(node: &Node<'_>) -> Result<Fit> {
    let activation = match node.name() {
        "SWIGLU" => "SILU",
        "REGLU" => "RELU",
        "GEGLU" => "GELU",
        "GEGLU_ERF" => "GELU_ERF",
        "GEGLU_QUICK" => "GELU_QUICK",
        _ => "",
    };
    let (slope, offset) = match node.name() {
        "SWIGLU_OAI" => (node.real(2), 1.0),
        _ => (1.0, node.one_of(2, &[0])?.into()),
    };
    let (first, second) = (node.values(0)?, node.optional_values(1)?);
    let (width, is_swapped, limit) = (node.shape()[0], node.one_of(1, &[0, 1])? == 1, node.real(3));
    node.each(|at @ [i0, i1, i2, i3]| {
        let (x, factor) = match &second {
            Some(second) => (first.at(at), second.at(at)),
            None if is_swapped => (first.at([i0 + width, i1, i2, i3]), first.at(at)),
            None => (first.at(at), first.at([i0 + width, i1, i2, i3])),
        };
        let (gate, factor) = match function(node, activation, x) {
            Some(gate) => (gate, factor),
            None => (times_sigmoid(x.min(limit), slope), factor.max(-limit).min(limit) + offset),
        };
        rounded(gate.value * factor, 4.0).widened(gate.bound * factor.abs())
    })
}

pub fn sigmoid(x: f64) -> Estimate {
    within(1.0 / (1.0 + (-x).exp()), exp_error(x) + 8.0 * U).widened(1e-37)
}

/// As `log(1 + exp(x))`, in which the sum rounds.
pub fn softplus(x: f64) -> Estimate {
    rounded(x.max(0.0) + (-x.abs()).exp().ln_1p(), 16.0).widened(32.0 * U)
}

fn xielu(node: &Node<'_>, x: f64) -> Estimate {
    let [below, above, slope, epsilon] = [1, 2, 3, 4].map(|index| node.real(index));
    let curve = match x > 0.0 {
        true => rounded(above * x * x, 4.0),
        false => {
            rounded(below * (x.min(epsilon).exp_m1() - x), 4.0).widened(below.abs() * exp_error(x))
        }
    };
    total([curve, rounded(slope * x, 2.0)])
}

fn rounded(value: f64, roundings: f64) -> Estimate {
    if value.is_infinite() { Estimate::exactly(value) } else { Estimate::rounded(value, roundings) }
}

fn within(value: f64, share: f64) -> Estimate {
    rounded(value, share / U)
}

fn times_sigmoid(x: f64, slope: f64) -> Estimate {
    let power = -slope * x;
    // Past here `exp` overflows in f32, and the quotient is 0.
    let lost = if power > 87.0 { 1e-35 } else { 0.0 };
    within(x / (1.0 + power.exp()), exp_error(power) + 8.0 * U).widened(lost)
}

fn function(node: &Node<'_>, name: &str, x: f64) -> Option<Estimate> {
    // ggml's CPU looks these up in a table of f16, by an x that is rounded to f16.
    let tabled = |value| Estimate { value, bound: 4.0 * HALF_U * x.abs() + 1e-7 };
    // CUDA's fast `tanh` is good to 11 bits; elsewhere it is made of `exp`, and cancels near 0.
    let of_tanh = if node.is_on_gpu() { 2.0 * HALF_U } else { 16.0 * U };
    let hard_sigmoid = ((x + 3.0) / 6.0).clamp(0.0, 1.0);
    Some(match name {
        "ABS" => Estimate::exactly(x.abs()),
        "NEG" => Estimate::exactly(-x),
        "SGN" => Estimate::exactly(if x == 0.0 { 0.0 } else { x.signum() }),
        "STEP" => Estimate::exactly(u8::from(x > 0.0)),
        "RELU" => rounded(if x < 0.0 { 0.0 } else { x }, 0.0),
        "FLOOR" => Estimate::exactly(x.floor()),
        "CEIL" => Estimate::exactly(x.ceil()),
        "ROUND" => Estimate::exactly(x.round()),
        "LEAKY_RELU" => rounded(if x > 0.0 { x } else { x * node.real(0) }, 2.0),
        "TRUNC" => Estimate::exactly(x.trunc()),
        "FILL" => Estimate::exactly(node.real(0)),
        "CLAMP" if x.is_nan() => Estimate::exactly(x),
        "CLAMP" => rounded(x.min(node.real(1)).max(node.real(0)), 0.0),
        "SCALE" => {
            let product = rounded(x * node.real(0), 2.0);
            rounded(product.value + node.real(1), 2.0).widened(product.bound)
        }
        "SQR" => rounded(x * x, 2.0),
        "SQRT" => rounded(x.sqrt(), 12.0),
        "LOG" => rounded(x.ln(), 8.0).widened(16.0 * U),
        "SIN" => rounded(x.sin(), 8.0).widened(node.sine_error() + 4.0 * U * x.abs()),
        "COS" => rounded(x.cos(), 8.0).widened(node.sine_error() + 4.0 * U * x.abs()),
        "EXP" => within(x.exp(), exp_error(x)),
        "EXPM1" => rounded(x.exp_m1(), 2.0).widened(x.exp() * exp_error(x)),
        "ELU" if x > 0.0 => rounded(x, 0.0),
        "ELU" => rounded(x.exp_m1(), 2.0).widened(exp_error(x)),
        "TANH" => within(x.tanh(), of_tanh).widened(32.0 * U),
        "SIGMOID" => sigmoid(x),
        "SILU" => times_sigmoid(x, 1.0),
        "SOFTPLUS" => softplus(x),
        "XIELU" => xielu(node, x),
        "HARDSIGMOID" => rounded(hard_sigmoid, 8.0).widened(4.0 * U),
        "HARDSWISH" => rounded(x * hard_sigmoid, 10.0).widened(16.0 * U),
        "GELU" => tabled(x / 2.0 * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())),
        "GELU_QUICK" => tabled(times_sigmoid(x, 1.702).value),
        // Shaders use a polynomial for `erf` that is good to 1.5e-7.
        "GELU_ERF" => {
            rounded(x / 2.0 * (1.0 + libm::erf(x * FRAC_1_SQRT_2)), 8.0).widened(32.0 * U * x.abs())
        }
        _ => return None,
    })
}
