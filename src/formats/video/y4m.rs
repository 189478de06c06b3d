//! The headers of a YUV4MPEG2 stream.

use anyhow::{Context, Result, bail, ensure};

use super::{Chroma, Geometry};
use crate::formats::positioned::PositionedFile;

const MAGIC: &[u8] = b"YUV4MPEG2";
const LONGEST_HEADER: usize = 1 << 16;

pub fn begins(file: &PositionedFile) -> Result<bool> {
    Ok(peek(file, 0, MAGIC.len())? == MAGIC)
}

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
    if !begins(file)? {
        return Ok(None);
    }
    let header = line_at(file, 0).context("its Y4M header does not end")?;
    let geometry = parse_header(&String::from_utf8_lossy(&header))?;
    let frame_bytes = geometry.frame_bytes() as u64;
    let mut offsets = Vec::new();
    let mut at = header.len() as u64;
    while at < file.size() {
        let number = offsets.len();
        ensure!(
            b"FRAME".starts_with(&peek(file, at, 5)?),
            "frame {number} does not begin with FRAME at byte {at}; the header says {geometry}"
        );
        at +=
            line_at(file, at).with_context(|| format!("frame {number} is cut short"))?.len() as u64;
        let left = file.size() - at;
        ensure!(left >= frame_bytes, "frame {number} is cut short: {left} of {frame_bytes} bytes");
        offsets.push(at);
        at += frame_bytes;
    }
    Ok(Some((geometry, offsets)))
}

fn peek(file: &PositionedFile, at: u64, most: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; (file.size() - at).min(most as u64) as usize];
    file.read_exact_at(&mut bytes, at)?;
    Ok(bytes)
}

/// The line at `at`, with its newline. Nearly all are `FRAME\n`, so a short read comes first.
fn line_at(file: &PositionedFile, at: u64) -> Result<Vec<u8>> {
    for most in [128, LONGEST_HEADER] {
        let mut bytes = peek(file, at, most)?;
        if let Some(end) = bytes.iter().position(|&byte| byte == b'\n') {
            bytes.truncate(end + 1);
            return Ok(bytes);
        }
    }
    bail!("no newline after byte {at}")
}

fn parse_header(header: &str) -> Result<Geometry> {
    let tag = |prefix: &str| header.split_ascii_whitespace().find_map(|t| t.strip_prefix(prefix));
    let side = |prefix: &str| -> Result<usize> {
        let text = tag(prefix).with_context(|| format!("its Y4M header has no {prefix} tag"))?;
        text.parse().with_context(|| format!("its Y4M tag {prefix}{text} is not a size"))
    };
    let layout = tag("C").or_else(|| tag("XYSCSS=")).unwrap_or("420");
    let (chroma, bit_depth) = parse_layout(&layout.to_ascii_lowercase())
        .with_context(|| format!("its Y4M colour space `{layout}` is not supported"))?;
    Geometry::new(side("W")?, side("H")?, chroma, bit_depth)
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
