//! The one report value, and its views.

mod cell;
pub mod clips;
pub mod findings;
pub mod github;
pub mod html;
pub mod junit;
mod ledger;
pub mod markdown;
pub mod measures;
mod metric;
mod number;
pub mod picture;
mod placement;
pub mod rows;
pub mod table;
pub mod wording;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::cell::{Cell, Divergence, Finding, Status, Stop};
pub use self::ledger::{Asked, AskedKind, Fate, Skip};
pub use self::metric::{Metric, Pooled, Rows, Worst};
pub use self::number::Number;
pub use self::picture::Picture;
pub use self::placement::Placement;
pub use self::rows::Grouping;

pub const SCHEMA_VERSION: u32 = 1;

/// The only environment variables that a report records; others may hold secrets.
const RECORDED_VARIABLES: [&str; 9] = [
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "OCL_ICD_FILENAMES",
    "OCL_ICD_VENDORS",
    "OMP_NUM_THREADS",
    "ONEAPI_DEVICE_SELECTOR",
    "SYCL_CACHE_PERSISTENT",
    "SYCL_PROGRAM_COMPILE_OPTIONS",
    "ZE_AFFINITY_MASK",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub schema_version: u32,
    pub ulpgate_version: String,
    pub platform: String,
    /// Whether the exit status is 0. Only the audit sets it.
    pub passed: bool,
    pub summary: Summary,
    /// What a reader must know besides the cells, such as a skipped backend.
    pub warnings: Vec<String>,
    pub backends: Vec<BackendInfo>,
    pub environment: BTreeMap<String, String>,
    /// Where ulpgate ran, and so where the cells' commands work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    /// Wall time.
    pub seconds: f64,
    /// The time of all engine processes together.
    pub engine_seconds: f64,
    /// Which part of a plan this is, under `run --partition`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<Partition>,
    /// Of a sweep, whose cells stand for groups of inputs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// Why the run never reached its verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<String>,
    /// What the user asked for besides cells, and what became of it.
    #[serde(default)]
    pub ledger: Vec<Asked>,
    pub cells: Vec<Cell>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub ok: usize,
    pub fail: usize,
    pub error: usize,
    pub skip: usize,
    /// Metrics that a backend lacks with the user's leave, counted in each cell.
    #[serde(default)]
    pub missing: usize,
    /// Tensors and metrics that pairing rules left out, counted in each cell.
    #[serde(default)]
    pub ignored: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BackendInfo {
    pub name: String,
    pub device: Option<String>,
    /// The engine's program, its version and what built it, as far as they are known.
    pub build: Option<String>,
    /// Why it did not run.
    pub skipped: Option<String>,
    /// Whether it is one of ulpgate's own engines, and so says nothing of the user's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_bundled: bool,
    /// The version that the engine reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Why nothing shows that it ran where it was asked to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unconfirmed: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    /// From 1.
    pub part: usize,
    pub parts: usize,
    /// A digest of the whole plan: its cells, inputs and limits.
    pub plan: String,
    /// The names of the cells that this part must hold.
    pub cells: Vec<String>,
    /// What else all parts must have in common, such as `--repeat`.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// A digest of each backend's program and scripts.
    #[serde(default)]
    pub programs: BTreeMap<String, String>,
}

impl Partition {
    /// The setting that holds the commit, and a digest of any changes to it.
    pub const REVISION: &str = "the revision";
}

impl Report {
    /// A report from this machine, which has not passed until it is audited.
    pub fn new(cells: Vec<Cell>) -> Self {
        let recorded = |name: &&str| Some((name.to_string(), std::env::var(name).ok()?));
        let mut report = Self {
            schema_version: SCHEMA_VERSION,
            ulpgate_version: env!("CARGO_PKG_VERSION").into(),
            platform: format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS),
            environment: RECORDED_VARIABLES.iter().filter_map(recorded).collect(),
            directory: std::env::current_dir().ok().map(|it| it.display().to_string()),
            cells,
            ..Self::default()
        };
        picture::keep_few_previews(&mut report.cells);
        report.recount();
        report
    }

    pub fn recount(&mut self) {
        let count = |status| self.cells.iter().filter(|cell| cell.status == status).count();
        let [ok, fail, error, skip] =
            [Status::Ok, Status::Fail, Status::Error, Status::Skip].map(count);
        let missing = self.cells.iter().map(|cell| cell.missing_metrics.len()).sum();
        let ignored = self.cells.iter().map(|cell| cell.ignored.len()).sum();
        self.summary = Summary { ok, fail, error, skip, missing, ignored };
    }

    /// Notes something that all parts of a partitioned run must have in common.
    pub fn set(&mut self, setting: &str, value: &str) {
        if let Some(partition) = &mut self.partition {
            partition.settings.insert(setting.into(), value.into());
        }
    }

    /// Adds a warning, once.
    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(|cell| cell.status.fails())
    }
}
