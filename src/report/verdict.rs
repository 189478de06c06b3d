//! What a cell comes to.

use std::fmt;

use serde::{Deserialize, Serialize};
use ulpgate_ggml::findings::Node;

use super::{Evidence, Number};

#[derive(Clone, Debug)]
pub enum Verdict {
    /// Only the ledger gives evidence. A plain test has none, nor has a report from before there was any.
    Ok(Option<Box<Evidence>>),
    Skip(Skip),
    /// It fails as the manifest declares, for this reason.
    Known {
        reason: String,
        failure: Box<Failure>,
    },
    /// The values differ.
    Fail(Box<Failure>),
    /// A side did not give what was asked of it.
    Error(Box<Failure>),
}

impl Verdict {
    pub fn status(&self) -> Status {
        match self {
            Self::Ok(_) => Status::Ok,
            Self::Skip(_) | Self::Known { .. } => Status::Skip,
            Self::Fail(_) => Status::Fail,
            Self::Error(_) => Status::Error,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub finding: Finding,
    /// The backends that are known to be at fault.
    pub stops: Vec<Stop>,
    /// The features of a process that failed, though each of them runs alone.
    pub together: Vec<String>,
    pub divergence: Option<Divergence>,
    pub graph: Option<Graph>,
    /// Of a sweep: on which inputs it fails, in whole sentences.
    pub pattern: Vec<String>,
    /// The end of what a failed process printed.
    pub engine_output: Option<String>,
    /// A command that runs the cell again.
    pub reproduce: Option<String>,
    /// The engines' own commands.
    pub engine_commands: Vec<String>,
    /// The folder that keeps a finding's input, from which `engine_commands` run.
    pub folder: Option<String>,
    /// Whether it also failed at the revision of `--against`.
    pub was_at_base: bool,
}

impl Failure {
    pub fn new(finding: Finding) -> Box<Self> {
        Box::new(Self {
            finding,
            stops: Vec::new(),
            together: Vec::new(),
            divergence: None,
            graph: None,
            pattern: Vec::new(),
            engine_output: None,
            reproduce: None,
            engine_commands: Vec::new(),
            folder: None,
            was_at_base: false,
        })
    }
}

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
        out.pad(match self {
            Self::Ok => "OK",
            Self::Skip => "SKIP",
            Self::Fail => "FAIL",
            Self::Error => "ERROR",
        })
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
    /// The sides agree, in a check that could not have failed.
    NoEvidence,
    /// It passes only because the gate is weaker than at the revision of `--against`.
    Weakened,
    /// A test or a check failed, and only its own words say how.
    #[serde(skip)]
    Unstated,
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

/// The errors of all nodes of a run in which one was wrong.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Graph {
    pub ops: Vec<GraphOp>,
    /// Its op, by its place in `ops`, and its layer.
    pub first_wrong: (usize, Option<u32>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GraphOp {
    pub name: String,
    /// Each layer that has it, with the largest share of its bound that a node there uses.
    pub layers: Vec<(Option<u32>, Number)>,
}

/// The only reasons for which a cell may go unjudged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    /// A backend is marked `optional`, and this machine lacks it.
    OptionalBackend,
    /// A backend's `platforms` leave this one out.
    OtherPlatform,
    /// It failed as the manifest declares.
    KnownFailure,
    /// The case's `backends` leave fewer than two.
    TooFewBackends,
    /// A tensor's shape or type does not fit an operation.
    Unfit,
    /// Nobody named the feature, and no backend has a value for this input.
    Unmeasurable,
    /// Nobody named the feature, and a build of libvmaf does not have its extractor.
    NoExtractor,
    /// Two backends may differ within a limit, and a baseline holds only a digest.
    DigestOnly,
    /// It was skipped in the run that a recording or a report is from.
    Recorded,
    /// The user said to leave it out.
    Ignored,
    /// A file holds no numbers, and has the same bytes on both sides.
    SameBytes,
    /// A test is disabled, or skipped itself, by its build system's rules.
    ByTest,
    /// The reference has moved with its baseline, and a reviewer accepted that.
    Accepted,
}
