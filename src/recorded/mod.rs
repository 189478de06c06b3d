//! Outputs that are kept in files.

use std::path::Path;

use anyhow::Result;

use crate::formats::tensor::{self, Tensor};

/// The tensors of an npy, npz, safetensors or GGUF file.
pub fn read_tensors(path: &Path) -> Result<Vec<Tensor>> {
    tensor::open(path)
}
