//! The checks of one backend's logits against its own in another run.

use ulpgate_ggml::findings::Drift;

use super::nodes::with_own_limit;
use super::wording;
use crate::case::Check;
use crate::engine::Inspection;
use crate::report::{Cell, Finding, Metric, Number, Status};

/// `meaning` says what a difference shows.
pub fn cell(inspection: &Inspection<'_>, check: &Check, drift: &Drift, meaning: &str) -> Cell {
    let metric = Metric {
        name: check.name.into(),
        rule: "its noise".into(),
        bound: Some("its noise".into()),
        share: wording::finite(drift.share),
        max_abs: wording::finite(drift.max_abs),
        nmse: Some(Number(drift.furthest * drift.furthest)),
        compared: drift.rows * drift.width,
        differing: drift.differing * drift.width,
        failing: drift.failing.len() as u64 * drift.width,
        ..Metric::default()
    };
    let cell = with_own_limit((inspection.blank)(check), metric, inspection, check.name);
    match cell.metrics.iter().any(|metric| metric.status == Status::Fail) {
        true => cell.failed(Finding::Drift, format!("{meaning}: {}", wording::drift(drift))),
        false if drift.ties.is_empty() => cell,
        false => cell.noting(wording::ties(&drift.ties)),
    }
}
