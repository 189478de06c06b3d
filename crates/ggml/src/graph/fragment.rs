//! A few nodes cut out of a graph, with the data that they read.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use ulpgate_formats::gguf::{Model, StoredType, TensorInfo, TensorType};

use crate::findings::{Layout, Node, Place};

pub type Shape = [usize; 4];
/// What the nodes of a fragment have left in the tensors that they write to, by their places.
pub type Memory = HashMap<usize, Data>;

/// As ggml has it: the first axis is a row, and strides are in bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tensor {
    pub name: String,
    pub type_id: u32,
    pub shape: Shape,
    pub strides: Shape,
    /// For a weight, the name of the buffer that holds it.
    pub weights_in: String,
    /// The earlier tensor whose memory it uses, from `offset` on.
    pub views: Option<usize>,
    pub offset: usize,
    /// What computes it, unless it is an input.
    pub op: Option<Op>,
    #[serde(skip)]
    pub data: Data,
    /// For a weight of the model that the probe has loaded, its address there.
    #[serde(skip)]
    pub in_model: Option<i64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Op {
    /// Such as `UNARY`.
    pub family: String,
    /// Such as `SILU`.
    pub name: String,
    pub params: Vec<i32>,
    pub sources: Vec<Option<usize>>,
}

#[derive(Clone, Debug)]
pub enum Data {
    Bytes(Arc<Vec<u8>>),
    /// A weight stays in its file. A backend may have repacked its copy, or damaged it.
    File(Arc<Model>, TensorInfo),
}

/// Each tensor comes after those that it refers to, and the last is the result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fragment {
    pub tensors: Vec<Tensor>,
}

impl Default for Data {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl From<Vec<u8>> for Data {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(Arc::new(bytes))
    }
}

impl Data {
    pub fn size(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::File(_, info) => info.bytes().unwrap_or(0) as usize,
        }
    }

    pub fn part(&self, start: usize, size: usize) -> Result<Cow<'_, [u8]>> {
        match self {
            Self::Bytes(bytes) => {
                let part = bytes.get(start..).and_then(|rest| rest.get(..size));
                part.map(Cow::Borrowed).context("a node reads past the end of a tensor")
            }
            Self::File(model, info) => {
                let mut part = vec![0; size];
                model.read_at(info, start as u64, &mut part)?;
                Ok(Cow::Owned(part))
            }
        }
    }

    pub fn whole(&self) -> Result<Cow<'_, [u8]>> {
        self.part(0, self.size())
    }
}

impl PartialEq for Data {
    fn eq(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Bytes(own), Self::Bytes(other)) if own == other)
    }
}

impl Tensor {
    /// Whether it computes something.
    pub fn is_step(&self) -> bool {
        self.op.as_ref().is_some_and(|op| !op.is_view())
    }

    pub fn sources(&self) -> impl Iterator<Item = usize> {
        self.op.iter().flat_map(|op| op.sources.iter().flatten().copied())
    }

    pub fn kind(&self) -> Option<TensorType> {
        match StoredType::from_id(self.type_id) {
            // No bound is known for how backends compute in FP8.
            StoredType::Known(TensorType::F8_E4M3) | StoredType::Unknown(_) => None,
            StoredType::Known(kind) => Some(kind),
        }
    }

    pub fn type_name(&self) -> String {
        StoredType::from_id(self.type_id).to_string()
    }

    pub fn layout(&self) -> Layout {
        let Self { shape, strides, .. } = *self;
        Layout { name: self.name.clone(), kind: self.type_name(), shape, strides }
    }
}

/// The strides of a tensor with no gaps.
pub fn packed_strides(kind: TensorType, shape: Shape) -> Shape {
    let row = kind.bytes_of(shape[0]);
    [kind.block_bytes(), row, row * shape[1], row * shape[1] * shape[2]]
}

impl Op {
    /// Whether it only gives other strides to memory, and so computes nothing.
    pub fn is_view(&self) -> bool {
        matches!(&*self.family, "NONE" | "VIEW" | "RESHAPE" | "PERMUTE" | "TRANSPOSE")
    }

