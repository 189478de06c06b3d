//! A failing node in the forms that llama.cpp's maintainers can run without ulpgate.

use std::fmt::{Display, Write};

use super::fragment::{Fragment, Tensor};
use crate::findings::Measured;

const TEMPLATE: &str = include_str!("standalone.cpp");

fn listed(items: impl IntoIterator<Item = impl Display>, between: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(between)
}

/// A backend's text goes into the program only as a plain word.
fn word(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "")
}

fn initialiser(tensor: &Tensor) -> String {
    let index = |place: Option<usize>| place.map_or(-1, |place| place as i64);
    let op = tensor.op.clone().unwrap_or_default();
    let used = op.params.iter().rposition(|&param| param != 0).map_or(0, |last| last + 1);
    format!(
        "    {{{}, {{{}}}, {{{}}}, {}, {}, \"{}\", GGML_OP_{}, {{{}}}, {{{}}}}},  // {}\n",
        tensor.type_id,
        listed(tensor.shape, ", "),
        listed(tensor.strides, ", "),
        index(tensor.views),
        tensor.offset,
        word(&tensor.weights_in),
        if op.family.is_empty() { "NONE".into() } else { word(&op.family) },
        listed(&op.params[..used], ", "),
        listed(op.sources.iter().copied().map(index), ", "),
        word(&tensor.type_name()),
    )
}

/// A C++ program that reads the reproducer, and checks its guards and its worst value. For a sort,
/// `index` is what was found at that place.
pub fn program(nodes: &Fragment, wrong: &Measured, index: Option<f64>) -> String {
    let [expected, found] = wrong.values.map(f64::from_bits);
    // Where only all values together are too far off, the worst is still far beyond a sound one.
    let allowed = wrong.bound.min(0.9 * (found - expected).abs());
    let (test, told) = match index {
        _ if wrong.overrun.is_some() => ("false".into(), String::new()),
        Some(index) => (format!("found == {index}"), format!(", where {index} is the wrong index")),
        None if expected.is_infinite() => {
            let sign = if expected < 0.0 { "-" } else { "" };
            (format!("found != {sign}INFINITY"), format!(" for {expected}"))
        }
        None => (
            format!("!(std::fabs(found - {expected:e}) <= {allowed:e})"),
            format!(" for {expected:.8e}, where {allowed:.2e} is allowed"),
        ),
    };
    (TEMPLATE.replace("/*TENSORS*/", &listed(nodes.tensors.iter().map(initialiser), "")))
        .replace("/*AT*/", &listed(wrong.at, ", "))
        .replace("false /*WRONG*/", &test)
        .replace("/*EXPECTED*/", &told)
}

/// The line for `test-backend-ops --test-file`, which takes one node and no gap among its sources.
/// `ops` are this ggml's, in the order of their numbers.
pub fn test_case(nodes: &Fragment, ops: &[String]) -> Option<String> {
    let (result, op) = (nodes.result(), nodes.op());
    let number = ops.iter().position(|name| *name == op.family).filter(|_| !nodes.is_group())?;
    let (shape, params) = (listed(result.shape, " "), listed(&op.params, " "));
    let counts = [op.params.len(), op.sources.len()];
    let mut line =
        format!("{number} {} {shape} {} {params} {}", result.type_id, counts[0], counts[1]);
    for slot in 0..op.sources.len() {
        let Tensor { type_id, shape, strides, .. } = nodes.source(slot)?;
        write!(line, " {type_id} {} {}", listed(shape, " "), listed(strides, " ")).ok()?;
    }
    Some(line + " -\n")
}
