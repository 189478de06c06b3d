//! Pictures that an engine put out: Y4M, raw frames and PNG, read a frame at a time.

mod checksums;
mod layout;
pub mod png;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

pub use self::checksums::{Checksums, Packet, Stream};
pub use self::layout::{Layout, Plane};
pub use super::pixel_format::PixelFormat;
use super::positioned::PositionedFile;
use super::{memory, y4m};

/// The name of the series that pictures make.
pub const NAME: &str = "picture";

#[derive(Clone, Debug)]
pub struct Pictures {
    pub path: PathBuf,
    pub layout: Layout,
    /// What else its header states of how to show it, by name.
    pub tags: BTreeMap<&'static str, String>,
    pub count: usize,
    storage: Storage,
}

#[derive(Clone, Debug)]
enum Storage {
    Raw,
    /// With the offset of each frame's samples.
    Y4m(Arc<[u64]>),
    /// With the offset of each image, since FFmpeg's `image2pipe` writes one after another.
    Png(Arc<[u64]>),
}

/// The Y4M tag that FFmpeg counts as a part of the pixel format.
pub const RANGE: &str = "colour range";
const SITING: &str = "chroma siting";
const TAGS: [(&str, &str); 5] = [
    ("F", "frame rate"),
    ("I", "field order"),
    ("A", "pixel aspect"),
    ("C420", SITING),
    ("XCOLORRANGE=", RANGE),
];

/// Fails if two headers state one property differently. A ratio may be in any terms, and one with
/// a zero, like `?`, states nothing.
pub fn check_stated(what: &str, [a, b]: [&str; 2], [first, second]: [&str; 2]) -> Result<()> {
    let is_alike = match ratio(a).zip(ratio(b)) {
        // 2997:100 is 30000:1001 as some programs round it.
        Some((a, b)) => !a.is_normal() || !b.is_normal() || (a / b - 1.0).abs() < 1e-5,
        None => a == b || a == "?" || b == "?",
    };
    ensure!(is_alike, "the {what}s differ: {first} has {a:.60} and {second} has {b:.60}");
    Ok(())
}

fn ratio(text: &str) -> Option<f64> {
    let (above, below) = text.split_once([':', '/'])?;
    Some(above.trim().parse::<f64>().ok()? / below.trim().parse::<f64>().ok()?)
}

/// Whether a file begins as Y4M or PNG does.
pub fn has_signature(path: &Path) -> Result<bool> {
    let file = PositionedFile::open(path)?;
    Ok(png::is_at(&file, 0)? || y4m::begins(&file)?)
}

impl Pictures {
    /// A file with no header needs `stated`, and one with a header must agree with it.
    pub fn open(path: &Path, stated: Option<&Layout>) -> Result<Self> {
        Self::index(&PositionedFile::open(path)?, stated)
            .with_context(|| path.display().to_string())
    }

    fn index(file: &PositionedFile, stated: Option<&Layout>) -> Result<Self> {
        ensure!(file.size() > 0, "the file is empty");
        let mut tags = BTreeMap::new();
        let (layout, count, storage) = if let Some(header) = y4m::Header::read(file)? {
            let (width, height) = header.size()?;
            let layout = Layout::new(width, height, header.pixel_format()?)?;
            let offsets = header.frames(file, layout.frame_bytes(), &layout)?;
            let stated = |(prefix, name)| Some((name, header.tag(prefix)?.to_owned()));
            tags.extend(TAGS.into_iter().filter_map(stated).filter(|tag| !tag.1.is_empty()));
            (layout, offsets.len(), Storage::Y4m(offsets.into()))
        } else if png::is_at(file, 0)? {
            let (layout, offsets) = png::index(file)?;
            tags = png::colours(file.path())?;
            (layout, offsets.len(), Storage::Png(offsets.into()))
        } else {
            let Layout { width, height, format } =
                stated.context("it begins as neither Y4M nor PNG does")?.clone();
            let layout = Layout::new(width, height, format)?;
            let (size, each) = (file.size(), layout.frame_bytes() as u64);
            ensure!(
                size % each == 0,
                "its {size} bytes are {} frames of {layout} ({each} bytes each) and {} bytes \
                 more: the last frame is cut short, or the size or pixel format is wrong",
                size / each,
                size % each
            );
            (layout, (size / each) as usize, Storage::Raw)
        };
        ensure!(count > 0, "it holds no frame");
        let stated = stated.unwrap_or(&layout);
        ensure!(*stated == layout, "its header says {layout}, not {stated}");
        Ok(Self { path: file.path().into(), layout, tags, count, storage })
    }

