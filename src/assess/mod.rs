//! Reads two outputs through the judge, and makes a cell of what it finds.

mod integers;
mod known;
mod mending;
mod outcome;
mod pairing;
mod pictures;
mod scores;
mod series;
mod tensors;

use anyhow::Result;
use ulpgate_formats::output::{Exact, Output};

pub use self::integers::EXACT;
use self::integers::{Chooser, holds_integers};
pub use self::known::apply_known;
pub use self::outcome::{Failure, Measured, Outcome, verdict};
pub use self::pairing::{Pairer, scope};
use self::series::{Lack, explain_rounding, first_pair, judge_series, unjudged_in};
pub use self::tensors::{pieces, row_length};
use crate::case::{Case, Feature};
use crate::config::Tolerances;
use crate::config::tolerances::Subject;
use crate::files::console::detail;
use crate::report::{Cell, Finding, Metric, Status, wording};

/// What rules select a feature of a case by. A side with no output has no device.
pub fn subject<'a>(
    case: &'a Case,
    feature: &'a Feature,
    backends: [&'a str; 2],
    outputs: [Option<&'a Output>; 2],
) -> Subject<'a> {
    Subject {
        case: &case.name,
        feature: &feature.name,
        family: &feature.family,
        backends,
        devices: outputs.map(|output| output?.device.as_deref()),
        geometry: case.geometry(),
    }
}

/// A cell for `subject` with no verdict yet.
pub fn blank(subject: &Subject<'_>, tolerances: &Tolerances) -> Cell {
    let rule = tolerances.rule_for(subject, "");
    Cell {
        family: subject.family.into(),
        device_a: subject.devices[0].map(Into::into),
        device_b: subject.devices[1].map(Into::into),
        tolerance_abs: rule.limit_at(subject.geometry.as_ref()).abs.unwrap_or(0.0),
        tolerance_source: rule.source.clone(),
        ..Cell::new(subject.case, subject.feature, subject.backends)
    }
}

/// Judges every series of `a` against the one of that name in `b`.
///
/// `exact` is asked only if tensors differ, since it may have to run an engine.
pub fn assess(
    subject: &Subject<'_>,
    [a, b]: [&Output; 2],
    tolerances: &Tolerances,
    exact: impl FnOnce() -> Result<Option<Exact>>,
) -> Cell {
    let mut cell = blank(subject, tolerances);
    let mut pairer = Pairer::new(&tolerances.pairing, subject);
    let paired = pairer.both([a, b]);
    let [a, b] = [&*paired[0], &*paired[1]];
    let exact = || Ok(exact()?.map(|exact| pairer.exact(exact)));
    pairer.note_in(&mut cell);
    cell.unjudged = a.unjudged.iter().chain(&b.unjudged).cloned().collect();
    let (mut metrics, mut faults, mut all_zero) = (Vec::new(), Vec::new(), true);
    let candidate = subject.backends[1];
    let mut chooser = Chooser::new(tolerances, subject, [a, b]);
    for (name, series) in &a.series {
        if !b.series.contains_key(name) && tolerances.lets_lack(candidate, name) {
            cell.missing_metrics.push(name.clone());
            continue;
        }
        let rule = chooser.rule_for(name);
        let limit = rule.limit_at(subject.geometry.as_ref());
        detail!("rule for {} / {name}: {} ({limit})", cell.name(), rule.source);
        match judge_series(series, b.series.get(name), &limit, subject.backends) {
            Ok((mut metric, reference_is_zero)) => {
                all_zero &= reference_is_zero;
                metric.is_integer |= holds_integers([a, b], name);
                metric.worst.iter_mut().for_each(|worst| worst.metric.clone_from(name));
                metrics.push(Metric { name: name.clone(), rule: rule.source.clone(), ..metric });
                unjudged_in(series, &b.series[name]).into_iter().for_each(|it| cell.remark(it));
            }
            Err(fault) => {
                cell.stops.extend(Lack::stop_in(&fault).filter(|stop| !cell.stops.contains(stop)));
                faults.push(format!("{name}: {fault:#}"));
                cell.errors.insert(name.clone(), format!("{fault:#}"));
            }
        }
    }
    if let Err(fault) = explain_rounding(&mut metrics, [a, b], exact) {
        faults.push(format!("no exact result to judge by: {fault:#}"));
    }
    keep_few_profiles(&mut metrics);
    cell.set_metrics(metrics);
    // Where nothing differs the first pair is as bad as any, and readers need no special case.
    let compared = cell.metrics.iter().find(|metric| metric.compared > 0);
    cell.worst = cell.worst.take().or_else(|| first_pair(&compared?.name, a));
    cell.extra_metrics = b.series.keys().filter(|k| !a.series.contains_key(*k)).cloned().collect();
    conclude(&mut cell, &faults);
    advise(&mut cell, subject, [a, b], tolerances);
    add_remarks(&mut cell, all_zero);
    cell
}

