//! What a node's result is held against: its f64 twin, or else another device's result.

use anyhow::Result;
use ulpgate_quant::estimate::Estimate;

use super::fit::{DEVIATIONS, Fit};
use super::fragment::{Data, Fragment};
use super::operand::{Operand, coordinates};
use super::probe::Probe;
use super::twins::{self, Refusal};
use crate::findings::{Against, Overrun};
use crate::{Device, DeviceKind};

/// The deviation that two sound computations may have between them, as a share of a typical
/// value. Two of these make an NMSE of 5e-4, which is ggml's own limit for a mat-mul.
const BETWEEN_BACKENDS: f64 = 0.0112;

#[derive(Clone)]
pub struct Verdict {
    pub against: Against,
    pub fit: Fit,
    /// Why it has no twin.
    pub refusal: Option<String>,
    pub overrun: Option<Overrun>,
}

impl Verdict {
    pub fn new(against: Against, fit: Fit) -> Self {
        Self { against, fit, refusal: None, overrun: None }
    }

    pub fn of_overrun(overrun: Overrun) -> Self {
        let mut fit = Fit::new("exact");
        fit.add([0; 4], overrun.reach as f64, Estimate::exactly(0));
        Self { overrun: Some(overrun), ..Self::new(Against::Guards, fit) }
    }

    /// `result` is the memory of the result's owner. This needs no probe, so many can run at once.
    pub fn of_twin(
        node: &Fragment,
        result: &Data,
        device: &Device,
        turn: Option<usize>,
    ) -> Result<Self> {
        match twins::judge(node, result, device, turn) {
            Ok(fit) => Ok(Self::new(Against::F64, fit)),
            Err(error) => {
                let refusal = Some(error.downcast::<Refusal>()?.0);
                Ok(Self { refusal, ..Self::new(Against::Nothing, Fit::default()) })
            }
        }
    }

    /// Where the twin refused, compares the result with that of the first other device that has the
    /// op. The CPU comes first.
    pub fn or_compared(
        self,
        probe: &mut Probe,
        node: &Fragment,
        result: &Data,
        device: &str,
    ) -> Result<Self> {
        if self.refusal.is_none() {
            return Ok(self);
        }
        let (mut others, node) = (probe.devices.devices.clone(), node.clone().detached());
        others.retain(|other| other.name != device);
        others.sort_by_key(|other| other.kind != DeviceKind::Cpu);
        let values = |data| Operand::new(node.result(), data).map(|operand| operand.dense());
        let Some(found) = values(result).transpose()? else { return Ok(self) };
        for other in others {
            let Some(replayed) = probe.replay(&node, &other.name, true)? else { continue };
            let expected = Operand::new(node.result(), &replayed.memory[&node.result_home()]);
            let Some(expected) = expected.map(|it| it.dense()).transpose()? else { continue };
            let sizes = expected.values.iter().filter(|value| value.is_normal());
            let (squares, count) = sizes.fold((0.0, 0.0), |(sum, n), it| (sum + it * it, n + 1.0));
            let typical: f64 = squares / f64::max(count, 1.0);
            let mut fit = Fit::statistical("NMSE 5e-4");
            for ((at, value), &found) in
                coordinates(found.shape).zip(expected.values).zip(&found.values)
            {
                let size = if value.is_finite() { typical.max(value * value).sqrt() } else { 0.0 };
                fit.add(at, found, Estimate { value, bound: DEVIATIONS * BETWEEN_BACKENDS * size });
            }
            return Ok(Self { against: Against::Device(other.name), fit, ..self });
        }
        Ok(self)
    }
}
