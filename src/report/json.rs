//! The report as JSON. This format only ever gains fields, whatever becomes of the model.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};

use super::{
    About, Asked, BackendInfo, CellId, Changes, Divergence, Evidence, Failure, Finding, Metric,
    Partition, Placement, Rules, Running, Sides, Skip, Status, Stop, Summary, Unjudged, Verdict,
    Worst,
};

const VERSION: u32 = 1;
/// How every report begins.
pub const OPENING: &str = "{\n  \"schema_version\": 1,\n  \"ulpgate_version\": ";
/// One of these stands in each report that `merge` takes.
pub const PLANS: [&str; 2] = ["\n  \"partition\": {", "\n  \"plan\": {"];

#[derive(Serialize, Deserialize)]
struct Report<Cells> {
    schema_version: u32,
    ulpgate_version: String,
    platform: String,
    passed: bool,
    summary: Summary,
    warnings: Vec<String>,
    backends: Vec<BackendInfo>,
    environment: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    directory: Option<String>,
    seconds: f64,
    engine_seconds: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    partition: Option<Partition>,
    /// The same, of a run that is its whole plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    plan: Option<Partition>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    limits: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    changes: Option<Changes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seed: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unfinished: Option<String>,
    #[serde(default)]
    ledger: Vec<Asked>,
    cells: Cells,
}

/// The fields up to `per_metric_mismatches` are those of the VMAF fork's gate script.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Cell {
    feature: String,
    backend_a: String,
    backend_b: String,
    status: Status,
    note: String,
    n_frames: u64,
    tolerance_abs: f64,
    tolerance_source: String,
    /// `f64::MAX` stands for a difference that is not finite, so that these are always numbers.
    per_metric_max_abs_diff: IndexMap<String, f64>,
    per_metric_mismatches: IndexMap<String, u64>,
    case: String,
    worst: Option<Worst>,
    finding: Option<Finding>,
    family: String,
    device_a: Option<String>,
    device_b: Option<String>,
    metrics: Vec<Metric>,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<Box<Evidence>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_divergence: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    extra_metrics: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    missing_metrics: Vec<String>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    errors: IndexMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pairing: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ignored: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unjudged: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    within: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    divergence: Option<Divergence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    graph: Option<super::Graph>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pattern: Vec<String>,
    #[serde(skip_serializing_if = "Placement::is_empty")]
    placement: Placement,
    #[serde(skip_serializing_if = "Option::is_none")]
    skip: Option<Skip>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stops: Vec<Stop>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    together: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_of_twins: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    known_failure: Option<String>,
    cached: bool,
    seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    engine_output: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reproduce: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    engine_commands: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    folder: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    failed_at_base: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    leg: Option<String>,
}

/// Turns one cell at a time into its view, so that a large report is never in memory twice.
struct OneByOne<'a>(&'a [super::Cell]);

impl Serialize for OneByOne<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0.iter().cloned().map(Cell::from))
    }
}

pub fn write(out: &mut dyn Write, report: &super::Report) -> Result<()> {
    let about = report.about.clone();
    let view = Report {
        schema_version: VERSION,
        ulpgate_version: about.ulpgate_version,
        platform: about.platform,
        passed: report.passed,
        summary: report.summary(),
        warnings: about.warnings.into_iter().collect(),
        backends: about.backends,
        environment: about.environment,
        directory: about.directory,
        seconds: about.seconds,
        engine_seconds: about.engine_seconds,
        plan: about.partition.clone().filter(|it| it.is_whole),
        partition: about.partition.filter(|it| !it.is_whole),
        limits: about.limits,
        changes: about.changes,
        seed: about.seed,
        unfinished: about.unfinished,
        ledger: report.asked.clone(),
        cells: OneByOne(&report.cells),
    };
    serde_json::to_writer_pretty(&mut *out, &view)?;
    Ok(writeln!(out)?)
}

pub fn read(input: impl Read) -> Result<super::Report> {
    let view: Report<Vec<Cell>> = serde_json::from_reader(input)?;
    let version = view.schema_version;
    ensure!(version == VERSION, "it is of version {version}, not {VERSION}");
    let about = About {
        ulpgate_version: view.ulpgate_version,
        platform: view.platform,
        environment: view.environment,
        directory: view.directory,
        warnings: view.warnings.into_iter().collect(),
        backends: view.backends,
        seconds: view.seconds,
        engine_seconds: view.engine_seconds,
        partition: view.partition.or(view.plan),
        limits: view.limits,
        changes: view.changes,
        seed: view.seed,
        unfinished: view.unfinished,
    };
    let cells = view.cells.into_iter().map(Into::into).collect();
    Ok(super::Report { passed: view.passed, about, asked: view.ledger, cells })
}

