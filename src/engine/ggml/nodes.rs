//! From what a run found of its nodes, to cells.

use anyhow::{Result, bail};
use ulpgate_ggml::findings::{Against, Findings, Row, UNFUSED_FILE};
use ulpgate_ggml::{Device, DeviceKind};
use ulpgate_judge::{Limit, UlpWidth, ulp_distance};

use super::scenarios::{FUSION, NODES};
use super::{Ggml, read_logits, wording};
use crate::config::selects;
use crate::config::tolerances::{Origin, Subject};
use crate::engine::backend::{Inspection, WrongBackend};
use crate::files::{Naming, digest, file_name, write_atomically};
use crate::process::{Launch, quote};
use crate::report::{
    Cell, CellId, Finding, Metric, Number, Placement, Sides, Skip, Status, Stop, Worst,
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
    rows.iter().for_each(|row| placement.add(&row.ran_on, &row.op, row.nodes));
    placement
}

/// A cell for each op and type, and then one for each of the feature's checks.
pub fn cells(engine: &Ggml, inspection: &Inspection<'_>) -> Result<Vec<Cell>> {
    let findings = Findings::read(inspection.job.folder)?;
    let mut cells = parts(engine, inspection, &findings)?;
    cells.push(summary(engine, inspection, &findings.rows, &cells)?);
    if inspection.job.features[0].checks.contains(&FUSION) {
        let unfused = read_logits(&inspection.job.folder.join(UNFUSED_FILE))?;
        let mut cell = (inspection.compare)(&FUSION, &unfused);
        cell.note.clear();
        if cell.fails() {
            cell.remark("the logits differ between a run node by node and one that may fuse them");
        }
        cells.push(cell);
    }
    Ok(cells)
}

pub fn parts(engine: &Ggml, inspection: &Inspection<'_>, findings: &Findings) -> Result<Vec<Cell>> {
    let has_culprit = findings.rows.iter().any(|row| row.failing_nodes > 0);
    let cell = |row| part(engine, inspection, row, has_culprit).map(inspection.finish);
    findings.rows.iter().map(cell).collect()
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
        Against::Nothing => "nothing",
    };
    let name = format!("{}.{}", row.op, row.kind);
    let id = CellId::new(&job.case.label(), &name, Sides::pair([against, &side]));
    let mut cell = Cell::new(CellId { within: Some(job.features[0].name.clone()), ..id });
    cell.running.devices[1] = is_own.then(|| device.description.clone());
    let Some(worst) = &row.worst else {
        return Ok(match &row.against {
            Against::Nothing => {
                let why = "it has no f64 twin; here other backends are compared with the CPU";
                cell.skipped(Skip::Unmeasurable, why)
            }
            _ if has_culprit => cell.skipped(Skip::Unmeasurable, "its inputs were not finite"),
            _ => cell.error(Finding::NonFinite, "its inputs were not finite"),
        });
    };
    let [a, b] = worst.values.map(f64::from_bits);
    let ulp = Number(ulp_distance(a, b, UlpWidth::F32));
    let finite = |size: f64| Number(if size < f64::MAX { size } else { f64::INFINITY });
    let (at, abs) = (wording::place(worst), finite(if a == b { 0.0 } else { (a - b).abs() }));
    let metric = worst.node.result.name.clone();
    let mut judged = Metric {
        name: metric.clone(),
        rule: if row.against == Against::F64 { "its bound" } else { "built-in" }.into(),
        bound: Some(worst.arithmetic.clone()),
        share: finite(worst.share),
        max_abs: finite(row.max_abs),
        nmse: Some(finite(row.max_nmse)),
        compared: row.compared,
        differing: row.differing,
        failing: row.outside,
        unverified: row.unverified,
        worst: Some(Worst { metric, index: None, at, a: Number(a), b: Number(b), abs, ulp }),
        ..Metric::default()
    };
    // For arithmetic that no bound foresees, a user may put an NMSE in its place.
    let (case, backends, devices) =
        (&job.case.name, [against, own_name], [None, cell.running.devices[1].as_deref()]);
    let subject =
        Subject { case, feature: &name, family: &row.op, backends, devices, geometry: None };
    let rule = inspection.tolerances.rule_for(&subject, "");
    let is_for_ops = rule.origin == Origin::File && rule.selectors.feature.is_some();
    if let Some(nmse) = rule.limit.nmse.filter(|_| is_for_ops) {
        let share = if row.max_nmse == 0.0 { 0.0 } else { row.max_nmse / nmse };
        (judged.rule, judged.bound, judged.share) = (rule.source.clone(), None, finite(share));
        judged.limit = Limit { nmse: Some(nmse), ..Limit::default() };
        judged.failing = if share > 1.0 { judged.failing } else { 0 };
        if nmse >= 1.0 {
            let why = format!("`{}` would pass zeros, whose nmse is 1; give it less", rule.source);
            return Ok(cell.error(Finding::NoEvidence, why));
        }
    }
    judged.status = if judged.share.0 <= 1.0 { Status::Ok } else { Status::Fail };
    let finding = if judged.max_abs.0.is_finite() { Finding::Drift } else { Finding::NonFinite };
    let is_wrong = judged.status.fails();
    cell = Cell { metrics: vec![judged], ..cell }.agreed();
    if is_wrong {
        let first = row.first_failure.as_ref().unwrap_or(worst);
        let divergence = wording::divergence(row, first, keep(engine, inspection, row)?);
        cell = cell.failed(finding, "");
        cell.detail(|failure| failure.divergence = Some(divergence));
    }
    if matches!(row.against, Against::Device(_)) {
        cell.remark(format!("it has no f64 twin, so it is compared with {against}"));
    }
    if row.unverified > 0 && !has_culprit {
        cell.remark(format!(
            "{} values are unverified: their inputs were not finite",
            row.unverified
        ));
    }
    Ok(cell)
}

