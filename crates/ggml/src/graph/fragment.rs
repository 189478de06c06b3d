//! A few nodes cut out of a graph, with the data that they read.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use ulpgate_formats::gguf::{Model, StoredType, TensorInfo, TensorType};

use crate::findings::Layout;

pub type Shape = [usize; 4];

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

impl Tensor {
    pub fn kind(&self) -> Option<TensorType> {
        match StoredType::from_id(self.type_id) {
            StoredType::Known(kind) => Some(kind),
            StoredType::Unknown(_) => None,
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

    pub fn is_group(&self) -> bool {
        self.steps().count() > 1
    }
}