    /// Fails if the headers say that equal samples are not to be shown alike.
    pub fn check_shown_alike(&self, other: &Self, names: [&str; 2]) -> Result<()> {
        // Decoders that give the same samples do not agree on what to write there.
        let telling = self.tags.iter().filter(|(name, _)| **name != SITING);
        telling
            .filter_map(|(name, own)| Some((name, own, other.tags.get(name)?)))
            .try_for_each(|(name, own, other)| check_stated(name, [own, other], names))
    }

    /// A PNG's format is only a way to store a picture, so two are read in one that holds both.
    pub fn beside(&self, other: &Self) -> Result<Self> {
        let layout = match (&self.storage, &other.storage) {
            (Storage::Png(_), Storage::Png(_)) => png::widened(&self.layout, &other.layout)?,
            _ => self.layout.clone(),
        };
        Ok(Self { layout, ..self.clone() })
    }

    /// The usual ending of such a file.
    pub fn extension(&self) -> &'static str {
        match self.storage {
            Storage::Raw => "yuv",
            Storage::Y4m(_) => "y4m",
            Storage::Png(_) => "png",
        }
    }

    pub fn reader(&self) -> Result<Reader<'_>> {
        Ok(Reader { pictures: self, file: PositionedFile::open(&self.path)?, frame: Vec::new() })
    }
}

pub struct Reader<'a> {
    pictures: &'a Pictures,
    file: PositionedFile,
    frame: Vec<u8>,
}

impl Reader<'_> {
    /// A frame's bytes as its layout describes them, until the next is read.
    pub fn frame(&mut self, number: usize) -> Result<&mut [u8]> {
        let Pictures { path, layout, storage, .. } = self.pictures;
        memory::resize(&mut self.frame, layout.frame_bytes())
            .with_context(|| format!("{}: a frame of {layout}", path.display()))?;
        let start = number as u64 * self.frame.len() as u64;
        match storage {
            Storage::Raw => self.file.read_exact_at(&mut self.frame, start)?,
            Storage::Y4m(offsets) => self.file.read_exact_at(&mut self.frame, offsets[number])?,
            Storage::Png(offsets) => png::decode(path, offsets[number], layout, &mut self.frame)
                .with_context(|| format!("{}: frame {number}", path.display()))?,
        }
        Ok(&mut self.frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_must_agree_in_what_both_state() {
        let open = |tags: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, format!("YUV4MPEG2 W1 H1 {tags}\nFRAME\nyuv")).unwrap();
            Pictures::open(file.path(), None).unwrap()
        };
        let usual = open("F30000:1001 Ip A1:1 C420jpeg XCOLORRANGE=FULL");
        let check = |tags| usual.check_shown_alike(&open(tags), ["a", "b"]);
        for tags in ["", "F2997:100 I? A0:0 C420mpeg2", "A2:2"] {
            check(tags).unwrap();
        }
        for (tags, cause) in [
            ("F30:1", "frame rates"),
            ("It", "field orders"),
            ("A4:3", "pixel aspects"),
            ("XCOLORRANGE=LIMITED", "colour ranges"),
        ] {
            assert!(check(tags).unwrap_err().to_string().contains(cause), "{tags}");
        }
    }
}
