//! A fragment as a GGUF file: its inputs as tensors, and one more that describes the nodes.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use ulpgate_formats::digest;
use ulpgate_formats::files::write_atomically;
use ulpgate_formats::gguf::{Model, NewTensor, StoredType, TensorType, Writer};

use super::fragment::{Data, Fragment, Tensor, packed_strides};

const VERSION: u32 = 1;
/// The tensor that describes nodes over the other tensors.
const NODES_TENSOR: &str = "ulpgate.nodes";

#[derive(Serialize, Deserialize)]
struct Description {
    version: u32,
    /// Of the nodes. ggml trusts their shapes, so damage to them must not reach it.
    digest: String,
    nodes: Fragment,
}

/// Whether a GGUF file holds nodes to replay, and no model.
pub fn is_reproducer(path: &Path) -> Result<bool> {
    Ok(Model::open(path)?.tensors().any(|tensor| tensor.name == NODES_TENSOR))
}

fn is_input(tensor: &Tensor) -> bool {
    tensor.op.is_none() && tensor.views.is_none()
}

fn digest_of(nodes: &Fragment) -> Result<String> {
    Ok(digest::of_parts([serde_json::to_vec(nodes)?]))
}

pub fn write(nodes: &Fragment, path: &Path) -> Result<()> {
    let raw = |name: String, data: Vec<u8>| NewTensor {
        name,
        dimensions: vec![data.len() as u64],
        stored: StoredType::Known(TensorType::I8),
        data,
    };
    let description =
        Description { version: VERSION, digest: digest_of(nodes)?, nodes: nodes.clone() };
    let mut tensors = vec![raw(NODES_TENSOR.into(), serde_json::to_vec(&description)?)];
    for (index, tensor) in nodes.tensors.iter().enumerate().filter(|(_, t)| is_input(t)) {
        let mut stored = raw(format!("input.{index}"), tensor.data.whole()?.into());
        let is_packed = |&kind: &TensorType| tensor.strides == packed_strides(kind, tensor.shape);
        if let Some(kind) = tensor.kind().filter(is_packed) {
            stored.dimensions = tensor.shape.map(|size| size as u64).into();
            stored.stored = StoredType::Known(kind);
        }
        tensors.push(stored);
    }
    write_atomically(path, |out| Writer::default().write(out, &tensors))
}

pub fn read(path: &Path) -> Result<Fragment> {
    let model = Arc::new(Model::open(path)?);
    let read = || {
        let text = model.read(model.tensor(NODES_TENSOR)?)?;
        let Description { version, digest, mut nodes } = serde_json::from_slice(&text)?;
        ensure!(version == VERSION, "it is of version {version}, and this program reads {VERSION}");
        let has_result = nodes.tensors.last().is_some_and(|last| last.op.is_some());
        ensure!(has_result && digest == digest_of(&nodes)?, "its nodes are damaged");
        for (index, tensor) in nodes.tensors.iter_mut().enumerate().filter(|(_, t)| is_input(t)) {
            tensor.data =
                Data::File(model.clone(), model.tensor(&format!("input.{index}"))?.clone());
        }
        Ok(nodes)
    };
    read().with_context(|| format!("cannot replay {}", path.display()))
}
