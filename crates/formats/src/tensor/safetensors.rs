//! Hugging Face's format: a length, a JSON header, then the values.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::unique::Unique;
use super::{Dtype, Tensor, check_size, sort_naturally};
use crate::positioned::PositionedFile;

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

const METADATA: &str = "__metadata__";
/// The format's own writers sort by type and name. This says that a file's order means something.
const ORDERED: &str = r#"{"ulpgate.order":"recorded"}"#;

/// The type is text, so that one newer than this reader costs only its own tensor.
#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: [u64; 2],
}

pub(super) fn open(file: &PositionedFile) -> Result<Vec<Tensor>> {
    let mut length = [0; 8];
    file.read_exact_at(&mut length, 0)?;
    let length = u64::from_le_bytes(length);
    ensure!(length <= LONGEST_HEADER, "its header is past the limit of {LONGEST_HEADER} bytes");
    let start = 8 + length;
    ensure!(start <= file.size(), "it is cut short inside its header");
    let mut header = Vec::new();
    crate::memory::resize(&mut header, length as usize)?;
    file.read_exact_at(&mut header, 8)?;
    let (mut entries, is_ordered) = entries(&header).context("its header is not valid")?;
    entries.sort_by_key(|(_, entry)| entry.data_offsets);
    let mut end = 0;
    for (name, Entry { data_offsets: [from, to], .. }) in &entries {
        ensure!(
            *from == end && to >= from,
            "its header is not valid: tensor {name} does not start where the one before it ends"
        );
        end = *to;
    }
    check_size(start.saturating_add(end), file.size())?;
    let tensor = |(name, entry): (String, Entry)| {
        let described = describe(&name, entry, file.path(), start);
        (described.with_context(|| file.path().display().to_string()))
            .unwrap_or_else(|cause| Tensor::unreadable(name, cause))
    };
    let mut tensors: Vec<_> = entries.into_iter().map(tensor).collect();
    if !is_ordered {
        sort_naturally(&mut tensors);
    }
    Ok(tensors)
}

/// With whether their order is meant.
fn entries(header: &[u8]) -> Result<(Vec<(String, Entry)>, bool)> {
    let Unique::<&RawValue>(mut all) = serde_json::from_slice(header)?;
    let is_ordered = all.shift_remove(METADATA).is_some_and(|text| text.get() == ORDERED);
    let entry = |(name, text): (String, &RawValue)| {
        let entry = serde_json::from_str(text.get()).with_context(|| format!("tensor {name}"))?;
        Ok((name, entry))
    };
    Ok((all.into_iter().map(entry).collect::<Result<_>>()?, is_ordered))
}

fn describe(name: &str, entry: Entry, path: &Path, start: u64) -> Result<Tensor> {
    let (Dtype { element, is_complex }, [from, to]) = (entry.dtype.parse()?, entry.data_offsets);
    let tensor =
        Tensor::stored_at(name, entry.shape, element, path, start + from).in_parts(is_complex);
    check_size(tensor.end()? - (start + from), to - from)?;
    Ok(tensor)
}

/// Copies tensors of any origin into one file, a piece at a time.
pub fn write_safetensors(out: &mut dyn Write, tensors: &[Tensor]) -> Result<()> {
    let (mut header, mut end) = (serde_json::Map::new(), 0u64);
    header.insert(METADATA.into(), serde_json::from_str(ORDERED)?);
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
    tensors.iter().try_for_each(|tensor| tensor.write_values(out))
}
