//! The faults, and what the judge makes of each in one metric.

use std::path::Path;

use anyhow::Result;

use super::past_limit::{Grid, reach};
use super::victim::{Point, Survey, Victim, value_at};
use crate::assess::assess;
use crate::config::Tolerances;
use crate::config::tolerances::Subject;
use crate::formats::output::{Exact, Output, Series};
use crate::report::{Metric, wording};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    PastLimit,
    Gross,
    NotANumber,
    Swapped,
    Dropped,
    Missing,
    EarlyExit,
    /// Nothing is planted: the gate does not look at the metric's values at all.
    Unjudged,
}

impl Fault {
    /// An early exit comes last, as it destroys the copy that faults are planted in.
    const PLANTED: [Self; 7] = {
        use Fault::*;
        [PastLimit, Gross, NotANumber, Swapped, Dropped, Missing, EarlyExit]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::PastLimit => "just past the limit",
            Self::Gross => "grossly wrong value",
            Self::NotANumber => "NaN",
            Self::Swapped => "swapped frames or elements",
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
    pub fn run(&self, scratch: &Path) -> Result<Vec<(Fault, Outcome)>> {
        if self.metric.compared == 0 {
            let outcome = match self.metric.unverified {
                0 => Outcome::NotPlanted("it holds no values"),
                _ => Outcome::Slipped("it is null on both sides, so nothing is compared".into()),
            };
            return Ok(vec![(Fault::Unjudged, outcome)]);
        }
        let survey = Survey::of(self.pair)?;
        let victim = Victim::copy(self.pair[1], scratch)?;
        let attempt = |fault| Ok((fault, self.attempt(fault, &victim, &survey)?));
        Fault::PLANTED.into_iter().map(attempt).collect()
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
        let changes = match fault {
            Fault::PastLimit => {
                let reach = reach(&self.metric.limit, peak.a, survey).max(self.excused(peak)?);
                instead(grid.past(peak.a, reach), "its type holds no value past the limit")
            }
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

    fn judge(&self, candidate: Option<Series>, what: &str) -> Outcome {
        let [a, b] = [Some(self.pair[0].clone()), candidate].map(|series| Output {
            series: series.map(|series| (self.metric.name.clone(), series)).into_iter().collect(),
            ..Output::default()
        });
        let cell = assess(&self.subject, [&a, &b], self.tolerances, || Ok(self.exact.cloned()));
        if cell.status.fails() {
            return Outcome::Caught;
        }
        let limit = wording::limit(self.metric);
        Outcome::Slipped(format!("{what} passes ({limit}, by {})", self.metric.rule))
    }
}
