//! How a frame's samples lie in its bytes, for the pixel formats that FFmpeg names.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::video::{Geometry, MAX_SIDE};

/// Each way to subsample chroma, with how far it shifts across and down.
const SUBSAMPLINGS: [(&str, (u32, u32)); 6] = [
    ("444", (0, 0)),
    ("440", (0, 1)),
    ("422", (1, 0)),
    ("420", (1, 1)),
    ("411", (2, 0)),
    ("410", (2, 2)),
];

/// The formats that interleave planes: name, planes as they are stored, subsampling and depth.
const INTERLEAVED: [(&str, &str, &str, u32); 18] = [
    ("nv12", "Y UV", "420", 8),
    ("nv21", "Y VU", "420", 8),
    ("nv16", "Y UV", "422", 8),
    ("nv24", "Y UV", "444", 8),
    // Its ten bits are the high ones, and the low six may be wrong too.
    ("p010le", "Y UV", "420", 16),
    ("p016le", "Y UV", "420", 16),
    ("ya8", "YA", "444", 8),
    ("ya16le", "YA", "444", 16),
    ("rgb24", "RGB", "444", 8),
    ("bgr24", "BGR", "444", 8),
    ("rgba", "RGBA", "444", 8),
    ("bgra", "BGRA", "444", 8),
    ("argb", "ARGB", "444", 8),
    ("abgr", "ABGR", "444", 8),
    ("rgb48le", "RGB", "444", 16),
    ("bgr48le", "BGR", "444", 16),
    ("rgba64le", "RGBA", "444", 16),
    ("bgra64le", "BGRA", "444", 16),
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PixelFormat {
    name: String,
    /// A letter for each plane. The planes of one word are interleaved.
    planes: String,
    shifts: (u32, u32),
    depth: u32,
}

impl PixelFormat {
    /// `depth` is for a name that gives none, such as `420` or `yuv420p`.
    pub fn new(text: &str, depth: Option<u32>) -> Result<Self> {
        static PLANAR: LazyLock<Regex> = LazyLock::new(|| {
            let kinds = "(?:yuv(?<alpha>a)?j?)?(?<chroma>4[0-4]{2})p?|(?<other>gray|mono|gbra?p)";
            Regex::new(&format!("^(?:{kinds})(?:(?<depth>8|9|1[0246])(?:le)?)?$")).expect("valid")
        });
        let name = text.to_ascii_lowercase().replace(':', "");
        let unknown = || {
            format!(
                "unknown pixel format `{text}`; use a little-endian one of FFmpeg's, such as \
                 yuv420p, yuv422p10le, gray, gbrp, nv12 or rgb24"
            )
        };
        let shifts = |chroma: &str| SUBSAMPLINGS.iter().find(|it| it.0 == chroma).map(|it| it.1);
        let is_named = |own: &str| own == name || own.strip_suffix("le") == Some(&name);
        let format = if let Some(&(name, planes, chroma, depth)) =
            INTERLEAVED.iter().find(|format| is_named(format.0))
        {
            Self {
                name: name.into(),
                planes: planes.into(),
                shifts: shifts(chroma).unwrap_or_default(),
                depth,
            }
        } else {
            let found = PLANAR.captures(&name).with_context(unknown)?;
            let part = |group| found.name(group).map_or("", |part| part.as_str());
            let depth = part("depth").parse().ok().or(depth).unwrap_or(8);
            let (stem, planes, chroma) = match (part("other"), part("chroma"), part("alpha")) {
                ("gray" | "mono", ..) | (_, "400", "") => ("gray".into(), "Y", "444"),
                ("gbrp", ..) => ("gbrp".into(), "G B R", "444"),
                ("gbrap", ..) => ("gbrap".into(), "G B R A", "444"),
                (_, chroma, "") => (format!("yuv{chroma}p"), "Y U V", chroma),
                (_, chroma, _) => (format!("yuva{chroma}p"), "Y U V A", chroma),
            };
            ensure!((8..=16).contains(&depth), "bit depth {depth} is not from 8 to 16");
            let name = if depth == 8 { stem } else { format!("{stem}{depth}le") };
            Self {
                name,
                planes: planes.into(),
                shifts: shifts(chroma).with_context(unknown)?,
                depth,
            }
        };
        match depth {
            Some(depth) if depth != format.depth => bail!("{text} is not of bit depth {depth}"),
            _ => Ok(format),
        }
    }

    /// The largest code value.
    pub fn peak(&self) -> u16 {
        u16::MAX >> (16 - self.depth)
    }

    fn sample_bytes(&self) -> usize {
        self.depth.div_ceil(8) as usize
    }
}

impl FromStr for PixelFormat {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::new(name, None)
    }
}

