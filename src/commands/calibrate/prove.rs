//! Finds a limit that passes the deviations and still catches the faults that `selftest` plants.

use std::path::Path;

use anyhow::Result;
use ulpgate_formats::output::{Output, Series};
use ulpgate_judge::{Decoys, Limit};

use super::Measurement;
use super::limits::{Fitted, candidates, rounded_up};
use crate::commands::selftest::{Fault, Kind, Outcome, Trial};
use crate::config::Tolerances;
use crate::config::tolerances::{Rule, Selectors};
use crate::gate::assess::assess;
use crate::report::{Metric, Status};

/// With less, the next run on another input is likely to fail.
const LEAST_HEADROOM: f64 = 1.3;

/// A limit with its headroom, or else what got past the last one that was tried.
pub type Proof = Result<(Fitted, f64), String>;

/// Tries each kind of limit with the headroom that was asked for, and for one series then with less.
pub fn fit(rule: &Rule, covered: &[&Measurement<'_>], asked: f64, scratch: &Path) -> Result<Proof> {
    // Several do better with a rule each.
    let is_one = covered.iter().all(|one| one.metric.name == covered[0].metric.name);
    let less = |&last: &f64| rounded_up(last.sqrt()).filter(|_| is_one && last > LEAST_HEADROOM);
    let mut why = "no finite limit covers it".to_owned();
    for headroom in std::iter::successors(Some(asked), less) {
        for (place, fitted) in candidates(rule, covered, headroom).into_iter().enumerate() {
            let rule = Rule { limit: fitted.limit, growth: rule.growth, ..Rule::default() };
            let mut flaws = covered.iter().filter_map(|one| flaw(one, &rule, scratch).transpose());
            match flaws.next().transpose()? {
                None => return Ok(Ok((fitted, headroom))),
                Some(flaw) if place == 0 => why = flaw,
                Some(_) => {}
            }
        }
    }
    Ok(Err(why))
}

/// Tolerances in which `rule` judges this series. It names it, as one for integers must.
fn only(one: &Measurement<'_>, rule: &Rule) -> Tolerances {
    let selectors = Selectors { metric: Some(one.metric.name.clone()), ..Selectors::default() };
    Tolerances::with_default(Rule { source: "the proposal".into(), selectors, ..rule.clone() })
}

fn judge(one: &Measurement<'_>, pair: [&Series; 2], tolerances: &Tolerances) -> Option<Metric> {
    let [a, b] = pair.map(|series| Output {
        series: [(one.metric.name.clone(), series.clone())].into(),
        ..Output::default()
    });
    assess(&one.subject, [&a, &b], tolerances, || Ok(None)).metrics.pop()
}

/// The measures that `limit` states, whether or not it holds.
pub fn measure(one: &Measurement<'_>, limit: Limit) -> Option<Metric> {
    let metric = judge(one, one.pair?, &only(one, &Rule { limit, ..Rule::default() }))?;
    Some(Metric { profile: None, ..metric })
}

fn flaw(one: &Measurement<'_>, rule: &Rule, scratch: &Path) -> Result<Option<String>> {
    let tolerances = &only(one, rule);
    let judged = one.pair.and_then(|pair| Some((pair, judge(one, pair, tolerances)?)));
    let Some((pair, metric)) = judged.filter(|(_, metric)| metric.status == Status::Ok) else {
        return Ok(Some(format!("`{}` does not pass it", rule.limit)));
    };
    // A limit that only a close candidate makes good would be blind on a worse day.
    if metric.evidence.is_some_and(|found| found.is_blind() || found == Decoys::Closer) {
        return Ok(Some(format!(
            "`{}` also passes zeros, or the reference out of order",
            rule.limit
        )));
    }
    // Scores and pictures may hardly move over a clip, and then a swap is no fault.
    let is_of_frames = matches!(one.kind, Kind::Scores | Kind::Pictures);
    let is_wanted =
        |fault: Fault| fault.tests_the_limit() && !(is_of_frames && fault == Fault::Swapped);
    let trial = Trial { subject: one.subject, tolerances, exact: None, metric: &metric, pair };
    Ok(trial.run(scratch, is_wanted)?.into_iter().find_map(|(fault, outcome)| match outcome {
        Outcome::Slipped(what) => Some(format!("{}: {what}", fault.name())),
        _ => None,
    }))
}