    /// Whether its result is indices into the rows of its source.
    pub fn is_a_sort(&self) -> bool {
        matches!(&*self.family, "ARGSORT" | "TOP_K" | "ARGMAX")
    }
}

impl Fragment {
    pub fn result(&self) -> &Tensor {
        self.tensors.last().expect("a fragment has a result")
    }

    pub fn op(&self) -> &Op {
        self.result().op.as_ref().expect("a fragment's result is computed")
    }

    pub fn source(&self, slot: usize) -> Option<&Tensor> {
        Some(&self.tensors[(*self.op().sources.get(slot)?)?])
    }

    /// The tensor that owns the memory of `tensor`.
    pub fn owner<'a>(&'a self, tensor: &'a Tensor) -> &'a Tensor {
        tensor.views.map_or(tensor, |owner| &self.tensors[owner])
    }

    /// The nodes that compute something.
    pub fn steps(&self) -> impl Iterator<Item = (&Tensor, &Op)> {
        let nodes = self.tensors.iter().filter_map(|tensor| Some((tensor, tensor.op.as_ref()?)));
        nodes.filter(|(_, op)| !op.is_view())
    }

    pub fn step_places(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.tensors.len()).filter(|&place| self.tensors[place].is_step())
    }

    pub fn is_group(&self) -> bool {
        self.steps().count() > 1
    }

    /// The place of the tensor that owns the memory of this one.
    pub fn home(&self, place: usize) -> usize {
        self.tensors[place].views.unwrap_or(place)
    }

    /// The place of the tensor that owns the result's memory.
    pub fn result_home(&self) -> usize {
        self.home(self.tensors.len() - 1)
    }

    /// The last step before `reader` that writes to the memory of `place`.
    pub fn writer(&self, place: usize, reader: usize) -> Option<usize> {
        let home = self.home(place);
        (home..reader).rfind(|&at| self.tensors[at].is_step() && self.home(at) == home)
    }

    /// Only some steps, in rising order. What others computed for them is taken from `memory`.
    pub fn part(&self, steps: &[usize], memory: &Memory) -> Self {
        // A view between two of the steps is part of what a backend may fuse.
        let is_between = |place: usize| {
            !self.tensors[place].is_step()
                && self.writer(place, place).is_some_and(|it| steps.contains(&it))
        };
        let keeps_op = |place| steps.contains(&place) || is_between(place);
        // Each tensor that is needed, with the first step that needs it.
        let mut needed = BTreeMap::new();
        for &step in steps {
            let mut open = BTreeSet::from([step]);
            while let Some(place) = open.pop_last() {
                if let std::collections::btree_map::Entry::Vacant(entry) = needed.entry(place) {
                    entry.insert(step);
                    open.extend(self.tensors[place].views);
                    open.extend(self.tensors[place].sources().filter(|_| keeps_op(place)));
                }
            }
        }
        let moved: HashMap<_, _> = needed.keys().copied().zip(0..).collect();
        let tensor = |(&place, &reader): (&usize, &usize)| {
            let mut tensor = self.tensors[place].clone();
            tensor.op.take_if(|_| !keeps_op(place));
            if tensor.views.is_none() && self.writer(place, reader).is_some() {
                tensor.data = memory[&place].clone();
            }
            let sources = tensor.op.iter_mut().flat_map(|op| op.sources.iter_mut().flatten());
            sources.chain(&mut tensor.views).for_each(|place| *place = moved[place]);
            tensor
        };
        Self { tensors: needed.iter().map(tensor).collect() }
    }

    /// Its last node, with the names of the steps before it if they `are_fused`.
    pub fn describe(&self, place: Place, layer: Option<u32>, are_fused: bool) -> Node {
        let sources = self.result().sources().map(|source| self.tensors[source].layout());
        let steps = self.steps().filter(|_| are_fused);
        let mut fused_with: Vec<_> = steps.map(|(node, _)| node.name.clone()).collect();
        fused_with.pop();
        Node {
            place,
            layer,
            result: self.result().layout(),
            sources: sources.collect(),
            fused_with,
        }
    }

    /// The same, for a probe that has loaded no model.
    pub fn detached(mut self) -> Self {
        self.tensors.iter_mut().for_each(|tensor| tensor.in_model = None);
        self
    }
}
