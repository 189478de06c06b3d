//! Judges a tensor a piece at a time, so that memory does not grow with its size.

use anyhow::{Result, ensure};
use bytemuck::cast_slice;
use half::{bf16, f16};
use ulpgate_formats::output::{PIECE, Sum};
use ulpgate_formats::tensor::{Element, Reader, Tensor, Values};
use ulpgate_judge::{
    Decoys, Deviation, Half, Limit, MaskSearch, Rounding, RowSize, SmallFloat, Tally, UlpWidth,
    judge_around_masks, roundoff, summation_deviation,
};

use super::series::{Judged, Place};

pub fn judge([a, b]: [&Tensor; 2], limit: &Limit, [first, second]: [&str; 2]) -> Result<Judged> {
    a.check().and(b.check())?;
    ensure!(
        a.shape == b.shape,
        "the shapes differ: {first} has {:?} and {second} has {:?}",
        a.shape,
        b.shape
    );
    let own = if small_of(a.element).is_some() || width_of(a.element).is_some() { a } else { b };
    let own_width = width_of(own.element);
    let limit = Limit { ulp_width: limit.ulp_width.or(own_width), ..*limit };
    // What is not a float of these widths has no steps that could make a near-tie.
    let types = [a, b].map(|side| width_of(side.element).unwrap_or(UlpWidth::F64));
    let pass = |levels| {
        let tally = Tally::new(&limit, UlpWidth::F64, &a.shape).in_steps_of(small_of(own.element));
        tallied(tally.in_rows(row_length(a), types, levels), [a, b], &limit)
    };
    let found = judge_around_masks(pass, |search| show([a, b], search))?;
    let place = |worst: Deviation| (Some(worst.index), coordinates(worst.index, &a.shape));
    let places = [found.worst, found.worst_measured].map(|worst| worst.map(place));
    Ok(Judged {
        found,
        limit,
        places,
        unverified: 0,
        absent: 0,
        frames: None,
        pooled: None,
        decimals: None,
    })
}

fn tallied(mut tally: Tally, [a, b]: [&Tensor; 2], limit: &Limit) -> Result<Tally> {
    let mut readers = [a.reader()?, b.reader()?];
    let is_complex = (a.is_complex || b.is_complex) && a.shape.last() == Some(&2);
    let add = match [a.element, b.element] {
        _ if is_complex => add_complex,
        [Element::F16, Element::F16] => add_halves::<f16>,
        [Element::Bf16, Element::Bf16] => add_halves::<bf16>,
        _ => add,
    };
    if limit.rms.is_some() && !a.is_empty() {
        // A row's size must be known before its first value, so a third reader runs a row ahead.
        let mut ahead = a.reader()?;
        for _ in 0..a.len() / row_length(a) {
            let mut size = RowSize::default();
            for piece in pieces(row_length(a)) {
                tally.size_up(&mut size, ahead.next(piece)?.to_f64());
            }
            tally.begin_row(&size);
            add(&mut tally, &mut readers, row_length(a))?;
        }
    } else {
        add(&mut tally, &mut readers, a.len())?;
    }
    Ok(tally)
}

fn show(sides: [&Tensor; 2], search: &mut MaskSearch) -> Result<()> {
    let mut readers = [sides[0].reader()?, sides[1].reader()?];
    for piece in pieces(sides[0].len()) {
        for (side, reader) in readers.iter_mut().enumerate() {
            match reader.next(piece)? {
                Values::F32(values) => search.add(side, values),
                values => search.add(side, &values.to_f64()),
            }
        }
        if !search.is_open() {
            break;
        }
    }
    Ok(())
}

/// The values along the last axis, where a complex number is two.
pub fn row_length(tensor: &Tensor) -> u64 {
    tensor.shape.iter().rev().take(1 + usize::from(tensor.is_complex)).product()
}

/// The lengths in which to read `count` values.
pub fn pieces(count: u64) -> impl Iterator<Item = usize> {
    (0..count).step_by(PIECE).map(move |first| (count - first).min(PIECE as u64) as usize)
}

pub fn is_integer(tensor: &Tensor) -> bool {
    small_of(tensor.element).is_none() && width_of(tensor.element).is_none()
}

fn add(tally: &mut Tally, [from_a, from_b]: &mut [Reader; 2], count: u64) -> Result<()> {
    for piece in pieces(count) {
        match (from_a.next(piece)?, from_b.next(piece)?) {
            (Values::F32(a), Values::F32(b)) => tally.add_floats(a, b),
            (Values::F64(a), Values::F64(b)) => tally.add_floats(a, b),
            (Values::Int(a), Values::Int(b)) => {
                a.iter().zip(b).for_each(|(&a, &b)| tally.add_integers(a, b));
            }
            (Values::Int(a), b) => {
                a.iter().zip(b.to_f64()).for_each(|(&a, b)| tally.add_mixed(0, a, b));
            }
            (a, Values::Int(b)) => {
                b.iter().zip(a.to_f64()).for_each(|(&b, a)| tally.add_mixed(1, b, a));
            }
            (a, b) => tally.add_floats(&a.to_f64(), &b.to_f64()),
        }
    }
    Ok(())
}

