//! The limits of the VMAF fork's `cross_backend_parity_gate.py`, for a user's own `vmaf`.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use indexmap::IndexMap;
use serde::Deserialize;
use ulpgate_formats::text;
use ulpgate_formats::video::Geometry;
use ulpgate_judge::Limit;

use super::tolerances::{Growth, Origin, Rule, Selectors, Tolerances, check_limit};

const DEFAULT: f64 = 5e-5;
const LOOSER: [(&str, f64); 3] = [("ciede", 5e-3), ("ssimulacra2", 5e-3), ("psnr_hvs", 5e-4)];
pub const FP16: f64 = 1e-2;

#[derive(Deserialize)]
struct CalibrationTable {
    gpus: Vec<Gpu>,
}

#[derive(Deserialize)]
struct Gpu {
    id: String,
    status: Option<String>,
    features: Option<IndexMap<String, f64>>,
}

/// The script's limits, under the names that it gives their sources.
pub fn tolerances(gpu_id: Option<&str>, table: Option<&Path>) -> Result<Tolerances> {
    let gpu = gpu_id.zip(table).map(|(id, table)| find(id, table)).transpose()?.flatten();
    let source = match (gpu_id, &gpu) {
        (_, Some(gpu)) => format!("placeholder-default:{}", gpu.id),
        (Some(id), None) => format!("no-calibration:{id}"),
        (None, None) => "default".into(),
    };
    let mut tolerances = Tolerances::with_default(rule(&source, None, DEFAULT));
    if let Some(gpu) = &gpu {
        let calibrated = gpu.status.as_deref() == Some("calibrated");
        let source =
            format!("{}:{}", if calibrated { "calibrated" } else { "placeholder" }, gpu.id);
        for (feature, &abs) in gpu.features.iter().flatten() {
            tolerances.push(Rule { origin: Origin::Table, ..rule(&source, Some(feature), abs) });
        }
    }
    for (feature, abs) in LOOSER {
        let selectors = Selectors { spares_variants: false, ..named(feature) };
        tolerances.push(Rule { selectors, ..rule(&source, Some(feature), abs) });
    }
    Ok(tolerances)
}

fn rule(source: &str, feature: Option<&str>, abs: f64) -> Rule {
    Rule {
        source: source.into(),
        selectors: feature.map(named).unwrap_or_default(),
        limit: Limit::exact().or_abs(abs),
        growth: (feature == Some("psnr_hvs")).then_some(Growth::By(hvs_terms)),
        origin: Origin::BuiltIn,
    }
}

/// The script goes by a feature's whole name, so `float_ssim` is not `float_ssim_lcs`.
pub fn named(feature: &str) -> Selectors {
    Selectors { feature: Some(feature.into()), spares_variants: true, ..Selectors::default() }
}

/// The terms that psnr_hvs sums, as a multiple of those at 576x324.
fn hvs_terms(frame: &Geometry) -> f64 {
    let blocks = |side: usize| side.saturating_sub(8) / 7 + 1;
    (64 * blocks(frame.width) * blocks(frame.height)) as f64 / 241_408.0
}

/// The row with this very id, or else the longest match; of equals, the first.
fn find(id: &str, path: &Path) -> Result<Option<Gpu>> {
    let content = text::read_configuration(path)?;
    let parse = || -> Result<CalibrationTable> {
        let table: CalibrationTable = serde_saphyr::from_str(&content)
            .map_err(|cause| anyhow!("{}", cause.without_snippet()))?;
        for (feature, &abs) in table.gpus.iter().flat_map(|gpu| gpu.features.iter().flatten()) {
            check_limit(&Limit::exact().or_abs(abs)).with_context(|| feature.clone())?;
        }
        Ok(table)
    };
    let rows = parse().with_context(|| path.display().to_string())?.gpus.into_iter();
    let matching = rows.filter(|gpu| match gpu.id.strip_suffix('*') {
        Some(prefix) => id.starts_with(prefix),
        None => gpu.id == id,
    });
    Ok(matching.rev().max_by_key(|gpu| (gpu.id == id, gpu.id.len())))
}
