//! Parses the header of one file. No number in it is trusted before it is checked.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};

use super::{DEFAULT_ALIGNMENT, StoredType, TensorInfo};
use crate::positioned::PositionedFile;

const MAX_HEADER_BYTES: u64 = 256 << 20;
/// Of tensors, and of metadata keys.
const MAX_ENTRIES: u64 = 1 << 20;
const MAX_NAME_BYTES: u64 = 65_535;
/// ggml stops at 4, but converters write the 5 of a video model's convolutions.
const MAX_DIMENSIONS: u32 = 32;
const MAX_NESTING: u32 = 8;

const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// The metadata that says where tensors are; the rest is skipped.
#[derive(Default)]
pub struct Layout {
    alignment: Option<u64>,
    pub shard: Option<u64>,
    pub shards: Option<u64>,
    pub tensors_in_all_shards: Option<u64>,
}

pub fn parse(file: &PositionedFile) -> Result<(Layout, Vec<TensorInfo>)> {
    ensure!(file.size() > 0, "the file is empty");
    let mut cursor = Cursor { file, at: 0, window: Vec::new(), window_start: 0 };
    let magic = cursor.take(4)?;
    ensure!(magic != b"vers", "it is not a GGUF file; it may be a Git LFS pointer to one");
    ensure!(magic == b"GGUF", "it is not a GGUF file");
    match cursor.u32()? {
        2 | 3 => {}
        swapped if matches!(swapped.swap_bytes(), 1..=3) => bail!("big-endian GGUF is not read"),
        version => bail!("it is GGUF version {version}; versions 2 and 3 are read"),
    }
    let (tensor_count, key_count) = (cursor.u64()?, cursor.u64()?);
    for (count, what, least_bytes) in [(tensor_count, "tensors", 24), (key_count, "keys", 13)] {
        ensure!(count <= MAX_ENTRIES, "it claims {count} {what}; the limit is {MAX_ENTRIES}");
        cursor.expect(count, least_bytes).with_context(|| format!("it claims {count} {what}"))?;
    }

    let layout = cursor.metadata(key_count)?;
    let alignment = layout.alignment.unwrap_or(DEFAULT_ALIGNMENT.into());
    // ggml asks for a power of two, and the specification for a multiple of 8.
    let legal = alignment.is_power_of_two() || alignment.is_multiple_of(8);
    ensure!(
        legal && (1..=u32::MAX.into()).contains(&alignment),
        "{alignment} is not a legal general.alignment"
    );

    let mut tensors = Vec::new();
    for index in 0..tensor_count {
        let name = cursor.name().with_context(|| format!("the name of tensor {index}"))?;
        tensors.push(cursor.tensor(&name).with_context(|| format!("tensor {name:?}"))?);
    }
    let data = cursor.at.next_multiple_of(alignment);
    for tensor in &mut tensors {
        place(tensor, data, alignment, file.size())
            .with_context(|| format!("tensor {:?}", tensor.name))?;
    }
    refuse_overlaps(&tensors)?;
    Ok((layout, tensors))
}

/// Makes the tensor's offset count from the start of the file.
fn place(tensor: &mut TensorInfo, data: u64, alignment: u64, size: u64) -> Result<()> {
    let (offset, bytes) = (tensor.offset, tensor.bytes().unwrap_or(0));
    let end = u128::from(data) + u128::from(offset) + u128::from(bytes);
    ensure!(
        end <= size.into(),
        "its data ends at byte {end}, past the end of the file's {size}: the file is cut short or \
         the offset is wrong"
    );
    ensure!(offset.is_multiple_of(alignment), "its offset {offset} is not aligned to {alignment}");
    tensor.offset += data;
    Ok(())
}

fn refuse_overlaps(tensors: &[TensorInfo]) -> Result<()> {
    let mut sized: Vec<_> = tensors.iter().filter_map(|t| Some((t, t.bytes()?))).collect();
    sized.retain(|&(_, bytes)| bytes > 0);
    sized.sort_by_key(|(tensor, _)| tensor.offset);
    for (&(first, bytes), &(second, _)) in sized.iter().zip(sized.iter().skip(1)) {
        let apart = first.offset + bytes <= second.offset;
        ensure!(apart, "the tensors {:?} and {:?} overlap", first.name, second.name);
    }
    Ok(())
}

struct Cursor<'a> {
    file: &'a PositionedFile,
    at: u64,
    window: Vec<u8>,
    window_start: u64,
}

