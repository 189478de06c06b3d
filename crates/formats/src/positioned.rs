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

#[cfg(test)]
mod tests {
    use std::io::{Seek, SeekFrom, Write};

    use super::*;

    fn byte_at(offset: usize) -> u8 {
        (offset % 251) as u8
    }

    fn patterned(size: usize) -> tempfile::NamedTempFile {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&(0..size).map(byte_at).collect::<Vec<_>>()).unwrap();
        file
    }

    #[test]
    fn eight_threads_share_one_handle() {
        let stored = patterned(1 << 16);
        let file = &PositionedFile::open(stored.path()).unwrap();
        std::thread::scope(|scope| {
            for thread in 0..8 {
                scope.spawn(move || {
                    for turn in 0..2000 {
                        let (mut found, offset) = ([0; 64], (thread * 7919 + turn * 131) % 65_000);
                        file.read_exact_at(&mut found, offset as u64).unwrap();
                        assert_eq!(found, std::array::from_fn(|at| byte_at(offset + at)));
                    }
                });
            }
        });
    }

    #[test]
    fn an_offset_past_4_gib_is_not_cut_to_32_bits() {
        let (mut stored, far) = (patterned(64), (1 << 32) + 5);
        // Windows fills the gap with real zeros unless the file is marked.
        #[cfg(windows)]
        {
            use std::os::windows::io::AsRawHandle;
            use std::ptr::{null, null_mut};

            use windows_sys::Win32::System::IO::DeviceIoControl;
            const FSCTL_SET_SPARSE: u32 = 0x0009_00C4;
            let (handle, mut returned) = (stored.as_file().as_raw_handle(), 0);
            // SAFETY: the handle is open, and this request takes no buffers.
            let marked = unsafe {
                DeviceIoControl(
                    handle,
                    FSCTL_SET_SPARSE,
                    null(),
                    0,
                    null_mut(),
                    0,
                    &mut returned,
                    null_mut(),
                )
            };
            assert_ne!(marked, 0);
        }
        stored.seek(SeekFrom::Start(far)).unwrap();
        stored.write_all(b"far").unwrap();
        let (file, mut found) = (PositionedFile::open(stored.path()).unwrap(), [0; 3]);
        file.read_exact_at(&mut found, far).unwrap();
        assert_eq!((&found, file.size()), (b"far", far + 3));
    }

    #[test]
    fn short_and_interrupted_reads_are_continued() {
        let (mut found, mut calls) = ([0; 10], 0);
        let stingy = |part: &mut [u8], offset: u64| {
            calls += 1;
            if calls % 2 == 0 {
                return Err(ErrorKind::Interrupted.into());
            }
            part[0] = byte_at(offset as usize);
            Ok(1)
        };
        fill(&mut found, 100, stingy).unwrap();
        assert_eq!(found, std::array::from_fn(|at| byte_at(100 + at)));
    }

    #[test]
    fn the_end_of_the_file_is_an_error_that_names_it() {
        let stored = patterned(10);
        let file = PositionedFile::open(stored.path()).unwrap();
        file.read_exact_at(&mut [0; 4], 6).unwrap();
        let message = format!("{:#}", file.read_exact_at(&mut [0; 4], 7).unwrap_err());
        assert!(message.contains("ends before byte 10; 1 more"), "{message}");
        assert!(message.contains(stored.path().to_str().unwrap()), "{message}");
    }

    #[test]
    fn a_missing_file_and_a_folder_are_named() {
        let folder = tempfile::tempdir().unwrap();
        let cause = |path: &Path| format!("{:#}", PositionedFile::open(path).unwrap_err());
        assert!(cause(&folder.path().join("absent.gguf")).contains("absent.gguf"));
        assert!(cause(folder.path()).contains("not a regular file"));
    }
}
