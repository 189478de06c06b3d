//! Raw YUV and Y4M clips, read a plane at a time from any frame.

mod clip_format;
mod container;
mod geometry;
#[cfg(test)]
mod tests;
mod y4m;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

pub use self::clip_format::ClipFormat;
pub use self::geometry::{BIT_DEPTHS, Chroma, Geometry, MAX_SIDE, Stated};
pub use self::y4m::header as y4m_header;
use super::positioned::PositionedFile;

/// How a file holds its frames, as far as its first bytes and its name show.
#[derive(Debug, PartialEq)]
pub enum Storage {
    Y4m,
    /// In the format of this name.
    Compressed(String),
    /// As raw YUV is.
    Unmarked,
}

impl Storage {
    pub fn of(path: &Path) -> Result<Self> {
        let file = PositionedFile::open(path)?;
        if y4m::begins(&file)? {
            return Ok(Self::Y4m);
        }
        Ok(container::of(&file)?.map_or(Self::Unmarked, Self::Compressed))
    }
}

#[derive(Debug)]
pub struct Clip {
    file: PositionedFile,
    /// The file that messages name: its own, or the one that it was decoded from.
    origin: PathBuf,
    geometry: Geometry,
    /// Where each frame's samples begin; `None` in raw YUV, whose frames follow each other.
    y4m_offsets: Option<Vec<u64>>,
}

impl Clip {
    pub fn open(path: &Path, stated: Stated) -> Result<Self> {
        let file = PositionedFile::open(path)?;
        Self::index(file, stated).with_context(|| path.display().to_string())
    }

    fn index(file: PositionedFile, stated: Stated) -> Result<Self> {
        ensure!(file.size() > 0, "the file is empty");
        let origin = file.path().to_owned();
        if let Some((geometry, offsets)) = y4m::index(&file)? {
            let wanted = stated.or(geometry)?;
            ensure!(wanted == geometry, "its Y4M header says {geometry}, not {wanted}");
            ensure!(!offsets.is_empty(), "it holds no frame");
            return Ok(Self { file, origin, geometry, y4m_offsets: Some(offsets) });
        }
        if let Some(format) = container::of(&file)? {
            bail!("it is compressed ({format}), and neither raw YUV nor Y4M");
        }
        let geometry = stated.of_raw_clip()?;
        let (size, frame_bytes) = (file.size(), geometry.frame_bytes() as u64);
        ensure!(
            size % frame_bytes == 0,
            "its {size} bytes are {} frames of {geometry} ({frame_bytes} bytes each) and {} bytes \
             more: the last frame is cut short, or the size, format or depth is wrong",
            size / frame_bytes,
            size % frame_bytes
        );
        Ok(Self { file, origin, geometry, y4m_offsets: None })
    }

    /// Gives it the name of the file that it was decoded from.
    pub fn known_as(self, origin: &Path) -> Self {
        Self { origin: origin.into(), ..self }
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    pub fn is_y4m(&self) -> bool {
        self.y4m_offsets.is_some()
    }

    pub fn frame_count(&self) -> usize {
        match &self.y4m_offsets {
            Some(offsets) => offsets.len(),
            None => (self.file.size() / self.geometry.frame_bytes() as u64) as usize,
        }
    }

    /// Fills `bytes` with samples as the file stores them, from `skip` bytes into a frame.
    pub fn read_stored(&self, frame: usize, skip: usize, bytes: &mut [u8]) -> Result<()> {
        let start = match &self.y4m_offsets {
            Some(offsets) => offsets[frame],
            None => frame as u64 * self.geometry.frame_bytes() as u64,
        };
        self.file.read_exact_at(bytes, start + skip as u64)?;
        if matches!(self.geometry.bit_depth, 10 | 12) {
            // Kernels index tables and size their sums by the depth, so it must be true.
            let (samples, _) = bytes.as_chunks();
            let bits = samples.iter().fold(0, |bits, &sample| bits | u16::from_le_bytes(sample));
            ensure!(
                bits <= self.geometry.peak(),
                "{}: frame {frame} has samples above {}, so it is not {}-bit video",
                self.origin.display(),
                self.geometry.peak(),
                self.geometry.bit_depth
            );
        }
        Ok(())
    }

    /// Fails for the earliest of the first `frames` frames that has a sample above its depth's peak.
    pub fn check_samples(&self, frames: usize) -> Result<()> {
        // Small enough to stay in the cache between the read and the check.
        const PIECE: usize = 1 << 17;
        if !matches!(self.geometry.bit_depth, 10 | 12) {
            return Ok(());
        }
        let size = self.geometry.frame_bytes();
        let check = |piece: &mut Vec<u8>, frame| {
            (0..size).step_by(PIECE).try_for_each(|skip| {
                self.read_stored(frame, skip, &mut piece[..PIECE.min(size - skip)])
            })
        };
        let checked = (0..frames).into_par_iter().map_init(|| vec![0; PIECE], check);
        checked.find_first(Result::is_err).unwrap_or(Ok(()))
    }

    pub fn write_y4m(&self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "{}", y4m_header(&self.geometry))?;
        let mut samples = Vec::new();
        crate::memory::resize(&mut samples, self.geometry.frame_bytes())
            .with_context(|| format!("{}: a frame of {}", self.origin.display(), self.geometry))?;
        for frame in 0..self.frame_count() {
            self.read_stored(frame, 0, &mut samples)?;
            writeln!(out, "FRAME")?;
            out.write_all(&samples)?;
        }
        Ok(())
    }

