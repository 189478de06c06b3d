//! NumPy's zip archive of arrays.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use zip::read::ZipArchiveMetadata;
use zip::{CompressionMethod, ZipArchive};

use super::{Tensor, npy};

pub(super) fn open(path: &Path) -> Result<Vec<Tensor>> {
    let mut archive = ZipArchive::new(BufReader::new(File::open(path)?))
        .context("it is cut short, or not a zip archive")?;
    let directory = archive.metadata();
    let mut tensors = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        if entry.is_dir() {
            continue;
        }
        let (member, size) = (entry.name()?.into_owned(), entry.size());
        let is_stored = entry.compression() == CompressionMethod::Stored;
        let stored_at = entry.data_start().filter(|_| is_stored);
        let name = member.strip_suffix(".npy").unwrap_or(&member);
        let mut tensor =
            npy::describe(name, entry, size, path).with_context(|| format!("member {member}"))?;
        if let Some(start) = stored_at {
            tensor.layout.offset += start;
        } else {
            let (path, directory) = (path.to_owned(), directory.clone());
            tensor = Tensor::deferred(name, tensor.shape, tensor.element, move |to| {
                unpack(&path, &directory, index, to)
                    .with_context(|| format!("cannot unpack {}", path.display()))
            });
        }
        tensors.push(tensor);
    }
    Ok(tensors)
}

/// The directory is shared, so that a thousand members do not each read the list of a thousand.
fn unpack(path: &Path, directory: &Arc<ZipArchiveMetadata>, index: usize, to: &Path) -> Result<()> {
    let file = BufReader::new(File::open(path)?);
    // SAFETY: the directory was read from this file. Were the file replaced since, the checksum
    // would fail; no memory is at stake.
    let mut archive = unsafe { ZipArchive::unsafe_new_with_metadata(file, directory.clone()) };
    let entry = archive.by_index(index)?;
    // One byte more reaches the end of the stream, where the checksum is tested.
    let most = entry.size().saturating_add(1);
    io::copy(&mut BufReader::with_capacity(1 << 18, entry.take(most)), &mut File::create(to)?)?;
    Ok(())
}
