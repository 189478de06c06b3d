//! The judge on two sets of named tensors in memory.

use std::path::Path;

use ulpgate_formats::tensor::Tensor;
use ulpgate_judge::Limit;

use super::Error;
use crate::commands::compare::compare_tensors;
use crate::config::Tolerances;
use crate::gate::work::suite::nearest_tolerances;
use crate::report::{Grouping, json, table, wording};

/// What two sets of tensors came to.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// Whether `ulpgate compare` would exit with 0.
    pub passed: bool,
    /// What it would say of the failures, a line at a time.
    pub explanation: Vec<String>,
    /// All that it would print.
    pub text: String,
    /// What `--json-out` would write.
    pub report: String,
}

/// Judges as `ulpgate compare` does two files. Each side is a name and its tensors, the reference
/// first; rules select the pair by `case`. A stated `limit` replaces every rule, as a flag does.
pub fn judge_tensors(
    case: &str,
    sides: [(&str, Vec<Tensor>); 2],
    tolerances: Option<&Path>,
    limit: &Limit,
) -> Result<Verdict, Error> {
    let judge = || -> anyhow::Result<_> {
        let mut rules = tolerances.map_or_else(nearest_tolerances, Tolerances::load)?;
        rules.overrule("arguments", *limit)?;
        let (report, mut text) = (compare_tensors(case, sides, &rules)?, Vec::new());
        let mut document = Vec::new();
        json::write(&mut document, &report)?;
        table::write(&mut text, &report, Grouping::Metric)?;
        Ok(Verdict {
            passed: report.passed,
            explanation: report.failures().flat_map(wording::explanation).collect(),
            text: String::from_utf8(text)?,
            report: String::from_utf8(document)?,
        })
    };
    judge().map_err(|error| Error(format!("{error:#}")))
}
