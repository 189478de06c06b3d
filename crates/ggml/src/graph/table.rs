//! Gathers verdicts into one row for each op, type and device.

use indexmap::IndexMap;

use super::fragment::Fragment;
use super::stretch::Judged;
use super::verdict::Verdict;
use crate::findings::{Against, Place, Row};

/// How many rows keep their first failing node for a reproducer.
const MOST_KEPT: usize = 4;

#[derive(Default)]
pub struct Table {
    pub rows: IndexMap<(String, String, String, Against, bool), Row>,
    /// The first failing nodes of some rows, by the row's index.
    pub failures: Vec<(usize, Fragment)>,
    pub saw_a_lora: bool,
    /// Whether a plain product read the cache's values, as flash attention would not have it.
    pub multiplied_values: bool,
}

impl Table {
    pub fn add(&mut self, judged: Judged, at: (Place, Option<u32>), device: &str) {
        let (nodes, Verdict { against, fit, refusal, .. }) = (&judged.nodes, &judged.verdict);
        self.saw_a_lora |= nodes.tensors.iter().any(|tensor| tensor.name.ends_with(".lora_a"));
        let reads_values =
            nodes.source(0).is_some_and(|it| nodes.owner(it).name.starts_with("cache_v"));
        self.multiplied_values |= reads_values && ["MUL_MAT", "CONT"].contains(&&*nodes.op().name);
        let op = nodes.steps().map(|(_, op)| &*op.name).collect::<Vec<_>>().join("+");
        let kind = type_of(nodes);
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
            refusal: refusal.clone(),
            is_lookup,
            is_again: matches!(against, Against::Unfused | Against::Guards),
            arithmetic: fit.arithmetic.into(),
            error: 0.0,
            left_out: 0,
            nodes: 0,
            failing_nodes: 0,
            compared: 0,
            unverified: 0,
            outside: 0,
            differing: 0,
            max_abs: 0.0,
            max_nmse: 0.0,
            layers: Vec::new(),
            first: nodes.describe(at.0, at.1, true),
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
        row.left_out += fit.left_out;
        match row.layers.iter_mut().find(|(layer, _)| *layer == at.1) {
            Some((_, most)) => *most = most.max(fit.share()),
            None => row.layers.push((at.1, fit.share())),
        }
        if fit.error() > row.error {
            (row.arithmetic, row.error) = (fit.arithmetic.into(), fit.error());
        }
        if row.worst.as_ref().is_none_or(|worst| fit.share() > worst.share) {
            row.worst = judged.measured(at);
        }
        if fit.fails() && row.first_failure.is_none() {
            row.first_failure = judged.measured(at);
            if self.failures.len() < MOST_KEPT {
                self.failures.push((index, judged.nodes));
            }
        }
    }
}

/// The type that chooses the kernel.
fn type_of(nodes: &Fragment) -> String {
    if nodes.is_group() {
        return nodes.result().type_name();
    }
    let chooser = match &*nodes.op().name {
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