impl TryFrom<String> for PixelFormat {
    type Error = anyhow::Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl From<PixelFormat> for String {
    fn from(format: PixelFormat) -> Self {
        format.name
    }
}

impl fmt::Display for PixelFormat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub width: usize,
    pub height: usize,
    pub format: PixelFormat,
}

impl Layout {
    pub fn new(width: usize, height: usize, format: PixelFormat) -> Result<Self> {
        ensure!(width > 0 && height > 0, "a frame of {width}x{height} is empty");
        ensure!(
            width <= MAX_SIDE && height <= MAX_SIDE,
            "a frame of {width}x{height} is past the limit of {MAX_SIDE}x{MAX_SIDE}"
        );
        Ok(Self { width, height, format })
    }

    pub fn of_clip(clip: Geometry) -> Result<Self> {
        let format = PixelFormat::new(&clip.chroma.to_string(), Some(clip.bit_depth))?;
        Self::new(clip.width, clip.height, format)
    }

    /// In the order that they are stored in.
    pub fn planes(&self) -> Vec<Plane> {
        let (bytes, mut start, mut planes) = (self.format.sample_bytes(), 0, Vec::new());
        for word in self.format.planes.split(' ') {
            let shifts = if word.contains(['U', 'V']) { self.format.shifts } else { (0, 0) };
            let width = self.width.div_ceil(1 << shifts.0);
            let (height, step) = (self.height.div_ceil(1 << shifts.1), word.len() * bytes);
            for (place, name) in word.chars().enumerate() {
                let skip = place * bytes;
                planes.push(Plane { name, width, height, shifts, start, skip, step, bytes });
            }
            start += width * height * step;
        }
        planes
    }

    pub fn frame_bytes(&self) -> usize {
        self.planes().iter().map(|plane| plane.width * plane.height * plane.bytes).sum()
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}x{} {}", self.width, self.height, self.format)
    }
}

/// The samples of one component, which may lie between those of others.
#[derive(Clone, Copy, Debug)]
pub struct Plane {
    pub name: char,
    pub width: usize,
    pub height: usize,
    /// How far a pixel's coordinates shift right to become its sample's: across and down.
    pub shifts: (u32, u32),
    /// In bytes, like the rest: its first pixel, its place in a pixel, and a pixel's size.
    start: usize,
    skip: usize,
    step: usize,
    bytes: usize,
}

impl Plane {
    /// The bytes that hold a row, and those of the planes that it is interleaved with.
    pub fn stored_row<'a>(&self, frame: &'a [u8], y: usize) -> &'a [u8] {
        &frame[self.start + y * self.width * self.step..][..self.width * self.step]
    }

    pub fn read_row(&self, frame: &[u8], y: usize, row: &mut Vec<u16>) {
        let stored = self.stored_row(frame, y);
        row.clear();
        // The first two are the loops that become vector code.
        match (self.step, self.bytes) {
            (1, _) => row.extend(stored.iter().map(|&sample| u16::from(sample))),
            (2, 2) => row.extend(stored.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it))),
            _ => row.extend((0..self.width).map(|x| self.sample(frame, x, y))),
        }
    }

    pub fn sample(&self, frame: &[u8], x: usize, y: usize) -> u16 {
        let at = self.offset(x, y);
        u16::from_le_bytes([frame[at], if self.bytes == 2 { frame[at + 1] } else { 0 }])
    }

    pub fn set(&self, frame: &mut [u8], x: usize, y: usize, value: u16) {
        frame[self.offset(x, y)..][..self.bytes]
            .copy_from_slice(&value.to_le_bytes()[..self.bytes]);
    }

    fn offset(&self, x: usize, y: usize) -> usize {
        self.start + (y * self.width + x) * self.step + self.skip
    }
}
