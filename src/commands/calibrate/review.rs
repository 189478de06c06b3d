//! Finds the rules that do no work, and the differences that no rule should excuse.

use std::collections::HashMap;

use ulpgate_judge::Cause;

use super::Measurement;
use crate::config::Tolerances;
use crate::config::tolerances::Rule;
use crate::files::console::say;
use crate::report::Number;
use crate::report::wording::{figure, one_line, rounding};

/// A limit is far too loose at this many times what calibration would propose.
const FAR: f64 = 10.0;

pub fn print(measured: &[Measurement<'_>], tolerances: &Tolerances, headroom: f64) {
    let mut shares = HashMap::<&str, f64>::new();
    for Measurement { metric, .. } in measured {
        let most = shares.entry(&metric.rule).or_default();
        *most = most.max(metric.share.0);
    }
    for rule in tolerances.rules() {
        let share = shares.get(&*rule.source).copied();
        if let Some(remark) = remark(rule, share, measured, headroom) {
            say!("{}", one_line(&remark));
        }
    }
}

/// Where there are exact results, they tell a fault from rounding. Says whether there was any.
pub fn warn_of_faults(measured: &[Measurement<'_>]) -> bool {
    let mut has_any = false;
    for Measurement { subject, metric, .. } in measured.iter().filter(|one| one.needs_a_limit) {
        if let Some(found) = metric.rounding.filter(|found| found.cause != Cause::Order) {
            let finding = rounding(metric, &found, subject.backends);
            let warning = format!("the proposal excuses {} / {finding}", subject.case);
            say!("WARNING: {}", one_line(&warning));
            has_any = true;
        }
    }
    has_any
}

/// The first metric that passed before and now has a looser limit. Both lists are of one plan.
pub fn loosened(before: &[Measurement<'_>], after: &[Measurement<'_>]) -> Option<String> {
    let is_loosened = |(old, new): &(&Measurement<'_>, &Measurement<'_>)| {
        !old.needs_a_limit && new.metric.limit.may_pass_more_than(&old.metric.limit)
    };
    before.iter().zip(after).find(is_loosened).map(|(old, _)| old.place())
}

/// `share` is the most that any metric uses of the rule.
fn remark(
    rule: &Rule,
    share: Option<f64>,
    measured: &[Measurement<'_>],
    headroom: f64,
) -> Option<String> {
    let Rule { source, limit, selectors, .. } = rule;
    let Some(share) = share else {
        let is_default = selectors.stated().iter().all(|(_, value)| value.is_none());
        let why = match measured.iter().any(|one| selectors.select(&one.subject, &one.metric.name))
        {
            true => "always loses to a more specific rule",
            false => "matches nothing that ran",
        };
        return (!is_default).then(|| format!("UNUSED {source}: it {why}"));
    };
    let why = match share {
        0.0 => "none of it was used".into(),
        _ => format!("it is {} times the largest deviation", figure(Number(share.recip()))),
    };
    (limit.has_room() && share * headroom * FAR < 1.0)
        .then(|| format!("LOOSE {source} ({limit}): {why}"))
}
