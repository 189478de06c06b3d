//! What became of one feature on one backend, and the one way from there to a verdict.

use anyhow::Result;
use ulpgate_formats::output::Output;

use crate::case::Feature;
use crate::report::{Cell, Finding, Skip, Stop, Verdict};

#[derive(Clone, Debug)]
pub enum Outcome {
    Measured(Box<Measured>),
    Failed(Failure),
    /// It never started, for this reason.
    Skipped(Skip, String),
}

#[derive(Clone, Debug)]
pub struct Measured {
    pub output: Output,
    pub runs: usize,
    /// How many of the runs gave other bits than most did.
    pub runs_differing: usize,
}

/// Why a feature has no output.
#[derive(Clone, Debug)]
pub struct Failure {
    pub finding: Finding,
    /// As a shell would give it, if a process ended badly.
    pub status: Option<i32>,
    /// Continues a sentence that begins with the backend's name.
    pub what: String,
    /// The end of what the process printed.
    pub printed: String,
    /// The engine does not measure such an input, as against having gone wrong.
    pub was_declined: bool,
}

impl From<Measured> for Outcome {
    fn from(measured: Measured) -> Self {
        match &measured.output.declined {
            Some(why) => Self::declined("cannot run it in this way".into(), why.clone()),
            None => Self::Measured(measured.into()),
        }
    }
}

impl Outcome {
    pub fn declined(what: String, printed: String) -> Self {
        Self::Failed(Failure {
            finding: Finding::Refused,
            status: None,
            what,
            printed,
            was_declined: true,
        })
    }

    pub fn output(&self) -> Option<&Output> {
        if let Self::Measured(measured) = self { Some(&measured.output) } else { None }
    }

    pub fn failure(&self) -> Option<&Failure> {
        if let Self::Failed(failure) = self { Some(failure) } else { None }
    }
}

/// Gives a blank cell its verdict. Each side is a backend's name and its outcome; `compare` is
/// asked only if all have an output.
pub fn verdict<const SIDES: usize>(
    blank: Cell,
    feature: &Feature,
    sides: [(&str, &Outcome); SIDES],
    compare: impl FnOnce([&Output; SIDES]) -> Result<Cell>,
) -> Result<Cell> {
    let outputs: Vec<_> = sides.iter().filter_map(|(_, outcome)| outcome.output()).collect();
    let Ok(outputs) = outputs.try_into() else {
        return Ok(without_outputs(blank, feature, &sides));
    };
    let mut cell = Cell { id: blank.id, ..compare(outputs)? };
    let is_unverified = cell.metrics.iter().any(|metric| metric.unverified > 0);
    if cell.finding() == Some(Finding::NothingCompared) && is_unverified && feature.is_implied {
        // Such as the infinite ciede of two equal clips, which nobody asked for.
        cell.verdict = Verdict::Skip(Skip::Unmeasurable);
    }
    for (name, outcome) in sides {
        if let Outcome::Measured(measured) = outcome
            && let Measured { runs, runs_differing: odd @ 1.., .. } = **measured
        {
            let note = format!(
                "{name} is nondeterministic: {odd} of {runs} runs differed from the others"
            );
            let finding = Finding::Nondeterministic;
            cell = cell.failed(finding, note);
            cell.detail(|it| it.stops.push(Stop { backend: name.into(), finding, status: None }));
        }
    }
    Ok(cell)
}

fn without_outputs(cell: Cell, feature: &Feature, sides: &[(&str, &Outcome)]) -> Cell {
    let failed = sides.iter().filter_map(|&(name, outcome)| Some((name, outcome.failure()?)));
    let failed: Vec<_> = failed.collect();
    let has_no_value = |(_, outcome): &(_, &Outcome)| match outcome {
        Outcome::Measured(_) => false,
        Outcome::Failed(failure) => failure.was_declined,
        Outcome::Skipped(..) => true,
    };
    let skipped = sides.iter().find_map(|(_, outcome)| match outcome {
        Outcome::Skipped(skip, why) => Some((*skip, why)),
        _ => None,
    });
    match (failed.first(), skipped) {
        (None, Some((skip, why))) => return cell.skipped(skip, why),
        (Some((name, first)), _) if feature.is_implied && sides.iter().all(has_no_value) => {
            let said = first.printed.lines().last().map(|line| line.trim_start_matches("error: "));
            let why = said.map_or_else(|| format!("{name} {}", first.what), Into::into);
            return cell
                .skipped(Skip::Unmeasurable, format!("no backend measures this input: {why}"));
        }
        _ => {}
    }
    // Of two failures, a refusal is the lesser.
    let graver = failed.iter().map(|(_, it)| it.finding).find(|&it| it != Finding::Refused);
    let refusal = if failed.len() > 1 { Finding::BothRefused } else { Finding::Refused };
    let mut cell = cell.error(graver.unwrap_or(refusal), "");
    for &(name, Failure { finding, status, what, printed, .. }) in &failed {
        cell.remark(format!("{name} {what}").trim_start());
        cell.detail(|failure| {
            failure.engine_output = Some(printed.clone()).filter(|printed| !printed.is_empty());
            failure.stops.push(Stop { backend: name.into(), finding: *finding, status: *status });
        });
    }
    cell
}
