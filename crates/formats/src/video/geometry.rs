//! The size and layout of a frame.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::clip_format::{ClipFormat, Spelling};
use crate::pixel_format::PixelFormat;

pub const MAX_SIDE: usize = 16384;
pub const BIT_DEPTHS: [u32; 4] = [8, 10, 12, 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Spelling", into = "String")]
pub enum Chroma {
    Mono,
    Yuv420,
    Yuv422,
    Yuv444,
}

impl Chroma {
    /// `None` for a format that no engine takes.
    pub(super) fn of(format: &PixelFormat) -> Option<Self> {
        let mut subsampled = [Self::Yuv420, Self::Yuv422, Self::Yuv444].into_iter();
        match format.planes {
            "Y" => Some(Self::Mono),
            "Y U V" => subsampled.find(|chroma| chroma.shifts() == format.shifts),
            _ => None,
        }
    }

    /// How far luma coordinates shift right to become chroma coordinates: across and down.
    pub fn shifts(self) -> (u32, u32) {
        match self {
            Self::Yuv420 => (1, 1),
            Self::Yuv422 => (1, 0),
            Self::Mono | Self::Yuv444 => (0, 0),
        }
    }
}

impl FromStr for Chroma {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let ClipFormat { chroma, bit_depth } = name.parse()?;
        ensure!(bit_depth.is_none(), "here the depth is given apart; write `{name}` as {chroma}");
        Ok(chroma)
    }
}

impl fmt::Display for Chroma {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Mono => "400",
            Self::Yuv420 => "420",
            Self::Yuv422 => "422",
            Self::Yuv444 => "444",
        })
    }
}

impl TryFrom<Spelling> for Chroma {
    type Error = anyhow::Error;

    fn try_from(spelling: Spelling) -> Result<Self> {
        spelling.parse()
    }
}

impl From<Chroma> for String {
    fn from(chroma: Chroma) -> Self {
        chroma.to_string()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Geometry {
    pub width: usize,
    pub height: usize,
    pub chroma: Chroma,
    pub bit_depth: u32,
}

impl Geometry {
    pub fn new(width: usize, height: usize, chroma: Chroma, bit_depth: u32) -> Result<Self> {
        ensure!(width > 0 && height > 0, "a frame of {width}x{height} is empty");
        ensure!(
            width <= MAX_SIDE && height <= MAX_SIDE,
            "a frame of {width}x{height} is past the limit of {MAX_SIDE}x{MAX_SIDE}"
        );
        ensure!(BIT_DEPTHS.contains(&bit_depth), "bit depth {bit_depth} is not 8, 10, 12 or 16");
        Ok(Self { width, height, chroma, bit_depth })
    }

    pub fn pixel_format(&self) -> ClipFormat {
        ClipFormat { chroma: self.chroma, bit_depth: Some(self.bit_depth) }
    }

    /// Whether a chroma plane's size has to be rounded.
    pub fn has_an_odd_subsampled_side(&self) -> bool {
        let (across, down) = self.chroma.shifts();
        self.plane_count() > 1 && (self.width & across as usize) + (self.height & down as usize) > 0
    }

    pub fn plane_count(&self) -> usize {
        if self.chroma == Chroma::Mono { 1 } else { 3 }
    }

    /// Width and height of a plane. Chroma rounds up, so that it covers an odd luma size.
    pub fn plane_size(&self, plane: usize) -> (usize, usize) {
        let (across, down) = if plane == 0 { (0, 0) } else { self.chroma.shifts() };
        (self.width.div_ceil(1 << across), self.height.div_ceil(1 << down))
    }

    pub fn plane_samples(&self, plane: usize) -> usize {
        let (width, height) = self.plane_size(plane);
        width * height
    }

    pub fn sample_bytes(&self) -> usize {
        self.bit_depth.div_ceil(8) as usize
    }

    /// The bytes that the first `planes` planes of a frame take in a file.
    pub fn bytes_of_planes(&self, planes: usize) -> usize {
        (0..planes).map(|plane| self.plane_samples(plane) * self.sample_bytes()).sum()
    }

    pub fn frame_bytes(&self) -> usize {
        self.bytes_of_planes(self.plane_count())
    }

    /// The largest sample value.
    pub fn peak(&self) -> u16 {
        u16::MAX >> (16 - self.bit_depth)
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}x{} {} {}-bit", self.width, self.height, self.chroma, self.bit_depth)
    }
}

/// What the user said of a clip. Raw YUV needs the size; a Y4M header must agree with all of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stated {
    pub width: Option<usize>,
    pub height: Option<usize>,
    pub chroma: Option<Chroma>,
    pub bit_depth: Option<u32>,
}

impl Stated {
    /// Fails if the format's name has another depth than `bit_depth`.
    pub fn new(
        [width, height]: [Option<usize>; 2],
        format: Option<ClipFormat>,
        bit_depth: Option<u32>,
    ) -> Result<Self> {
        let bit_depth = format.map_or(Ok(bit_depth), |format| format.depth_with(bit_depth))?;
        Ok(Self { width, height, chroma: format.map(|format| format.chroma), bit_depth })
    }

    /// Fills what was left unsaid from `known`.
    pub fn or(self, known: Geometry) -> Result<Geometry> {
        Geometry::new(
            self.width.unwrap_or(known.width),
            self.height.unwrap_or(known.height),
            self.chroma.unwrap_or(known.chroma),
            self.bit_depth.unwrap_or(known.bit_depth),
        )
    }

    pub fn of_raw_clip(self) -> Result<Geometry> {
        let (Some(width), Some(height)) = (self.width, self.height) else {
            bail!("it has no Y4M header, so its width and height must be given");
        };
        self.or(Geometry { width, height, chroma: Chroma::Yuv420, bit_depth: 8 })
    }
}

impl From<Geometry> for Stated {
    fn from(known: Geometry) -> Self {
        Self {
            width: Some(known.width),
            height: Some(known.height),
            chroma: Some(known.chroma),
            bit_depth: Some(known.bit_depth),
        }
    }
}
