//! YUV4MPEG2 streams of the formats that engines take.

use anyhow::Result;

use super::{Chroma, Geometry};
use crate::positioned::PositionedFile;
use crate::y4m::Header;
pub use crate::y4m::begins;

/// The first line of a file of such frames, without its newline.
pub fn header(frame: &Geometry) -> String {
    let layout = match (frame.chroma, frame.bit_depth) {
        (Chroma::Mono, 8) => "mono".into(),
        (Chroma::Mono, depth) => format!("mono{depth}"),
        (chroma, 8) => chroma.to_string(),
        (chroma, depth) => format!("{chroma}p{depth}"),
    };
    format!("YUV4MPEG2 W{} H{} F25:1 Ip C{layout}", frame.width, frame.height)
}

/// The geometry and the offset of each frame's samples, or `None` for a file of another kind.
pub fn index(file: &PositionedFile) -> Result<Option<(Geometry, Vec<u64>)>> {
    let Some(header) = Header::read(file)? else { return Ok(None) };
    let (chroma, bit_depth) = header.colour_space(parse_layout)?;
    let (width, height) = header.size()?;
    let geometry = Geometry::new(width, height, chroma, bit_depth)?;
    Ok(Some((geometry, header.frames(file, geometry.frame_bytes(), geometry)?)))
}

fn parse_layout(layout: &str) -> Option<(Chroma, u32)> {
    let (chroma, rest) = match layout.strip_prefix("mono") {
        Some(rest) => (Chroma::Mono, rest),
        None => (layout.get(..3)?.parse().ok()?, layout.get(3..)?),
    };
    match rest {
        // These name where chroma samples sit, which no metric here uses.
        "" | "jpeg" | "mpeg2" | "paldv" => Some((chroma, 8)),
        depth => Some((chroma, depth.trim_start_matches('p').parse().ok()?)),
    }
}
