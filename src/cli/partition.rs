//! `run --partition`.

use anyhow::Result;

use crate::gate::Gate;
use crate::plan::Plan;
use crate::report::Report;

#[derive(clap::Args)]
pub struct PartitionFlags {
    /// Run only part K of N of the plan; `merge` joins the parts' reports
    #[arg(long, value_name = "K/N", value_parser = part_of)]
    partition: Option<(usize, usize)>,
}

fn part_of(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(k, n)| k.parse().ok().zip(n.parse().ok()));
    numbers.filter(|&(part, parts)| (1..=parts).contains(&part)).ok_or("it must be from 1/N to N/N")
}

impl PartitionFlags {
    /// Runs this leg's part of the plan through `next`.
    pub fn around(
        &self,
        gate: Gate<'_>,
        plan: &Plan,
        next: impl FnOnce(Gate<'_>, &Plan) -> Result<Report>,
    ) -> Result<Report> {
        let Some((part, parts)) = self.partition else { return next(gate, plan) };
        let (own, partition) = plan.partition(gate.suite, part, parts)?;
        let mut report = next(gate, &own)?;
        if partition.cells.is_empty() {
            let units = plan.units.len();
            report
                .warnings
                .push(format!("part {part}/{parts} is empty: the plan has {units} jobs a backend"));
        }
        report.partition = Some(partition);
        Ok(report)
    }
}
