//! Measures how far backends are apart, and proposes the limits that would let them pass.

mod edit;
mod propose;
mod review;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use similar::TextDiff;

use crate::config::tolerances::Subject;
use crate::config::{Tolerances, VERSION};
use crate::files::console::{self, say};
use crate::files::write_bytes;
use crate::formats::text;
use crate::gate::{Audited, Gate};
use crate::plan::{Plan, Suite};
use crate::report::wording::{details, one_line, summary};
use crate::report::{Cell, Finding, Metric, Report};

/// The fewest runs of each backend. One could not tell a race from drift.
const RUNS: usize = 3;

pub struct Calibration<'a> {
    /// The tolerances to start from, if the file exists.
    pub file: &'a Path,
    pub headroom: f64,
    pub write: bool,
}

/// One metric of one cell.
struct Measurement<'a> {
    subject: Subject<'a>,
    metric: &'a Metric,
    /// Whether it fails, and is not declared to.
    needs_a_limit: bool,
}

impl Calibration<'_> {
    /// Prints the diff, and all else on standard error. Returns false if it refuses.
    pub fn run(&self, gate: &Gate<'_>, plan: &Plan) -> Result<bool> {
        let name = one_line(&self.file.display().to_string());
        let old = self.file.exists().then(|| text::read_configuration(self.file)).transpose()?;
        let start = old.clone().unwrap_or_else(|| format!("version = {VERSION}\n"));
        let tolerances = Tolerances::parse(&start).context(name.clone())?;
        let runs = gate.repeat.max(RUNS);
        let report = measure(gate, plan, &tolerances, runs)?;
        report.warnings.iter().for_each(|warning| say!("WARNING: {}", one_line(warning)));
        let unsound: Vec<_> = report.failures().filter(|cell| !is_drift(cell)).collect();
        if !unsound.is_empty() {
            return Ok(refuse("no limit can mend the cells above", unsound));
        }
        if report.summary.ok + report.summary.fail == 0 {
            return Ok(refuse("nothing was compared", []));
        }
        let measured = measurements(&report, plan);
        let proposals = match propose::overrides(&measured, &tolerances, self.headroom, runs) {
            Ok(proposals) => proposals,
            Err(why) => return Ok(refuse(&why, [])),
        };
        if proposals.is_empty() {
            review::print(&measured, &tolerances, self.headroom);
            say!("nothing to propose; with {name}, {}", summary(&report));
            return Ok(true);
        }

        let new = edit::apply(&start, &tolerances, &proposals).context(name.clone())?;
        let proposed = Tolerances::parse(&new).context("the proposed file")?;
        let confirmed = measure(gate, plan, &proposed, 1)?;
        if !confirmed.passed {
            return Ok(refuse(
                "a further run fails with the proposed limits",
                confirmed.failures(),
            ));
        }
        let diff = TextDiff::from_lines(old.as_deref().unwrap_or(""), new.as_str());
        let from = if old.is_some() { &name } else { "/dev/null" };
        console::print(diff.unified_diff().header(from, &name).to_string());
        review::warn_of_faults(&measured);
        review::print(&measurements(&confirmed, plan), &proposed, self.headroom);
        if self.write {
            write_bytes(self.file, new)?;
        }
        say!("with the proposed limits, {}", summary(&confirmed));
        match self.write {
            true => say!("wrote {name}; `ulpgate selftest` shows what it still catches"),
            false => say!("nothing was written; --write applies the diff"),
        }
        Ok(true)
    }
}

fn measure(
    like: &Gate<'_>,
    plan: &Plan,
    tolerances: &Tolerances,
    repeat: usize,
) -> Result<Audited> {
    let suite = Suite { tolerances: tolerances.clone(), ..like.suite.clone() };
    let (workspace, observers) = (like.workspace.clone(), Vec::new());
    Gate { suite: &suite, repeat, workspace, observers, ..*like }.run(plan)
}

/// A cell's finding is that of its worst metric only.
fn is_drift(cell: &Cell) -> bool {
    cell.finding == Some(Finding::Drift)
        && cell.metrics.iter().all(|metric| metric.max_abs.0.is_finite())
}

fn refuse<'a>(why: &str, cells: impl IntoIterator<Item = &'a Cell>) -> bool {
    for cell in cells {
        say!("{} {}", cell.status, one_line(&cell.name()));
        details(cell).iter().for_each(|line| say!("  > {}", one_line(line)));
    }
    say!("REFUSED: {}; nothing was written", one_line(why));
    false
}

fn measurements<'a>(report: &'a Report, plan: &'a Plan) -> Vec<Measurement<'a>> {
    let cases: HashMap<_, _> = plan.units.iter().map(|u| (u.case.label(), &u.case)).collect();
    let mut all = Vec::new();
    for cell in &report.cells {
        let Some(case) = cases.get(&cell.case) else { continue };
        let subject = Subject {
            case: &case.name,
            feature: &cell.feature,
            family: &cell.family,
            backends: [&cell.backend_a, &cell.backend_b],
            devices: [cell.device_a.as_deref(), cell.device_b.as_deref()],
            geometry: case.geometry(),
        };
        all.extend(cell.metrics.iter().map(|metric| {
            let needs_a_limit = cell.status.fails() && metric.status.fails();
            Measurement { subject, metric, needs_a_limit }
        }));
    }
    all
}
