//! Gathers verdicts into one row for each op, type and device.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::fragment::Fragment;
use super::verdict::Verdict;
use crate::findings::{Against, Node, Row};

/// How many rows keep their first failing node for a reproducer.
const MOST_KEPT: usize = 4;

#[derive(Default)]
pub struct Table {
    pub rows: IndexMap<(String, String, String, Against, bool), Row>,
    /// The first failing nodes of some rows, by the row's index.
    pub failures: Vec<(usize, Fragment)>,
    /// That of the last node whose names told.
    layer: Option<u32>,
}

impl Table {
    pub fn describe(&mut self, nodes: &Fragment, place: (u64, u64)) -> Node {
        static LAYER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:blk\.(\d+)\.|cache_\w+_l(\d+)|\S*-(\d+)(?: |$))").expect("it is valid")
        });
        let layer_of = |name: &str| {
            LAYER.captures(name)?.iter().skip(1).flatten().next()?.as_str().parse::<u32>().ok()
        };
        let name = &nodes.result().name;
        // llama.cpp numbers the names in a layer, and ggml makes up one where it gave none.
        if layer_of(name).is_some() || !name.starts_with("node_") && !name.starts_with(' ') {
            self.layer = layer_of(name);
        } else {
            let named = nodes.tensors.iter().filter_map(|tensor| layer_of(&tensor.name));
            self.layer = named.chain(self.layer).max();
        }
        let sources = (0..nodes.op().sources.len()).filter_map(|slot| nodes.source(slot));
        let mut fused_with: Vec<_> = nodes.steps().map(|(node, _)| node.name.clone()).collect();
        fused_with.pop();
        Node {
            place,
            layer: self.layer,
            result: nodes.result().layout(),
            sources: sources.map(|source| source.layout()).collect(),
            fused_with,
        }
    }

    pub fn add(&mut self, nodes: Fragment, node: Node, device: &str, verdict: &Verdict) {
        let Verdict { against, fit } = verdict;
        let op = nodes.steps().map(|(_, op)| &*op.name).collect::<Vec<_>>().join("+");
        let kind = type_of(&nodes);
        let is_lookup = op == "GET_ROWS"
            && nodes.source(0).is_some_and(|table| !nodes.owner(table).weights_in.is_empty());
        let entry =
            self.rows.entry((op.clone(), kind.clone(), device.into(), against.clone(), is_lookup));
        let index = entry.index();
        let row = entry.or_insert_with(|| Row {
            op,
            kind,
            ran_on: device.into(),
            against: against.clone(),
            is_lookup,
            nodes: 0,
            failing_nodes: 0,
            compared: 0,
            unverified: 0,
            outside: 0,
            differing: 0,
            max_abs: 0.0,
            max_nmse: 0.0,
            first: node.clone(),
            worst: None,
            first_failure: None,
            reproducer: None,
        });
        row.nodes += 1;
        row.failing_nodes += u64::from(fit.fails());
        row.compared += fit.compared;
        row.unverified += fit.unverified;
        row.differing += fit.differing;
        row.max_nmse = row.max_nmse.max(fit.nmse());
        row.outside += fit.outside;
        row.max_abs = row.max_abs.max(fit.max_abs);
        if fit.fails() && row.first_failure.is_none() {
            row.first_failure = fit.measured(node.clone());
            if self.failures.len() < MOST_KEPT {
                self.failures.push((index, nodes));
            }
        }
        if row.worst.as_ref().is_none_or(|worst| fit.share() > worst.share) {
            row.worst = fit.measured(node);
        }
    }
}

/// The type that chooses the kernel.
fn type_of(nodes: &Fragment) -> String {
    let chooser = match &*nodes.op().name {
        _ if nodes.is_group() => None,
        "SET_ROWS" | "CPY" => None,
        "FLASH_ATTN_EXT" => nodes.source(1),
        _ => nodes.source(0),
    };
    let kind = chooser.unwrap_or(nodes.result()).type_name();
    let values = nodes.source(2).filter(|_| nodes.op().name == "FLASH_ATTN_EXT");
    match values.map(|values| values.type_name()).filter(|other| *other != kind) {
        Some(other) => format!("{kind}/{other}"),
        None => kind,
    }
}
