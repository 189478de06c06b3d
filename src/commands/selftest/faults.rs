//! The faults, and what the judge makes of each in one metric.

use std::path::Path;

use anyhow::Result;
use ulpgate_formats::output::{Exact, Output, Series};

use super::kind::Kind;
use super::past_limit::{Grid, reach};
use super::survey::{Point, Survey, masks};
use super::victim::{Spot, Victim, rewritten, value_at};
use crate::config::Tolerances;
use crate::config::tolerances::Subject;
use crate::gate::assess::assess;
use crate::report::{Metric, wording};

/// How far each logit moves when another token is to win.
const NATS: f64 = 2.0;
const WRONG_SCALE: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    PastLimit,
    Gross,
    NotANumber,
    Swapped,
    WrongId,
    WrongWinner,
    LostRow,
    WrongScale,
    Dropped,
    Missing,
    EarlyExit,
    /// Nothing is planted: the gate does not look at the metric's values at all.
    Unjudged,
}

impl Fault {
    /// An early exit comes last, as it destroys the copy that faults are planted in.
    fn all_for(kind: Kind, has_rows: bool) -> Vec<Self> {
        use Fault::*;
        let own: &[_] = match kind {
            Kind::Pictures => return vec![PastLimit, Gross, Swapped, Dropped, Missing, EarlyExit],
            // A logit far below the top may be anything.
            Kind::Logits => &[WrongWinner],
            Kind::Ids => &[Gross, WrongId],
            Kind::Activations if has_rows => &[Gross, LostRow, WrongScale],
            Kind::Activations | Kind::Scores => &[Gross],
        };
        [&[PastLimit, NotANumber, Swapped], own, &[Dropped, Missing, EarlyExit]].concat()
    }

    /// Whether a loose limit could pass it.
    pub fn tests_the_limit(self) -> bool {
        use Fault::*;
        matches!(self, Gross | Swapped | WrongId | WrongWinner | LostRow | WrongScale)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PastLimit => "just past the limit",
            Self::Gross => "grossly wrong value",
            Self::NotANumber => "NaN",
            Self::Swapped => "swapped frames or elements",
            Self::WrongId => "id off by one",
            Self::WrongWinner => "another token wins",
            Self::LostRow => "lost row",
            Self::WrongScale => "wrong scale",
            Self::Dropped => "dropped frame or element",
            Self::Missing => "missing metric",
            Self::EarlyExit => "early exit",
            Self::Unjudged => "unjudged metric",
        }
    }
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Caught,
    /// What passed.
    Slipped(String),
    /// Why this output has no place for the fault.
    NotPlanted(&'static str),
}

/// One metric of a cell that passes.
pub struct Trial<'a> {
    pub subject: Subject<'a>,
    pub tolerances: &'a Tolerances,
    pub exact: Option<&'a Exact>,
    pub metric: &'a Metric,
    /// The reference and the candidate.
    pub pair: [&'a Series; 2],
}