impl Cursor<'_> {
    fn metadata(&mut self, count: u64) -> Result<Layout> {
        let (mut layout, mut seen) = (Layout::default(), HashSet::new());
        for index in 0..count {
            let key = self.name().with_context(|| format!("metadata key {index}"))?;
            let kind = self.u32()?;
            match key.as_str() {
                "general.alignment" => self.whole(kind).map(|n| layout.alignment = Some(n)),
                "split.no" => self.whole(kind).map(|n| layout.shard = Some(n)),
                "split.count" => self.whole(kind).map(|n| layout.shards = Some(n)),
                "split.tensors.count" => {
                    self.whole(kind).map(|n| layout.tensors_in_all_shards = Some(n))
                }
                _ => self.skip_values(kind, 1, 0),
            }
            .with_context(|| format!("the value of {key:?}"))?;
            ensure!(!seen.contains(&key), "the key {key:?} appears twice");
            seen.insert(key);
        }
        Ok(layout)
    }

    fn tensor(&mut self, name: &str) -> Result<TensorInfo> {
        let rank = self.u32()?;
        ensure!(rank <= MAX_DIMENSIONS, "it has {rank} dimensions; the limit is {MAX_DIMENSIONS}");
        let dimensions = (0..rank).map(|_| self.u64()).collect::<Result<Vec<_>>>()?;
        let stored = StoredType::from_id(self.u32()?);
        // Zeros are left out so that any product of some of the dimensions fits, even in bytes.
        let most_bytes = dimensions.iter().try_fold(8u64, |size, &n| size.checked_mul(n.max(1)));
        ensure!(most_bytes.is_some(), "its dimensions {dimensions:?} overflow");
        let offset = self.u64()?;
        Ok(TensorInfo { name: name.to_owned(), dimensions, stored, shard: 0, offset })
    }

    fn skip_values(&mut self, kind: u32, count: u64, depth: u32) -> Result<()> {
        ensure!(depth <= MAX_NESTING, "its arrays nest more than {MAX_NESTING} deep");
        if !matches!(kind, STRING | ARRAY) {
            self.at += self.expect(count, width(kind)?)?;
            return Ok(());
        }
        self.expect(count, 8)?;
        for _ in 0..count {
            // A string is an array of bytes that does not say so.
            let inner = if kind == ARRAY { self.u32()? } else { 0 };
            let length = self.u64()?;
            self.skip_values(inner, length, depth + 1)?;
        }
        Ok(())
    }

    fn whole(&mut self, kind: u32) -> Result<u64> {
        ensure!(matches!(kind, 0..=5 | 10 | 11), "it is not a whole number");
        let bytes = self.take(width(kind)?)?;
        Ok(bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn name(&mut self) -> Result<String> {
        let length = self.u64()?;
        ensure!(length > 0, "it is empty");
        ensure!(length <= MAX_NAME_BYTES, "it claims {length} bytes, over {MAX_NAME_BYTES}");
        Ok(str::from_utf8(self.take(length)?).context("it is not UTF-8")?.to_owned())
    }

    fn u32(&mut self) -> Result<u32> {
        Ok(u32::from_le_bytes(self.take(4)?.try_into()?))
    }

    fn u64(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(self.take(8)?.try_into()?))
    }

    fn take(&mut self, bytes: u64) -> Result<&[u8]> {
        self.expect(bytes, 1)?;
        if self.at + bytes > self.window_start + self.window.len() as u64 {
            let size = bytes.max(1 << 16).min(self.file.size() - self.at);
            self.window.resize(size as usize, 0);
            self.file.read_exact_at(&mut self.window, self.at)?;
            self.window_start = self.at;
        }
        let start = (self.at - self.window_start) as usize;
        self.at += bytes;
        Ok(&self.window[start..][..bytes as usize])
    }

    /// The size of `count` items of `each` bytes, if that much header can follow.
    fn expect(&self, count: u64, each: u64) -> Result<u64> {
        let (bytes, left) = (u128::from(count) * u128::from(each), self.file.size() - self.at);
        ensure!(
            bytes <= left.into(),
            "the header is cut short: it needs {bytes} bytes at byte {}, and {left} are left",
            self.at
        );
        let within = self.at + bytes as u64 <= MAX_HEADER_BYTES;
        ensure!(within, "the header is over the limit of {} MiB", MAX_HEADER_BYTES >> 20);
        Ok(bytes as u64)
    }
}

/// The size of a metadata value that is a number.
fn width(kind: u32) -> Result<u64> {
    Ok(match kind {
        0 | 1 | 7 => 1,
        2 | 3 => 2,
        4..=6 => 4,
        10..=12 => 8,
        _ => bail!("{kind} is no type of metadata"),
    })
}
