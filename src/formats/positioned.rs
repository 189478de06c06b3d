//! Reads at an offset, so that many threads can share one handle.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

#[derive(Debug)]
pub struct PositionedFile {
    file: File,
    path: PathBuf,
    size: u64,
}

impl PositionedFile {
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = || format!("cannot read {}", path.display());
        // Asked before opening, which would wait for ever on a pipe with no writer.
        let metadata = path.metadata().with_context(unreadable)?;
        ensure!(metadata.is_file(), "cannot read {}: it is not a regular file", path.display());
        let file = File::open(path).with_context(unreadable)?;
        Ok(Self { file, path: path.to_owned(), size: metadata.len() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        fill(buffer, offset, |part, at| read_at(&self.file, part, at))
            .with_context(|| format!("cannot read {}", self.path.display()))
    }
}

/// Repeats `read`, which may stop short, until `buffer` is full.
fn fill(
    mut buffer: &mut [u8],
    mut offset: u64,
    mut read: impl FnMut(&mut [u8], u64) -> io::Result<usize>,
) -> Result<()> {
    while !buffer.is_empty() {
        match read(buffer, offset) {
            Ok(0) => bail!("the file ends before byte {offset}; {} more were needed", buffer.len()),
            Ok(count) => {
                buffer = &mut buffer[count..];
                offset += count as u64;
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

#[cfg(unix)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::unix::fs::FileExt::read_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::windows::fs::FileExt::seek_read(file, buffer, offset)
}
