//! An output small enough to keep and to review: scores in full, tensors by digest and summary,
//! and pictures by a digest of each frame.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ulpgate_formats::output::{Output, PIECE, Scores, Series};
use ulpgate_formats::picture::Stream;
use ulpgate_formats::scores::{Score, Word};
use ulpgate_formats::tensor::{Tensor, Values};
use ulpgate_judge::{Limit, SampleLimit, Tally, UlpWidth};

use crate::config::Tolerances;
use crate::config::tolerances::Subject;
use crate::files::digest;
use crate::gate::assess::{assess, blank};
use crate::report::{Cell, Finding, Metric, Number, Skip, Status};

const TENSORS_SHOWN: usize = 4;

/// Sorted maps make the text the same whatever order an engine wrote in.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Snapshot {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    scores: BTreeMap<String, StoredScores>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tensors: BTreeMap<String, Summary>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pictures: BTreeMap<String, Stream>,
}

/// `None` is a log's `null`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct StoredScores {
    #[serde(skip_serializing_if = "Option::is_none")]
    decimals: Option<u32>,
    frames: BTreeMap<u64, Option<Stored>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pooled: BTreeMap<String, Option<Stored>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Number(Number),
    Word { exactly: Word },
}

/// The figures are those of the finite values.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Summary {
    shape: Vec<u64>,
    digest: String,
    min: Number,
    max: Number,
    mean: Number,
    rms: Number,
    nan: u64,
    infinite: u64,
}

impl Snapshot {
    pub fn of(output: &Output) -> Result<Self> {
        let mut snapshot = Self::default();
        for (name, series) in &output.series {
            let name = name.clone();
            match series {
                Series::Scores(scores) => {
                    _ = snapshot.scores.insert(name, StoredScores::of(scores))
                }
                Series::Tensor(tensor) => {
                    snapshot.tensors.insert(name, Summary::of(tensor, series.digest()?)?);
                }
                Series::Pictures(pictures) => {
                    _ = snapshot.pictures.insert(name, Stream::of(pictures)?)
                }
                Series::Checksums(stream) => _ = snapshot.pictures.insert(name, stream.clone()),
            }
        }
        Ok(snapshot)
    }

    /// Judges `now` against this snapshot.
    ///
    /// A digest cannot show that a tensor is within a limit. So other bits fail if one backend gave
    /// both snapshots, and are left unjudged between two backends that a rule allows to differ.
    pub fn judge(
        &self,
        now: &Self,
        subject: &Subject<'_>,
        tolerances: &Tolerances,
        is_same_backend: bool,
    ) -> Cell {
        let outputs = [self, now].map(Self::all_but_tensors);
        let mut cell = match outputs[0].series.is_empty() {
            true => blank(subject, tolerances).agreed(),
            false => assess(subject, outputs.each_ref(), tolerances, || Ok(None)),
        };
        cell.first_pair = None;
        let may_differ = |metric: &Metric| {
            let was_of_pictures =
                self.pictures.get(&metric.name).is_some_and(Stream::is_of_pictures);
            was_of_pictures
                && SampleLimit::of(&tolerances.rule_for(subject, &metric.name).limit).has_room()
        };
        if cell.status() == Status::Fail && !is_same_backend && cell.metrics.iter().all(may_differ)
        {
            let why =
                "its pictures differ, and a digest cannot show whether that is within the limit";
            return blank(subject, tolerances).skipped(Skip::DigestOnly, why);
        }
        let mut faults = Vec::new();
        for (name, then) in &self.tensors {
            let limit = tolerances.rule_for(subject, name).limit;
            match then.fault_in(now.tensors.get(name), &limit, is_same_backend) {
                Some(fault) => faults.push((name, fault)),
                None => cell.metrics.push(then.unchanged(name, limit)),
            }
        }
        faults.sort_by_key(|(_, (status, ..))| std::cmp::Reverse(*status));
        for (name, (status, finding, what)) in faults.iter().take(TENSORS_SHOWN) {
            let note = format!("{name} {what}");
            cell = match status {
                _ if *status <= cell.status() => cell.noting(note),
                Status::Error => cell.error(*finding, note),
                Status::Fail => cell.failed(*finding, note),
                _ => cell.skipped(Skip::DigestOnly, note),
            };
        }
        if faults.len() > TENSORS_SHOWN {
            cell.remark(format!("and {} more tensors", faults.len() - TENSORS_SHOWN));
        }
        let new = now.tensors.keys().filter(|name| !self.tensors.contains_key(*name));
        if let Some(first) = new.clone().next() {
            cell.remark(format!(
                "not judged, as they are new: {} tensors from {first} on",
                new.clone().count()
            ));
            cell.unjudged.extra.extend(new.cloned());
        }
        cell
    }

    fn all_but_tensors(&self) -> Output {
        let scores = self.scores.iter().map(|(name, stored)| (name, stored.series()));
        let pictures =
            self.pictures.iter().map(|(name, sums)| (name, Series::Checksums(sums.clone())));
        let series = scores.chain(pictures).map(|(name, series)| (name.clone(), series));
        Output { series: series.collect(), ..Output::default() }
    }
}

