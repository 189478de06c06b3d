//! The sizes, pixel formats and depths that a sweep's clips keep to.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use ulpgate_formats::video::Chroma::{self, Mono, Yuv420, Yuv422, Yuv444};
use ulpgate_formats::video::{BIT_DEPTHS, ClipFormat};

use super::random::Random;

pub struct Frames {
    /// The widths and heights that they may have.
    pub sides: RangeInclusive<usize>,
    /// Either list is empty if the user left it open.
    formats: Vec<ClipFormat>,
    depths: Vec<u32>,
}

impl Frames {
    /// Each depth that is asked for must go with one of the formats, and each format with a depth.
    pub fn new(
        sides: RangeInclusive<usize>,
        formats: &[ClipFormat],
        depths: &[u32],
    ) -> Result<Self> {
        let frames = Self { sides, formats: formats.into(), depths: depths.into() };
        for &depth in depths {
            ensure!(BIT_DEPTHS.contains(&depth), "--bitdepth takes 8, 10, 12 and 16, not {depth}");
            let fits = |format: &ClipFormat| format.bit_depth.is_none_or(|own| own == depth);
            ensure!(
                formats.is_empty() || formats.iter().any(fits),
                "--bitdepth has {depth}, but each name in --pixfmt has another depth"
            );
        }
        for format in formats {
            let fits =
                format.bit_depth.is_none_or(|own| depths.is_empty() || depths.contains(&own));
            ensure!(fits, "--pixfmt has {format}, but --bitdepth leaves its depth out");
        }
        Ok(frames)
    }

    pub fn is_narrowed(&self) -> bool {
        !self.formats.is_empty() || !self.depths.is_empty()
    }

    pub fn names_mono(&self) -> bool {
        self.formats.iter().any(|format| format.chroma == Mono)
    }

    /// The common ones are drawn more often.
    pub fn format(&self, random: &mut Random, has_mono: bool) -> (Chroma, u32) {
        let last = if has_mono || self.names_mono() { Mono } else { Yuv444 };
        let mut chromas = vec![Yuv420, Yuv420, Yuv420, Yuv422, Yuv422, Yuv444, Yuv444, last];
        chromas.retain(|&chroma| BIT_DEPTHS.iter().any(|&depth| self.allows(chroma, depth)));
        let chroma = random.pick(&chromas);
        let mut depths = vec![8, 8, 10, 10, 12, 16];
        depths.retain(|&depth| self.allows(chroma, depth));
        (chroma, random.pick(&depths))
    }

    fn allows(&self, chroma: Chroma, depth: u32) -> bool {
        let is_it = |format: &ClipFormat| {
            format.chroma == chroma && format.bit_depth.is_none_or(|own| own == depth)
        };
        (self.formats.is_empty() || self.formats.iter().any(is_it))
            && (self.depths.is_empty() || self.depths.contains(&depth))
    }
}
