//! Measures how far backends are apart, and proposes the limits that would let them pass.

pub mod command;
mod edit;
mod limits;
mod measure;
mod propose;
mod prove;
mod review;
mod scope;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use diffy::DiffOptions;
use ulpgate_formats::text;

use self::measure::{Measurement, Run};
use self::propose::Proposer;
use crate::config::{Tolerances, VERSION};
use crate::files::console::{self, say};
use crate::files::write_bytes;
use crate::gate::{Closed, Workspace};
use crate::report::wording::{counted, details, one_line, summary};
use crate::report::{Cell, Finding, Metric, MetricKind};

/// The fewest runs of each backend. One could not tell a race from drift.
const RUNS: usize = 3;
const MOST_UNSUITED_SHOWN: usize = 20;

pub struct Calibration<'a> {
    /// The tolerances to start from, if the file exists.
    pub file: &'a Path,
    pub headroom: f64,
    pub write: bool,
    pub repeat: usize,
    pub workspace: Workspace,
}

impl Calibration<'_> {
    /// Prints the diff, and all else on standard error. The verdict is that of a run with the new
    /// limits, and fails if it refuses. `measure` runs everything so many times, under some limits.
    pub fn run(&self, measure: impl Fn(&Tolerances, usize) -> Result<Run>) -> Result<Closed> {
        let name = one_line(&self.file.display().to_string());
        let read = || self.file.exists().then(|| text::read_configuration(self.file)).transpose();
        let old = read()?;
        let start = old.clone().unwrap_or_else(|| format!("version = {VERSION}\n"));
        let tolerances = Tolerances::parse(&start).context(name.clone())?;
        let runs = self.repeat.max(RUNS);
        let first = measure(&tolerances, runs)?;
        let report = &first.report;
        report.about.warnings.iter().for_each(|warning| say!("WARNING: {}", one_line(warning)));
        let unsound: Vec<_> = report.failures().filter(|cell| !is_drift(cell)).cloned().collect();
        if !unsound.is_empty() {
            return Ok(refuse(first.report, "no limit can mend the cells above", &unsound));
        }
        if report.summary().ok + report.summary().fail == 0 {
            return Ok(refuse(first.report, "nothing was compared", &[]));
        }
        let (measured, scratch) = (first.measurements()?, self.workspace.folder("calibrate")?);
        let (headroom, scratch) = (self.headroom, scratch.path());
        let proposer =
            Proposer { measured: &measured, tolerances: &tolerances, headroom, runs, scratch };
        let proposals = proposer.run()?;
        let new = edit::apply(&start, &tolerances, &proposals.overrides).context(name.clone())?;
        let print_diff = || {
            let from = if old.is_some() { &name } else { "/dev/null" };
            let mut diff = DiffOptions::new();
            diff.set_original_filename(from.to_owned()).set_modified_filename(name.clone());
            console::print(diff.create_patch(old.as_deref().unwrap_or(""), &new).to_string());
        };
        if !proposals.unsuited.is_empty() {
            if !proposals.overrides.is_empty() {
                print_diff();
                say!("the diff has limits for all but these:");
            }
            let shown = proposals.unsuited.iter().take(MOST_UNSUITED_SHOWN);
            shown.for_each(|line| say!("NO LIMIT for {}", one_line(line)));
            let why = format!(
                "for {}, no limit both passes what was measured and catches planted faults, so a \
                 backend may be wrong already",
                counted(proposals.unsuited.len(), "metric")
            );
            return Ok(refuse(first.report, &why, &[]));
        }
        if proposals.overrides.is_empty() && report.passed {
            review::print(&measured, &tolerances, self.headroom);
            say!("nothing to propose; with {name}, {}", summary(report));
            return Ok(first.report);
        }

        let proposed = Tolerances::parse(&new).context("the proposed file")?;
        let second = measure(&proposed, 1)?;
        let (confirmed, remeasured) = (&second.report, second.measurements()?);
        if !confirmed.passed {
            let why = "a further run fails with the proposed limits";
            let failures: Vec<_> = confirmed.failures().cloned().collect();
            return Ok(refuse(second.report, why, &failures));
        }
        if let Some(place) = review::loosened(&measured, &remeasured) {
            let why = format!("the proposed rules would loosen {place}, which passes");
            return Ok(refuse(second.report, &why, &[]));
        }
        print_diff();
        if review::warn_of_faults(&measured) && self.write {
            let why = "the exact results show a fault; if it is meant, apply the diff yourself";
            return Ok(refuse(second.report, why, &[]));
        }
        review::print(&remeasured, &proposed, self.headroom);
        if self.write {
            ensure!(
                read()? == old,
                "{name} was changed meanwhile, so nothing was written; calibrate again"
            );
            write_bytes(self.file, new)?;
        }
        say!("with the proposed limits, {}", summary(confirmed));
        match self.write {
            true => say!("wrote {name}; `ulpgate selftest` shows what it still catches"),
            false => say!("nothing was written; --write applies the diff"),
        }
        Ok(second.report)
    }
}

/// A cell's finding is that of its worst metric only. A node past its error bound is a fault,
/// and a checksum has no distance.
fn is_drift(cell: &Cell) -> bool {
    let has_a_limit = |it: &Metric| !matches!(it.kind(), MetricKind::Nodes | MetricKind::Checksums);
    cell.finding() == Some(Finding::Drift)
        && cell.metrics.iter().all(|metric| metric.max_abs.0.is_finite() && has_a_limit(metric))
}

fn refuse(mut report: Closed, why: &str, cells: &[Cell]) -> Closed {
    for cell in cells {
        say!("{} {}", cell.status(), one_line(&cell.id.to_string()));
        details(cell).iter().for_each(|line| say!("  > {}", one_line(line)));
    }
    say!("REFUSED: {}; nothing was written", one_line(why));
    report.fail("the calibration", why);
    report
}
