//! Rotary position embeddings: plain, NeoX and multi-section, with YaRN.

use std::f64::consts::TAU;

use anyhow::Result;
use ulpgate_quant::estimate::{Estimate, UNDERFLOW};

use super::{Node, U};
use crate::graph::fit::Fit;
use crate::graph::operand::rows;

const PLAIN: i32 = 0;
const NEOX: i32 = 2;
const SECTIONS: i32 = 8;
const INTERLEAVED_SECTIONS: i32 = 40;

pub fn rotate(node: &Node<'_>) -> Result<Fit> {
    let mode = node.one_of(2, &[PLAIN, NEOX, SECTIONS, INTERLEAVED_SECTIONS])?;
    node.one_of(0, &[0])?;
    let is_truncated = node.one_of(3, &[0, 1])? == 0;
    let (pairs, skipped) = (node.whole(1) as usize / 2, node.whole(15) as usize);
    let direction = if node.name() == "ROPE_BACK" { -1.0 } else { 1.0 };
    let (source, positions, divisors) =
        (node.values(0)?, node.values(1)?, node.optional_values(2)?);
    let (base, squeeze, extension) = (node.real(5), node.real(6), node.real(7));
    let gain = node.real(8) * if extension == 0.0 { 1.0 } else { 1.0 - 0.1 * squeeze.ln() };
    // YaRN squeezes the slow pairs, leaves the fast ones, and blends those between.
    let pair_turning =
        |turns: f64| pairs as f64 * (f64::from(node.whole(4)) / (turns * TAU)).log(base);
    let (fast, slow) = (pair_turning(node.real(9)), pair_turning(node.real(10)));
    let (fast, slow) = if is_truncated { (fast.floor(), slow.ceil()) } else { (fast, slow) };
    let (fast, slow) = (fast.max(0.0), slow.min(2.0 * pairs as f64 - 1.0));
    let speed = |pair: usize| {
        let ramp = 1.0 - ((pair as f64 - fast) / (slow - fast).max(0.001)).clamp(0.0, 1.0);
        let left = if extension == 0.0 { 0.0 } else { ramp * extension };
        let divisor = divisors.as_ref().map_or(1.0, |divisors| divisors.values[pair]);
        base.powf(-(pair as f64) / pairs as f64) / divisor * (squeeze * (1.0 - left) + left)
    };
    let speeds: Vec<_> = (0..pairs).map(|pair| direction * speed(pair)).collect();

    let mut all = Vec::with_capacity(source.values.len());
    for at in rows(source.shape) {
        let (row, start) = (source.row(at), all.len());
        all.extend(row.iter().map(|&value| Estimate::exactly(value)));
        for (pair, speed) in speeds.iter().enumerate() {
            let angle = positions.values[at[2] + source.shape[2] * section(node, pair)] * speed;
            let places =
                if mode == PLAIN { [2 * pair, 2 * pair + 1] } else { [pair, pair + pairs] };
            let ([x, y], (sin, cos)) = (places.map(|place| row[skipped + place]), angle.sin_cos());
            // The speed is a rounded ratio to the power of `pair`, by products or by `exp` and `log`.
            let of_angle = angle.abs() * (32.0 + 12.0 * pair as f64 + 4.0 * base.ln()) * U;
            let share = of_angle + node.sine_error() + 16.0 * U;
            let bound = share * gain.abs() * (x.abs() + y.abs()) + UNDERFLOW;
            for (place, turned) in places.into_iter().zip([x * cos - y * sin, x * sin + y * cos]) {
                all[start + skipped + place] = Estimate { value: gain * turned, bound };
            }
        }
    }
    node.fit(all)
}

/// Which of a token's four positions turns this pair.
fn section(node: &Node<'_>, pair: usize) -> usize {
    let sizes = [11, 12, 13, 14].map(|index| node.whole(index) as usize);
    let place = || pair % sizes.iter().sum::<usize>().max(1);
    match node.whole(2) {
        SECTIONS => (1..4).filter(|&n| place() >= sizes[..n].iter().sum()).count(),
        INTERLEAVED_SECTIONS if place() < 3 * sizes[place() % 3] => place() % 3,
        INTERLEAVED_SECTIONS => 3,
        _ => 0,
    }
}