fn add_halves<T: Half>(tally: &mut Tally, [a, b]: &mut [Reader; 2], count: u64) -> Result<()> {
    for piece in pieces(count) {
        tally.add_halves::<T>(cast_slice(a.next_halves(piece)?), cast_slice(b.next_halves(piece)?));
    }
    Ok(())
}

fn add_complex(tally: &mut Tally, [from_a, from_b]: &mut [Reader; 2], count: u64) -> Result<()> {
    for piece in pieces(count) {
        let (a, b) = (from_a.next(piece)?.to_f64(), from_b.next(piece)?.to_f64());
        let pairs = a.as_chunks().0.iter().zip(b.as_chunks().0);
        pairs.for_each(|(&a, &b)| tally.add_complex(a, b));
    }
    Ok(())
}

pub fn first(tensor: &Tensor) -> Option<(f64, Place)> {
    let value = *tensor.reader().ok()?.next(1).ok()?.to_f64().first()?;
    Some((value, (Some(0), coordinates(0, &tensor.shape))))
}

/// Measures both sides against the exact values; the last tensor times `scale` is their bound.
pub fn rounding(tensors: [&Tensor; 4], scale: f64, sum: Option<Sum>) -> Result<Rounding> {
    let shape = &tensors[0].shape;
    for other in &tensors[2..] {
        ensure!(&other.shape == shape, "its shape is {:?}, not {shape:?}", other.shape);
    }
    let mut rounding = Rounding::default();
    // The results may be stored in a narrower type than they are summed in.
    let storing = width_of(tensors[0].element).map_or(0.0, roundoff);
    in_step(tensors, |[a, b, exact, bound]| {
        let bound = scale * bound.abs();
        let of_sum = sum.map(|it| summation_deviation(it.terms, it.roundoff, exact, bound));
        rounding.add(
            [a, b],
            exact,
            bound,
            of_sum.map(|it| it.hypot(storing * exact / 3f64.sqrt())),
        );
    })?;
    Ok(rounding)
}

/// What the decoys show of the bounds, for a candidate that only `allow_order` has passed.
pub fn decoys_of_bounds(tensors @ [candidate, ..]: [&Tensor; 3], scale: f64) -> Result<Decoys> {
    let width = width_of(candidate.element).unwrap_or(UlpWidth::F64);
    let mut tally = Tally::new(&Limit::exact().or_abs(0.0), width, &candidate.shape);
    in_step(tensors, |[b, exact, bound]| {
        tally.allow(Some(scale * bound.abs()).filter(|bound| bound.is_finite()));
        tally.add(exact, b);
    })?;
    Ok(tally.finish().decoys)
}

/// Visits the values at each place of tensors of one shape.
fn in_step<const N: usize>(tensors: [&Tensor; N], mut visit: impl FnMut([f64; N])) -> Result<()> {
    let mut readers = tensors.iter().map(|tensor| tensor.reader()).collect::<Result<Vec<_>>>()?;
    for _ in 0..tensors[0].len().div_ceil(PIECE as u64) {
        let pieces = readers.iter_mut().map(|reader| Ok(reader.next(PIECE)?.to_f64()));
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        (0..pieces[0].len()).for_each(|at| visit(std::array::from_fn(|side| pieces[side][at])));
    }
    Ok(())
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

fn small_of(element: Element) -> Option<SmallFloat> {
    let Element::Small(it) = element else { return None };
    Some(SmallFloat { least_normal: it.least_normal(), steps_per_binade: it.steps_per_binade() })
}

fn coordinates(index: u64, shape: &[u64]) -> String {
    if shape.len() <= 1 {
        return format!("element {index}");
    }
    let along = |axis: usize| index / shape[axis + 1..].iter().product::<u64>() % shape[axis];
    format!("element {:?}", (0..shape.len()).map(along).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn bounds_wider_than_the_exact_values_are_blind_unless_the_candidate_is_close() {
        let found = |candidate: [f32; 2], bound: f32| {
            let [b, exact, bounds] = [candidate, [1.0, -2.0], [bound; 2]].map(|values| {
                let bytes: Vec<u8> = bytemuck::cast_slice(&values).into();
                Tensor::in_memory("x", vec![2], Element::F32, Arc::new(bytes))
            });
            decoys_of_bounds([&b, &exact, &bounds], 1.0).unwrap()
        };
        assert_eq!(found([1.5, -1.5], 0.6), Decoys::Rejected);
        assert_eq!(found([1.01, -2.01], 5.0), Decoys::Closer);
        assert!(found([1.5, -1.5], 5.0).is_blind());
    }
}