impl Trial<'_> {
    /// Plants those faults of the metric's kind that are `wanted`.
    pub fn run(
        &self,
        scratch: &Path,
        wanted: impl Fn(Fault) -> bool,
    ) -> Result<Vec<(Fault, Outcome)>> {
        if self.metric.compared == 0 {
            let outcome = match self.metric.unverified {
                0 => Outcome::NotPlanted("it holds no values"),
                _ => Outcome::Slipped("it is null on both sides, so nothing is compared".into()),
            };
            return Ok(vec![(Fault::Unjudged, outcome)]);
        }
        let faults = Fault::all_for(Kind::Pictures, false).into_iter().filter(|&it| wanted(it));
        match self.pair {
            [Series::Pictures(a), Series::Pictures(b)] => {
                return faults.map(|it| Ok((it, self.in_pictures(it, [a, b], scratch)?))).collect();
            }
            [_, Series::Checksums(b)] => {
                return Ok(faults.map(|it| (it, self.in_checksums(it, b))).collect());
            }
            _ => {}
        }
        let survey = Survey::of(self.pair, self.metric)?;
        let victim = Victim::copy(self.pair[1], scratch)?;
        let kind = Kind::by_survey(&self.subject, self.metric, self.pair[0], &survey);
        let has_rows = matches!(self.pair[0], Series::Tensor(tensor) if tensor.shape.len() > 1);
        let faults = Fault::all_for(kind, has_rows && !self.metric.is_integer);
        let attempt = |fault| match fault {
            Fault::WrongWinner | Fault::LostRow | Fault::WrongScale => {
                Ok((fault, self.change_rows(fault, &survey, scratch)?))
            }
            _ => Ok((fault, self.attempt(fault, &victim, &survey)?)),
        };
        faults.into_iter().filter(|&fault| wanted(fault)).map(attempt).collect()
    }

    fn change_rows(&self, fault: Fault, survey: &Survey, scratch: &Path) -> Result<Outcome> {
        let ([Series::Tensor(a), Series::Tensor(b)], Some(last)) = (self.pair, survey.last_row)
        else {
            return Ok(Outcome::NotPlanted("it is all zeros"));
        };
        let series = rewritten(
            [a, b],
            masks(self.metric),
            scratch,
            |Spot { value, row, is_top }| match fault {
                Fault::WrongWinner => value + if is_top { -NATS } else { NATS },
                Fault::LostRow if row == last => 0.0,
                Fault::LostRow => value,
                _ => value * WRONG_SCALE,
            },
        )?;
        let what = match fault {
            Fault::WrongWinner => {
                format!("each top logit down by {NATS} and the others up by as much")
            }
            Fault::LostRow => format!("a row {last} of zeros"),
            _ => format!("{WRONG_SCALE} times each value"),
        };
        Ok(self.judge(Some(series), &what))
    }

    fn attempt(&self, fault: Fault, victim: &Victim<'_>, survey: &Survey) -> Result<Outcome> {
        let shortened = match fault {
            Fault::Missing => return Ok(self.judge(None, "its absence")),
            Fault::Dropped => victim.with_one_dropped(),
            Fault::EarlyExit => Some(victim.cut_in_half()?),
            _ => return self.change_values(fault, victim, survey),
        };
        Ok(match shortened {
            Some(series) => self.judge(Some(series), "a shorter series"),
            None => Outcome::NotPlanted("it has no frames"),
        })
    }

    fn change_values(&self, fault: Fault, victim: &Victim<'_>, survey: &Survey) -> Result<Outcome> {
        let Some(peak) = survey.peak else {
            return Ok(Outcome::NotPlanted("it has no finite value"));
        };
        let grid = Grid::of(self.pair[1], self.metric.decimals);
        let instead = |value: Option<f64>, why| value.map(|value| vec![(peak, value)]).ok_or(why);
        let Metric { limit, compared, .. } = self.metric;
        let has_outliers = limit.outliers.is_some_and(|share| share * *compared as f64 >= 2.0);
        let changes = match fault {
            Fault::Gross | Fault::Swapped if has_outliers && limit.nmse.is_some() => {
                Err("its limit allows outliers, and bounds them only as a whole")
            }
            Fault::PastLimit => match reach(&self.metric.limit, peak.a, survey) {
                Some(reach) => instead(
                    grid.past(peak.a, reach.max(self.excused(peak)?)),
                    "its type holds no value past the limit",
                ),
                None => Err("its limit draws no line for one value"),
            },
            Fault::WrongId => instead(grid.past(peak.a, 0.99), "its type holds no other id"),
            Fault::Gross => Ok(vec![(peak, grid.far_from(peak.a))]),
            Fault::NotANumber => instead(grid.nan(), "integers have no NaN"),
            _ => match survey.extremes {
                Some([low, high]) if low.a != high.a && low.b != high.b => {
                    Ok(vec![(low, high.b), (high, low.b)])
                }
                _ => Err("no two of its values differ"),
            },
        };
        let changes = match changes {
            Ok(changes) => changes,
            Err(why) => return Ok(Outcome::NotPlanted(why)),
        };
        let what = format!("{:?} in place of {:?}", changes[0].1, changes[0].0.a);
        victim.with_values(&changes, |series| self.judge(Some(series), &what))
    }

    /// How far from the reference `allow_order` may still pass a value.
    fn excused(&self, point: Point) -> Result<f64> {
        let Some(exact) = self.exact.filter(|_| self.metric.limit.allow_order) else {
            return Ok(0.0);
        };
        let series = [&exact.values, &exact.bounds].map(|of| of.series.get(&self.metric.name));
        let [Some(Series::Tensor(values)), Some(Series::Tensor(bounds))] = series else {
            return Ok(0.0);
        };
        let bound = exact.scale * value_at(bounds, point.index)?.abs();
        Ok((value_at(values, point.index)? - point.a).abs() + bound)
    }

    pub(super) fn judge(&self, candidate: Option<Series>, what: &str) -> Outcome {
        let [a, b] = [Some(self.pair[0].clone()), candidate].map(|series| Output {
            series: series.map(|series| (self.metric.name.clone(), series)).into_iter().collect(),
            ..Output::default()
        });
        let cell = assess(&self.subject, [&a, &b], self.tolerances, || Ok(self.exact.cloned()));
        // Alone, a blind series is an error. Among others it would pass.
        if cell.metrics.first().is_none_or(|metric| metric.status.fails()) {
            return Outcome::Caught;
        }
        let limit = wording::limit(self.metric);
        Outcome::Slipped(format!("{what} passes ({limit}, by {})", self.metric.rule))
    }
}
