//! Judges one series of any kind against its counterpart.

use anyhow::{Result, bail};
use ulpgate_formats::output::{Exact, Output, Series};
use ulpgate_formats::scores::Score;
use ulpgate_judge::{Cause, Decoys, Deviation, Judgement, Limit};

use super::{pictures, scores, tensors};
use crate::report::{Finding, Metric, MetricKind, Number, Pooled, Rows, Status, Stop, Worst};

pub fn first_pair(metric: &str, output: &Output) -> Option<Worst> {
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
pub struct Lack {
    backend: String,
    /// Continues with "missing from".
    what: String,
}

impl Lack {
    pub fn of(backend: &str, what: String) -> anyhow::Error {
        anyhow::Error::msg(Self { backend: backend.into(), what })
    }

    pub fn stop_in(fault: &anyhow::Error) -> Option<Stop> {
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
pub type Place = (Option<u64>, String);

/// A series after the judge, with what only its reader knows.
pub struct Judged {
    pub found: Judgement,
    pub limit: Limit,
    /// Of the worst pair, and of the worst that was measured beside it.
    pub places: [Option<Place>; 2],
    pub unverified: u64,
    pub absent: u64,
    pub frames: Option<u64>,
    pub pooled: Option<Pooled>,
    pub decimals: Option<u32>,
}

impl Judged {
    fn into_metric(self) -> Metric {
        let Self { found, limit, places, unverified, absent, frames, pooled, decimals } = self;
        let [first, second] = places;
        let told = |(worst, (index, at)): (Deviation, Place)| {
            let [a, b, abs, ulp] = [worst.a, worst.b, worst.abs, worst.ulp].map(Number);
            Worst { metric: String::new(), index, at, a, b, abs, ulp }
        };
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
            worst: found.worst.zip(first).map(told),
            worst_measured: found.worst_measured.filter(|it| it.share > 1.0).zip(second).map(told),
            evidence: Some(found.decoys),
            constant: found.constant.map(Number),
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
            mask_levels: found.mask_levels,
            unmatched: found.unmatched,
            profile: found.profile,
            ..Metric::default()
        }
    }
}

/// A metric that is yet to be named.
pub fn judge_series(
    a: &Series,
    b: Option<&Series>,
    limit: &Limit,
    names: [&str; 2],
) -> Result<Metric> {
    let fitting = |judged: Judged| match judged.found.misfit(limit) {
        Some(why) => bail!(why),
        None => {
            let metric = judged.into_metric();
            let may_be_lost = metric.status.fails() && metric.max_rel.0 >= 1.0;
            let size = may_be_lost.then(|| largest(a, metric.masked > 0)).transpose()?;
            Ok(Metric { size, ..metric })
        }
    };
    Ok(match (a, b) {
        (_, None) => return Err(Lack::of(names[1], String::new())),
        (Series::Scores(a), Some(Series::Scores(b))) => {
            let metric = fitting(scores::judge([a, b], limit, names)?)?;
            // Text must be equal, which shows something only if it is not the same in every frame.
            match scores::varies_as_text(a) {
                Some(true) => Metric { evidence: Some(Decoys::Rejected), constant: None, ..metric },
                Some(false) => Metric { evidence: Some(Decoys::NoDecoy), constant: None, ..metric },
                None => metric,
            }
        }
        (Series::Tensor(a), Some(Series::Tensor(b))) => {
            let metric = fitting(tensors::judge([a, b], limit, names)?)?;
            // Equal labels say nothing of the numbers beside them.
            match a.is_text {
                true => Metric { evidence: Some(Decoys::NoDecoy), constant: None, ..metric },
                false => metric,
            }
        }
        (Series::Pictures(a), Some(Series::Pictures(b))) => pictures::judge([a, b], limit, names)?,
        (Series::Checksums(a), Some(Series::Checksums(b))) => {
            // Of the kinds of checksum, only FFmpeg's CRC shows a frame of zeros.
            let is_zero = a.sums.iter().all(|sum| sum.bytes().all(|it| b"0x".contains(&it)));
            let limit = Limit { allow_constant: limit.allow_constant, ..Limit::exact() };
            let metric = Metric { limit, ..pictures::checksums::judge([a, b], names)? };
            metric.held_exactly(is_zero.then_some(0.0))
        }
        (a, Some(b)) => bail!("it is {} on one side and {} on the other", a.kind(), b.kind()),
    })
}

/// Among the finite numbers of a series. Masks are far below zero.
fn largest(series: &Series, has_masks: bool) -> Result<f64> {
    let larger = |most: f64, value: f64| match value.is_finite() && (value > 0.0 || !has_masks) {
        true => most.max(value.abs()),
        false => most,
    };
    match series {
        Series::Scores(scores) => {
            let all = scores.values.iter().chain(scores.pooled.values());
            Ok(all.fold(0.0, |most, score| match *score {
                Score::Number(value) => larger(most, value),
                _ => most,
            }))
        }
        Series::Tensor(tensor) => {
            let mut reader = tensor.reader()?;
            tensors::pieces(tensor.len()).try_fold(0.0, |most, piece| {
                Ok(reader.next(piece)?.to_f64().into_iter().fold(most, larger))
            })
        }
        Series::Pictures(_) | Series::Checksums(_) => Ok(0.0),
    }
}

pub fn unjudged_in(a: &Series, b: &Series) -> Option<String> {
    match (a, b) {
        (Series::Pictures(a), Series::Pictures(b)) => pictures::remark([a, b]),
        (Series::Checksums(a), Series::Checksums(b)) => pictures::checksums::remark([a, b]),
        _ => None,
    }
}

pub fn explain_rounding(
    metrics: &mut [Metric],
    [a, b]: [&Output; 2],
    exact: impl FnOnce() -> Result<Option<Exact>>,
) -> Result<()> {
    let differing =
        metrics.iter_mut().filter(|m| m.kind() == MetricKind::Tensor && m.differing > 0);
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
        let rounding = tensors::rounding([a, b, values, bounds], exact.scale, exact.sum)?;
        if rounding.cause == Cause::Order && metric.limit.allow_order && metric.status.fails() {
            let share = rounding.a.share_of_bound.max(rounding.b.share_of_bound);
            (metric.status, metric.failing, metric.share) = (Status::Ok, 0, Number(share));
            metric.evidence = Some(tensors::decoys_of_bounds([b, values, bounds], exact.scale)?);
        }
        metric.rounding = Some(rounding);
    }
    Ok(())
}