/// Says how to accept what is missing or misshapen, where that may be meant.
fn advise(cell: &mut Cell, subject: &Subject<'_>, [a, b]: [&Output; 2], tolerances: &Tolerances) {
    let candidate = subject.backends[1];
    let advice = mending::advice(subject, [a, b], |name| tolerances.lets_lack(candidate, name));
    // A tensor under another name is not missing, and accepting its absence would leave it unjudged.
    let may_be_renamed = advice.is_some() && !cell.extra_metrics.is_empty();
    advice.into_iter().for_each(|advice| cell.remark(advice));
    let is_refused =
        |name: &&String| !b.series.contains_key(*name) && !tolerances.lets_lack(candidate, name);
    let lacking: Vec<_> = a.series.keys().filter(is_refused).take(20).map(String::as_str).collect();
    if !lacking.is_empty() && !cell.metrics.is_empty() && !may_be_renamed {
        let flag = format!("--allow-missing {}", lacking.join(","));
        cell.remark(format!("if {candidate} is not meant to give that, accept it with {flag}"));
    }
}

/// A model's thousands of tensors would each bring a map to the report.
fn keep_few_profiles(metrics: &mut [Metric]) {
    const KEPT: usize = 8;
    let first = metrics.iter().position(|metric| metric.status.fails());
    let mut by_severity: Vec<_> = metrics.iter_mut().enumerate().collect();
    by_severity.sort_by(|a, b| b.1.severity(a.1));
    let others = by_severity.into_iter().skip(KEPT).filter(|&(place, _)| Some(place) != first);
    others.for_each(|(_, metric)| metric.profile = None);
}

fn conclude(cell: &mut Cell, faults: &[String]) {
    const SHOWN: usize = 4;
    let failed = cell.worst_metric().filter(|metric| metric.status.fails());
    (cell.status, cell.finding) = match failed {
        _ if !faults.is_empty() => (Status::Error, Some(Finding::BadOutput)),
        Some(metric) if metric.max_abs.0.is_finite() => (Status::Fail, Some(Finding::Drift)),
        Some(_) => (Status::Fail, Some(Finding::NonFinite)),
        None if cell.metrics.iter().any(|metric| metric.compared > 0) => (Status::Ok, None),
        None => (Status::Error, Some(Finding::NothingCompared)),
    };
    faults.iter().take(SHOWN).for_each(|fault| cell.remark(fault));
    if faults.len() > SHOWN {
        cell.remark(format!("and {} more", faults.len() - SHOWN));
    }
    if cell.finding == Some(Finding::NothingCompared) {
        cell.remark("nothing was compared");
    }
}

fn add_remarks(cell: &mut Cell, reference_is_zero: bool) {
    let rounding = cell.worst_metric().and_then(|metric| {
        let names = [&*cell.backend_a, &*cell.backend_b];
        Some(wording::rounding(metric, metric.rounding.as_ref()?, names))
    });
    let unverified: u64 = cell.metrics.iter().map(|metric| metric.unverified).sum();
    let decimals = cell.metrics.iter().filter_map(|metric| metric.decimals).min();
    let remarks = [
        rounding,
        (unverified > 0).then(|| format!("{unverified} values are unverified: null on both sides")),
        decimals.map(|decimals| format!("judged at the {decimals} decimals that were printed")),
        (reference_is_zero && cell.status == Status::Ok)
            .then(|| "the reference is all zeros, so this cannot tell backends apart".into()),
        (!cell.extra_metrics.is_empty()).then(|| {
            format!(
                "not judged, as only {} has them: {}",
                cell.backend_b,
                wording::some_of(&cell.extra_metrics)
            )
        }),
    ];
    remarks.into_iter().flatten().for_each(|remark| cell.remark(remark));
}
