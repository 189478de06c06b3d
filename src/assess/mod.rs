//! Reads two outputs through the judge, and makes a cell of what it finds.

mod integers;
mod known;
mod mending;
mod outcome;
mod pairing;
mod pictures;
mod scores;
mod tensors;

use anyhow::{Result, bail};

pub use self::integers::EXACT;
use self::integers::{Chooser, holds_integers};
pub use self::known::apply_known;
pub use self::outcome::{Failure, Measured, Outcome, verdict};
pub use self::pairing::{Pairer, scope};
pub use self::tensors::{pieces, row_length};
use crate::case::{Case, Feature};
use crate::config::Tolerances;
use crate::config::tolerances::Subject;
use crate::files::console::detail;
use crate::formats::output::{Exact, Output, Series};
use crate::judge::{Cause, Judgement, Limit};
use crate::report::{Cell, Finding, Metric, Number, Pooled, Rows, Status, Stop, Worst, wording};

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

fn first_pair(metric: &str, output: &Output) -> Option<Worst> {
    let (value, (index, at)) = match &output.series[metric] {
        Series::Scores(scores) => scores::first(scores)?,
        Series::Tensor(tensor) => tensors::first(tensor)?,
        Series::Pictures(own) => pictures::first(own)?,
        Series::Checksums(_) => return None,
    };
    let [a, b, abs, ulp] = [value, value, 0.0, 0.0].map(Number);
    Some(Worst { metric: metric.into(), index, at, a, b, abs, ulp })
}

/// The error of a side that lacks something which the other has.
#[derive(Debug)]
struct Lack {
    backend: String,
    /// Continues with "missing from".
    what: String,
}

impl Lack {
    fn of(backend: &str, what: String) -> anyhow::Error {
        anyhow::Error::msg(Self { backend: backend.into(), what })
    }

    fn stop_in(fault: &anyhow::Error) -> Option<Stop> {
        let backend = fault.downcast_ref::<Self>()?.backend.clone();
        Some(Stop { backend, finding: Finding::BadOutput, status: None })
    }
}

impl std::fmt::Display for Lack {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}missing from {}", self.what, self.backend)
    }
}

/// A frame's number or an element's index, and the place in words.
type Place = (Option<u64>, String);

/// A series after the judge, with what only its reader knows.
struct Judged {
    found: Judgement,
    limit: Limit,
    /// Of the worst pair.
    place: Option<Place>,
    unverified: u64,
    absent: u64,
    frames: Option<u64>,
    pooled: Option<Pooled>,
    decimals: Option<u32>,
}

impl Judged {
    fn into_metric(self) -> Metric {
        let Self { found, limit, place, unverified, absent, frames, pooled, decimals } = self;
        let worst = found.worst.zip(place).map(|(worst, (index, at))| {
            let [a, b, abs, ulp] = [worst.a, worst.b, worst.abs, worst.ulp].map(Number);
            Worst { metric: String::new(), index, at, a, b, abs, ulp }
        });
        Metric {
            status: if found.share <= 1.0 { Status::Ok } else { Status::Fail },
            limit,
            share: Number(found.share),
            max_abs: Number(found.max_abs),
            max_rel: Number(found.max_rel),
            max_ulp: Number(found.max_ulp),
            compared: found.compared,
            differing: found.differing,
            failing: found.failing,
            unverified,
            absent,
            worst,
            frames,
            pooled,
            decimals,
            nmse: found.nmse.map(Number),
            rel_l1: found.rel_l1.map(Number),
            kl: found.kl.map(Number),
            top_k_agreement: found.top_k_agreement.map(Number),
            cosine: found.cosine.map(Number),
            rms: found.rms.map(Number),
            outliers: found.outliers.map(Number),
            rows: Rows::of(&found.rows),
            reference_rms: found.reference_rms.map(Number),
            masked: found.masked,
            unmatched: found.unmatched,
            profile: found.profile,
            ..Metric::default()
        }
    }
}

/// A metric that is yet to be named, and whether its reference is all zeros.
fn judge_series(
    a: &Series,
    b: Option<&Series>,
    limit: &Limit,
    names: [&str; 2],
) -> Result<(Metric, bool)> {
    let judged = match (a, b) {
        (_, None) => return Err(Lack::of(names[1], String::new())),
        (Series::Scores(a), Some(Series::Scores(b))) => scores::judge([a, b], limit, names)?,
        (Series::Tensor(a), Some(Series::Tensor(b))) => tensors::judge([a, b], limit, names)?,
        (Series::Pictures(a), Some(Series::Pictures(b))) => {
            return pictures::judge([a, b], limit, names);
        }
        (Series::Checksums(a), Some(Series::Checksums(b))) => {
            return Ok((pictures::checksums::judge([a, b], names)?, false));
        }
        (a, Some(b)) => bail!("it is {} on one side and {} on the other", a.kind(), b.kind()),
    };
    match judged.found.blind_spot(limit) {
        Some(why) => bail!(why),
        None => {
            let reference_is_zero = judged.found.reference_is_zero;
            Ok((judged.into_metric(), reference_is_zero))
        }
    }
}

fn unjudged_in(a: &Series, b: &Series) -> Option<String> {
    match (a, b) {
        (Series::Pictures(a), Series::Pictures(b)) => pictures::remark([a, b]),
        (Series::Checksums(a), Series::Checksums(b)) => pictures::checksums::remark([a, b]),
        _ => None,
    }
}

fn explain_rounding(
    metrics: &mut [Metric],
    [a, b]: [&Output; 2],
    exact: impl FnOnce() -> Result<Option<Exact>>,
) -> Result<()> {
    let differing = metrics.iter_mut().filter(|m| m.frames.is_none() && m.differing > 0);
    let mut differing = differing.peekable();
    let Some(exact) = differing.peek().and_then(|_| exact().transpose()).transpose()? else {
        return Ok(());
    };
    for metric in differing {
        let all =
            [a, b, &exact.values, &exact.bounds].map(|output| output.series.get(&metric.name));
        let [
            Some(Series::Tensor(a)),
            Some(Series::Tensor(b)),
            Some(Series::Tensor(values)),
            Some(Series::Tensor(bounds)),
        ] = all
        else {
            continue;
        };
        let rounding = tensors::rounding([a, b, values, bounds], exact.scale)?;
        if rounding.cause == Cause::Order && metric.limit.allow_order && metric.status.fails() {
            let share = rounding.a.share_of_bound.max(rounding.b.share_of_bound);
            (metric.status, metric.failing, metric.share) = (Status::Ok, 0, Number(share));
        }
        metric.rounding = Some(rounding);
    }
    Ok(())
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
