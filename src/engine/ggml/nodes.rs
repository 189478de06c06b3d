//! From what a run found of its nodes, to cells.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ulpgate_formats::output::Arithmetic;
use ulpgate_ggml::findings::{Against, Findings, Row};
use ulpgate_ggml::{Device, DeviceKind, Scenario};
use ulpgate_judge::{Limit, UlpWidth, ulp_distance};

use super::scenarios::{FUSION, NODES, WAYS};
use super::wording::{self, Kept, finite};
use super::{Ggml, files_of, logits};
use crate::config::selects;
use crate::config::tolerances::{Origin, Rule, Subject};
use crate::engine::backend::{Inspection, WrongBackend};
use crate::files::{Naming, digest, file_name, write_atomically};
use crate::process::{Launch, quote};
use crate::report::{
    Cell, CellId, Finding, Graph, GraphOp, Metric, Number, Placement, Sides, Skip, Status, Stop,
    Worst,
};

pub fn check_something_ran(findings: &Findings, device: &Device) -> Result<()> {
    if findings.rows.iter().all(|row| row.ran_on != device.name) {
        let places = placement(&findings.rows, device);
        bail!(WrongBackend(format!("{} ran nothing: {places}", device.name)));
    }
    Ok(())
}

fn placement(rows: &[Row], device: &Device) -> Placement {
    let mut placement = Placement::asked_of(&device.name);
    let once = rows.iter().filter(|row| !row.is_again);
    once.for_each(|row| placement.add(&row.ran_on, &row.op, row.nodes));
    placement
}

fn name_of(row: &Row) -> String {
    format!("{}.{}", row.op, row.kind)
}

/// Of the device's own sound nodes.
pub fn arithmetic(findings: &Findings, device: &Device) -> Arithmetic {
    let is_of_products = |row: &&Row| row.op.starts_with("MUL_MAT") || row.op == "FLASH_ATTN_EXT";
    let rows = findings.rows.iter().filter(is_of_products).filter(|row| {
        row.ran_on == device.name
            && row.against == Against::F64
            && !row.is_again
            && row.failing_nodes == 0
    });
    // Two digits, so that a baseline stays as it is.
    let rounded = |error: f64| format!("{error:.1e}").parse().unwrap_or(error);
    let parts = rows.map(|row| (name_of(row), (row.arithmetic.clone(), rounded(row.error))));
    Arithmetic { device: device.description.clone(), parts: parts.collect() }
}

/// A cell for each op and type, and then one for each of the feature's checks.
pub fn cells(engine: &Ggml, inspection: &Inspection<'_>) -> Result<Vec<Cell>> {
    let (job, way) = (inspection.job, inspection.job.features[0].options.parse::<Scenario>()?);
    let files = files_of(job.folder, &job.features[0])?;
    let findings = Findings::read(&files)?;
    let has_culprit = findings.rows.iter().any(|row| row.failing_nodes > 0);
    let cell = |row| part(engine, inspection, row, has_culprit).map(inspection.finish);
    let mut cells = findings.rows.iter().map(cell).collect::<Result<Vec<_>>>()?;
    let mut whole = summary(engine, inspection, &findings, &cells, way.is_split())?;
    if way.dump {
        let name = format!("{}-{}", job.case.name, job.backend.name);
        let path = inspection.findings.join(file_name(&name, Naming::Readable) + ".safetensors");
        whole.remark(format!("its nodes are in {}", copy(&files.dump(), path)?));
    }
    cells.push(whole);
    let checks = [
        (
            FUSION,
            &findings.fusion,
            "a run that may fuse nodes and reuse graphs is unlike one node by node",
        ),
        (
            WAYS,
            &findings.ways,
            "this way gives other results than the same tokens in one plain batch",
        ),
    ];
    for (check, drift, meaning) in checks {
        cells.extend(drift.as_ref().map(|drift| logits::cell(inspection, &check, drift, meaning)));
    }
    Ok(cells)
}

/// Gives a cell its one metric. For arithmetic that no bound foresees, a user's rule that names the
/// cell may put an NMSE in the bound's place.
pub fn with_own_limit(
    cell: Cell,
    mut metric: Metric,
    inspection: &Inspection<'_>,
    family: &str,
) -> Cell {
    let (case, feature) = (&inspection.job.case.name, &cell.id.feature);
    let backends = [cell.id.sides.names()[0], &inspection.job.backend.name];
    let devices = [None, cell.running.devices[1].as_deref()];
    let subject = Subject { case, feature, family, backends, devices, geometry: None };
    let names_it = |rule: &Rule| rule.origin == Origin::File && rule.selectors.names_a_result();
    if let Some(rule) = inspection.tolerances.rule_among(&subject, "", names_it)
        && let Some((limit, Number(nmse))) = rule.limit.nmse.zip(metric.nmse)
    {
        if limit >= 1.0 {
            let why = format!("`{}` would pass zeros, whose nmse is 1; give it less", rule.source);
            return cell.error(Finding::NoEvidence, why);
        }
        let share = if nmse == 0.0 { 0.0 } else { nmse / limit };
        (metric.rule, metric.bound, metric.share) = (rule.source.clone(), None, finite(share));
        metric.limit = Limit { nmse: Some(limit), ..Limit::default() };
        metric.failing = if share > 1.0 { metric.failing } else { 0 };
    }
    metric.status = if metric.share.0 <= 1.0 { Status::Ok } else { Status::Fail };
    Cell { metrics: vec![metric], ..cell }.agreed()
}

