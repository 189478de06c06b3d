//! Cuts a failing node down, and writes the files that show its fault.

use std::path::Path;

use anyhow::Result;
use ulpgate_formats::files::write_bytes;

use super::fragment::Fragment;
use super::operand::Operand;
use super::probe::Probe;
use super::{reproducer, shrink, standalone, stretch};
use crate::findings::{Measured, Reproducer};

/// `start` gives a probe of its own, since a backend may abort on a shape that no model has. The
/// files are `stem` with an ending, in `folder`.
pub fn keep(
    nodes: Fragment,
    device: &str,
    start: &dyn Fn() -> Result<Probe>,
    (folder, stem): (&Path, String),
) -> Result<Reproducer> {
    let (nodes, mut probe) = (nodes.detached(), None);
    let mut fault_in = |nodes: &Fragment| -> Option<Measured> {
        let mut running = probe.take().or_else(|| start().ok())?;
        let all = stretch::replay(&mut running, nodes, device).ok()?;
        probe = Some(running);
        let is_it =
            |it: &stretch::Judged| it.step == nodes.tensors.len() - 1 && it.verdict.fit.fails();
        all?.into_iter().find(is_it)?.measured(((0, 0), None))
    };
    let fails_alone = fault_in(&nodes).is_some();
    let nodes =
        if fails_alone { shrink::shrink(nodes, |it| fault_in(it).is_some())? } else { nodes };
    let mut files = vec![format!("{stem}.gguf")];
    reproducer::write(&nodes, &folder.join(&files[0]))?;
    if let Some((wrong, mut probe)) = fault_in(&nodes).zip(probe) {
        let mut index = None;
        if let Some(again) = probe.replay(&nodes, device, true)?.filter(|_| nodes.op().is_a_sort())
        {
            let found = Operand::new(nodes.result(), &again.memory[&nodes.result_home()]);
            index = found.map(|it| it.dense()).transpose()?.map(|found| found.at(wrong.at));
        }
        let program = Some(standalone::program(&nodes, &wrong, index));
        for (ending, text) in [("cpp", program), ("txt", standalone::test_case(&nodes, &probe.ops))]
        {
            let Some(text) = text else { continue };
            files.push(format!("{stem}.{ending}"));
            write_bytes(&folder.join(&files[files.len() - 1]), text)?;
        }
    }
    Ok(Reproducer { files, fails_alone, shape: nodes.result().shape })
}
