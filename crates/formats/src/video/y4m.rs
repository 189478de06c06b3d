//! YUV4MPEG2 streams of the formats that engines take.

use anyhow::{Context, Result};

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
    let format = header.pixel_format()?;
    let chroma = Chroma::of(&format).with_context(|| {
        format!("its Y4M colour space `{}` is not supported", header.colour_space())
    })?;
    let (width, height) = header.size()?;
    let geometry = Geometry::new(width, height, chroma, format.depth)?;
    Ok(Some((geometry, header.frames(file, geometry.frame_bytes(), geometry)?)))
}
