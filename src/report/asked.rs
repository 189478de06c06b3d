//! What the user named besides cells, and what became of it.

use serde::{Deserialize, Serialize};

/// Something that the user asked for, besides a cell, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub kind: AskedKind,
    pub name: String,
    #[serde(rename = "fate")]
    pub standing: Standing,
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
pub enum Standing {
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
