//! The members of a zip archive, each held to its checksum.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use zip::read::ZipArchiveMetadata;
use zip::{CompressionMethod, ZipArchive};

pub(super) type Archive = ZipArchive<BufReader<File>>;

pub(super) fn open(path: &Path) -> Result<Archive> {
    ZipArchive::new(BufReader::new(File::open(path)?))
        .context("it is cut short, or not a zip archive")
}

#[derive(Clone)]
pub(super) struct Member {
    pub path: PathBuf,
    /// Shared, so that a thousand members do not each read the list of a thousand.
    directory: Arc<ZipArchiveMetadata>,
    index: usize,
    pub size: u64,
    pub checksum: u32,
    /// Where its bytes are in the file, unless they are compressed.
    pub stored_at: Option<u64>,
}

impl Member {
    pub fn of(archive: &mut Archive, index: usize, path: &Path) -> Result<Self> {
        let directory = archive.metadata();
        let entry = archive.by_index(index)?;
        let is_stored = entry.compression() == CompressionMethod::Stored;
        let stored_at = entry.data_start().filter(|_| is_stored);
        let (size, checksum) = (entry.size(), entry.crc32());
        Ok(Self { path: path.into(), directory, index, size, checksum, stored_at })
    }

    pub fn verify(&self) -> Result<()> {
        self.copy(&mut io::sink())
    }

    pub fn copy(&self, to: &mut impl Write) -> Result<()> {
        let mut copy = || {
            let file = BufReader::new(File::open(&self.path)?);
            // SAFETY: the directory was read from this file. Were the file replaced since, the
            // checksum would fail; no memory is at stake.
            let mut archive =
                unsafe { ZipArchive::unsafe_new_with_metadata(file, self.directory.clone()) };
            // One byte more reaches the end of the stream, where the checksum is tested.
            let entry = archive.by_index(self.index)?.take(self.size.saturating_add(1));
            let copied = io::copy(&mut BufReader::with_capacity(1 << 18, entry), to)?;
            ensure!(copied == self.size, "it is not the {} bytes that are listed", self.size);
            Ok(())
        };
        copy().with_context(|| format!("cannot unpack it from {}", self.path.display()))
    }
}
