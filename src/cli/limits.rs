//! The flags that choose or replace the tolerances.

use std::path::PathBuf;

use anyhow::Result;

use crate::config::tolerances::{Rule, Selectors, check_limit};
use crate::config::{Tolerances, script_limits};
use crate::judge::{Limit, UlpWidth};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Limits")]
pub struct LimitFlags {
    /// The file of limits [default: tolerances.toml beside the manifest]
    #[arg(long, value_name = "FILE")]
    pub tolerances: Option<PathBuf>,
    /// Judge everything by this absolute limit instead
    #[arg(long, value_name = "X")]
    tolerance_abs: Option<f64>,
    /// Judge everything by this relative limit instead
    #[arg(long, value_name = "X")]
    tolerance_rel: Option<f64>,
    /// Judge everything by this many ULP instead
    #[arg(long, value_name = "N")]
    tolerance_ulp: Option<f64>,
    /// The format that --tolerance-ulp counts in [default: a tensor's own; f32 for scores]
    #[arg(long, requires = "tolerance_ulp")]
    ulp_width: Option<UlpWidth>,
}

impl LimitFlags {
    /// The named file, or else `usual`, under any limit from the command line.
    pub fn resolve(&self, usual: impl FnOnce() -> Result<Tolerances>) -> Result<Tolerances> {
        let mut tolerances = self.tolerances.as_deref().map_or_else(usual, Tolerances::load)?;
        let Self { tolerance_abs: abs, tolerance_rel: rel, tolerance_ulp: ulp, ulp_width, .. } =
            *self;
        let limit = Limit { abs, rel, ulp, ulp_width, ..Limit::exact() };
        check_limit(&limit)?;
        if limit.bounds_values() {
            tolerances.push(forced("command line", Selectors::default(), limit));
        }
        Ok(tolerances)
    }
}

/// The limits of the VMAF fork's gate script.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Limits")]
pub struct ScriptFlags {
    /// Backends (or features) whose cells must be equal
    #[arg(long, value_name = "NAME", num_args = 0.., value_delimiter = ',')]
    hold_exact: Vec<String>,
    /// Features that get the half-precision limit of 1e-2
    #[arg(long, value_name = "NAME", num_args = 0.., value_delimiter = ',')]
    fp16_features: Vec<String>,
    /// The row of --calibration-table to take limits from, such as cuda:8.6
    #[arg(long, value_name = "ID", conflicts_with = "tolerances")]
    gpu_id: Option<String>,
    /// Limits for each GPU, as YAML [default: scripts/ci/gpu_ulp_calibration.yaml, if it is there]
    #[arg(long, value_name = "FILE")]
    calibration_table: Option<PathBuf>,
}

impl ScriptFlags {
    pub fn names_a_gpu(&self) -> bool {
        self.gpu_id.is_some()
    }

    pub fn tolerances(&self) -> Result<Tolerances> {
        let usual =
            Some(PathBuf::from("scripts/ci/gpu_ulp_calibration.yaml")).filter(|p| p.exists());
        let table = self.calibration_table.clone().or(usual);
        script_limits::tolerances(self.gpu_id.as_deref(), table.as_deref())
    }

    pub fn apply(&self, tolerances: &mut Tolerances) {
        let of_feature =
            |name: &String| Selectors { feature: Some(name.clone()), ..Selectors::default() };
        let equal = Limit::exact().or_abs(0.0);
        for name in &self.hold_exact {
            let of_backend = Selectors { backend: Some(name.clone()), ..Selectors::default() };
            tolerances.push(forced("held-exact", of_backend, equal));
            tolerances.push(forced("held-exact", of_feature(name), equal));
        }
        for name in &self.fp16_features {
            let limit = Limit::exact().or_abs(script_limits::FP16);
            tolerances.push(forced("fp16", of_feature(name), limit));
        }
    }
}

fn forced(source: &str, selectors: Selectors, limit: Limit) -> Rule {
    Rule { source: source.into(), selectors, limit, growth: None, forced: true }
}
