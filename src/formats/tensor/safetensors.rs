//! Hugging Face's format: a length, a JSON header, then the values.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use safetensors::tensor::Metadata;

use super::{Element, Tensor, check_size};
use crate::formats::positioned::PositionedFile;

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

pub(super) fn open(file: &PositionedFile) -> Result<Vec<Tensor>> {
    let mut length = [0; 8];
    file.read_exact_at(&mut length, 0)?;
    let length = u64::from_le_bytes(length);
    ensure!(length <= LONGEST_HEADER, "its header is past the limit of {LONGEST_HEADER} bytes");
    let start = 8 + length;
    ensure!(start <= file.size(), "it is cut short inside its header");
    let mut header = vec![0; length as usize];
    file.read_exact_at(&mut header, 8)?;
    // Deserialising also checks that the tensors tile the data and that no size overflows.
    let metadata: Metadata = serde_json::from_slice(&header).context("its header is not valid")?;
    check_size(start.saturating_add(metadata.data_len() as u64), file.size())?;

    let mut entries: Vec<_> = metadata.tensors().into_iter().collect();
    entries.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
    let mut tensors = Vec::new();
    for (name, info) in entries {
        let dtype = info.dtype.to_string().to_lowercase();
        let element = (Element::ALL.into_iter().find(|element| element.to_string() == dtype))
            .with_context(|| {
                format!("tensor {name} is {dtype}, which is not read; save it as f32")
            })?;
        let shape = info.shape.iter().map(|&axis| axis as u64).collect();
        let offset = start + info.data_offsets.0 as u64;
        tensors.push(Tensor::stored_at(name, shape, element, file.path(), offset));
    }
    Ok(tensors)
}

/// Copies tensors of any origin into one file, a piece at a time.
pub fn write_safetensors(out: &mut dyn Write, tensors: &[Tensor]) -> Result<()> {
    const PIECE: usize = 1 << 16;
    let (mut header, mut end) = (serde_json::Map::new(), 0u64);
    for tensor in tensors {
        let start = end;
        end = end.saturating_add(tensor.len().saturating_mul(tensor.element.size() as u64));
        let dtype = tensor.element.to_string().to_uppercase();
        let entry = serde_json::json!({
            "dtype": dtype, "shape": tensor.shape, "data_offsets": [start, end],
        });
        header.insert(tensor.name.clone(), entry);
    }
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    for tensor in tensors {
        let mut reader = tensor.reader()?;
        for _ in 0..tensor.len().div_ceil(PIECE as u64) {
            out.write_all(reader.next_bytes(PIECE)?)?;
        }
    }
    Ok(())
}
