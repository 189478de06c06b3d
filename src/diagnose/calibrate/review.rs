//! Finds the rules that do no work, and the differences that no rule should excuse.

use super::Measurement;
use crate::config::Tolerances;
use crate::config::tolerances::Rule;
use crate::files::console::say;
use crate::judge::{Cause, Limit};
use crate::report::Number;
use crate::report::wording::{figure, one_line, rounding};

/// A limit is far too loose at this many times what calibration would propose.
const FAR: f64 = 10.0;

pub fn print(measured: &[Measurement<'_>], tolerances: &Tolerances, headroom: f64) {
    for rule in tolerances.rules() {
        if let Some(remark) = remark(rule, measured, headroom) {
            say!("{}", one_line(&remark));
        }
    }
}

/// Where there are exact results, they tell a fault from rounding.
pub fn warn_of_faults(measured: &[Measurement<'_>]) {
    for Measurement { subject, metric, .. } in measured.iter().filter(|one| one.needs_a_limit) {
        if let Some(found) = metric.rounding.filter(|found| found.cause != Cause::Order) {
            let finding = rounding(metric, &found, subject.backends);
            let warning = format!("the proposal excuses {} / {finding}", subject.case);
            say!("WARNING: {}", one_line(&warning));
        }
    }
}

fn remark(rule: &Rule, measured: &[Measurement<'_>], headroom: f64) -> Option<String> {
    let Rule { source, limit, selectors, .. } = rule;
    let judged = measured.iter().filter(|one| &one.metric.rule == source);
    let Some(share) = judged.map(|one| one.metric.share.0).reduce(f64::max) else {
        let is_default = selectors.stated().iter().all(|(_, value)| value.is_none());
        let why = match measured.iter().any(|one| selectors.select(&one.subject, &one.metric.name))
        {
            true => "always loses to a more specific rule",
            false => "matches nothing that ran",
        };
        return (!is_default).then(|| format!("UNUSED {source}: it {why}"));
    };
    let Limit { abs, rel, ulp, nmse, rel_l1, .. } = *limit;
    let has_room = [abs, rel, ulp, nmse, rel_l1].into_iter().flatten().any(|part| part > 0.0);
    let why = match share {
        0.0 => "none of it was used".into(),
        _ => format!("it is {} times the largest deviation", figure(Number(share.recip()))),
    };
    (has_room && share * headroom * FAR < 1.0).then(|| format!("LOOSE {source} ({limit}): {why}"))
}