impl From<super::Cell> for Cell {
    fn from(cell: super::Cell) -> Self {
        let [backend_a, backend_b] = cell.id.sides.names().map(String::from);
        let worst = cell.worst_metric();
        let (tolerance_source, tolerance_abs) = match worst {
            Some(metric) => (metric.rule.clone(), metric.limit.abs.unwrap_or(0.0)),
            None => cell.rules.of_feature.clone(),
        };
        let named = || cell.metrics.iter().map(|metric| (metric.name.clone(), metric));
        let failure = cell.failure().cloned().unwrap_or_else(|| *Failure::new(Finding::Unstated));
        let (evidence, known_failure) = match &cell.verdict {
            Verdict::Ok(evidence) => (evidence.clone(), None),
            Verdict::Known { reason, .. } => (None, Some(reason.clone())),
            _ => (None, None),
        };
        Self {
            backend_a,
            backend_b,
            status: cell.status(),
            skip: cell.skip(),
            n_frames: cell.frames(),
            tolerance_abs,
            tolerance_source,
            per_metric_max_abs_diff: named().map(|(k, m)| (k, m.max_abs.0.min(f64::MAX))).collect(),
            per_metric_mismatches: named().map(|(name, metric)| (name, metric.failing)).collect(),
            worst: worst.and_then(|metric| metric.worst.clone()).or(cell.first_pair.clone()),
            first_divergence: cell.first_divergence().map(Into::into),
            is_of_twins: cell.id.sides.are_twins(),
            evidence,
            known_failure,
            finding: Some(failure.finding).filter(|&finding| finding != Finding::Unstated),
            stops: failure.stops,
            together: failure.together,
            divergence: failure.divergence,
            graph: failure.graph,
            pattern: failure.pattern,
            engine_output: failure.engine_output,
            reproduce: failure.reproduce,
            engine_commands: failure.engine_commands,
            folder: failure.folder,
            failed_at_base: failure.was_at_base,
            leg: cell.running.leg,
            case: cell.id.case,
            within: cell.id.within,
            feature: cell.id.feature,
            family: cell.family,
            note: cell.note,
            metrics: cell.metrics,
            pairing: cell.rules.pairing,
            errors: cell.unjudged.errors,
            extra_metrics: [cell.unjudged.unpaired, cell.unjudged.extra].concat(),
            missing_metrics: cell.unjudged.missing,
            ignored: cell.unjudged.ignored,
            unjudged: cell.unjudged.remarks,
            device_a: cell.running.devices[0].clone(),
            device_b: cell.running.devices[1].clone(),
            cached: cell.running.is_cached,
            seconds: cell.running.seconds,
            placement: cell.running.placement,
        }
    }
}

impl From<Cell> for super::Cell {
    fn from(view: Cell) -> Self {
        let sides = match [view.backend_a, view.backend_b] {
            [a, b] if a.is_empty() && b.is_empty() => Sides::Neither,
            [a, b] if b.is_empty() => Sides::One(a),
            both if view.is_of_twins => Sides::Twins(both),
            both => Sides::Pair(both),
        };
        let failure = Box::new(Failure {
            finding: view.finding.unwrap_or(Finding::Unstated),
            stops: view.stops,
            together: view.together,
            divergence: view.divergence,
            graph: view.graph,
            pattern: view.pattern,
            engine_output: view.engine_output,
            reproduce: view.reproduce,
            engine_commands: view.engine_commands,
            folder: view.folder,
            was_at_base: view.failed_at_base,
        });
        let verdict = match (view.status, view.known_failure) {
            (Status::Ok, _) => Verdict::Ok(view.evidence),
            (Status::Skip, Some(reason)) => Verdict::Known { reason, failure },
            // The first release gave skips no type.
            (Status::Skip, None) => Verdict::Skip(view.skip.unwrap_or(Skip::Recorded)),
            (Status::Fail, _) => Verdict::Fail(failure),
            (Status::Error, _) => Verdict::Error(failure),
        };
        Self {
            id: CellId { case: view.case, within: view.within, feature: view.feature, sides },
            family: view.family,
            verdict,
            note: view.note,
            metrics: view.metrics,
            first_pair: view.worst,
            rules: Rules {
                of_feature: (view.tolerance_source, view.tolerance_abs),
                pairing: view.pairing,
            },
            unjudged: Unjudged {
                errors: view.errors,
                unpaired: Vec::new(),
                extra: view.extra_metrics,
                missing: view.missing_metrics,
                ignored: view.ignored,
                remarks: view.unjudged,
            },
            running: Running {
                devices: [view.device_a, view.device_b],
                is_cached: view.cached,
                seconds: view.seconds,
                placement: view.placement,
                leg: view.leg,
            },
        }
    }
}
