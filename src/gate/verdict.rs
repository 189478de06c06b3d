//! From what the backends of a unit did, to its cells.

use std::path::Path;

use super::execute::{Failure, Measured, Outcome, Run};
use super::{Gate, UnitRuns};
use crate::assess::{assess, blank};
use crate::case::Feature;
use crate::config::manifest::KnownFailure;
use crate::config::selects;
use crate::config::tolerances::Subject;
use crate::engine::{self, Backend, Job, vmaf};
use crate::plan::PlannedCell;
use crate::report::{Cell, Finding, Status};

/// One side of a cell.
struct Side<'a> {
    backend: &'a Backend,
    feature: &'a Feature,
    run: &'a Run,
    outcome: Option<&'a Outcome>,
}

impl Side<'_> {
    fn failure(&self) -> Option<&Failure> {
        self.outcome?.as_ref().err()
    }

    fn measured(&self) -> Option<&Measured> {
        self.outcome?.as_ref().ok()
    }
}

impl Gate<'_> {
    pub(super) fn cell(
        &self,
        unit: &UnitRuns<'_>,
        planned: &PlannedCell,
        names: [String; 2],
    ) -> Cell {
        let sides = [0, 1].map(|side| {
            let ((backend, run), feature) =
                (&unit.runs[planned.backends[side]], planned.features[side]);
            let outcome = run.outcomes[feature].as_ref();
            Side { backend, feature: &unit.case.features[feature], run, outcome }
        });
        let subject = Subject {
            case: &unit.case.name,
            feature: &planned.label,
            family: &sides[1].feature.family,
            backends: [&names[0], &names[1]],
            devices: sides.each_ref().map(|side| side.measured()?.output.device.as_deref()),
            geometry: unit.case.geometry(),
        };
        let mut cell = match sides.each_ref().map(Side::measured) {
            [Some(a), Some(b)] => self.compared(unit, &subject, &sides, [a, b]),
            _ => without_outputs(blank(&subject, &self.suite.tolerances), &sides),
        };
        cell.case = unit.case.label();
        cell.cached = sides[0].run.cached;
        cell.seconds = sides.iter().map(|side| side.run.seconds).sum();
        if cell.status.fails() {
            let backends = sides.each_ref().map(|side| &*side.backend.name);
            cell.reproduce =
                self.reproduce.map(|command| command(unit.case, &planned.label, backends));
            cell.engine_commands = sides.iter().filter_map(|side| command_of(unit, side)).collect();
        }
        cell
    }

    fn compared(
        &self,
        unit: &UnitRuns<'_>,
        subject: &Subject<'_>,
        sides: &[Side<'_>; 2],
        [a, b]: [&Measured; 2],
    ) -> Cell {
        // Alone, a model's log holds metrics that in a shared log belong to other features.
        let is_lopsided = sides[0].run.ran_singly != sides[1].run.ran_singly;
        let own =
            is_lopsided.then(|| a.output.subset(|metric| vmaf::claims(sides[0].feature, metric)));
        let own = own.filter(|own| !own.series.is_empty());
        let mut folder = None;
        let exact = || {
            let folder = folder.insert(self.workspace.folder("exact")?).path();
            let (backend, features) = (sides[0].backend, std::slice::from_ref(sides[0].feature));
            engine::exact(&Job { backend, case: unit.case, features, folder, threads: Some(1) })
        };
        let outputs = [own.as_ref().unwrap_or(&a.output), &b.output];
        let mut cell = assess(subject, outputs, &self.suite.tolerances, exact);
        let is_unverified = cell.metrics.iter().any(|metric| metric.unverified > 0);
        if cell.finding == Some(Finding::NothingCompared)
            && is_unverified
            && sides[1].feature.is_implied
        {
            // Such as the infinite ciede of two equal clips, which nobody asked for.
            cell.status = Status::Skip;
        }
        for (side, measured) in sides.iter().zip([a, b]).filter(|(_, m)| m.runs_differing > 0) {
            let note = format!(
                "{} is nondeterministic: {} of {} runs differed from the others",
                side.backend.name, measured.runs_differing, self.repeat
            );
            cell = cell.ended(Status::Fail, Some(Finding::Nondeterministic), note);
        }
        cell
    }

    /// A cell for each failure that no feature accounts for.
    pub(super) fn unaccounted(&self, unit: &UnitRuns<'_>) -> Vec<Cell> {
        let of_run = |(backend, run): &(&Backend, Run)| {
            let failure = run.only_together.as_ref()?;
            let features = &unit.case.features;
            let feature = format!("{} with {} more", features[0].name, features.len() - 1);
            let cell = Cell::new(&unit.case.label(), &feature, [&backend.name, ""]);
            let mut cell = failed(cell, &backend.name, failure);
            cell.remark("each feature alone then ran to its end");
            let backends = [&*unit.runs[0].0.name, &backend.name];
            cell.reproduce = self.reproduce.map(|command| command(unit.case, "*", backends));
            Some(cell)
        };
        unit.runs.iter().filter_map(of_run).collect()
    }
}

