//! One verdict: a feature of a case, on a pair of backends.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use ulpgate_ggml::findings::Node;

use super::{Metric, Placement, Skip, Worst};

/// A verdict, from the best to the worst.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    /// Both sides ran and agree.
    Ok,
    /// It did not run, or is a known failure; the note says why.
    Skip,
    /// The values differ.
    Fail,
    /// A side did not give what was asked of it.
    #[default]
    Error,
}

impl Status {
    /// Whether it makes the gate fail.
    pub fn fails(self) -> bool {
        self >= Self::Fail
    }
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_uppercase())
    }
}

/// Why a cell is not OK, for programs; its note says so for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// Values are past their limit.
    Drift,
    /// NaN, null or an infinity against something else, or NaN on both sides.
    NonFinite,
    /// A backend disagrees with itself.
    Nondeterministic,
    /// A backend was killed by a signal or crashed.
    Crash,
    TimeOut,
    /// One backend exited with an error.
    Refused,
    /// Both did.
    BothRefused,
    /// A backend ran somewhere else than asked.
    WrongBackend,
    /// Output is missing, unreadable, or short of a metric or a frame.
    BadOutput,
    NothingCompared,
    /// A declared failure passed.
    UnexpectedPass,
}

/// How one backend of a cell went wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub backend: String,
    pub finding: Finding,
    /// Its exit status as a shell would give it, if its process ended badly.
    pub status: Option<i32>,
}

/// The first node of a graph that an op got wrong.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Divergence {
    pub node: Node,
    /// A GGUF file of its inputs.
    pub reproducer: Option<String>,
    /// The command that computes that file's node alone.
    pub replay: Option<String>,
    /// All of it, in words.
    pub lines: Vec<String>,
}

/// The fields up to `per_metric_mismatches` are those of the VMAF fork's gate script.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cell {
    pub feature: String,
    pub backend_a: String,
    pub backend_b: String,
    pub status: Status,
    pub note: String,
    pub n_frames: u64,
    pub tolerance_abs: f64,
    pub tolerance_source: String,
    /// `f64::MAX` stands for a difference that is not finite, so that these are always numbers.
    pub per_metric_max_abs_diff: IndexMap<String, f64>,
    pub per_metric_mismatches: IndexMap<String, u64>,
    pub case: String,
    pub worst: Option<Worst>,
    pub finding: Option<Finding>,
    #[serde(default)]
    pub family: String,
    #[serde(default)]
    pub device_a: Option<String>,
    #[serde(default)]
    pub device_b: Option<String>,
    #[serde(default)]
    pub metrics: Vec<Metric>,
    /// Of several tensors, the first in the reference's order that fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_divergence: Option<String>,
    /// Metrics that only `backend_b` gave, which are not judged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra_metrics: Vec<String>,
    /// Metrics that `backend_b` lacks, with the user's leave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_metrics: Vec<String>,
    /// Each metric or tensor that could not be judged, and why.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub errors: IndexMap<String, String>,
    /// The pairing rules that matched a tensor.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pairing: Vec<String>,
    /// The tensors that those rules left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
    /// What an output holds that is no score or tensor.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unjudged: Vec<String>,
    /// The feature within which one backend was checked, if it is no cell of a pair.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub divergence: Option<Box<Divergence>>,
    /// Where the nodes of a graph ran.
    #[serde(default, skip_serializing_if = "Placement::is_empty")]
    pub placement: Placement,
    /// Why it is a SKIP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip: Option<Skip>,
    /// The backends that are known to be at fault.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stops: Vec<Stop>,
    /// The features of a process that failed, though each of them runs alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub together: Vec<String>,
    /// Whether its sides are two ways in which one backend computes the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_twins: bool,
    /// The declared reason, if this is a known failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_failure: Option<String>,
    /// Whether `backend_a`'s results came from the cache.
    #[serde(default)]
    pub cached: bool,
    /// The time of the processes behind it, which other cells may share.
    #[serde(default)]
    pub seconds: f64,
    /// The end of what a failed process printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine_output: Option<String>,
    /// A command that runs a failed cell again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduce: Option<String>,
    /// The engines' own commands for a failed cell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub engine_commands: Vec<String>,
    /// The folder that keeps a finding's input, from which `engine_commands` run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
}

impl Cell {
    /// A cell with no verdict yet, which counts as an ERROR.
    pub fn new(case: &str, feature: &str, [a, b]: [&str; 2]) -> Self {
        Self {
            case: case.into(),
            feature: feature.into(),
            family: feature.into(),
            backend_a: a.into(),
            backend_b: b.into(),
            ..Self::default()
        }
    }

    pub fn ended(
        mut self,
        status: Status,
        finding: Option<Finding>,
        note: impl AsRef<str>,
    ) -> Self {
        (self.status, self.finding, self.skip) = (status, finding, None);
        self.remark(note);
        self
    }

    /// It counts only if its entry in the ledger allows this skip.
    pub fn skipped(self, skip: Skip, note: impl AsRef<str>) -> Self {
        Self { skip: Some(skip), ..self.ended(Status::Skip, None, note) }
    }

    pub fn remark(&mut self, note: impl AsRef<str>) {
        if !self.note.is_empty() {
            self.note += "; ";
        }
        self.note += note.as_ref();
    }

    /// `scalar vs cpu`, or one name where there is no pair.
    pub fn pair(&self) -> String {
        match self.backend_b.is_empty() {
            true => self.backend_a.clone(),
            false => format!("{} vs {}", self.backend_a, self.backend_b),
        }
    }

    /// Unique within a report.
    pub fn name(&self) -> String {
        let within = self.within.clone().unwrap_or_default();
        let parts = [&self.case, &within, &self.feature, &self.pair()].map(String::clone);
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" / ")
    }

    /// The first of the metrics that deserve a look most.
    pub fn worst_metric(&self) -> Option<&Metric> {
        self.metrics.iter().rev().max_by(|a, b| a.severity(b))
    }

    /// Whether it judged several tensors, whose order is that of a model's layers.
    pub fn is_a_dump(&self) -> bool {
        self.metrics.len() + self.errors.len() > 1
            && !self.metrics.is_empty()
            && self.metrics.iter().all(|metric| metric.frames.is_none())
    }

    /// Takes judged metrics, and fills in the fields that sum them up.
    pub fn set_metrics(&mut self, metrics: Vec<Metric>) {
        self.metrics = metrics;
        let first = self.metrics.iter().find(|metric| metric.status.fails());
        self.first_divergence = first.filter(|_| self.is_a_dump()).map(|it| it.name.clone());
        for metric in &self.metrics {
            self.per_metric_max_abs_diff
                .insert(metric.name.clone(), metric.max_abs.0.min(f64::MAX));
            self.per_metric_mismatches.insert(metric.name.clone(), metric.failing);
            self.n_frames = self.n_frames.max(metric.frames.unwrap_or(0));
        }
        if let Some(Metric { limit, rule, worst, .. }) = self.worst_metric().cloned() {
            (self.tolerance_abs, self.tolerance_source) = (limit.abs.unwrap_or(0.0), rule);
            self.worst = worst;
        }
    }
}
