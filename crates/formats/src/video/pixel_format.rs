//! Pixel formats as people spell them: `420`, `420p`, `4:2:2`, and FFmpeg's `yuv422p10le`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{BIT_DEPTHS, Chroma};

/// What a name may begin with. Where one is the start of another, the longer comes first.
const STEMS: [(Chroma, &[&str]); 4] = [
    (Chroma::Mono, &["400p", "400", "4:0:0", "yuv400p", "mono", "gray", "grey"]),
    (Chroma::Yuv420, &["420p", "420", "4:2:0", "yuv420p", "yuvj420p", "yuv420", "i420"]),
    (Chroma::Yuv422, &["422p", "422", "4:2:2", "yuv422p", "yuvj422p", "yuv422", "i422"]),
    (Chroma::Yuv444, &["444p", "444", "4:4:4", "yuv444p", "yuvj444p", "yuv444", "i444"]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Spelling")]
pub struct PixelFormat {
    pub chroma: Chroma,
    /// The depth, if the name has one. `yuv420p` has none, so that it can go with any stated depth.
    pub bit_depth: Option<u32>,
}

impl PixelFormat {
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

impl FromStr for PixelFormat {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || {
            format!(
                "unknown pixel format `{name}`; use 420, 422, 444 or 400, or FFmpeg's name for \
                 planar YUV or gray, such as yuv420p, yuv422p10le or gray12le"
            )
        };
        let lower = name.to_ascii_lowercase();
        let (chroma, rest) = (STEMS.iter())
            .find_map(|&(chroma, stems)| {
                Some((chroma, stems.iter().find_map(|stem| lower.strip_prefix(stem))?))
            })
            .with_context(unknown)?;
        if rest.is_empty() {
            return Ok(Self { chroma, bit_depth: None });
        }
        let (digits, order) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        let depth = digits.parse().ok().filter(|_| ["", "le", "be"].contains(&order));
        let depth = depth.with_context(unknown)?;
        ensure!(BIT_DEPTHS.contains(&depth), "`{name}` has {depth} bits, and not 8, 10, 12 or 16");
        ensure!(order != "be", "`{name}` is big-endian, and only little-endian samples are read");
        Ok(Self { chroma, bit_depth: Some(depth) })
    }
}

/// FFmpeg's name.
impl fmt::Display for PixelFormat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.chroma {
            Chroma::Mono => out.write_str("gray")?,
            chroma => write!(out, "yuv{chroma}p")?,
        }
        self.bit_depth.filter(|&depth| depth > 8).map_or(Ok(()), |depth| write!(out, "{depth}le"))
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

impl TryFrom<Spelling> for PixelFormat {
    type Error = anyhow::Error;

    fn try_from(spelling: Spelling) -> Result<Self> {
        spelling.parse()
    }
}
