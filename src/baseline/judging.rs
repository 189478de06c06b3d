//! The `baseline vs REFERENCE` cells of a run.

use anyhow::Result;

use super::snapshot::Snapshot;
use super::store::{Baseline, Store};
use super::{BASELINE, nondeterministic, own_part, subject, unjudged};
use crate::case::{Case, Digests, Feature};
use crate::config::Tolerances;
use crate::config::manifest::KnownFailure;
use crate::engine::Backend;
use crate::formats::output::Output;
use crate::gate::{Gate, Reproducer, Run, UnitRuns, apply_known, failed};
use crate::report::{Cell, Finding, Report, Status};

/// Runs the gate through `run`, judging against the manifest's baselines too if it has any.
pub fn with_baselines(
    gate: Gate<'_>,
    run: impl FnOnce(Gate<'_>) -> Result<Report>,
) -> Result<Report> {
    let (suite, store) = (gate.suite, Store::of(&gate.suite.manifest));
    if !store.folder.exists() {
        let mut report = run(gate)?;
        let absent =
            |_| format!("no baselines were judged: there is no {}", store.folder.display());
        report.warnings.extend(suite.manifest.baselines.as_ref().map(absent));
        return Ok(report);
    }
    let judge = Judge {
        store,
        inputs: Digests::default(),
        known_failures: &gate.suite.manifest.known_failures,
        tolerances: &suite.tolerances,
        reproduce: gate.reproduce,
    };
    let observer = |unit: &UnitRuns<'_>| {
        (0..unit.case.features.len())
            .filter_map(|index| judge.cell(unit, index).transpose())
            .collect()
    };
    let mut gate: Gate<'_> = gate;
    gate.observers.push(&observer);
    let mut report = run(gate)?;
    let orphans = judge.store.orphans(suite)?;
    report.warnings.extend(orphans.first().map(|(_, first)| {
        format!(
            "{} baselines are of cases that the suite no longer has, such as `{}`; \
             `ulpgate bless` removes them",
            orphans.len(),
            first.case
        )
    }));
    Ok(report)
}

struct Judge<'a> {
    store: Store,
    inputs: Digests,
    known_failures: &'a [KnownFailure],
    tolerances: &'a Tolerances,
    reproduce: Option<Reproducer<'a>>,
}

impl Judge<'_> {
    fn cell(&self, unit: &UnitRuns<'_>, index: usize) -> Result<Option<Cell>> {
        let (case, feature) = (unit.case, &unit.case.features[index]);
        let stored = self.store.read(case, feature);
        // The blessed backend answers for its baseline wherever it stands in this run.
        let blessed = stored.as_ref().ok().and_then(Option::as_ref).map(|stored| &stored.backend);
        let is_blessed = |(backend, _): &&(&Backend, Run)| {
            Some(&backend.name) == blessed && backend.skipped.is_none()
        };
        let (backend, run) = unit.runs.iter().find(is_blessed).unwrap_or(&unit.runs[0]);
        let (name, blessed_name) = (&*backend.name, blessed.cloned());
        let cell = unjudged(unit, feature, [BASELINE, name]);
        let mut cell = match (stored, &run.outcomes[index]) {
            (Err(error), _) => unusable(cell, format!("its baseline is damaged: {error:#}")),
            (Ok(None), None) => return Ok(None),
            // The pairs' own cells tell of this failure, and know whether it was declared.
            (Ok(None), Some(Err(_))) if unit.runs.len() > 1 => return Ok(None),
            (Ok(None), Some(Err(failure))) if failure.was_declined && feature.is_implied => {
                cell.ended(Status::Skip, None, format!("{name} does not measure this input"))
            }
            (_, Some(Err(failure))) => failed(cell, name, failure),
            (Ok(Some(_)), None) => match &backend.skipped {
                Some(_) => cell.ended(Status::Skip, None, format!("{name} was skipped")),
                None => unusable(cell, "it has a baseline, but no longer runs".into()),
            },
            (_, Some(Ok(now))) if now.runs_differing > 0 => nondeterministic(cell, name),
            (Ok(None), Some(Ok(_))) => {
                let path = self.store.path(case, feature);
                unusable(cell, format!("its baseline is missing: there is no {}", path.display()))
            }
            (Ok(Some(stored)), Some(Ok(_)))
                if stored.input != self.inputs.of_feature(case, feature)? =>
            {
                unusable(
                    cell,
                    "its baseline is stale: the input has changed since it was blessed".into(),
                )
            }
            (Ok(Some(stored)), Some(Ok(now))) => {
                self.compared(case, feature, &stored, name, &now.output)?
            }
        };
        if cell.status.fails() {
            cell.reproduce = self.reproduce.map(|command| command(case, &feature.name, [name; 2]));
        }
        // A backend that stands in for the blessed one brings its known failures along.
        let stands_in = blessed_name.is_some_and(|blessed| blessed != name);
        Ok(Some(if stands_in { apply_known(cell, &case.name, self.known_failures) } else { cell }))
    }

    fn compared(
        &self,
        case: &Case,
        feature: &Feature,
        stored: &Baseline,
        backend: &str,
        now: &Output,
    ) -> Result<Cell> {
        // Another backend is held to the limits that it has against the blessed one.
        let is_same = stored.backend == backend;
        let subject = subject(
            case,
            feature,
            [if is_same { BASELINE } else { &stored.backend }, backend],
            now,
        );
        let now = Snapshot::of(&own_part(now, feature))?;
        let judged = stored.results.judge(&now, &subject, self.tolerances, is_same);
        let mut cell = Cell { case: case.label(), backend_a: BASELINE.into(), ..judged };
        if !is_same {
            cell.remark(format!("the baseline is from {}, which did not run", stored.backend));
        } else if cell.status.fails() {
            cell.remark("if the change is meant, `ulpgate bless` records it");
        }
        Ok(cell)
    }
}

fn unusable(cell: Cell, why: String) -> Cell {
    cell.ended(
        Status::Error,
        Some(Finding::NothingCompared),
        why + "; `ulpgate bless` records a new one",
    )
}
