//! Bare little-endian values in row-major order, as `fwrite` and `tofile` leave them.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::view::fitted;
use super::{Dtype, NAMELESS, Tensor};
use crate::positioned::PositionedFile;

/// What the user says of a file that says nothing of itself.
#[derive(Clone, Debug)]
pub struct Raw {
    pub dtype: Dtype,
    /// One axis may be -1. With none, the values are one row.
    pub shape: Option<Vec<i64>>,
}

impl Raw {
    pub fn open(&self, path: &Path) -> Result<Tensor> {
        let (Self { dtype, shape }, size) = (self, PositionedFile::open(path)?.size());
        let fit = || {
            ensure!(size > 0, "the file is empty");
            ensure!(size % dtype.size() == 0, "it ends inside a value");
            fitted(shape.as_deref().unwrap_or(&[-1]), size / dtype.size())
        };
        let shape =
            fit().with_context(|| format!("{}, {size} bytes of {dtype}", path.display()))?;
        let tensor = Tensor::stored_at(NAMELESS, shape, dtype.element, path, 0);
        Ok(tensor.in_parts(dtype.is_complex).in_nibbles(dtype.has_nibbles))
    }
}
