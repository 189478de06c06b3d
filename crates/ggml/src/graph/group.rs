//! Holds a fused group to the bounds of its nodes.
//!
//! Its nodes are computed one by one. Each result in turn is moved by its own bound, and the nodes
//! after it are computed again. The fused result may lie as far off as those moves take the last.

use anyhow::{Context, Result};
use ulpgate_formats::gguf::TensorType;
use ulpgate_quant::estimate::{Estimate, UNDERFLOW};

use super::fit::{DEVIATIONS, Fit};
use super::fragment::{Data, Fragment, Memory};
use super::noise::{self, Jitter};
use super::operand::{Dense, Operand, coordinates};
use super::probe::Probe;
use super::stretch::Stretch;
use super::twins::U;
use super::verdict::Verdict;
use crate::findings::Against;

/// A smaller move would be lost in rounding.
const LEAST_DEVIATION: f64 = 4.0 * U;
const ARITHMETIC: &str = "its nodes' own";

/// `fused` is the memory of the result's owner. If the result `is_unfinished`, only what was written
/// of it is judged.
pub fn judge(
    stretch: &Stretch<'_>,
    probe: &mut Probe,
    nodes: &Fragment,
    fused: &Data,
    is_unfinished: bool,
) -> Result<Verdict> {
    let alone = stretch.compute(probe, nodes, false)?.memory;
    let (last, mut fit) = (nodes.tensors.len() - 1, Fit::statistical(ARITHMETIC));
    let found = Operand::new(nodes.result(), fused).context("the result's type is not known")?;
    if *fused == alone[&nodes.result_home()] {
        fit.add([0; 4], 0.0, Estimate::exactly(0));
        fit.compared = found.shape.iter().product::<usize>() as u64;
        return Ok(Verdict::new(Against::Unfused, fit));
    }
    let group = Group { stretch: &Stretch { nodes, ..*stretch }, alone: &alone };
    let skipped = if is_unfinished { found.unwritten()? } else { Vec::new() };
    let (mut found, mut expected) = (found.dense()?, values_of(nodes, last, &alone)?);
    let mut variances;
    if nodes.op().is_a_sort() {
        // Its indices are judged by the scores that they name, so a near-tie may fall either way.
        let source = nodes.result().sources().next().context("a sort has a source")?;
        let scores = values_of(nodes, source, &alone)?;
        variances = group.variances(probe, source)?;
        let of_scores = Dense { shape: scores.shape, values: variances };
        let named = |indices: &Dense, from: &Dense| -> Vec<f64> {
            let place =
                |(at, &index): (_, &f64)| from.row(at).get(index as usize).filter(|_| index >= 0.0);
            let places = coordinates(indices.shape).zip(&indices.values).map(place);
            places.map(|value| value.copied().unwrap_or(f64::NAN)).collect()
        };
        variances = named(&expected, &of_scores);
        (found.values, expected.values) = (named(&found, &scores), named(&expected, &scores));
    } else {
        variances = group.variances(probe, last)?;
    }
    // The smallest step of an f16.
    let least = if nodes.result().kind() == Some(TensorType::F16) { 1.2e-7 } else { UNDERFLOW };
    for (index, at) in
        coordinates(found.shape).enumerate().filter(|&(index, _)| skipped.get(index) != Some(&true))
    {
        let value = expected.values[index];
        let bound =
            if value.is_finite() { DEVIATIONS * variances[index].sqrt() + least } else { 0.0 };
        fit.add(at, found.values[index], Estimate { value, bound });
    }
    Ok(Verdict::new(Against::Unfused, fit))
}

fn values_of(nodes: &Fragment, place: usize, memory: &Memory) -> Result<Dense> {
    let (tensor, home) = (&nodes.tensors[place], nodes.home(place));
    let data = memory.get(&home).unwrap_or(&nodes.tensors[home].data);
    Operand::new(tensor, data).context("a node's type is not known")?.dense()
}

struct Group<'a> {
    stretch: &'a Stretch<'a>,
    alone: &'a Memory,
}

impl Group<'_> {
    /// Of each value of a tensor, from the errors that the steps up to it may make.
    fn variances(&self, probe: &mut Probe, place: usize) -> Result<Vec<f64>> {
        let (nodes, unmoved) =
            (self.stretch.nodes, values_of(self.stretch.nodes, place, self.alone)?);
        let steps = Vec::from_iter(nodes.step_places().filter(|&step| step <= place));
        let mut variances = vec![0.0; unmoved.values.len()];
        for (index, judged) in self.stretch.each(probe, &steps, self.alone)?.iter().enumerate() {
            let (step, deviation) =
                (judged.step, judged.verdict.fit.deviation().max(LEAST_DEVIATION));
            let moves = if nodes.home(step) == nodes.home(place) {
                unmoved.values.iter().map(|value| value * deviation).collect()
            } else if let Some(moved) =
                self.moved(probe, step, deviation, &steps[index + 1..], place)?
            {
                moved.values.iter().zip(&unmoved.values).map(|(a, b)| a - b).collect()
            } else {
                Vec::new()
            };
            let squares = noise::squared_sizes(&moves, unmoved.shape[0]);
            variances.iter_mut().zip(squares).for_each(|(variance, square)| *variance += square);
        }
        Ok(variances)
    }

    /// The tensor at `place`, once a step's result is moved and the `later` steps are computed again.
    fn moved(
        &self,
        probe: &mut Probe,
        step: usize,
        deviation: f64,
        later: &[usize],
        place: usize,
    ) -> Result<Option<Dense>> {
        let (nodes, mut memory) = (self.stretch.nodes, self.alone.clone());
        let tensor = &nodes.tensors[step];
        if later.is_empty() || tensor.views.is_some() || tensor.kind() != Some(TensorType::F32) {
            return Ok(None);
        }
        let moved = Jitter::new(0).apply(&memory[&step], tensor.shape[0], deviation)?;
        memory.insert(step, moved.into());
        let rest = nodes.part(later, &memory);
        let mut again = self.stretch.compute(probe, &rest, false)?.memory;
        let Some(&last) = later.last().filter(|&&last| nodes.home(last) == nodes.home(place))
        else {
            return Ok(None);
        };
        memory.extend(again.remove(&rest.result_home()).map(|data| (nodes.home(last), data)));
        values_of(nodes, place, &memory).map(Some)
    }
}
