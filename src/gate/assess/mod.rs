//! Reads two outputs through the judge, and makes a cell of what it finds.

mod arithmetic;
mod integers;
mod known;
mod mending;
mod outcome;
mod pairing;
mod pictures;
mod scores;
mod series;
mod tensors;

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use ulpgate_formats::output::{Exact, Output};

pub use self::arithmetic::coarser;
pub use self::integers::EXACT;
use self::integers::{Chooser, holds_integers};
pub use self::known::apply_known;
pub use self::outcome::{Failure, Measured, Outcome, verdict};
pub use self::pairing::{Pairer, scope};
use self::series::{Lack, explain_rounding, first_pair, judge_series, unjudged_in};
pub use self::tensors::{pieces, row_length};
use crate::case::{Case, Feature, MODEL_FAMILY};
use crate::config::Tolerances;
use crate::config::tolerances::Subject;
use crate::engine::libvmaf;
use crate::files::console::detail;
use crate::report::{Cell, CellId, Finding, Metric, Sides, wording};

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
    let abs = rule.limit_at(subject.geometry.as_ref()).abs.unwrap_or(0.0);
    let mut cell =
        Cell::new(CellId::new(subject.case, subject.feature, Sides::pair(subject.backends)));
    (cell.family, cell.rules.of_feature) = (subject.family.into(), (rule.source.clone(), abs));
    cell.running.devices = subject.devices.map(|device| device.map(Into::into));
    cell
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
    cell.unjudged.remarks = a.unjudged.iter().chain(&b.unjudged).cloned().collect();
    let (mut metrics, mut faults, mut stops) = (Vec::new(), Vec::new(), Vec::new());
    let candidate = subject.backends[1];
    let mut chooser = Chooser::new(tolerances, subject, [a, b]);
    for (name, series) in &a.series {
        if !b.series.contains_key(name) && tolerances.lets_lack(candidate, name) {
            cell.unjudged.missing.push(name.clone());
            continue;
        }
        let rule = chooser.rule_for(name);
        let limit = rule.limit_at(subject.geometry.as_ref());
        detail!("rule for {} / {name}: {} ({limit})", cell.id, rule.source);
        match judge_series(series, b.series.get(name), &limit, subject.backends) {
            Ok(mut metric) => {
                metric.is_integer |= holds_integers([a, b], name);
                metric.is_under_a_flag = rule.is_forced() && !rule.selectors.selects_some();
                metric
                    .worst
                    .iter_mut()
                    .chain(&mut metric.worst_measured)
                    .for_each(|worst| worst.metric.clone_from(name));
                metrics.push(Metric { name: name.clone(), rule: rule.source.clone(), ..metric });
                unjudged_in(series, &b.series[name]).into_iter().for_each(|it| cell.remark(it));
            }
            Err(fault) => {
                stops.extend(Lack::stop_in(&fault).filter(|stop| !stops.contains(stop)));
                faults.push(format!("{name}: {fault:#}"));
                cell.unjudged.errors.insert(name.clone(), format!("{fault:#}"));
            }
        }
    }
    if let Err(fault) = explain_rounding(&mut metrics, [a, b], exact) {
        faults.push(format!("no exact result to judge by: {fault:#}"));
    }
    keep_few_profiles(&mut metrics);
    cell.metrics = metrics;
    // Where nothing differs the first pair is as bad as any, and readers need no special case.
    let compared = cell.metrics.iter().find(|metric| metric.compared > 0);
    cell.first_pair = compared.and_then(|metric| first_pair(&metric.name, a));
    let only_in_b = b.series.keys().filter(|name| !a.series.contains_key(*name)).cloned();
    (cell.unjudged.extra, cell.unjudged.unpaired) =
        only_in_b.partition(|name| is_no_surprise(name, subject, [a, b]));
    let mut cell = conclude(cell, &faults);
    cell.detail(|failure| failure.stops = stops);
    advise(&mut cell, subject, [a, b], tolerances);
    add_remarks(&mut cell);
    cell
}

/// libvmaf's twins for a GPU log the terms that their scores are made of, and a later release gives
/// an extractor more scores.
fn is_no_surprise(metric: &str, subject: &Subject<'_>, [a, b]: [&Output; 2]) -> bool {
    static TERM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(integer_)?(motion|(adm|vif)(_(num|den)(_scale\d)?)?)$").expect("it is valid")
    });
    let extractor = Feature { options: "any".into(), ..Feature::named(subject.family) };
    let is_of_releases = a.version.is_some() && b.version.is_some() && a.version != b.version;
    let is_its_own = || subject.family == MODEL_FAMILY || libvmaf::claims(&extractor, metric);
    TERM.is_match(metric) || (is_of_releases && is_its_own())
}

/// Says how to accept what is missing or misshapen, where that may be meant.
fn advise(cell: &mut Cell, subject: &Subject<'_>, [a, b]: [&Output; 2], tolerances: &Tolerances) {
    let candidate = subject.backends[1];
    let advice = mending::advice(subject, [a, b], |name| tolerances.lets_lack(candidate, name));
    // A tensor under another name is not missing, and accepting its absence would leave it unjudged.
    let may_be_renamed = advice.is_some() && !cell.unjudged.unpaired.is_empty();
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

fn conclude(cell: Cell, faults: &[String]) -> Cell {
    const SHOWN: usize = 4;
    let more = (faults.len() > SHOWN).then(|| format!("and {} more", faults.len() - SHOWN));
    let shown = Vec::from_iter(faults.iter().take(SHOWN).cloned().chain(more)).join("; ");
    let failed = cell.worst_metric().filter(|metric| metric.status.fails());
    match failed.map(|metric| metric.max_abs.0.is_finite()) {
        _ if !faults.is_empty() => cell.error(Finding::BadOutput, shown),
        Some(true) => cell.failed(Finding::Drift, ""),
        Some(false) => cell.failed(Finding::NonFinite, ""),
        None if cell.metrics.iter().any(|metric| metric.compared > 0) => cell.agreed(),
        None => cell.error(Finding::NothingCompared, "nothing was compared"),
    }
}

fn add_remarks(cell: &mut Cell) {
    let names = cell.id.sides.names();
    let rounding = cell
        .worst_metric()
        .and_then(|it| Some(wording::rounding(it, it.rounding.as_ref()?, names)));
    let unverified: u64 = cell.metrics.iter().map(|metric| metric.unverified).sum();
    let decimals = cell.metrics.iter().filter_map(|metric| metric.decimals).min();
    let is_zero = cell.metrics.iter().all(|metric| metric.constant.is_some_and(|it| it.0 == 0.0));
    // The ledger tells of the unpaired where they are all that is wrong.
    let unpaired = cell.unjudged.unpaired.iter().filter(|_| cell.fails());
    let extra = Vec::from_iter(cell.unjudged.extra.iter().chain(unpaired));
    let remarks = [
        rounding,
        (unverified > 0).then(|| format!("{unverified} values are unverified: null on both sides")),
        decimals.map(|decimals| format!("judged at the {decimals} decimals that were printed")),
        (is_zero && !cell.fails())
            .then(|| "the reference is all zeros, so this cannot tell backends apart".into()),
        (!extra.is_empty()).then(|| {
            format!("not judged, as only {} has them: {}", names[1], wording::some_of(&extra))
        }),
    ];
    remarks.into_iter().flatten().for_each(|remark| cell.remark(remark));
}
