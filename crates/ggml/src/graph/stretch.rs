//! Judges a stretch of nodes: each alone, and then all computed together, between guard values.
//!
//! Together a backend may fuse them. A fused kernel does not write the results between its first
//! node and its last, and that shows which nodes it took.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::fragment::{Fragment, Memory};
use super::group;
use super::operand::Operand;
use super::probe::{Probe, Replayed};
use super::verdict::Verdict;
use crate::findings::{Against, Measured, Place};

/// The most steps that a backend is known to fuse, with some to spare.
const LONGEST_GROUP: usize = 24;

pub struct Stretch<'a> {
    pub nodes: &'a Fragment,
    /// What its steps left when each was computed alone.
    pub alone: &'a Memory,
    pub device: &'a str,
    /// Chooses the samples of large products. With none, every value is judged.
    pub turn: Option<usize>,
}

/// A node, or the group that ends in it.
pub struct Judged {
    /// Its place in the stretch.
    pub step: usize,
    pub nodes: Fragment,
    pub verdict: Verdict,
}

impl Judged {
    pub fn measured(&self, (place, layer): (Place, Option<u32>)) -> Option<Measured> {
        let measured = self.verdict.fit.measured(self.nodes.describe(place, layer, true))?;
        Some(Measured { overrun: self.verdict.overrun, ..measured })
    }
}

/// All that is found of some nodes outside their model, unless the device lacks one of their ops.
pub fn replay(probe: &mut Probe, nodes: &Fragment, device: &str) -> Result<Option<Vec<Judged>>> {
    let Some(alone) = probe.replay(nodes, device, false)? else { return Ok(None) };
    Stretch { nodes, alone: &alone.memory, device, turn: None }.judge(probe, true).map(Some)
}

impl Stretch<'_> {
    pub fn judge(&self, probe: &mut Probe, also_together: bool) -> Result<Vec<Judged>> {
        let mut all = self.each(probe, &Vec::from_iter(self.nodes.step_places()), self.alone)?;
        if also_together {
            let wrong = all.iter().filter(|it| it.verdict.fit.fails()).map(|it| it.step).collect();
            all.extend(self.together(probe, &wrong)?);
        }
        Ok(all)
    }

    /// Holds what some steps left in `memory` to their twins.
    pub fn each(&self, probe: &mut Probe, steps: &[usize], memory: &Memory) -> Result<Vec<Judged>> {
        let device = probe.device(self.device)?.clone();
        let result = |step: usize| &memory[&self.nodes.home(step)];
        let by_twin = |&step: &usize| {
            let (nodes, turn) =
                (self.nodes.part(&[step], memory), self.turn.map(|turn| turn + step));
            let verdict = Verdict::of_twin(&nodes, result(step), &device, turn);
            let verdict = verdict.with_context(|| format!("`{}`", nodes.result().name))?;
            Ok(Judged { step, nodes, verdict })
        };
        let all = steps.par_iter().map(by_twin).collect::<Result<Vec<_>>>()?;
        let finish = |Judged { step, nodes, verdict }| {
            let verdict = verdict.or_compared(probe, &nodes, result(step), self.device)?;
            Ok(Judged { step, nodes, verdict })
        };
        all.into_iter().map(finish).collect()
    }

    /// The fused groups, and the steps that are wrong only among others.
    fn together(&self, probe: &mut Probe, wrong_alone: &HashSet<usize>) -> Result<Vec<Judged>> {
        let Replayed { memory, overruns } = self.compute(probe, self.nodes, true)?;
        let (mut all, mut changed) = (Vec::new(), Vec::new());
        let groups = Groups::of(self.nodes, [self.alone, &memory])?;
        for (tensor, overrun) in overruns {
            let step = self.nodes.writer(tensor, self.nodes.tensors.len());
            let step = step.or_else(|| self.nodes.step_places().find(|&step| step > tensor));
            let step = step.context("a stretch ends in a step")?;
            let nodes = self.nodes.part(&groups.members(step), &memory);
            all.push(Judged { step, nodes, verdict: Verdict::of_overrun(overrun) });
        }
        for step in self.nodes.step_places() {
            let (members, home) = (groups.members(step), self.nodes.home(step));
            let is_unfinished = groups.is_unfinished(step);
            if groups.is_absorbed(step) || members.iter().any(|it| wrong_alone.contains(it)) {
                continue;
            }
            if members.len() > 1 || is_unfinished {
                let nodes = self.nodes.part(&members, &memory);
                let verdict = group::judge(self, probe, &nodes, &memory[&home], is_unfinished)?;
                all.push(Judged { step, nodes, verdict });
            } else if memory[&home] != self.alone[&home] {
                changed.push(step);
            }
        }
        for judged in self.each(probe, &changed, &memory)? {
            if judged.verdict.fit.fails() {
                all.push(self.with_its_cause(probe, judged, &memory)?);
            }
        }
        Ok(all)
    }

    /// Adds as few of the steps before it as bring its fault out.
    fn with_its_cause(
        &self,
        probe: &mut Probe,
        mut wrong: Judged,
        memory: &Memory,
    ) -> Result<Judged> {
        let steps = Vec::from_iter(self.nodes.step_places().filter(|&step| step <= wrong.step));
        wrong.verdict.against = Against::Unfused;
        for first in (0..steps.len()).rev().take(LONGEST_GROUP) {
            let nodes = self.nodes.part(&steps[first..], memory);
            let again = self.compute(probe, &nodes, true)?.memory;
            let part = Stretch { nodes: &nodes, turn: None, ..*self };
            if part.each(probe, &[nodes.tensors.len() - 1], &again)?[0].verdict.fit.fails() {
                wrong.nodes = nodes;
                break;
            }
        }
        Ok(wrong)
    }

    pub fn compute(&self, probe: &mut Probe, nodes: &Fragment, together: bool) -> Result<Replayed> {
        let replayed = probe.replay(nodes, self.device, together)?;
        let name = &nodes.result().name;
        replayed.with_context(|| {
            format!("{} refuses the nodes up to `{name}`, which it ran", self.device)
        })
    }
}