/// An ERROR for a backend that gave no output.
pub fn failed(mut cell: Cell, backend: &str, failure: &Failure) -> Cell {
    cell.engine_output = Some(failure.printed.clone()).filter(|printed| !printed.is_empty());
    cell.ended(Status::Error, Some(failure.finding), format!("{backend} {}", failure.what))
}

fn without_outputs(mut cell: Cell, sides: &[Side<'_>; 2]) -> Cell {
    let failures = sides.each_ref().map(Side::failure);
    let is_declined = |side: &Side<'_>| side.failure().is_some_and(|failure| failure.was_declined);
    let may_decline = sides[1].feature.is_implied
        && sides.iter().all(|side| side.outcome.is_none() || is_declined(side));
    if let Some(failure) = failures.iter().flatten().next().filter(|_| may_decline) {
        let why = failure.printed.lines().last().unwrap_or_default().trim_start_matches("error: ");
        return cell.ended(Status::Skip, None, format!("no backend measures this input: {why}"));
    }
    if let [None, None] = failures {
        let absent = sides.iter().find(|side| side.backend.skipped.is_some());
        let absent = absent.map(|side| format!("{} was skipped", side.backend.name));
        let why = sides.iter().find_map(|side| side.feature.skip.clone()).or(absent);
        return cell.ended(Status::Skip, None, why.unwrap_or_default());
    }
    for (side, failure) in sides.iter().filter_map(|side| Some((side, side.failure()?))) {
        cell = failed(cell, &side.backend.name, failure);
    }
    // Of two failures, a refusal is the lesser.
    let mut graver = failures.into_iter().flatten().filter(|f| f.finding != Finding::Refused);
    cell.finding = Some(match graver.next() {
        Some(failure) => failure.finding,
        None if failures.iter().all(Option::is_some) => Finding::BothRefused,
        None => Finding::Refused,
    });
    cell
}

/// The engine's own command for this feature alone, writing to its working folder.
fn command_of(unit: &UnitRuns<'_>, side: &Side<'_>) -> Option<String> {
    let (features, folder) = (std::slice::from_ref(side.feature), Path::new("."));
    let job = Job {
        backend: side.backend,
        case: unit.case,
        features,
        folder,
        threads: side.backend.threads,
    };
    Some(job.launch().ok()?.command_line())
}

/// A declared failure is shown as skipped while it lasts, and fails once it is mended.
pub fn apply_known(cell: Cell, case: &str, declared: &[KnownFailure]) -> Cell {
    let any = |selector: &Option<String>, names: &[&str]| {
        selector.as_ref().is_none_or(|selector| names.iter().any(|name| selects(selector, name)))
    };
    let Some(known) = declared.iter().find(|known| {
        any(&known.feature, &[&cell.feature, &cell.family])
            && any(&known.case, &[case])
            && any(&known.backend, &[&cell.backend_a, &cell.backend_b])
    }) else {
        return cell;
    };
    let expected = if known.error { Status::Error } else { Status::Fail };
    if cell.status == expected {
        let finding = cell.finding;
        let cell = Cell { known_failure: Some(known.reason.clone()), ..cell };
        cell.ended(Status::Skip, finding, format!("known failure: {}", known.reason))
    } else if cell.status == Status::Ok {
        let note = format!("it passes now; remove its known failure ({})", known.reason);
        cell.ended(Status::Fail, Some(Finding::UnexpectedPass), note)
    } else {
        cell
    }
}