    /// Fills `samples` with one plane, at 16 bits a sample whatever the depth.
    pub fn read_plane(&self, frame: usize, plane: usize, samples: &mut [u16]) -> Result<()> {
        self.read_plane_by(frame, plane, samples, widen)
    }

    /// The same, with a [`widen`] that the caller has compiled for its processor.
    pub fn read_plane_by(
        &self,
        frame: usize,
        plane: usize,
        samples: &mut [u16],
        widen: impl Fn(&[u8], &mut [u16]),
    ) -> Result<()> {
        // A piece at a time, so that each is checked or widened while it is still in the cache.
        const PIECE: usize = 1 << 16;
        let mut skip = self.geometry.bytes_of_planes(plane);
        let mut narrow = [0; PIECE];
        for piece in samples.chunks_mut(PIECE) {
            if self.geometry.bit_depth == 8 {
                let narrow = &mut narrow[..piece.len()];
                self.read_stored(frame, skip, narrow)?;
                widen(narrow, piece);
            } else {
                self.read_stored(frame, skip, bytemuck::cast_slice_mut(piece))?;
                piece.iter_mut().for_each(|sample| *sample = u16::from_le(*sample));
            }
            skip += piece.len() * self.geometry.sample_bytes();
        }
        Ok(())
    }
}

#[inline(always)]
pub fn widen(bytes: &[u8], samples: &mut [u16]) {
    for (wide, &byte) in samples.iter_mut().zip(bytes) {
        *wide = byte.into();
    }
}

/// Writes samples as raw YUV of `geometry`'s depth.
pub fn write_samples(out: &mut dyn Write, geometry: &Geometry, samples: &[u16]) -> Result<()> {
    let bytes: Vec<u8> = match geometry.sample_bytes() {
        1 => samples.iter().map(|&sample| sample as u8).collect(),
        _ => samples.iter().flat_map(|sample| sample.to_le_bytes()).collect(),
    };
    Ok(out.write_all(&bytes)?)
}

/// A reference and a distorted clip of one geometry and length.
#[derive(Debug)]
pub struct ClipPair {
    pub reference: Clip,
    pub distorted: Clip,
    /// How many frames count, from the first.
    pub frames: usize,
}

impl ClipPair {
    /// With `limit`, only that many frames count, and the clips may differ after them.
    pub fn open(
        reference: &Path,
        distorted: &Path,
        stated: Stated,
        limit: Option<usize>,
    ) -> Result<Self> {
        Self::of(Clip::open(reference, stated)?, Clip::open(distorted, stated)?, limit)
    }

    pub fn of(reference: Clip, distorted: Clip, limit: Option<usize>) -> Result<Self> {
        let (first, second) = (reference.origin.display(), distorted.origin.display());
        ensure!(
            reference.geometry == distorted.geometry,
            "the sides differ in geometry: {first} is {} and {second} is {}",
            reference.geometry,
            distorted.geometry
        );
        let lengths = [reference.frame_count(), distorted.frame_count()];
        let [frames, others] = lengths.map(|length| length.min(limit.unwrap_or(length)));
        ensure!(
            frames == others,
            "the sides differ in length: {first} has {} frames and {second} has {}",
            lengths[0],
            lengths[1]
        );
        ensure!(frames > 0, "a limit of 0 frames leaves nothing to measure");
        Ok(Self { reference, distorted, frames })
    }

    pub fn geometry(&self) -> Geometry {
        self.reference.geometry
    }
}
