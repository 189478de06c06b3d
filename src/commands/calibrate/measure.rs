//! Runs the gate, and keeps the outputs that fail so that limits can be tried on them.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use anyhow::Result;
use rayon::prelude::*;
use ulpgate_formats::output::{Output, Series};
use ulpgate_formats::video::Geometry;

use super::{limits, prove};
use crate::commands::selftest::Kind;
use crate::commands::test::{Ran, Tested};
use crate::config::Tolerances;
use crate::config::tolerances::{Rule, Subject};
use crate::gate::assess::EXACT;
use crate::gate::baseline::is_of_a_baseline;
use crate::gate::work::{Suite, Work};
use crate::gate::{Closed, Gate, UnitRuns, pairs};
use crate::report::{Cell, CellId, Metric, MetricKind};

/// So many layers make a deep dump, and so many with a value this far off, as a share of its row's
/// RMS, a coarse one. One op in bf16 stays below that.
const MANY_LAYERS: usize = 16;
const COARSE: f64 = 0.1;

/// Through many layers, a sound error grows by a factor that varies much from input to input.
#[derive(Clone, Copy, PartialEq)]
pub enum Dump {
    Shallow,
    Deep,
    /// So much that single values may then be anything.
    Coarse,
}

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
    /// What its activations are a part of.
    pub dump: Dump,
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
    /// By its label: a case as rules know it.
    cases: HashMap<String, (String, Option<Geometry>)>,
    _files: Option<Ran>,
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
        let cases = work
            .units
            .iter()
            .map(|it| (it.case.label(), (it.case.name.clone(), it.case.geometry())));
        Ok(Self { report, tolerances, failing, cases: cases.collect(), _files: None })
    }

    pub fn of_tests(Tested { mut report, results, ran }: Tested, tolerances: Tolerances) -> Self {
        if results.is_empty() {
            report.fail("the tests", "none hands over values through ulpgate.h");
        }
        let cases =
            results.iter().map(|it| (it.cell.id.case.clone(), (it.case.clone(), None))).collect();
        let failing =
            results.into_iter().filter_map(|it| Some((it.cell.id, it.outputs?))).collect();
        Self { report, tolerances, failing, cases, _files: Some(ran) }
    }

    pub fn measurements(&self) -> Result<Vec<Measurement<'_>>> {
        let rules = self.tolerances.rules().iter();
        let rules: HashMap<_, _> = rules.map(|rule| (rule.source.as_str(), rule)).collect();
        let mut all = Vec::new();
        let is_of_a_pair = |cell: &&Cell| cell.id.within.is_none() && !is_of_a_baseline(&cell.id);
        for cell in self.report.cells.iter().filter(is_of_a_pair) {
            let Some((case, geometry)) = self.cases.get(&cell.id.case) else { continue };
            let subject = Subject {
                case,
                feature: &cell.id.feature,
                family: &cell.family,
                backends: cell.id.sides.names(),
                devices: cell.running.devices.each_ref().map(Option::as_deref),
                geometry: *geometry,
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
                Measurement {
                    subject,
                    metric,
                    judge,
                    needs_a_limit,
                    pair,
                    kind,
                    probed,
                    dump: Dump::Shallow,
                }
            }));
        }
        all.par_iter_mut().try_for_each(|one| -> Result<()> {
            let Some(pair @ [Series::Tensor(_), _]) = one.pair else { return Ok(()) };
            one.kind = Kind::of(&one.subject, one.metric, pair)?;
            one.probed = prove::measure(one, limits::probe(one.kind)).map(Box::new);
            Ok(())
        })?;
        mark_dumps(&mut all);
        Ok(all)
    }
}

/// What one input shows of a dump holds for the others too.
fn mark_dumps<'a>(all: &mut [Measurement<'a>]) {
    let dump_of = |one: &Measurement<'a>| (one.subject.feature, one.subject.backends);
    let is_a_layer =
        |one: &Measurement<'_>| one.kind == Kind::Activations && !one.metric.is_integer;
    let mut dumps = HashMap::<_, [HashSet<_>; 2]>::new();
    for one in all.iter().filter(|one| is_a_layer(one)) {
        let [layers, coarse] = dumps.entry(dump_of(one)).or_default();
        layers.insert(&*one.metric.name);
        coarse.extend((one.noise() >= COARSE).then_some(&*one.metric.name));
    }
    for one in all.iter_mut().filter(|one| is_a_layer(one)) {
        one.dump = match dumps[&dump_of(one)].each_ref().map(HashSet::len) {
            [_, coarse] if coarse >= MANY_LAYERS => Dump::Coarse,
            [layers, _] if layers >= MANY_LAYERS => Dump::Deep,
            _ => Dump::Shallow,
        };
    }
}
