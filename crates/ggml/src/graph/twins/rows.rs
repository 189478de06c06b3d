//! Ops on a whole row: norms, sums and sorting.

use anyhow::Result;
use ulpgate_quant::estimate::{Estimate, UNDERFLOW, gamma};

use super::{Node, U};
use crate::graph::fit::Fit;
use crate::graph::operand::rows;

pub fn normalise(node: &Node<'_>) -> Result<Fit> {
    let (source, [width, height, channels, _]) = (node.values(0)?, node.shape());
    let (length, epsilon) = match node.name() {
        "GROUP_NORM" => {
            (width * height * channels.div_ceil(node.whole(0).max(1) as usize), node.real(1))
        }
        _ => (width, node.real(0)),
    };
    let of_row = |row: &[f64]| {
        let count = row.len() as f64;
        let mean = match node.name() {
            "NORM" | "GROUP_NORM" => Estimate::sum(row.iter().map(|x| x / count), 4.0),
            _ => Estimate::exactly(0.0),
        };
        let squares: f64 = row.iter().map(|x| (x - mean.value).powi(2)).sum();
        let divisor = match node.name() {
            "L2_NORM" => squares.max(epsilon * epsilon),
            _ => squares / count + epsilon,
        };
        // GPUs take the variance as a difference of two means, which cancel.
        let cancelled = 1.0 + 3.0 * mean.value * mean.value / divisor;
        let share = gamma(count + 4.0) / 2.0 * cancelled + 16.0 * U + count * UNDERFLOW / divisor;
        let overflows = squares > f32::MAX.into();
        let estimate = |x: &f64| {
            let value = (x - mean.value) / divisor.sqrt();
            let bound = share * value.abs() + (mean.bound + UNDERFLOW) / divisor.sqrt() + UNDERFLOW;
            Estimate { value, bound: if overflows { f64::INFINITY } else { bound } }
        };
        row.iter().map(estimate).collect::<Vec<_>>()
    };
    let rows = source.values.chunks(width * height * channels).flat_map(|it| it.chunks(length));
    node.fit(rows.flat_map(of_row).collect())
}

pub fn sum(node: &Node<'_>) -> Result<Fit> {
    let source = node.values(0)?;
    let count = source.shape[0] as f64;
    let total = |values: &[f64]| Estimate::sum(values.iter().copied(), 0.0);
    // A parallel scan may subtract a later value that it has added, so all of the row counts.
    let running = |row: &[f64]| {
        let (bound, mut value) = (total(row).bound, 0.0);
        let next = |x: &f64| {
            value += x;
            Estimate { value, bound }
        };
        row.iter().map(next).collect::<Vec<_>>()
    };
    node.fit(match node.name() {
        "SUM" => vec![total(&source.values)],
        "SUM_ROWS" => source.rows().map(total).collect(),
        "MEAN" => {
            source.rows().map(|row| Estimate::sum(row.iter().map(|x| x / count), 6.0)).collect()
        }
        _ => source.rows().flat_map(running).collect(),
    })
}

/// Judges the values that the indices name, so that ties may fall either way.
pub fn order(node: &Node<'_>) -> Result<Fit> {
    let (source, mut found) = (node.values(0)?, node.result.dense()?);
    let (is_top, is_falling) = (node.name() != "ARGSORT", node.one_of(0, &[0, 1])? == 1);
    if node.name() == "ARGMAX" {
        found.shape = [1, found.shape[0], 1, 1];
    }
    let sort = |values: &mut [f64]| match is_top || is_falling {
        true => values.sort_by(|a, b| b.total_cmp(a)),
        false => values.sort_by(f64::total_cmp),
    };
    let mut fit = Fit::new("exact");
    for at @ [_, i1, i2, i3] in rows(source.shape) {
        let mut unused: Vec<_> = source.row(at).iter().copied().map(Some).collect();
        let take = |&index: &f64| {
            let place = unused.get_mut(index as usize).filter(|_| index >= 0.0);
            place.and_then(Option::take).unwrap_or(f64::NAN)
        };
        let mut named: Vec<_> = found.row(at).iter().map(take).collect();
        let mut sorted = source.row(at).to_vec();
        sort(&mut sorted);
        if is_top {
            sort(&mut named);
        }
        let bound = if sorted.iter().any(|x| x.is_nan()) { f64::INFINITY } else { UNDERFLOW };
        for (i0, (found, value)) in named.into_iter().zip(sorted).enumerate() {
            let at = if node.name() == "ARGMAX" { [i1, 0, 0, 0] } else { [i0, i1, i2, i3] };
            fit.add(at, found, Estimate { value, bound });
        }
    }
    Ok(fit)
}
