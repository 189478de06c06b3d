//! Puts one way through a model: node by node, then unwatched, and then beside the plain way.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use ulpgate_formats::gguf::TensorType;

use super::each_node::EachNode;
use super::logits::Logits;
use super::noise::{self, Noisy};
use super::probe::Ended;
use super::script::Unfit;
use super::session::Session;
use super::table::Table;
use super::ties;
use crate::Scenario;
use crate::findings::{Drift, Findings, Place, Row};

const NO_FLASH: &str = "llama.cpp gave this model no node of flash attention";

pub struct Ways {
    pub session: Session,
    /// Those that have run node by node.
    seen: HashMap<Scenario, Seen>,
    /// How much of the model's attention is flash when that is asked for, once a run has shown it.
    flash: Option<Flash>,
}

#[derive(Clone, Copy, PartialEq)]
enum Flash {
    None,
    Some,
    All,
}

struct Seen {
    logits: Logits,
    errors: HashMap<Place, f64>,
    /// For each noisy run so far, how far it moved each row.
    noise: Vec<Vec<f64>>,
}

impl Ways {
    pub fn new(session: Session) -> Self {
        Self { session, seen: HashMap::new(), flash: None }
    }

    /// The findings still lack their rows. The logits are those of the unwatched run.
    pub fn run(&mut self, way: &Scenario) -> Result<(Table, Findings, Logits)> {
        // Without flash attention, llama.cpp aborts on quantised values.
        if way.values.is_quantised() && self.flash.is_none() {
            self.watch(&Scenario { flash: true, ..Scenario::default() })?;
        }
        ensure!(!way.flash || self.flash != Some(Flash::None), Unfit(NO_FLASH.into()));
        let why = "some of the model's attention is never flash, and cannot read quantised values";
        ensure!(!way.values.is_quantised() || self.flash == Some(Flash::All), Unfit(why.into()));
        let each = self.watch(way)?;
        let is_sound = each.table.rows.values().all(|row| row.failing_nodes == 0);
        if let Some(why) = self.absence(way, &each)?.filter(|_| is_sound) {
            bail!(Unfit(why));
        }
        let fused = self.session.run(way, None).context("with its nodes fused")?;
        let fusion = Some(self.compare(way, &fused, way)?);
        let mut ways = None;
        if let Some(plain) = way.plain() {
            if !self.seen.contains_key(&plain) {
                self.watch(&plain).context("with all its tokens in one batch")?;
            }
            ways = Some(self.compare(way, &self.seen[&plain].logits.clone(), &plain)?);
        }
        self.seen.retain(|way, _| way.plain().is_none());
        let (has_repeats, are_embeddings) = (each.has_repeats, fused.are_embeddings);
        Ok((
            each.table,
            Findings { fusion, ways, has_repeats, are_embeddings, ..Findings::default() },
            fused,
        ))
    }

    fn watch(&mut self, way: &Scenario) -> Result<EachNode> {
        // A model that does not load has been at no node.
        self.session.tokens(way)?;
        let mut each = EachNode::new(&self.session.model);
        let logits = self.session.run(way, Some(&mut each));
        let logits = logits.and_then(|it| each.close(&mut self.session.probe).map(|()| it));
        let logits = logits.map_err(|error| match error.is::<Ended>() {
            true => error.context(each.last_seen()),
            false => error,
        })?;
        if way.flash {
            self.flash =
                Some(match each.table.rows.values().any(|row| row.op == "FLASH_ATTN_EXT") {
                    false => Flash::None,
                    true if each.table.multiplied_values => Flash::Some,
                    true => Flash::All,
                });
        }
        self.seen.insert(
            *way,
            Seen { logits, errors: std::mem::take(&mut each.errors), noise: Vec::new() },
        );
        Ok(each)
    }

    /// What the way is for, if the run shows none of it.
    fn absence(&self, way: &Scenario, each: &EachNode) -> Result<Option<String>> {
        let has = |is_it: &dyn Fn(&Row) -> bool| each.table.rows.values().any(is_it);
        let stores = |kind: TensorType| {
            has(&|row| ["SET_ROWS", "CPY"].contains(&&*row.op) && row.kind == kind.name())
        };
        let cache = [way.keys, way.values].into_iter().find(|&kind| kind != TensorType::F16);
        let has_two_devices = has(&|row| row.ran_on != self.session.device && !row.is_lookup);
        Ok(Some(match cache {
            _ if way.flash && self.flash == Some(Flash::None) => NO_FLASH.into(),
            Some(kind) if !stores(kind) => format!("the model wrote to no cache of {kind}"),
            _ if way.shift && !each.saw_a_shift() => "a shift rotates nothing in this model".into(),
            _ if way.experts_on_cpu && !has(&|row| row.op == "MUL_MAT_ID") => {
                "the model has no experts".into()
            }
            _ if way.lora && !each.table.saw_a_lora => {
                "llama.cpp applied the LoRA to no node".into()
            }
            _ if way.offload.is_some() && self.session.is_on_gpu()? && !has_two_devices => {
                "that leaves none of the model's layers to the CPU".into()
            }
            _ => return Ok(None),
        }))
    }

    /// For each row, the furthest that it moved in so many noisy runs.
    fn noise(&mut self, way: &Scenario, runs: usize) -> Result<Vec<f64>> {
        let seen = self.seen.get_mut(way).context("the way has not run")?;
        for seed in seen.noise.len()..runs {
            let noisy = self.session.run(way, Some(&mut Noisy::new(&seen.errors, seed as u64)))?;
            seen.noise.push(noisy.distances(&seen.logits));
        }
        let of_row = |row| seen.noise[..runs].iter().map(|run| run[row]).fold(0.0, f64::max);
        Ok((0..seen.logits.rows.len()).map(of_row).collect())
    }

    /// The way's logits node by node, against `other`, which has the noise of `other_way`.
    fn compare(&mut self, way: &Scenario, other: &Logits, other_way: &Scenario) -> Result<Drift> {
        let (own, mut noise) = (self.seen[way].logits.clone(), Vec::new());
        // More noisy runs can only widen the limit, so they are made only while it is nearly used up.
        for [own_runs, other_runs] in [[0, 0], [0, 1], [1, 1], [3, 3]] {
            let pairs =
                self.noise(way, own_runs)?.into_iter().zip(self.noise(other_way, other_runs)?);
            noise = pairs.map(|(own, other)| own.hypot(other)).collect();
            if noise::drift([&own, other], &noise).share <= 0.5 {
                break;
            }
        }
        let drift = |logits: &Logits| noise::drift([logits, other], &noise);
        let agrees = |logits: &Logits| drift(logits).failing.is_empty();
        if agrees(&own) {
            return Ok(drift(&own));
        }
        let (settled, ties) = ties::settle(&mut self.session, way, |_| Ok(other.clone()), agrees)?;
        Ok(if agrees(&settled) && !ties.is_empty() {
            Drift { ties, ..drift(&settled) }
        } else {
            drift(&own)
        })
    }
}
