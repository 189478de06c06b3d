//! The lines of a YUV4MPEG2 stream, whatever its frames hold.

use std::fmt::Display;

use anyhow::{Context, Result, bail, ensure};

use super::pixel_format::PixelFormat;
use super::positioned::PositionedFile;

const MAGIC: &[u8] = b"YUV4MPEG2";
const LONGEST_LINE: usize = 1 << 16;

pub fn begins(file: &PositionedFile) -> Result<bool> {
    Ok(peek(file, 0, MAGIC.len())? == MAGIC)
}

pub struct Header {
    text: String,
    bytes: u64,
}

impl Header {
    /// `None` for a file of another kind.
    pub fn read(file: &PositionedFile) -> Result<Option<Self>> {
        if !begins(file)? {
            return Ok(None);
        }
        let line = line_at(file, 0).context("its Y4M header does not end")?;
        Ok(Some(Self { text: String::from_utf8_lossy(&line).into(), bytes: line.len() as u64 }))
    }

    pub fn tag(&self, prefix: &str) -> Option<&str> {
        self.text.split_ascii_whitespace().find_map(|tag| tag.strip_prefix(prefix))
    }

    /// The width and the height.
    pub fn size(&self) -> Result<(usize, usize)> {
        let side = |prefix: &str| -> Result<usize> {
            let text = self.tag(prefix);
            let text = text.with_context(|| format!("its Y4M header has no {prefix} tag"))?;
            text.parse().with_context(|| format!("its Y4M tag {prefix}{text} is not a size"))
        };
        Ok((side("W")?, side("H")?))
    }

    pub fn colour_space(&self) -> &str {
        self.tag("C").or_else(|| self.tag("XYSCSS=")).unwrap_or("420")
    }

    pub fn pixel_format(&self) -> Result<PixelFormat> {
        let name = self.colour_space();
        let format = match &*name.to_ascii_lowercase() {
            // These name where chroma samples sit.
            "420jpeg" | "420mpeg2" | "420paldv" => "420".parse(),
            "444alpha" => "yuva444p".parse(),
            other => other.parse(),
        };
        format.ok().with_context(|| format!("its Y4M colour space `{name}` is not supported"))
    }

    /// The offset of each frame's samples, which take `each` bytes as `layout` says.
    pub fn frames(
        &self,
        file: &PositionedFile,
        each: usize,
        layout: impl Display,
    ) -> Result<Vec<u64>> {
        let (mut offsets, mut at) = (Vec::new(), self.bytes);
        while at < file.size() {
            let number = offsets.len();
            ensure!(
                b"FRAME".starts_with(&peek(file, at, 5)?),
                "frame {number} does not begin with FRAME at byte {at}; the header says {layout}"
            );
            let line = line_at(file, at).with_context(|| format!("frame {number} is cut short"))?;
            at += line.len() as u64;
            let left = file.size() - at;
            ensure!(left >= each as u64, "frame {number} is cut short: {left} of {each} bytes");
            offsets.push(at);
            at += each as u64;
        }
        Ok(offsets)
    }
}

fn peek(file: &PositionedFile, at: u64, most: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; (file.size() - at).min(most as u64) as usize];
    file.read_exact_at(&mut bytes, at)?;
    Ok(bytes)
}

/// The line at `at`, with its newline. Nearly all are `FRAME\n`, so a short read comes first.
fn line_at(file: &PositionedFile, at: u64) -> Result<Vec<u8>> {
    for most in [128, LONGEST_LINE] {
        let mut bytes = peek(file, at, most)?;
        if let Some(end) = bytes.iter().position(|&byte| byte == b'\n') {
            bytes.truncate(end + 1);
            return Ok(bytes);
        }
    }
    bail!("no newline after byte {at}")
}
