//! The flags that choose or replace the tolerances.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ulpgate_judge::{Limit, UlpWidth};

use super::metric_rules::MetricFlags;
use crate::config::Tolerances;
use crate::config::script_limits::{self, FP16};
use crate::config::tolerances::{Origin, Rule, Selectors};
use crate::files::console::say;
use crate::report::wording::{one_line, some_of};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Limits")]
pub struct FileFlag {
    /// The file of limits [default: the project's tolerances.toml]
    #[arg(long, value_name = "FILE")]
    pub tolerances: Option<PathBuf>,
}

impl FileFlag {
    /// The named file, or else `usual`.
    pub fn load(&self, usual: impl FnOnce() -> Result<Tolerances>) -> Result<Tolerances> {
        self.tolerances.as_deref().map_or_else(usual, Tolerances::load)
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Limits")]
pub struct LimitFlags {
    #[command(flatten)]
    pub file: FileFlag,
    #[command(flatten)]
    pub metrics: MetricFlags,
    #[command(flatten, next_help_heading = "A limit in place of every rule")]
    limit: Limit,
}

impl LimitFlags {
    /// The named file, or else `usual`, under any limit from the command line.
    pub fn resolve(&self, usual: impl FnOnce() -> Result<Tolerances>) -> Result<Tolerances> {
        self.over(self.file.load(usual)?)
    }

    pub fn over(&self, mut tolerances: Tolerances) -> Result<Tolerances> {
        tolerances.overrule("command line", self.limit)?;
        if let Some(width) = self.limit.ulp_width {
            tolerances.count_ulp_in(width);
            note_other_widths(&tolerances, width);
        }
        self.metrics.apply(&mut tolerances)?;
        Ok(tolerances)
    }
}

/// In another width a rule's `ulp` would be another limit, so it keeps its own.
fn note_other_widths(tolerances: &Tolerances, width: UlpWidth) {
    let rules = tolerances.rules();
    let others = rules.iter().filter(|rule| rule.limit.ulp_width != Some(width));
    let others: Vec<_> = others.map(|rule| &rule.source).collect();
    if !others.is_empty() && rules.iter().all(|rule| rule.origin != Origin::CommandLine) {
        say!(
            "WARNING: --ulp-width {width} does not change a rule that limits `ulp`, so these count \
             in their own width: {}. --tolerance-ulp replaces them",
            one_line(&some_of(&others))
        );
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

    /// The GPU's row over the project's `file`, or else over the script's own limits.
    pub fn tolerances(&self, file: Option<&Path>) -> Result<Tolerances> {
        let usual =
            Some(PathBuf::from("scripts/ci/gpu_ulp_calibration.yaml")).filter(|p| p.exists());
        let table = self.calibration_table.clone().or(usual);
        let of_script = script_limits::tolerances(self.gpu_id.as_deref(), table.as_deref())?;
        let Some(mut tolerances) = file.map(Tolerances::load).transpose()? else {
            return Ok(of_script);
        };
        for rule in of_script.rules().iter().filter(|rule| rule.origin == Origin::Table) {
            tolerances.push(Rule { origin: Origin::CommandLine, ..rule.clone() });
        }
        Ok(tolerances)
    }

    pub fn apply(&self, tolerances: &mut Tolerances) {
        let of_flag = |flag, word: &str| Origin::Flag { flag, word: word.into() };
        for name in self.hold_exact.iter().flat_map(|item| item.split_whitespace()) {
            let of_backend = Selectors { backend: Some(name.into()), ..Selectors::default() };
            let of_feature = Selectors { feature: Some(name.into()), ..Selectors::default() };
            for selectors in [of_backend, of_feature] {
                let equal = Limit::exact().or_abs(0.0);
                tolerances.push(rule(
                    "held-exact",
                    selectors,
                    equal,
                    of_flag("--hold-exact", name),
                ));
            }
        }
        for name in self.fp16_features.iter().flat_map(|item| item.split_whitespace()) {
            let (limit, origin) = (Limit::exact().or_abs(FP16), of_flag("--fp16-features", name));
            tolerances.push(rule("fp16", script_limits::named(name), limit, origin));
        }
        let unread = self.calibration_table.clone().filter(|_| !self.names_a_gpu());
        tolerances.unread.extend(unread.map(|file| (file, "no --gpu-id chooses a row of it")));
    }
}

fn rule(source: &str, selectors: Selectors, limit: Limit, origin: Origin) -> Rule {
    Rule { source: source.into(), selectors, limit, growth: None, origin }
}
