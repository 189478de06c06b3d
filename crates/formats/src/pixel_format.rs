//! Pixel formats as people spell them: `420`, `420p`, `4:2:2`, and FFmpeg's `yuv422p10le`.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde::{Deserialize, Deserializer, Serialize};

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

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub struct PixelFormat {
    name: String,
    /// A letter for each plane. The planes of one word are interleaved.
    pub(crate) planes: &'static str,
    pub(crate) shifts: (u32, u32),
    pub(crate) depth: u32,
}

impl PixelFormat {
    /// `depth` is for a name that gives none, such as `420` or `yuv420p`.
    pub fn new(text: &str, depth: Option<u32>) -> Result<Self> {
        let (format, _) = Self::read(text, depth.unwrap_or(8))?.with_context(|| {
            format!(
                "unknown pixel format `{text}`; use a little-endian one of FFmpeg's, such as \
                 yuv420p, yuv422p10le, gray, gbrp, nv12 or rgb24"
            )
        })?;
        let depth = depth.unwrap_or(format.depth);
        ensure!(depth == format.depth, "{text} is not of bit depth {depth}");
        Ok(format)
    }

    /// With the depth that its name gives, if any. `None` for a name that is unknown.
    pub(crate) fn read(text: &str, usual_depth: u32) -> Result<Option<(Self, Option<u32>)>> {
        static PLANAR: LazyLock<Regex> = LazyLock::new(|| {
            let yuv = "(?:i|yuv(?<alpha>a)?j?)?(?<chroma>4[0-4]{2})p?";
            let depth = "(?<depth>[0-9]{1,2})(?<order>[lb]e)?";
            Regex::new(&format!("^(?:{yuv}|(?<other>gr[ae]y|mono|gbra?p))(?:{depth})?$"))
                .expect("the pattern is valid")
        });
        let name = text.to_ascii_lowercase().replace(':', "");
        let format = |name: String, planes, chroma: &str, depth| {
            let &(_, shifts) = SUBSAMPLINGS.iter().find(|known| known.0 == chroma)?;
            Some(Self { name, planes, shifts, depth })
        };
        let is_named = |own: &str| own == name || own.strip_suffix("le") == Some(&name);
        if let Some(&(name, planes, chroma, depth)) = INTERLEAVED.iter().find(|it| is_named(it.0)) {
            return Ok(format(name.into(), planes, chroma, depth).map(|it| (it, Some(depth))));
        }
        let Some(found) = PLANAR.captures(&name) else { return Ok(None) };
        let part = |group| found.name(group).map_or("", |part| part.as_str());
        ensure!(
            part("order") != "be",
            "`{text}` is big-endian, and only little-endian samples are read"
        );
        let own_depth = part("depth").parse().ok();
        let depth = own_depth.unwrap_or(usual_depth);
        ensure!((8..=16).contains(&depth), "bit depth {depth} is not from 8 to 16");
        let (stem, planes, chroma) = match (part("other"), part("chroma"), part("alpha")) {
            ("gray" | "grey" | "mono", ..) | (_, "400", "") => ("gray".into(), "Y", "444"),
            ("gbrp", ..) => ("gbrp".into(), "G B R", "444"),
            ("gbrap", ..) => ("gbrap".into(), "G B R A", "444"),
            (_, chroma, "") => (format!("yuv{chroma}p"), "Y U V", chroma),
            (_, chroma, _) => (format!("yuva{chroma}p"), "Y U V A", chroma),
        };
        let name = if depth == 8 { stem } else { format!("{stem}{depth}le") };
        Ok(format(name, planes, chroma, depth).map(|format| (format, own_depth)))
    }

    /// The largest code value.
    pub fn peak(&self) -> u16 {
        u16::MAX >> (16 - self.depth)
    }

    pub(crate) fn sample_bytes(&self) -> usize {
        self.depth.div_ceil(8) as usize
    }
}

impl FromStr for PixelFormat {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::new(name, None)
    }
}

impl<'de> Deserialize<'de> for PixelFormat {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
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
