//! Runs the gate, and keeps the outputs that fail so that limits can be tried on them.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::Result;
use rayon::prelude::*;
use ulpgate_formats::output::{Output, Series};

use super::{limits, prove};
use crate::commands::selftest::Kind;
use crate::config::Tolerances;
use crate::config::tolerances::{Rule, Subject};
use crate::gate::assess::EXACT;
use crate::gate::baseline::is_of_a_baseline;
use crate::gate::work::{Suite, Work};
use crate::gate::{Closed, Gate, UnitRuns, pairs};
use crate::report::{Cell, CellId, Metric, MetricKind};

/// One metric of one cell.
pub struct Measurement<'a> {
    pub subject: Subject<'a>,
    pub metric: &'a Metric,
    /// The rule that judged it.
    pub judge: &'a Rule,
    /// Whether it fails, and is not declared to. The fields below hold only if so.
    pub needs_a_limit: bool,
    pub pair: Option<[&'a Series; 2]>,
    pub kind: Kind,
    /// Its measures under [`limits::probe`].
    pub probed: Option<Box<Metric>>,
}

impl Measurement<'_> {
    /// Whether one rule can serve both.
    pub fn is_like(&self, other: &Self) -> bool {
        let class = |it: &Self| (it.needs_a_limit, it.kind, it.metric.is_integer);
        class(self) == class(other) && self.judge.source == other.judge.source
    }

    /// How far apart the sides are, in a measure that does not depend on their scale.
    pub fn noise(&self) -> f64 {
        self.probed.as_ref().and_then(|probed| probed.rms.or(probed.kl)).map_or(0.0, |it| it.0)
    }

    pub fn place(&self) -> String {
        format!("{} of {} / {}", self.metric.name, self.subject.case, self.subject.feature)
    }

    pub fn unsuited(&self, why: &str) -> String {
        format!("{}, as {}: {why}", self.place(), self.kind.name())
    }
}

pub struct Run {
    pub report: Closed,
    /// The file's rules, with those that the engines bring.
    pub tolerances: Tolerances,
    failing: HashMap<CellId, [Output; 2]>,
}

impl Run {
    pub fn of(like: &Gate<'_>, work: &Work, file: &Tolerances, repeat: usize) -> Result<Self> {
        let suite = like.suite.clone().with_tolerances(file.clone());
        let gate = Gate { suite: &suite, repeat, ..like.clone() };
        let failing = Mutex::new(HashMap::new());
        let keep = |runs: &UnitRuns<'_>| {
            pairs::each(&gate, work, runs, |pair| {
                let kept = pair.cell.fails().then(|| pair.outputs.map(Output::clone));
                let mut failing = failing.lock().expect("nothing panics here");
                failing.extend(kept.map(|outputs| (pair.cell.id, outputs)));
                Ok(())
            })
        };
        let report = Gate { observers: vec![&keep], ..gate.clone() }.run(work)?;
        let (failing, Suite { tolerances, .. }) =
            (failing.into_inner().expect("none panicked"), suite);
        Ok(Self { report, tolerances, failing })
    }

    pub fn measurements<'a>(&'a self, work: &'a Work) -> Result<Vec<Measurement<'a>>> {
        let cases: HashMap<_, _> = work.units.iter().map(|u| (u.case.label(), &u.case)).collect();
        let rules = self.tolerances.rules().iter();
        let rules: HashMap<_, _> = rules.map(|rule| (rule.source.as_str(), rule)).collect();
        let mut all = Vec::new();
        let is_of_a_pair = |cell: &&Cell| cell.id.within.is_none() && !is_of_a_baseline(&cell.id);
        for cell in self.report.cells.iter().filter(is_of_a_pair) {
            let Some(case) = cases.get(&cell.id.case) else { continue };
            let subject = Subject {
                case: &case.name,
                feature: &cell.id.feature,
                family: &cell.family,
                backends: cell.id.sides.names(),
                devices: cell.running.devices.each_ref().map(Option::as_deref),
                geometry: case.geometry(),
            };
            let outputs = self.failing.get(&cell.id);
            all.extend(cell.metrics.iter().map(|metric| {
                let usual = self.tolerances.rule_for(&subject, &metric.name);
                let named = || rules.get(&*metric.rule).copied().unwrap_or(&EXACT);
                let judge = if usual.source == metric.rule { usual } else { named() };
                let needs_a_limit = cell.fails() && metric.status.fails();
                let pair = outputs.filter(|_| needs_a_limit).and_then(|[a, b]| {
                    Some([a.series.get(&metric.name)?, b.series.get(&metric.name)?])
                });
                let is_pictures = needs_a_limit && metric.kind() == MetricKind::Pictures;
                let (kind, probed) =
                    (if is_pictures { Kind::Pictures } else { Kind::Scores }, None);
                Measurement { subject, metric, judge, needs_a_limit, pair, kind, probed }
            }));
        }
        all.par_iter_mut().try_for_each(|one| -> Result<()> {
            let Some(pair @ [Series::Tensor(_), _]) = one.pair else { return Ok(()) };
            one.kind = Kind::of(&one.subject, one.metric, pair)?;
            one.probed = prove::measure(one, limits::probe(one.kind)).map(Box::new);
            Ok(())
        })?;
        Ok(all)
    }
}