impl StoredScores {
    fn of(scores: &Scores) -> Self {
        let stored = |score: &Score| match *score {
            Score::Number(value) => Some(Some(Stored::Number(Number(value)))),
            Score::Word(exactly) => Some(Some(Stored::Word { exactly })),
            Score::Null => Some(None),
            Score::Absent => None,
        };
        let frames = scores.frames.iter().zip(&scores.values);
        let pooled = scores.pooled.iter();
        Self {
            decimals: scores.decimals,
            frames: frames.filter_map(|(&frame, score)| Some((frame, stored(score)?))).collect(),
            pooled: pooled.filter_map(|(how, score)| Some((how.clone(), stored(score)?))).collect(),
        }
    }

    fn series(&self) -> Series {
        let score = |stored: &Option<Stored>| match *stored {
            Some(Stored::Number(Number(value))) => Score::Number(value),
            Some(Stored::Word { exactly }) => Score::Word(exactly),
            None => Score::Null,
        };
        Series::Scores(Scores {
            frames: self.frames.keys().copied().collect(),
            values: self.frames.values().map(score).collect(),
            pooled: self.pooled.iter().map(|(how, stored)| (how.clone(), score(stored))).collect(),
            decimals: self.decimals,
            is_ragged: false,
        })
    }
}

impl Summary {
    fn of(tensor: &Tensor, digest: digest::Hash) -> Result<Self> {
        let (mut min, mut max, mut sum, mut squares) = (f64::INFINITY, f64::NEG_INFINITY, 0.0, 0.0);
        let (mut nan, mut infinite) = (0, 0);
        let mut add = |value: f64| match value {
            _ if value.is_nan() => nan += 1,
            _ if value.is_infinite() => infinite += 1,
            _ => {
                // Unlike `min` and `max`, this orders the two zeros alike on every platform.
                min = std::cmp::min_by(min, value, f64::total_cmp);
                max = std::cmp::max_by(max, value, f64::total_cmp);
                sum += value;
                squares += value * value;
            }
        };
        let mut reader = tensor.reader()?;
        for _ in 0..tensor.len().div_ceil(PIECE as u64) {
            match reader.next(PIECE)? {
                Values::F32(values) => values.iter().for_each(|&value| add(value.into())),
                Values::F64(values) => values.iter().for_each(|&value| add(value)),
                Values::Int(values) => values.iter().for_each(|&value| add(value as f64)),
            }
        }
        let finite = (tensor.len() - nan - infinite) as f64;
        let [min, max, mean, rms] = [min, max, sum / finite, (squares / finite).sqrt()].map(Number);
        let (shape, digest) = (tensor.shape.clone(), digest.to_string());
        Ok(Self { shape, digest, min, max, mean, rms, nan, infinite })
    }

    fn fault_in(
        &self,
        now: Option<&Self>,
        limit: &Limit,
        is_same_backend: bool,
    ) -> Option<(Status, Finding, String)> {
        let Some(now) = now else {
            return Some((Status::Error, Finding::BadOutput, "is missing now".into()));
        };
        let may_differ = limit.is_stated() || limit.allow_order;
        let is_alike =
            (&self.shape, self.nan, self.infinite) == (&now.shape, now.nan, now.infinite);
        let moved = || format!("has other bits: it was {self} and is {now}");
        if now.nan > 0 && !limit.allow_nan {
            Some((Status::Fail, Finding::NonFinite, format!("holds {} NaN", now.nan)))
        } else if is_alike && self.digest == now.digest {
            None
        } else if is_alike && may_differ && !is_same_backend && self.may_be_within(now, limit) {
            let why = "and a digest cannot show whether that is within the limit";
            Some((Status::Skip, Finding::Drift, format!("{}, {why}", moved())))
        } else {
            Some((Status::Fail, Finding::Drift, moved()))
        }
    }

    /// If each value is within its limit, so are the least and the greatest.
    fn may_be_within(&self, now: &Self, limit: &Limit) -> bool {
        let is_of_each = limit.bounds_values() && limit.rms.or(limit.outliers).is_none();
        let Limit { abs, rel, atol, rtol, .. } = *limit;
        // Without the tensor's type, ULP can only be counted in the coarsest.
        let (ulp, ulp_width) = (limit.ulp, limit.ulp_width.or(Some(UlpWidth::Bf16)));
        let of_each = Limit { abs, rel, atol, rtol, ulp, ulp_width, ..Limit::exact() };
        let [then, now] = [self, now].map(|it| [it.min.0, it.max.0]);
        // Masks may differ from one backend to another.
        let is_plain = then.iter().chain(&now).all(|value| value.abs() < 1e3);
        let mut tally = Tally::new(&of_each, UlpWidth::F64, &[2]);
        tally.add_floats(&then, &now);
        !is_of_each || !is_plain || limit.allow_order || tally.finish().share <= 2.0
    }

    fn unchanged(&self, name: &str, rule: Limit) -> Metric {
        let constant = (self.min == self.max).then_some(self.min.0);
        Metric {
            name: name.into(),
            status: Status::Ok,
            rule: "digest".into(),
            limit: Limit { allow_constant: rule.allow_constant, ..Limit::exact() },
            compared: self.shape.iter().fold(1, |count, &axis| count.saturating_mul(axis)),
            ..Metric::default()
        }
        .held_exactly(constant)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [min, max, mean, rms] =
            [self.min, self.max, self.mean, self.rms].map(|number| number.0);
        write!(out, "{:?} (min {min:?}, max {max:?}, mean {mean:?}, rms {rms:?}", self.shape)?;
        if self.nan > 0 || self.infinite > 0 {
            write!(out, ", {} NaN, {} infinite", self.nan, self.infinite)?;
        }
        out.write_str(")")
    }
}