/// Moves a row's reproducer out of the job's folder. Returns its path and the command to replay it.
fn keep(engine: &Ggml, inspection: &Inspection<'_>, row: &Row) -> Result<Option<[String; 2]>> {
    let (job, mut file) = (inspection.job, None);
    if let Some(reproducer) = &row.reproducer {
        let made = job.folder.join(&reproducer.file);
        // Named by its content, so that the same finding is kept once and replaces no other.
        let name = format!("{:.40}.{}-{}", row.op, row.kind, row.ran_on);
        let (name, content) =
            (file_name(&name, Naming::Readable), digest::of_file(&made)?.to_hex());
        let path = inspection.findings.join(format!("{name}-{content:.8}.gguf"));
        write_atomically(&path, |out| {
            Ok(std::io::copy(&mut std::fs::File::open(&made)?, out).map(drop)?)
        })?;
        file = Some(path);
    }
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
    Ok(file.map(|path| {
        let replay = command.arg("--gguf").arg(&path).command_line();
        [quote(vec![path.into_os_string()]), replay]
    }))
}

/// Where the nodes ran, and the first that is wrong or in the wrong place.
fn summary(
    engine: &Ggml,
    inspection: &Inspection<'_>,
    rows: &[Row],
    parts: &[Cell],
) -> Result<Cell> {
    let device = &engine.found()?.device;
    let mut cell = (inspection.blank)(&NODES).agreed();
    cell.running.devices[1] = Some(device.description.clone());
    let failed = rows.iter().zip(parts).filter(|(_, part)| part.status() == Status::Fail);
    let failed: Vec<_> = failed
        .filter_map(|(row, part)| Some((row, part.failure()?.divergence.as_ref()?)))
        .collect();
    let counted = parts.iter().filter(|part| part.status() != Status::Skip);
    let share = counted.filter_map(|part| Some(part.worst_metric()?.share.0)).fold(0.0, f64::max);
    let own = rows.iter().filter(|row| row.ran_on == device.name);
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
    }
    // An accelerator and the CPU share a graph by design. A GPU should have all but the lookup.
    let is_allowed = |row: &Row| engine.may_fall_back.iter().any(|op| selects(op, &row.op));
    let is_stray = |row: &&Row| row.ran_on != device.name && !row.is_lookup && !is_allowed(row);
    let strays = rows.iter().filter(|_| device.kind == DeviceKind::Gpu).filter(is_stray);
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
    cell.running.placement = placement(rows, device);
    Ok(cell)
}
