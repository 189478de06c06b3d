//! The pixel formats that engines take: planar YUV or grey, at a depth that may be stated apart.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{BIT_DEPTHS, Chroma};
use crate::pixel_format::PixelFormat;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Spelling")]
pub struct ClipFormat {
    pub chroma: Chroma,
    /// The depth, if the name has one. `yuv420p` has none, so that it can go with any stated depth.
    pub bit_depth: Option<u32>,
}

impl ClipFormat {
    /// The depth that its name and `stated` agree on.
    pub fn depth_with(self, stated: Option<u32>) -> Result<Option<u32>> {
        if let Some((own, stated)) = self.bit_depth.zip(stated) {
            ensure!(
                own == stated,
                "the pixel format {self} has {own} bits, but the bit depth is given as {stated}"
            );
        }
        Ok(self.bit_depth.or(stated))
    }
}

impl FromStr for ClipFormat {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || {
            format!(
                "unknown pixel format `{name}`; use 420, 422, 444 or 400, or FFmpeg's name for \
                 planar YUV or gray, such as yuv420p, yuv422p10le or gray12le"
            )
        };
        let (format, bit_depth) = PixelFormat::read(name, 8)?.with_context(unknown)?;
        let (chroma, depth) = (Chroma::of(&format).with_context(unknown)?, format.depth);
        ensure!(BIT_DEPTHS.contains(&depth), "`{name}` has {depth} bits, and not 8, 10, 12 or 16");
        Ok(Self { chroma, bit_depth })
    }
}

/// FFmpeg's name.
impl fmt::Display for ClipFormat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match PixelFormat::new(&self.chroma.to_string(), self.bit_depth) {
            Ok(format) => format.fmt(out),
            Err(_) => self.chroma.fmt(out),
        }
    }
}

/// People write `420` as often as `"420"`.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a pixel format such as \"420\"")]
pub(super) enum Spelling {
    Text(String),
    Number(u32),
}

impl Spelling {
    pub(super) fn parse<T: FromStr>(self) -> Result<T, T::Err> {
        match self {
            Self::Text(name) => name.parse(),
            Self::Number(number) => number.to_string().parse(),
        }
    }
}

impl TryFrom<Spelling> for ClipFormat {
    type Error = anyhow::Error;

    fn try_from(spelling: Spelling) -> Result<Self> {
        spelling.parse()
    }
}
