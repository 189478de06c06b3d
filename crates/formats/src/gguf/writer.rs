//! Writes GGUF version 3: tensors and metadata.

use std::io::{self, Read, Write};

use anyhow::{Result, ensure};

use super::{DEFAULT_ALIGNMENT, StoredType};

#[derive(Clone, Debug)]
pub struct NewTensor {
    pub name: String,
    /// In ggml's order: the length of a row comes first.
    pub dimensions: Vec<u64>,
    pub stored: StoredType,
    pub data: Vec<u8>,
}

#[derive(Clone, Debug)]
pub enum Metadata {
    Flag(bool),
    Count(u32),
    Real(f32),
    Text(String),
}

/// A file's place in a split model.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    /// From 0.
    pub shard: u16,
    pub shards: u16,
    pub tensors_in_all_shards: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Writer {
    pub alignment: u32,
    pub split: Option<Split>,
}

impl Default for Writer {
    fn default() -> Self {
        Self { alignment: DEFAULT_ALIGNMENT, split: None }
    }
}

impl Writer {
    pub fn write(&self, out: &mut dyn Write, tensors: &[NewTensor]) -> Result<()> {
        self.write_with(out, &[], tensors)
    }

    pub fn write_with(
        &self,
        out: &mut dyn Write,
        more: &[(String, Metadata)],
        tensors: &[NewTensor],
    ) -> Result<()> {
        ensure!(self.alignment > 0, "the alignment is 0");
        let padded = |bytes: usize| (bytes as u64).next_multiple_of(self.alignment.into());
        let mut metadata = self.metadata();
        metadata.extend(more.iter().map(|(key, value)| match value {
            Metadata::Flag(flag) => (&**key, 7, vec![u8::from(*flag)]),
            Metadata::Count(count) => (&**key, 4, count.to_le_bytes().to_vec()),
            Metadata::Real(real) => (&**key, 6, real.to_le_bytes().to_vec()),
            Metadata::Text(text) => (&**key, 8, string(text)),
        }));
        let mut header = b"GGUF\x03\0\0\0".to_vec();
        header.extend([tensors.len(), metadata.len()].map(|n| (n as u64).to_le_bytes()).concat());
        for (key, kind, value) in metadata {
            header.extend([string(key), kind.to_le_bytes().to_vec(), value].concat());
        }
        let mut offset = 0u64;
        for tensor in tensors {
            tensor.check()?;
            header.extend(string(&tensor.name));
            header.extend((tensor.dimensions.len() as u32).to_le_bytes());
            header.extend(tensor.dimensions.iter().flat_map(|size| size.to_le_bytes()));
            header.extend(tensor.stored.id().to_le_bytes());
            header.extend(offset.to_le_bytes());
            offset += padded(tensor.data.len());
        }
        for part in [&header].into_iter().chain(tensors.iter().map(|tensor| &tensor.data)) {
            out.write_all(part)?;
            io::copy(&mut io::repeat(0).take(padded(part.len()) - part.len() as u64), out)?;
        }
        Ok(())
    }

    /// Each key, with the type that llama.cpp expects of it, and its value.
    fn metadata(&self) -> Vec<(&'static str, u32, Vec<u8>)> {
        const U16: u32 = 2;
        const U32: u32 = 4;
        const I32: u32 = 5;
        let mut entries = vec![("general.alignment", U32, self.alignment.to_le_bytes().to_vec())];
        if let Some(Split { shard, shards, tensors_in_all_shards }) = self.split {
            entries.push(("split.no", U16, shard.to_le_bytes().to_vec()));
            entries.push(("split.count", U16, shards.to_le_bytes().to_vec()));
            entries.push(("split.tensors.count", I32, tensors_in_all_shards.to_le_bytes().into()));
        }
        entries
    }
}

impl NewTensor {
    fn check(&self) -> Result<()> {
        let StoredType::Known(known) = self.stored else { return Ok(()) };
        let block = known.block_values() as u64;
        let values = self.dimensions.iter().try_fold(1u64, |count, &n| count.checked_mul(n));
        let bytes = values.and_then(|n| (n / block).checked_mul(known.block_bytes() as u64));
        ensure!(
            self.dimensions.first().unwrap_or(&1).is_multiple_of(block)
                && bytes == Some(self.data.len() as u64),
            "tensor {:?}: {} bytes are not {:?} values of {known}",
            self.name,
            self.data.len(),
            self.dimensions
        );
        Ok(())
    }
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}
