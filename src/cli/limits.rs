//! The flags that choose or replace the tolerances.

use std::path::PathBuf;

use anyhow::Result;
use ulpgate_judge::{Limit, UlpWidth};

use crate::config::Tolerances;
use crate::config::script_limits::{self, FP16};
use crate::config::tolerances::{MayLack, Origin, Rule, Selectors};
use crate::files::console::say;
use crate::report::wording::{one_line, some_of};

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
    /// The format that ULP are counted in; a file's `ulp` limit keeps its own
    /// [default: a tensor's own; f32 for scores]
    #[arg(long)]
    ulp_width: Option<UlpWidth>,
    /// Pass a value within atol + rtol * |reference|, as numpy.allclose does
    #[arg(long, visible_alias = "atol", value_name = "X")]
    tolerance_atol: Option<f64>,
    /// The relative term beside --atol
    #[arg(long, visible_alias = "rtol", value_name = "X")]
    tolerance_rtol: Option<f64>,
    /// Pass a value within this share of the RMS of the reference's row
    #[arg(long, visible_alias = "rms", value_name = "X")]
    tolerance_rms: Option<f64>,
    /// Let this share of the values be past the limit on each value
    #[arg(long, visible_alias = "outliers", value_name = "SHARE")]
    tolerance_outliers: Option<f64>,
    /// The largest normalised mean squared error of a series
    #[arg(long, visible_alias = "nmse", value_name = "X")]
    tolerance_nmse: Option<f64>,
    /// The largest relative L1 error of a series
    #[arg(long, visible_alias = "rel-l1", value_name = "X")]
    tolerance_rel_l1: Option<f64>,
    /// The largest KL divergence of any row's softmax
    #[arg(long, visible_alias = "kl", value_name = "X")]
    tolerance_kl: Option<f64>,
    /// Demand that each row's K greatest values are in the same places
    #[arg(long, visible_alias = "top-k", value_name = "K")]
    tolerance_top_k: Option<u32>,
    /// The least share of rows whose top K agree [default: 1]
    #[arg(long, visible_alias = "top-k-agreement", value_name = "SHARE")]
    tolerance_top_k_agreement: Option<f64>,
    /// The gap in the reference that --top-k takes for a tie
    #[arg(long, visible_alias = "top-k-tie", value_name = "X")]
    tolerance_top_k_tie: Option<f64>,
    /// The least cosine similarity of any row
    #[arg(long, visible_alias = "cosine", value_name = "X")]
    tolerance_cosine: Option<f64>,
    /// The least PSNR of any plane of any frame of pictures
    #[arg(long, visible_alias = "psnr", value_name = "DB")]
    tolerance_psnr: Option<f64>,
    /// Accept that a candidate lacks these metrics; the summary counts them
    #[arg(long, value_name = "METRIC", num_args = 1.., value_delimiter = ',')]
    allow_missing: Vec<String>,
    #[command(flatten)]
    metrics: super::metric_rules::MetricFlags,
}

impl LimitFlags {
    /// The named file, or else `usual`, under any limit from the command line.
    pub fn resolve(&self, usual: impl FnOnce() -> Result<Tolerances>) -> Result<Tolerances> {
        let mut tolerances = self.tolerances.as_deref().map_or_else(usual, Tolerances::load)?;
        let limit = Limit {
            abs: self.tolerance_abs,
            rel: self.tolerance_rel,
            ulp: self.tolerance_ulp,
            atol: self.tolerance_atol,
            rtol: self.tolerance_rtol,
            rms: self.tolerance_rms,
            outliers: self.tolerance_outliers,
            nmse: self.tolerance_nmse,
            rel_l1: self.tolerance_rel_l1,
            kl: self.tolerance_kl,
            top_k: self.tolerance_top_k,
            top_k_agreement: self.tolerance_top_k_agreement,
            top_k_tie: self.tolerance_top_k_tie,
            cosine: self.tolerance_cosine,
            psnr: self.tolerance_psnr,
            ulp_width: self.ulp_width,
            ..Limit::exact()
        };
        tolerances.overrule("command line", limit)?;
        if let Some(width) = self.ulp_width {
            tolerances.count_ulp_in(width);
            note_other_widths(&tolerances, width);
        }
        let metrics = self.allow_missing.iter().flat_map(|item| item.split_whitespace());
        tolerances.may_lack.extend(metrics.map(|metric| MayLack::new(metric, None)));
        tolerances.pairing.extend(self.metrics.rules()?);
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

    pub fn tolerances(&self) -> Result<Tolerances> {
        let usual =
            Some(PathBuf::from("scripts/ci/gpu_ulp_calibration.yaml")).filter(|p| p.exists());
        let table = self.calibration_table.clone().or(usual);
        script_limits::tolerances(self.gpu_id.as_deref(), table.as_deref())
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
