//! What a result is held against: its f64 twin, or else another computation of it.

use anyhow::{Context, Result};
use ulpgate_quant::estimate::Estimate;

use super::fit::{DEVIATIONS, Fit};
use super::fragment::{Data, Fragment};
use super::operand::{Operand, coordinates};
use super::probe::Probe;
use super::twins;
use crate::DeviceKind;
use crate::findings::Against;

/// The deviation that two sound computations may have between them, as a share of a typical
/// value. Two of these make an NMSE of 5e-4, which is ggml's own limit for a mat-mul.
const BETWEEN_BACKENDS: f64 = 0.0112;

pub struct Verdict {
    pub against: Against,
    pub fit: Fit,
}

/// `result` is the memory of the result's owner, after `device` computed the nodes together.
pub fn judge(probe: &mut Probe, nodes: &Fragment, device: &str, result: &Data) -> Result<Verdict> {
    let kind = probe.device(device)?.kind;
    let (against, other) = if nodes.is_group() {
        (Against::Unfused, probe.replay(nodes, device, false)?)
    } else if let Some(fit) = twins::judge(nodes, result, kind)? {
        return Ok(Verdict { against: Against::F64, fit });
    } else if kind == DeviceKind::Cpu {
        (Against::Nothing, None)
    } else {
        let cpu = probe.devices.devices.iter().find(|device| device.kind == DeviceKind::Cpu);
        let cpu = cpu.context("this ggml has no CPU device")?.name.clone();
        let replayed = probe.replay(nodes, &cpu, true)?;
        (Against::Device(cpu), replayed)
    };
    let values = |data| Operand::new(nodes.result(), data).map(|operand| operand.dense());
    let Some((expected, found)) = other.as_ref().and_then(values).zip(values(result)) else {
        return Ok(Verdict { against: Against::Nothing, fit: Fit::default() });
    };
    let (expected, found) = (expected?, found?);
    let sizes = expected.values.iter().filter(|value| value.is_normal());
    let (squares, count) = sizes.fold((0.0, 0.0), |(sum, n), value| (sum + value * value, n + 1.0));
    let typical: f64 = squares / f64::max(count, 1.0);
    let mut fit = Fit::statistical("NMSE 5e-4");
    for ((at, &value), &found) in coordinates(found.shape).zip(&expected.values).zip(&found.values)
    {
        let size = if value.is_finite() { typical.max(value * value).sqrt() } else { 0.0 };
        fit.add(at, found, Estimate { value, bound: DEVIATIONS * BETWEEN_BACKENDS * size });
    }
    Ok(Verdict { against, fit })
}

/// Computes the nodes outside their model and judges them, unless the device lacks an op.
pub fn replay(probe: &mut Probe, nodes: &Fragment, device: &str) -> Result<Option<Verdict>> {
    let result = probe.replay(nodes, device, true)?;
    result.map(|result| judge(probe, nodes, device, &result)).transpose()
}
