//! Where the nodes of a graph ran.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// For each device, how many nodes of each op it computed. The device that was asked for is first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Placement(IndexMap<String, IndexMap<String, u64>>);

impl Placement {
    pub fn asked_of(device: &str) -> Self {
        Self([(device.into(), IndexMap::new())].into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, device: &str, op: &str, nodes: u64) {
        *self.0.entry(device.into()).or_default().entry(op.into()).or_default() += nodes;
    }

    pub fn join(&mut self, other: &Self) {
        for (device, ops) in &other.0 {
            self.0.entry(device.clone()).or_default();
            ops.iter().for_each(|(op, &nodes)| self.add(device, op, nodes));
        }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, (device, ops)) in self.0.iter().enumerate() {
            let nodes: u64 = ops.values().sum();
            let ops = Vec::from_iter(ops.keys().map(String::as_str)).join(", ");
            match place {
                0 if nodes == 1 => write!(out, "1 node ran on {device}")?,
                0 => write!(out, "{nodes} nodes ran on {device}")?,
                _ => write!(out, ", {nodes} on {device} ({ops})")?,
            }
        }
        Ok(())
    }
}
