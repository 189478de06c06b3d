//! Judges a tensor a piece at a time, so that memory does not grow with its size.

use anyhow::{Result, ensure};

use super::{Judged, Place};
use crate::formats::output::PIECE;
use crate::formats::tensor::{Element, Tensor, Values};
use crate::judge::{Fp8, Limit, Rounding, Tally, UlpWidth};

pub fn judge([a, b]: [&Tensor; 2], limit: &Limit, [first, second]: [&str; 2]) -> Result<Judged> {
    a.check().and(b.check())?;
    ensure!(
        a.shape == b.shape,
        "the shapes differ: {first} has {:?} and {second} has {:?}",
        a.shape,
        b.shape
    );
    let own = if fp8_of(a.element).is_some() || width_of(a.element).is_some() { a } else { b };
    let own_width = width_of(own.element);
    let limit = Limit { ulp_width: limit.ulp_width.or(own_width), ..*limit };
    let mut tally = Tally::new(&limit, UlpWidth::F64, &a.shape).in_steps_of(fp8_of(own.element));
    let (mut from_a, mut from_b) = (a.reader()?, b.reader()?);
    for _ in 0..a.len().div_ceil(PIECE as u64) {
        match (from_a.next(PIECE)?, from_b.next(PIECE)?) {
            (Values::F32(a), Values::F32(b)) => tally.add_floats(a, b),
            (Values::F64(a), Values::F64(b)) => tally.add_floats(a, b),
            (Values::Int(a), Values::Int(b)) => {
                a.iter().zip(b).for_each(|(&a, &b)| tally.add_integers(a, b));
            }
            (a, b) => tally.add_floats(&widened(a), &widened(b)),
        }
    }
    let found = tally.finish();
    let place = found.worst.map(|worst| (Some(worst.index), coordinates(worst.index, &a.shape)));
    Ok(Judged { found, limit, place, unverified: 0, absent: 0, frames: None, decimals: None })
}

pub fn first(tensor: &Tensor) -> Option<(f64, Place)> {
    let value = *widened(tensor.reader().ok()?.next(1).ok()?).first()?;
    Some((value, (Some(0), coordinates(0, &tensor.shape))))
}

/// Measures both sides against the exact values; the last tensor times `scale` is their bound.
pub fn rounding(tensors: [&Tensor; 4], scale: f64) -> Result<Rounding> {
    let shape = &tensors[0].shape;
    for other in &tensors[2..] {
        ensure!(&other.shape == shape, "its shape is {:?}, not {shape:?}", other.shape);
    }
    let mut readers = tensors.iter().map(|tensor| tensor.reader()).collect::<Result<Vec<_>>>()?;
    let mut rounding = Rounding::default();
    for _ in 0..tensors[0].len().div_ceil(PIECE as u64) {
        let pieces = readers.iter_mut().map(|reader| Ok(widened(reader.next(PIECE)?)));
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        for (at, &a) in pieces[0].iter().enumerate() {
            rounding.add(a, pieces[1][at], pieces[2][at], scale * pieces[3][at].abs());
        }
    }
    Ok(rounding)
}

fn widened(values: Values<'_>) -> Vec<f64> {
    match values {
        Values::F32(values) => values.iter().map(|&value| value.into()).collect(),
        Values::F64(values) => values.to_vec(),
        Values::Int(values) => values.iter().map(|&value| value as f64).collect(),
    }
}

fn width_of(element: Element) -> Option<UlpWidth> {
    match element {
        Element::F16 => Some(UlpWidth::F16),
        Element::Bf16 => Some(UlpWidth::Bf16),
        Element::F32 => Some(UlpWidth::F32),
        Element::F64 => Some(UlpWidth::F64),
        _ => None,
    }
}

fn fp8_of(element: Element) -> Option<Fp8> {
    match element {
        Element::E4m3 => Some(Fp8::E4m3),
        Element::E5m2 => Some(Fp8::E5m2),
        _ => None,
    }
}

fn coordinates(index: u64, shape: &[u64]) -> String {
    if shape.len() <= 1 {
        return format!("element {index}");
    }
    let along = |axis: usize| index / shape[axis + 1..].iter().product::<u64>() % shape[axis];
    format!("element {:?}", (0..shape.len()).map(along).collect::<Vec<_>>())
}
