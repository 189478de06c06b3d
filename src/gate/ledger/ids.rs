//! Token ids stay exact beside floats, also where each tensor is a cell of its own.

use std::collections::HashSet;

use ulpgate_judge::Limit;

use crate::gate::assess::EXACT;
use crate::report::evidence::Between;
use crate::report::{Cell, Finding, Metric, MetricKind, Number, Status, Verdict};

/// Fails the integers that passed by a flag's limit, if that limit was for floats beside them.
pub fn keep_exact(cells: &mut [Cell]) {
    // The files of two folders are one result, and so are the features of one case.
    let result_of = |cell: &Cell| match &cell.verdict {
        Verdict::Ok(Some(evidence)) if evidence.sides == Between::Outputs => Some(String::new()),
        Verdict::Ok(_) => Some(cell.id.case.clone()),
        _ => None,
    };
    let is_of_floats = |it: &Metric| !it.is_integer && it.kind() == MetricKind::Tensor;
    let with_floats = cells.iter().filter(|cell| cell.metrics.iter().any(is_of_floats));
    let with_floats: HashSet<_> = with_floats.filter_map(result_of).collect();
    let is_excused = |it: &Metric| it.is_integer && it.is_under_a_flag && it.max_abs.0 > 0.0;
    for cell in cells.iter_mut().filter(|cell| cell.metrics.iter().any(is_excused)) {
        if !result_of(cell).is_some_and(|result| with_floats.contains(&result)) {
            continue;
        }
        for metric in cell.metrics.iter_mut().filter(|it| is_excused(it)) {
            (metric.status, metric.failing) = (Status::Fail, metric.differing);
            (metric.limit, metric.share) = (Limit::exact(), Number(f64::INFINITY));
            metric.rule.clone_from(&EXACT.source);
        }
        *cell = cell.clone().failed(Finding::Drift, "");
    }
}
