//! What `ulpgate-engine graph` tells the harness of a run.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use ulpgate_formats::digest;

use crate::Scenario;

/// Which of a run's graphs, from 0, and where in it.
pub type Place = (u64, u64);

/// Those of one way, in a job's folder.
pub struct Files {
    folder: PathBuf,
    stem: String,
}

impl Files {
    pub fn of(folder: &Path, way: &Scenario) -> Self {
        Self { folder: folder.into(), stem: digest::of_parts([way.to_string()])[..12].into() }
    }

    fn findings(&self) -> PathBuf {
        self.folder.join(format!("{}.json", self.stem))
    }

    /// Of a run that nothing watched, one row a token.
    pub fn logits(&self) -> PathBuf {
        self.findings().with_extension("npy")
    }

    pub fn dump(&self) -> PathBuf {
        self.findings().with_extension("safetensors")
    }

    pub fn stem_of_row(&self, row: usize) -> String {
        format!("{}-{row}", self.stem)
    }
}

/// What one way showed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    /// Why the model cannot take this way, if so.
    pub left_out: Option<String>,
    /// Every node of the run.
    pub rows: Vec<Row>,
    /// Whether nodes that only fill the cache were like those of an earlier layer, and not judged.
    pub has_repeats: bool,
    pub are_embeddings: bool,
    /// The unwatched run against that node by node, and the latter against the plain way.
    pub fusion: Option<Drift>,
    pub ways: Option<Drift>,
    /// Those that were decided otherwise, to come nearer to another backend.
    pub ties: Vec<Tie>,
}

impl Findings {
    pub fn read(files: &Files) -> Result<Self> {
        let path = files.findings();
        let read = || Ok::<_, anyhow::Error>(serde_json::from_slice(&std::fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn write(&self, files: &Files) -> Result<()> {
        ulpgate_formats::files::write_bytes(&files.findings(), serde_json::to_vec_pretty(self)?)
    }
}

/// How far apart two runs' logits are. A distance is a share of the length of a token's logits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Drift {
    pub rows: u64,
    pub width: u64,
    pub differing: u64,
    pub failing: Vec<u64>,
    pub furthest: f64,
    pub max_abs: f64,
    /// The row that uses most of its limit, with that share, its distance and its noise.
    pub row: u64,
    pub share: f64,
    pub distance: f64,
    pub noise: f64,
    /// Those that had to be decided otherwise for the runs to agree.
    pub ties: Vec<Tie>,
}

/// The last expert that a router took for a token, and the first that it passed over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tie {
    pub token: usize,
    pub layer: Option<u32>,
    pub experts: [usize; 2],
    pub scores: [f64; 2],
}

/// A write into the guard values beside a result.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Overrun {
    pub is_past_the_end: bool,
    /// In bytes from the result.
    pub reach: u64,
}

/// The nodes of one op and type that ran on one device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// As ggml names it; the ops of a fused group are joined by `+`.
    pub op: String,
    /// Of the weights or the cache, or else of the first source.
    pub kind: String,
    pub ran_on: String,
    pub against: Against,
    /// Why they have no f64 twin.
    pub refusal: Option<String>,
    /// Whether other rows count these nodes too.
    pub is_again: bool,
    /// That of the node with the largest typical error, and that error as a share of its values.
    pub arithmetic: String,
    pub error: f64,
    /// The values that a sample passed over.
    pub left_out: u64,
    /// Whether they look up embeddings, which llama.cpp keeps on the CPU whatever the backend.
    pub is_lookup: bool,
    pub nodes: u64,
    pub failing_nodes: u64,
    pub compared: u64,
    pub differing: u64,
    /// Values with no exact result, because their inputs were not finite.
    pub unverified: u64,
    pub outside: u64,
    pub max_abs: f64,
    /// That of the node where it is largest.
    pub max_nmse: f64,
    /// The largest share of its bound that a node uses, in each layer.
    pub layers: Vec<(Option<u32>, f64)>,
    pub first: Node,
    pub worst: Option<Measured>,
    pub first_failure: Option<Measured>,
    pub reproducer: Option<Reproducer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Against {
    F64,
    /// The op has no f64 twin, and was replayed on this device.
    Device(String),
    /// The same nodes, computed one by one.
    Unfused,
    /// The guard values on both sides of the result.
    Guards,
    /// The op has no f64 twin, and no other device has it.
    Nothing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reproducer {
    /// Beside the findings: the GGUF file, then any C++ program and line for `test-backend-ops`.
    pub files: Vec<String>,
    /// Whether it failed when it was replayed outside the model.
    pub fails_alone: bool,
    /// Its result's shape, after shrinking.
    pub shape: [usize; 4],
}

/// A node's result against what it should be. Magnitudes stop at `f64::MAX`, which JSON can hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    pub node: Node,
    /// The rounding that its bound allows for, such as `f32`.
    pub arithmetic: String,
    /// The share of the bound that it uses; above 1 fails.
    pub share: f64,
    pub nmse: f64,
    pub compared: u64,
    pub outside: u64,
    /// The lowest and the highest coordinates of the values outside their bounds.
    pub outside_within: Option<[[usize; 4]; 2]>,
    /// The value that uses most of its bound, in ggml's order of axes.
    pub at: [usize; 4],
    /// The bits of two f64, which may not be finite: what was expected, and what was found.
    pub values: [u64; 2],
    pub bound: f64,
    pub overrun: Option<Overrun>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub place: Place,
    pub layer: Option<u32>,
    pub result: Layout,
    pub sources: Vec<Layout>,
    /// The nodes before it in a fused group, by name.
    pub fused_with: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub name: String,
    pub kind: String,
    pub shape: [usize; 4],
    /// In bytes.
    pub strides: [usize; 4],
}

impl fmt::Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "`{}` {} {:?} strides {:?}", self.name, self.kind, self.shape, self.strides)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "node {} `{}`", self.place.1, self.result.name)?;
        self.layer.map_or(Ok(()), |layer| write!(out, " in layer {layer}"))
    }
}
