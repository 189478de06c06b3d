//! The members of a zip archive, each held to its checksum.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use zip::read::{ArchiveOffset, Config, ZipArchiveMetadata};
use zip::{CompressionMethod, ZipArchive};

const SAVED_TWICE: &str = "it holds more than one archive's bytes; save once to each file";

pub(super) type Archive = ZipArchive<BufReader<File>>;

pub(super) fn open(path: &Path) -> Result<Archive> {
    // The library's guess at where an archive starts can be misled by PyTorch's zip64 records.
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    let mut archive = ZipArchive::with_config(config, BufReader::new(File::open(path)?))
        .context("it is cut short, or not a zip archive")?;
    check_directory(path, archive.central_directory_start())?;
    let starts = (0..archive.len()).map(|index| Ok(archive.by_index_raw(index)?.header_start()));
    let first = starts.collect::<Result<Vec<_>>>()?.into_iter().min();
    ensure!(first.unwrap_or(archive.central_directory_start()) == 0, SAVED_TWICE);
    Ok(archive)
}

/// Of two members with one name the library shows the last, and it passes over all that follows
/// the directory. Offsets and sizes are those of PKWARE's APPNOTE, section 4.3.
fn check_directory(path: &Path, start: u64) -> Result<()> {
    let mut input = BufReader::new(File::open(path)?);
    input.seek(SeekFrom::Start(start))?;
    let mut next = |length: usize| {
        let mut bytes = vec![0; length];
        input.read_exact(&mut bytes).map(|()| bytes).context("its list of members is cut short")
    };
    let short = |bytes: &[u8], at: usize| usize::from(bytes[at]) | usize::from(bytes[at + 1]) << 8;
    let mut names = HashSet::new();
    loop {
        match &next(4)?[..] {
            b"PK\x01\x02" => {
                let entry = next(42)?;
                let name = next(short(&entry, 24))?;
                next(short(&entry, 26) + short(&entry, 28))?;
                if let Some(name) = names.replace(name) {
                    bail!("the member {} appears twice", String::from_utf8_lossy(&name));
                }
            }
            b"PK\x06\x06" => _ = next(8).and_then(|size| next(short(&size, 0)))?,
            b"PK\x06\x07" => _ = next(16)?,
            b"PK\x05\x06" => {
                next(18).and_then(|end| next(short(&end, 16)))?;
                ensure!(next(1).is_err(), SAVED_TWICE);
                return Ok(());
            }
            _ => bail!("its list of members is damaged"),
        }
    }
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
