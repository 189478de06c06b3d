//! The one report value, and its views.

mod asked;
mod cell;
mod changes;
pub mod clips;
pub mod evidence;
pub mod findings;
pub mod github;
pub mod html;
pub mod json;
pub mod junit;
mod legs;
pub mod markdown;
pub mod measures;
mod metric;
mod number;
pub mod picture;
mod placement;
pub mod rows;
pub mod table;
mod verdict;
pub mod wording;

use std::collections::BTreeMap;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

pub use self::asked::{Asked, AskedKind, Standing};
pub use self::cell::{Cell, CellId, Rules, Running, Sides, Unjudged};
pub use self::changes::{Change, Changes};
pub use self::evidence::Evidence;
pub use self::metric::{Metric, MetricKind, Pooled, Rows, Worst};
pub use self::number::Number;
pub use self::picture::Picture;
pub use self::placement::Placement;
pub use self::rows::Grouping;
pub use self::verdict::{
    Divergence, Failure, Finding, Graph, GraphOp, Skip, Status, Stop, Verdict,
};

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

#[derive(Clone, Debug)]
pub struct Report {
    /// Whether the exit status is 0.
    pub passed: bool,
    pub about: About,
    pub asked: Vec<Asked>,
    pub cells: Vec<Cell>,
}

/// What is known of a run besides its verdicts.
#[derive(Clone, Debug, Default)]
pub struct About {
    pub ulpgate_version: String,
    pub platform: String,
    pub environment: BTreeMap<String, String>,
    /// Where ulpgate ran, and so where the cells' commands work.
    pub directory: Option<String>,
    /// What a reader must know besides the cells, such as a skipped backend.
    pub warnings: IndexSet<String>,
    pub backends: Vec<BackendInfo>,
    /// Wall time.
    pub seconds: f64,
    /// The time of all engine processes together.
    pub engine_seconds: f64,
    /// Where the limits are from.
    pub limits: Option<String>,
    pub changes: Option<Changes>,
    /// Which part of which plan this is, for `merge`.
    pub partition: Option<Partition>,
    /// Of a sweep, whose cells stand for groups of inputs.
    pub seed: Option<u64>,
    /// Why the run never reached its verdict.
    pub unfinished: Option<String>,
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
    /// Why it is not known that all of its work ran on its device.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unconfirmed: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    /// From 1.
    pub part: usize,
    pub parts: usize,
    /// Whether the run was not partitioned, and so answers for its plan itself.
    #[serde(skip)]
    pub is_whole: bool,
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
    /// Digests of the cases, inputs and limits. Legs share these, whatever their backends.
    #[serde(default)]
    pub suite: BTreeMap<String, String>,
    /// The manifest's patterns for the legs that must be there.
    #[serde(default, skip_serializing_if = "IndexSet::is_empty")]
    pub legs: IndexSet<String>,
}

/// A small table that stands before the results.
#[derive(Serialize)]
pub struct Overview {
    pub title: String,
    /// The first is the header.
    pub rows: Vec<Vec<String>>,
}

impl Overview {
    /// None, with no rows.
    fn of(
        title: &str,
        header: Vec<String>,
        rows: impl Iterator<Item = Vec<String>>,
    ) -> Option<Self> {
        let rows = Vec::from_iter([header].into_iter().chain(rows));
        (rows.len() > 1).then(|| Self { title: title.into(), rows })
    }
}

impl Partition {
    /// The setting that holds the commit, and a digest of any changes to it.
    pub const REVISION: &str = "the revision";
}

impl About {
    /// Of a run on this machine.
    pub fn here() -> Self {
        let recorded = |name: &&str| Some((name.to_string(), std::env::var(name).ok()?));
        Self {
            ulpgate_version: env!("CARGO_PKG_VERSION").into(),
            platform: format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS),
            environment: RECORDED_VARIABLES.iter().filter_map(recorded).collect(),
            directory: std::env::current_dir().ok().map(|it| it.display().to_string()),
            ..Self::default()
        }
    }

    /// Notes something that all parts of a partitioned run must have in common.
    pub fn set(&mut self, setting: &str, value: &str) {
        if let Some(partition) = &mut self.partition {
            partition.settings.insert(setting.into(), value.into());
        }
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.insert(warning.into());
    }
}

impl Report {
    pub fn summary(&self) -> Summary {
        let count = |status| self.cells.iter().filter(|cell| cell.status() == status).count();
        let [ok, fail, error, skip] =
            [Status::Ok, Status::Fail, Status::Error, Status::Skip].map(count);
        let missing = self.cells.iter().map(|cell| cell.unjudged.missing.len()).sum();
        let ignored = self.cells.iter().map(|cell| cell.unjudged.ignored.len()).sum();
        Summary { ok, fail, error, skip, missing, ignored }
    }

    /// What has changed since the base, besides new failures, and what each device gave.
    fn overviews(&self) -> Vec<Overview> {
        changes::others(self).into_iter().chain(legs::table(self)).collect()
    }

    pub fn failures(&self) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(|cell| cell.fails())
    }
}
