//! One feature of a case on a pair of backends, and what was found of it.

use std::fmt;

use indexmap::IndexMap;

use super::{Failure, Finding, Metric, Placement, Skip, Status, Stop, Verdict, Worst};
use crate::report::MetricKind;

/// Which cell. Its parts are kept apart, since names may hold any separator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CellId {
    pub case: String,
    /// The feature within which one backend was checked, if it is no cell of a pair.
    pub within: Option<String>,
    pub feature: String,
    pub sides: Sides,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Sides {
    /// The cell is about the run as a whole.
    #[default]
    Neither,
    One(String),
    /// The reference first.
    Pair([String; 2]),
    /// Two ways in which one backend computes the same.
    Twins([String; 2]),
}

impl Sides {
    pub fn pair([a, b]: [&str; 2]) -> Self {
        Self::Pair([a.into(), b.into()])
    }

    /// A side that is not there has an empty name.
    pub fn names(&self) -> [&str; 2] {
        match self {
            Self::Neither => ["", ""],
            Self::One(only) => [only, ""],
            Self::Pair([a, b]) | Self::Twins([a, b]) => [a, b],
        }
    }

    pub fn are_twins(&self) -> bool {
        matches!(self, Self::Twins(_))
    }
}

impl fmt::Display for Sides {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Neither => Ok(()),
            Self::One(only) => out.write_str(only),
            Self::Pair([a, b]) | Self::Twins([a, b]) => write!(out, "{a} vs {b}"),
        }
    }
}

impl CellId {
    pub fn new(case: &str, feature: &str, sides: Sides) -> Self {
        Self { case: case.into(), within: None, feature: feature.into(), sides }
    }

    /// Of something that belongs to no case and no backend.
    pub fn named(what: &str) -> Self {
        Self::new("", what, Sides::Neither)
    }

    /// The feature that its engines were asked for.
    pub fn asked_feature(&self) -> &str {
        self.within.as_ref().unwrap_or(&self.feature)
    }
}

impl fmt::Display for CellId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (within, sides) = (self.within.as_deref().unwrap_or(""), self.sides.to_string());
        let parts = [&*self.case, within, &self.feature, &sides];
        out.write_str(&Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(" / "))
    }
}

#[derive(Clone, Debug)]
pub struct Cell {
    pub id: CellId,
    /// The extractor or operation that its feature is a use of.
    pub family: String,
    pub verdict: Verdict,
    pub note: String,
    pub metrics: Vec<Metric>,
    /// Stands for the worst pair of values where none differ.
    pub first_pair: Option<Worst>,
    pub rules: Rules,
    pub unjudged: Unjudged,
    pub running: Running,
}

/// The user's rules that were applied to a cell, besides those that its metrics name.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The one for its feature, and that one's `abs`.
    pub of_feature: (String, f64),
    /// The pairing rules that matched a tensor.
    pub pairing: Vec<String>,
}

/// What the outputs hold that was not compared, by name.
#[derive(Clone, Debug, Default)]
pub struct Unjudged {
    /// Series that could not be judged, each with the cause.
    pub errors: IndexMap<String, String>,
    /// Series that only the candidate has.
    pub unpaired: Vec<String>,
    /// The same, where that says nothing against either side.
    pub extra: Vec<String>,
    /// Series that the candidate lacks, with the user's leave.
    pub missing: Vec<String>,
    /// Series that the user's rules leave out.
    pub ignored: Vec<String>,
    /// What is no result, such as a timing.
    pub remarks: Vec<String>,
}

/// Where and how a cell's sides ran.
#[derive(Clone, Debug, Default)]
pub struct Running {
    pub devices: [Option<String>; 2],
    /// Whether the reference's results came from the cache.
    pub is_cached: bool,
    /// The time of the processes behind it, which other cells may share.
    pub seconds: f64,
    pub placement: Placement,
    /// Of a merged report with several: the leg that it ran in.
    pub leg: Option<String>,
}

