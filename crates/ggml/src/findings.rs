//! What `ulpgate-engine graph` tells the harness of a run.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// The logits of a run that nothing watched, one row a token.
pub const LOGITS_FILE: &str = "logits.npy";
/// The logits of the run in which each node was computed alone.
pub const UNFUSED_FILE: &str = "unfused.npy";

/// Every node of a run, in rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub rows: Vec<Row>,
}

impl Findings {
    pub const FILE: &str = "nodes.json";

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(Self::FILE);
        let read = || Ok::<_, anyhow::Error>(serde_json::from_slice(&std::fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        ulpgate_formats::files::write_bytes(
            &folder.join(Self::FILE),
            serde_json::to_vec_pretty(self)?,
        )
    }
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
    /// The op has no f64 twin, and ran on the device that the others are compared with.
    Nothing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reproducer {
    /// Beside the findings.
    pub file: String,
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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    /// Which of the run's graphs, from 0, and where in it.
    pub place: (u64, u64),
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
