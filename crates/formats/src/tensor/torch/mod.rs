//! The files of `torch.save`: a pickle that describes tensors, and the storages that they view.

mod contents;
mod pickle;
mod plain;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use self::contents::{StorageId, list};
use self::pickle::Pickle;
use super::archive::{Archive, Member};
use super::{Dump, Element, Tensor, check_size};

/// The number whose pickle began a file before PyTorch 1.6 made it a zip archive.
const OLD_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

pub(super) fn is_old_format(start: &[u8]) -> bool {
    start.starts_with(b"\x80") && start.windows(OLD_MAGIC.len()).any(|bytes| bytes == OLD_MAGIC)
}

/// The folder that all the members of PyTorch's archive are in, if it is one.
pub(super) fn folder_in(archive: &Archive) -> Option<String> {
    let first = archive.name_for_index(0)?.ok()?;
    let folder = first.split_once('/')?.0;
    archive.index_for_name(&format!("{folder}/data.pkl")).map(|_| folder.into())
}

pub(super) fn open(mut archive: Archive, folder: &str, path: &Path) -> Result<Dump> {
    let mut bytes_of = |name: &str| {
        let index = archive.index_for_name(&format!("{folder}/{name}"));
        let index = index.with_context(|| format!("the archive lacks {name}"))?;
        Member::of(&mut archive, index, path).map(as_bytes)
    };
    let mut rest = &whole(&bytes_of("data.pkl")?)?[..];
    let pickle = Pickle::read(&mut rest)?;
    ensure!(rest.is_empty(), "{} bytes follow its pickle", rest.len());
    let order = bytes_of("byteorder").ok().map(|order| whole(&order)).transpose()?;
    let big_endian = order.is_some_and(|order| order == b"big");
    // Views of one storage share its check.
    let mut storages = HashMap::<String, Tensor>::new();
    list(&pickle, path, &mut |key| {
        if !storages.contains_key(key) {
            storages.insert(key.into(), bytes_of(&format!("data/{key}"))?);
        }
        let mut storage = storages[key].clone();
        storage.layout.big_endian = big_endian;
        Ok(storage)
    })
}

fn as_bytes(member: Member) -> Tensor {
    let shape = vec![member.size];
    let Some(offset) = member.stored_at else {
        let unpack = move |to: &Path| {
            member.copy(&mut File::create(to)?)?;
            Ok(Tensor::stored_at("", vec![member.size], Element::U8, to, 0))
        };
        return Tensor::new("", shape, Element::U8, super::Place::deferred(unpack));
    };
    let bytes = Tensor::stored_at("", shape, Element::U8, &member.path, offset);
    // PyTorch can be told to save time by leaving its checksums at zero.
    if member.checksum == 0 { bytes } else { bytes.checked_by(move || member.verify()) }
}

fn whole(bytes: &Tensor) -> Result<Vec<u8>> {
    let limit = pickle::LARGEST;
    ensure!(bytes.len() <= limit, "its pickle is past the limit of {} MiB", limit >> 20);
    let mut all = Vec::new();
    bytes.write_values(&mut all)?;
    Ok(all)
}

/// Five pickles, and then each storage after the count of its elements.
pub(super) fn open_old(path: &Path, size: u64) -> Result<Dump> {
    let mut input = BufReader::new(File::open(path)?);
    for _magic_version_and_platform in 0..3 {
        Pickle::read(&mut input)?;
    }
    let (pickle, keys) = (Pickle::read(&mut input)?, Pickle::read(&mut input)?);
    let ids = pickle.persistent().filter_map(|id| StorageId::of(&pickle, id).ok());
    let dtypes: HashMap<_, _> = ids.map(|id| (id.key, id.dtype)).collect();
    let mut storages = HashMap::new();
    for &key in keys.sequence(keys.root).context("it does not list its storages")? {
        let Some((key, dtype)) = keys.text(key).and_then(|key| dtypes.get_key_value(key)) else {
            bail!("it has a storage of a type that is not read; save it again with PyTorch 2")
        };
        let mut count = [0; 8];
        input.read_exact(&mut count).context("it is cut short")?;
        let bytes = u64::from_le_bytes(count).saturating_mul(dtype.size());
        let start = input.stream_position()?;
        ensure!(bytes <= size.saturating_sub(start), "it is cut short");
        storages.insert(*key, Tensor::stored_at("", vec![bytes], Element::U8, path, start));
        input.seek_relative(bytes as i64)?;
    }
    check_size(input.stream_position()?, size)?;
    list(&pickle, path, &mut |key| storages.get(key).cloned().context("its storage is missing"))
}