/// Which steps a backend fused.
struct Groups {
    /// For each step, those whose results it needs and that were not written.
    absorbed: Vec<BTreeSet<usize>>,
    /// For each step that left values unwritten, whether that is all of them.
    unwritten: Vec<Option<bool>>,
}

impl Groups {
    fn of(nodes: &Fragment, [alone, together]: [&Memory; 2]) -> Result<Self> {
        // For each value of a tensor, whether only the run together left it unwritten.
        let missing = |place: usize| -> Result<Vec<bool>> {
            let (tensor, home) = (&nodes.tensors[place], nodes.home(place));
            let [before, now] =
                [alone, together].map(|memory| Operand::new(tensor, &memory[&home]));
            let Some((before, now)) = before.zip(now) else { return Ok(Vec::new()) };
            let pairs = before.unwritten()?.into_iter().zip(now.unwritten()?);
            Ok(pairs.map(|(before, now)| now && !before).collect())
        };
        let count = nodes.tensors.len();
        let mut groups =
            Self { absorbed: vec![BTreeSet::new(); count], unwritten: vec![None; count] };
        for step in nodes.step_places() {
            if nodes.home(step) == step && alone[&step] != together[&step] {
                let missing = missing(step)?;
                groups.unwritten[step] = missing.contains(&true).then(|| !missing.contains(&false));
            }
            for source in nodes.tensors[step].sources() {
                let home = nodes.home(source);
                let Some(is_whole) = groups.unwritten[home].filter(|_| home != step) else {
                    continue;
                };
                if is_whole || missing(source)?.contains(&true) {
                    let more = groups.absorbed[home].clone();
                    groups.absorbed[step].extend(more.into_iter().chain([home]));
                }
            }
        }
        // A result that nothing here reads may not be left unwritten.
        for step in nodes.step_places() {
            let mut readers = nodes.step_places().filter(|&later| later > step);
            if !readers
                .any(|it| nodes.tensors[it].sources().any(|source| nodes.home(source) == step))
            {
                groups.unwritten[step] = None;
            }
        }
        Ok(groups)
    }

    fn members(&self, step: usize) -> Vec<usize> {
        self.absorbed[step].iter().copied().chain([step]).collect()
    }

    fn is_absorbed(&self, step: usize) -> bool {
        self.unwritten[step] == Some(true)
    }

    /// Such as a sort of which only the first places are written.
    fn is_unfinished(&self, step: usize) -> bool {
        self.unwritten[step] == Some(false)
    }
}
