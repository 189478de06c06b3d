//! How a report accounts for what was asked and not judged.

use serde::{Deserialize, Serialize};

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
}

/// Something that the user asked for, besides a cell, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub kind: AskedKind,
    pub name: String,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AskedKind {
    Backend,
    Case,
    Feature,
    Filter,
    Model,
    File,
    Rule,
    MissingMetric,
    KnownFailure,
}

impl AskedKind {
    /// Whether it only gives leave, so that a run may have no use for it.
    pub fn may_go_unused(self) -> bool {
        matches!(self, Self::Rule | Self::MissingMetric | Self::KnownFailure)
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Backend => "backend",
            Self::Case => "case",
            Self::Feature => "feature",
            Self::Filter => "filter",
            Self::Model => "model",
            Self::File => "file",
            Self::Rule => "rule",
            Self::MissingMetric => "accepted missing metric",
            Self::KnownFailure => "known failure",
        }
    }
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Judged,
    /// All its cells are of a backend that may be missing.
    Skipped,
    /// The run had no use for it, and the summary says so.
    Unused,
    /// Another part of a partitioned run has to account for it.
    Elsewhere,
    /// It fails the run.
    Undone,
}
