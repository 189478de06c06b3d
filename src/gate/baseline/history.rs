//! Says how each cell has changed since the base.

use std::collections::HashMap;

use crate::gate::work::Suite;
use crate::report::wording::{figure, limit, percent};
use crate::report::{Cell, Change, Finding, Metric, Status, Verdict};

/// An error that passes is listed once it is this many times the base's.
const MUCH: f64 = 4.0;
/// A known failure with no ceiling excuses this many times the base's error.
const KNOWN_GROWTH: f64 = 2.0;

#[derive(Default)]
pub struct History {
    pub new_failures: usize,
    pub old_failures: usize,
    pub growth: Vec<(f64, Change)>,
    pub mended: Vec<Change>,
}

impl History {
    /// The cells of one case then and now, both under today's limits.
    pub fn date(
        &mut self,
        cells: &mut [Cell],
        then: &[Cell],
        (case, base): (&str, &str),
        suite: &Suite,
    ) {
        let earlier: HashMap<_, _> = then.iter().map(|cell| (&cell.id, cell)).collect();
        for cell in cells {
            let Some(&old) = earlier.get(&cell.id) else { continue };
            let known = suite.known_failures(case, &cell.id, &cell.family);
            if known.iter().any(|it| it.ceiling.is_none()) && disagrees(old) == Some(true) {
                outgrow(cell, old, base);
            }
            let is_new = cell.fails() && !old.fails();
            let (count, note) = match (disagrees(old), disagrees(cell)) {
                (Some(false), Some(true)) => (&mut self.new_failures, "new failure: it passed"),
                (None, Some(true)) => (&mut self.new_failures, "new failure: it did not run"),
                (Some(true), Some(true)) if is_new => {
                    (&mut self.new_failures, "new failure: it was as known")
                }
                (Some(true), Some(true)) => {
                    cell.detail(|failure| failure.was_at_base = true);
                    (&mut self.old_failures, "it already failed")
                }
                (Some(true), Some(false)) => {
                    self.mended.push(Change::new(&cell.id, state(old), state(cell)));
                    cell.remark(format!("mended: it failed at {base}"));
                    continue;
                }
                _ => {
                    self.growth.extend(growth(old, cell));
                    continue;
                }
            };
            *count += 1;
            cell.remark(format!("{note} at {base}"));
            self.growth.extend(growth(old, cell).filter(|_| disagrees(old) == Some(true)));
        }
    }
}

/// Whether the sides disagree, declared or not; `None` if they did not meet.
fn disagrees(cell: &Cell) -> Option<bool> {
    match cell.verdict {
        Verdict::Skip(_) => None,
        Verdict::Ok(_) => Some(false),
        _ => Some(!matches!(cell.finding(), Some(Finding::UnexpectedPass | Finding::NoEvidence))),
    }
}

fn counterparts<'a>(then: &'a Cell, now: &'a Cell) -> impl Iterator<Item = [&'a Metric; 2]> {
    let earlier: HashMap<_, _> = then.metrics.iter().map(|it| (&it.name, it)).collect();
    now.metrics.iter().filter_map(move |now| Some([*earlier.get(&now.name)?, now]))
}

fn outgrow(cell: &mut Cell, then: &Cell, base: &str) {
    let Verdict::Known { failure, .. } = cell.verdict.clone() else { return };
    let has_grown = |[then, now]: &[&Metric; 2]| {
        let is_wider = now.failing as f64 > KNOWN_GROWTH * then.failing as f64;
        now.status.fails() && (is_wider || now.max_abs.0 > KNOWN_GROWTH * then.max_abs.0)
    };
    // A race is never the same twice.
    let grown = counterparts(then, cell)
        .find(has_grown)
        .filter(|_| failure.finding != Finding::Nondeterministic);
    let told = |it: &Metric| format!("{} in {} values", figure(it.max_abs), it.failing);
    if let Some(why) = grown.map(|[then, now]| {
        format!("{} was off by {} at {base}, and is by {}", now.name, told(then), told(now))
    }) {
        cell.verdict = Verdict::Fail(failure);
        cell.remark(format!("its known failure does not cover this: {why}"));
    }
}

/// With the share of its limit, by which the list is ordered.
fn growth(then: &Cell, now: &Cell) -> Option<(f64, Change)> {
    let has_grown = |[then, now]: &[&Metric; 2]| {
        now.share.0 > MUCH * then.share.0 || now.max_abs.0 > MUCH * then.max_abs.0
    };
    let grown = counterparts(then, now).filter(has_grown).filter(|_| !now.fails());
    let [old, new] = grown.max_by(|a, b| a[1].severity(b[1]))?;
    let what = if now.metrics.len() > 1 {
        format!("{}: {}", now.id, new.name)
    } else {
        now.id.to_string()
    };
    Some((new.share.0, Change::new(what, error(old), error(new))))
}

fn error(metric: &Metric) -> String {
    format!("off by {}, {} of {}", figure(metric.max_abs), percent(metric.share), limit(metric))
}

/// A cell's verdict with its reason, in a few words.
pub fn state(cell: &Cell) -> String {
    let worst = cell.worst_metric().filter(|it| it.status.fails() || cell.status() == Status::Ok);
    match (&cell.verdict, worst) {
        (Verdict::Known { .. }, _) => "a known failure".into(),
        (_, Some(metric)) => format!("{}: {}", cell.status(), error(metric)),
        (_, None) => format!("{}: {:.160}", cell.status(), cell.note),
    }
}
