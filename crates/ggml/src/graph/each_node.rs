//! Judges every node of a run on the inputs that it had, a stretch of the graph at a time.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use anyhow::Result;
use ulpgate_formats::gguf::Model;

use super::capture::Capture;
use super::fragment::{Op, Tensor};
use super::layers::Layers;
use super::probe::{Next, Probe};
use super::session::{Kind, Watcher};
use super::stretch::Stretch;
use super::table::Table;
use crate::findings::Place;

/// A stretch ends at this many bytes if it has enough nodes to hold any fused group, and else at
/// the second.
const BYTES: [usize; 2] = [64 << 20, 1 << 30];
const ENOUGH_NODES: usize = 64;

pub struct EachNode {
    pub table: Table,
    /// The typical error of each sound node, as a share of its values.
    pub errors: HashMap<Place, f64>,
    /// Whether nodes that only fill the cache were like those of an earlier layer, and not judged.
    pub has_repeats: bool,
    /// The graphs that look up rows, and those that rotate some.
    graphs: [HashSet<u64>; 2],
    model: Arc<Model>,
    capture: Capture,
    /// Of each step in the capture, by its place there.
    places: HashMap<usize, (Place, Option<u32>)>,
    device: String,
    graph: u64,
    layers: Layers,
    /// The layer in which each kind of node first filled the cache, while it is being filled.
    past: Option<HashMap<u64, Option<u32>>>,
    /// The kinds of node, and of pairs of neighbours, that were computed again together.
    replayed: HashSet<Vec<u64>>,
    hasher: RandomState,
    is_running: bool,
}

impl EachNode {
    pub fn new(model: &Arc<Model>) -> Self {
        let (table, errors, has_repeats, graphs, capture, places, device) = Default::default();
        let (graph, layers, past, replayed, hasher, is_running) = Default::default();
        Self {
            table,
            errors,
            has_repeats,
            graphs,
            model: model.clone(),
            capture,
            places,
            device,
            graph,
            layers,
            past,
            replayed,
            hasher,
            is_running,
        }
    }

    /// Whether a graph rotated the cache, and looked up no token.
    pub fn saw_a_shift(&self) -> bool {
        !self.graphs[1].is_subset(&self.graphs[0])
    }

    /// For a run that broke off.
    pub fn last_seen(&self) -> String {
        let (nodes, device) = (&self.capture.nodes, &self.device);
        let place = self.places.get(&nodes.tensors.len().wrapping_sub(1));
        let Some(&(place, layer)) = place.filter(|_| self.is_running) else {
            return "between nodes, or while some were computed together".into();
        };
        let node = nodes.describe(place, layer, false);
        let sources: Vec<_> = node.sources.iter().map(ToString::to_string).collect();
        format!("{device} was at {node}, {} of {}", nodes.op().name, sources.join(" and "))
    }

    /// Judges what has been captured. It must follow the run's last node.
    pub fn close(&mut self, probe: &mut Probe) -> Result<()> {
        let (Capture { mut nodes, memory, .. }, places) =
            (std::mem::take(&mut self.capture), std::mem::take(&mut self.places));
        let Some(last) = nodes.step_places().next_back() else { return Ok(()) };
        nodes.tensors.truncate(last + 1);
        // Most stretches of a large model only repeat an earlier one's layers.
        let kind_of = |(node, op): (&Tensor, &Op)| {
            let tensors = node.sources().map(|source| &nodes.tensors[source]).chain([node]);
            self.hasher.hash_one((
                &self.device,
                &op.name,
                Vec::from_iter(tensors.map(|it| (it.type_id, it.shape))),
            ))
        };
        let (kinds, known) = (Vec::from_iter(nodes.steps().map(kind_of)), self.replayed.len());
        self.replayed.extend(kinds.chunks(1).chain(kinds.windows(2)).map(<[u64]>::to_vec));
        let is_new = self.replayed.len() > known;
        let turn = Some(self.errors.len());
        let stretch = Stretch { nodes: &nodes, alone: &memory, device: &self.device, turn };
        for judged in stretch.judge(probe, is_new)? {
            let (place, layer) = places[&judged.step];
            if !judged.verdict.fit.fails() {
                self.errors.entry(place).or_insert(judged.verdict.fit.error());
            }
            self.table.add(judged, (place, layer), &self.device);
        }
        Ok(())
    }

    fn is_a_repeat(&mut self, next: &Next, layer: Option<u32>) -> bool {
        let Some(firsts) = &mut self.past else { return false };
        let tensors = next.sources.iter().flatten().chain([&next.result]).map(|it| &it.tensor);
        let kind =
            (&next.device, &next.op.name, Vec::from_iter(tensors.map(|it| (it.type_id, it.shape))));
        *firsts.entry(self.hasher.hash_one(kind)).or_insert(layer) != layer
    }
}

impl Watcher for EachNode {
    fn sees_the_past(&self) -> bool {
        true
    }

    fn begin(&mut self, kind: Kind) {
        self.past = (kind == Kind::Past).then(HashMap::new);
    }

    fn next(&mut self, probe: &mut Probe, next: Next) -> Result<()> {
        let is_view = next.op.is_view();
        let layer = if is_view { None } else { self.layers.of(&next) };
        let is_a_repeat = !is_view && self.is_a_repeat(&next, layer);
        let is_full = self.capture.bytes > BYTES[usize::from(self.places.len() < ENOUGH_NODES)];
        let is_elsewhere = (next.place.0, &next.device) != (self.graph, &self.device);
        if is_a_repeat || is_full || is_elsewhere || self.capture.is_overwritten_by(&next) {
            self.close(probe)?;
        }
        (self.graph, self.device) = (next.place.0, next.device.clone());
        for (graphs, op) in self.graphs.iter_mut().zip(["GET_ROWS", "ROPE"]) {
            graphs.extend((next.op.name == op).then_some(self.graph));
        }
        self.has_repeats |= is_a_repeat;
        // A view matters only between steps, where it is part of what a backend may fuse.
        if is_a_repeat || is_view && self.places.is_empty() {
            return Ok(());
        }
        self.capture.add(probe, &self.model, &next)?;
        if !is_view {
            self.places.insert(self.capture.nodes.tensors.len() - 1, (next.place, layer));
            self.is_running = true;
        }
        Ok(())
    }

    fn computed(&mut self, probe: &mut Probe) -> Result<()> {
        if self.is_running {
            self.capture.take_result(probe)?;
        }
        self.is_running = false;
        Ok(())
    }
}
