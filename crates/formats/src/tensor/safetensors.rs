//! Hugging Face's format: a length, a JSON header, then the values.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::unique::Unique;
use super::{Dtype, Element, Small, Tensor, check_size, sort_naturally};
use crate::positioned::PositionedFile;

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

const METADATA: &str = "__metadata__";
/// The format's own writers sort by type and name. This says that a file's order means something.
const ORDER: &str = "ulpgate.order";
/// Before the name of a tensor whose type says less than we know, with one of the next two.
const KIND: &str = "ulpgate.kind.";
const COMPLEX: &str = "complex";
const TEXT: &str = "text";
/// For NumPy this would be f32.
const FP4: &str = "F4";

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
    let (mut entries, metadata) = entries(&header).context("its header is not valid")?;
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
        let kind = &metadata[format!("{KIND}{name}")];
        let described = describe(&name, entry, file.path(), start).map(|it| Tensor {
            is_complex: it.is_complex || (kind == COMPLEX && it.shape.last() == Some(&2)),
            is_text: kind == TEXT,
            ..it
        });
        (described.with_context(|| file.path().display().to_string()))
            .unwrap_or_else(|cause| Tensor::unreadable(name, cause))
    };
    let mut tensors: Vec<_> = entries.into_iter().map(tensor).collect();
    if metadata[ORDER].is_null() {
        sort_naturally(&mut tensors);
    }
    Ok(tensors)
}

/// With the metadata.
fn entries(header: &[u8]) -> Result<(Vec<(String, Entry)>, Value)> {
    let Unique::<&RawValue>(mut all) = serde_json::from_slice(header)?;
    let metadata = serde_json::from_str(all.shift_remove(METADATA).map_or("null", RawValue::get))?;
    let entry = |(name, text): (String, &RawValue)| {
        let entry = serde_json::from_str(text.get()).with_context(|| format!("tensor {name}"))?;
        Ok((name, entry))
    };
    Ok((all.into_iter().map(entry).collect::<Result<_>>()?, metadata))
}

fn describe(name: &str, entry: Entry, path: &Path, start: u64) -> Result<Tensor> {
    let dtype = if entry.dtype == FP4 { Small::E2m1.name() } else { &entry.dtype };
    let (Dtype { element, is_complex, .. }, [from, to]) = (dtype.parse()?, entry.data_offsets);
    let at = |shape, element| Tensor::stored_at(name, shape, element, path, start + from);
    let tensor = at(entry.shape, element).in_parts(is_complex);
    tensor.end()?;
    check_size(size_of(&tensor), to - from)?;
    Ok(match packed(element) {
        Some(small) => at(vec![to - from], Element::U8).unpacked(small, tensor.shape),
        None => tensor,
    })
}

fn packed(element: Element) -> Option<Small> {
    if let Element::Small(small) = element { Some(small).filter(|it| it.bits() < 8) } else { None }
}

fn size_of(tensor: &Tensor) -> u64 {
    match packed(tensor.element) {
        Some(small) => tensor.len().saturating_mul(small.bits().into()).div_ceil(8),
        None => tensor.len().saturating_mul(tensor.element.size() as u64),
    }
}

/// Copies tensors of any origin into one file, a piece at a time.
pub fn write_safetensors(out: &mut dyn Write, tensors: &[Tensor]) -> Result<()> {
    let (mut header, mut end) = (json!({METADATA: {ORDER: "recorded"}}), 0u64);
    for tensor in tensors {
        let start = end;
        end = end.saturating_add(size_of(tensor));
        let dtype = match tensor.element {
            Element::Small(Small::E2m1) => FP4.into(),
            element => element.to_string().to_uppercase(),
        };
        if let Some(kind) = tensor.is_complex.then_some(COMPLEX).or(tensor.is_text.then_some(TEXT))
        {
            header[METADATA][format!("{KIND}{}", tensor.name)] = kind.into();
        }
        header[&tensor.name] =
            json!({"dtype": dtype, "shape": tensor.shape, "data_offsets": [start, end]});
    }
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    for tensor in tensors {
        let Some(small) = packed(tensor.element) else {
            tensor.write_values(out)?;
            continue;
        };
        let mut reader = tensor.reader()?;
        while let values @ [_, ..] = reader.next_bytes(12 << 12)? {
            out.write_all(&small.packed(values))?;
        }
    }
    Ok(())
}