impl Cell {
    /// A cell with no verdict yet, which counts as an ERROR.
    pub fn new(id: CellId) -> Self {
        Self {
            family: id.feature.clone(),
            id,
            verdict: Verdict::Error(Failure::new(Finding::NothingCompared)),
            note: String::new(),
            metrics: Vec::new(),
            first_pair: None,
            rules: Rules::default(),
            unjudged: Unjudged::default(),
            running: Running::default(),
        }
    }

    /// It counts only if the ledger finds the proof that its entry asks for.
    pub fn agreed(self) -> Self {
        Self { verdict: Verdict::Ok(None), ..self }
    }

    /// It counts only if its entry in the ledger allows this skip.
    pub fn skipped(self, skip: Skip, note: impl AsRef<str>) -> Self {
        Self { verdict: Verdict::Skip(skip), ..self }.noting(note)
    }

    pub fn failed(self, finding: Finding, note: impl AsRef<str>) -> Self {
        self.with_failure(Verdict::Fail, finding).noting(note)
    }

    pub fn error(self, finding: Finding, note: impl AsRef<str>) -> Self {
        self.with_failure(Verdict::Error, finding).noting(note)
    }

    fn with_failure(self, verdict: fn(Box<Failure>) -> Verdict, finding: Finding) -> Self {
        let failure = match self.verdict {
            Verdict::Fail(known) | Verdict::Error(known) => Failure { finding, ..*known }.into(),
            _ => Failure::new(finding),
        };
        Self { verdict: verdict(failure), ..self }
    }

    pub fn noting(mut self, note: impl AsRef<str>) -> Self {
        self.remark(note);
        self
    }

    pub fn remark(&mut self, note: impl AsRef<str>) {
        if !self.note.is_empty() && !note.as_ref().is_empty() {
            self.note += "; ";
        }
        self.note += note.as_ref();
    }

    pub fn status(&self) -> Status {
        self.verdict.status()
    }

    pub fn fails(&self) -> bool {
        self.status().fails()
    }

    pub fn skip(&self) -> Option<Skip> {
        match self.verdict {
            Verdict::Skip(skip) => Some(skip),
            Verdict::Known { .. } => Some(Skip::KnownFailure),
            _ => None,
        }
    }

    /// Also that of a known failure.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.verdict {
            Verdict::Fail(failure) | Verdict::Error(failure) | Verdict::Known { failure, .. } => {
                Some(failure)
            }
            Verdict::Ok(_) | Verdict::Skip(_) => None,
        }
    }

    /// Adds to what is known of its failure, if it fails.
    pub fn detail(&mut self, add: impl FnOnce(&mut Failure)) {
        if let Verdict::Fail(failure) | Verdict::Error(failure) = &mut self.verdict {
            add(failure);
        }
    }

    pub fn finding(&self) -> Option<Finding> {
        self.failure().map(|failure| failure.finding)
    }

    pub fn stops(&self) -> &[Stop] {
        self.failure().map_or(&[], |failure| &failure.stops)
    }

    /// Whether its sides ran to their end and disagree, and that fails the run.
    pub fn differs(&self) -> bool {
        self.status() == Status::Fail && self.finding() != Some(Finding::UnexpectedPass)
    }

    /// The first of the metrics that deserve a look most.
    pub fn worst_metric(&self) -> Option<&Metric> {
        self.metrics.iter().rev().max_by(|a, b| a.severity(b))
    }

    /// 0 for tensors.
    pub fn frames(&self) -> u64 {
        self.metrics.iter().filter_map(|metric| metric.frames).max().unwrap_or(0)
    }

    /// Whether it judged several tensors, whose order is that of a model's layers.
    pub fn is_a_dump(&self) -> bool {
        self.metrics.len() + self.unjudged.errors.len() > 1
            && !self.metrics.is_empty()
            && self.metrics.iter().all(|metric| metric.kind() == MetricKind::Tensor)
    }

    /// Of several tensors, the first in the reference's order that fails.
    pub fn first_divergence(&self) -> Option<&str> {
        let first = self.metrics.iter().find(|metric| metric.status.fails())?;
        self.is_a_dump().then_some(&first.name)
    }
}