fn part(engine: &Ggml, inspection: &Inspection<'_>, row: &Row, has_culprit: bool) -> Result<Cell> {
    let (job, device) = (inspection.job, &engine.found()?.device);
    let is_own = row.ran_on == device.name;
    let own_name = &job.backend.name;
    let side = if is_own { own_name.clone() } else { format!("{} (for {own_name})", row.ran_on) };
    let against = match &row.against {
        Against::F64 => "f64",
        Against::Device(name) => name,
        Against::Unfused => "unfused",
        Against::Guards => "guards",
        Against::Nothing => "nothing",
    };
    let id = CellId::new(&job.case.label(), &name_of(row), Sides::pair([against, &side]));
    let mut cell = Cell::new(CellId { within: Some(job.features[0].name.clone()), ..id });
    cell.running.devices[1] = is_own.then(|| device.description.clone());
    let Some(worst) = &row.worst else {
        return Ok(match &row.against {
            Against::Nothing => {
                let why = row.refusal.as_deref().unwrap_or_default();
                let note =
                    format!("nothing judged {}: {why}, and no other device has it", row.first);
                cell.error(Finding::NothingCompared, note)
            }
            _ if has_culprit => cell.skipped(Skip::Unmeasurable, "its inputs were not finite"),
            _ => cell.error(Finding::NonFinite, "its inputs were not finite"),
        });
    };
    let [a, b] = worst.values.map(f64::from_bits);
    let ulp = Number(ulp_distance(a, b, UlpWidth::F32));
    let (at, abs) = (wording::place(worst), finite(if a == b { 0.0 } else { (a - b).abs() }));
    let metric = worst.node.result.name.clone();
    let judged = Metric {
        name: metric.clone(),
        rule: if row.refusal.is_none() { "its bound" } else { "built-in" }.into(),
        bound: Some(worst.arithmetic.clone()),
        share: finite(worst.share),
        max_abs: finite(row.max_abs),
        nmse: (row.against != Against::Guards).then(|| finite(row.max_nmse)),
        compared: row.compared,
        differing: row.differing,
        failing: row.outside,
        unverified: row.unverified,
        worst: Some(Worst { metric, index: None, at, a: Number(a), b: Number(b), abs, ulp }),
        ..Metric::default()
    };
    let finding = if judged.max_abs.0.is_finite() { Finding::Drift } else { Finding::NonFinite };
    cell = with_own_limit(cell, judged, inspection, &row.op);
    if cell.metrics.iter().any(|metric| metric.status.fails()) {
        let first = row.first_failure.as_ref().unwrap_or(worst);
        let divergence = wording::divergence(row, first, keep(engine, inspection, row)?);
        cell = cell.failed(finding, "");
        cell.detail(|failure| failure.divergence = Some(divergence));
    }
    if let Some(why) = &row.refusal {
        cell.remark(format!("{why}, so it is compared with {against}"));
    }
    if row.unverified > 0 && !has_culprit {
        cell.remark(format!(
            "{} values are unverified: their inputs were not finite",
            row.unverified
        ));
    }
    Ok(cell)
}

/// Out of the job's folder. Returns the path as a shell takes it.
fn copy(made: &Path, to: PathBuf) -> Result<String> {
    write_atomically(
        &to,
        |out| Ok(std::io::copy(&mut std::fs::File::open(made)?, out).map(drop)?),
    )?;
    Ok(quote(vec![to.into_os_string()]))
}

fn keep(engine: &Ggml, inspection: &Inspection<'_>, row: &Row) -> Result<Option<Kept>> {
    let (job, Some(reproducer)) = (inspection.job, &row.reproducer) else { return Ok(None) };
    let made = Vec::from_iter(reproducer.files.iter().map(|file| job.folder.join(file)));
    // Named by its content, so that the same finding is kept once and replaces no other.
    let name = file_name(&format!("{:.40}.{}-{}", row.op, row.kind, row.ran_on), Naming::Readable);
    let path =
        inspection.findings.join(format!("{name}-{:.8}.gguf", digest::of_file(&made[0])?.to_hex()));
    let kept =
        |made: &PathBuf| copy(made, path.with_extension(made.extension().unwrap_or_default()));
    let files = made.iter().map(kept).collect::<Result<_>>()?;
    let command = Launch::new(std::env::current_exe().unwrap_or("ulpgate".into())).arg("diff");
    // With the backend's own environment, which may be what brings the fault out.
    let command = match &engine.env_from {
        Some(manifest) if row.ran_on == engine.found()?.device.name => {
            command.arg("--manifest").arg(manifest).args(["--backends", &job.backend.name])
        }
        _ => Launch { env: job.backend.launch.env.clone(), ..command }
            .arg("--ggml")
            .arg(&engine.prefix)
            .args(["--backends", &row.ran_on]),
    };
    Ok(Some(Kept { files, replay: command.arg("--gguf").arg(&path).command_line() }))
}

