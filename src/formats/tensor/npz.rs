//! NumPy's zip archive of arrays.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, TempPath};
use zip::read::ZipArchiveMetadata;
use zip::{CompressionMethod, ZipArchive};

use super::{Place, Tensor, npy};

/// A compressed array.
#[derive(Clone, Debug)]
pub(super) struct Member {
    archive: PathBuf,
    /// Shared, so that a thousand members do not each read the list of a thousand.
    directory: Arc<ZipArchiveMetadata>,
    index: usize,
}

pub(super) fn open(path: &Path) -> Result<Vec<Tensor>> {
    let mut archive = ZipArchive::new(BufReader::new(File::open(path)?))
        .context("it is cut short, or not a zip archive")?;
    let directory = archive.metadata();
    let mut tensors = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let name = entry.name()?.into_owned();
        if entry.is_dir() {
            continue;
        }
        let stored_at =
            entry.data_start().filter(|_| entry.compression() == CompressionMethod::Stored);
        let place = match stored_at {
            Some(_) => Place::File(path.to_owned()),
            None => Place::Compressed(Member {
                archive: path.to_owned(),
                directory: directory.clone(),
                index,
            }),
        };
        let size = entry.size();
        let mut tensor =
            npy::describe(name.strip_suffix(".npy").unwrap_or(&name), entry, size, place)
                .with_context(|| format!("member {name}"))?;
        tensor.layout.offset += stored_at.unwrap_or(0);
        tensors.push(tensor);
    }
    Ok(tensors)
}

impl Member {
    /// Unpacks to a temporary file, which keeps memory bounded in either order and verifies the
    /// checksum before any value is judged.
    pub(super) fn unpack(&self) -> Result<TempPath> {
        let attempt = || -> Result<TempPath> {
            let file = BufReader::new(File::open(&self.archive)?);
            // SAFETY: the directory was read from this file. Were the file replaced since, the
            // checksum would fail; no memory is at stake.
            let mut archive =
                unsafe { ZipArchive::unsafe_new_with_metadata(file, self.directory.clone()) };
            let entry = archive.by_index(self.index)?;
            // One byte more reaches the end of the stream, where the checksum is tested.
            let most = entry.size().saturating_add(1);
            let mut unpacked = NamedTempFile::new()?;
            io::copy(&mut BufReader::with_capacity(1 << 18, entry.take(most)), &mut unpacked)?;
            Ok(unpacked.into_temp_path())
        };
        attempt().with_context(|| format!("cannot unpack {}", self.archive.display()))
    }
}