/// Where the nodes ran, and the first that is wrong or in the wrong place.
fn summary(
    engine: &Ggml,
    inspection: &Inspection<'_>,
    findings: &Findings,
    parts: &[Cell],
    is_split: bool,
) -> Result<Cell> {
    let (device, rows) = (&engine.found()?.device, &findings.rows);
    let mut cell = (inspection.blank)(&NODES).agreed();
    cell.running.devices[1] = Some(device.description.clone());
    let failed = rows.iter().zip(parts).filter(|(_, part)| part.status() == Status::Fail);
    let failed: Vec<_> = failed
        .filter_map(|(row, part)| Some((row, part.failure()?.divergence.as_ref()?)))
        .collect();
    let counted = parts.iter().filter(|part| part.status() != Status::Skip);
    let share = counted.filter_map(|part| Some(part.worst_metric()?.share.0)).fold(0.0, f64::max);
    let own = rows.iter().filter(|row| row.ran_on == device.name && !row.is_again);
    cell.metrics = vec![Metric {
        name: NODES.name.into(),
        status: if failed.is_empty() { Status::Ok } else { Status::Fail },
        bound: Some("each op's own".into()),
        share: Number(share),
        max_abs: Number(
            parts
                .iter()
                .filter_map(Cell::worst_metric)
                .fold(0.0, |most, it| it.max_abs.0.max(most)),
        ),
        compared: own.map(|row| row.nodes).sum(),
        failing: failed.iter().map(|(row, _)| row.failing_nodes).sum(),
        ..Metric::default()
    }];
    if let Some((row, first)) = failed.iter().min_by_key(|(_, first)| first.node.place) {
        let Row { op, kind, ran_on, .. } = row;
        let note = format!("the first to diverge is {}, {op} of {kind} on {ran_on}", first.node);
        cell = cell.failed(Finding::Drift, note);
        let place = rows.iter().position(|own| std::ptr::eq(own, *row)).unwrap_or_default();
        let ops = rows.iter().zip(parts).map(|(row, part)| in_layers(row, part, device)).collect();
        let graph = Graph { ops, first_wrong: (place, first.node.layer) };
        cell.detail(|failure| failure.graph = Some(graph));
    }
    // An accelerator and the CPU share a graph by design. A GPU should have all but the lookup.
    let is_allowed = |row: &Row| engine.may_fall_back.iter().any(|op| selects(op, &row.op));
    let is_stray = |row: &&Row| row.ran_on != device.name && !row.is_lookup && !is_allowed(row);
    let strays =
        rows.iter().filter(|_| device.kind == DeviceKind::Gpu && !is_split).filter(is_stray);
    if let Some(Row { first, op, kind, ran_on, .. }) =
        strays.clone().min_by_key(|row| row.first.place)
    {
        let ops: indexmap::IndexSet<_> = strays.map(|row| &*row.op).collect();
        let (backend, finding) = (inspection.job.backend.name.clone(), Finding::WrongBackend);
        let note = format!(
            "{} fell back to {ran_on}, first at {first}, {op} of {kind}; if that is meant, accept \
             it with --allow-fallback {}",
            device.name,
            Vec::from_iter(ops).join(",")
        );
        cell = cell.error(finding, note);
        cell.detail(|failure| failure.stops.push(Stop { backend, finding, status: None }));
    }
    if rows.iter().any(|row| row.left_out > 0) {
        cell.remark(
            "large products were judged on a sample that has every place in a tile, and the tails",
        );
    }
    if findings.has_repeats {
        cell.remark("the tokens that only fill the cache were judged in one layer of each kind");
    }
    cell.running.placement = placement(rows, device);
    Ok(cell)
}

/// Where a rule of the user's passes an op, none of its nodes is shown as wrong.
fn in_layers(row: &Row, part: &Cell, device: &Device) -> GraphOp {
    let most = if part.fails() { f64::INFINITY } else { 1.0 };
    let layers = row.layers.iter().map(|&(layer, share)| (layer, finite(share.min(most))));
    let elsewhere = (row.ran_on != device.name).then(|| format!(" on {}", row.ran_on));
    GraphOp { name: name_of(row) + &elsewhere.unwrap_or_default(), layers: layers.collect() }
}
