//! The pictures that a command wrote, held to what the manifest and the input say of them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ulpgate_formats::output::{Output, Series};
use ulpgate_formats::picture::{Checksums, Layout, NAME, Pictures};

use super::keys::OutputKind;
use crate::case::{Case, Input};
use crate::files::has_extension;

/// A case's clip, whether it is a pair's reference or a Y4M file on its own.
pub struct Source {
    pub layout: Layout,
    pub frames: usize,
}

impl Source {
    pub fn of(case: &Case) -> Result<Option<Self>> {
        Ok(match &case.input {
            Input::Video(video) => {
                Some(Self { layout: Layout::of_clip(video.geometry)?, frames: video.frames })
            }
            Input::File(path) if has_extension(path, &["y4m"]) => {
                let Pictures { layout, count, .. } = Pictures::open(path, None)?;
                Some(Self { layout, frames: count })
            }
            _ => None,
        })
    }
}

/// The layout of raw frames. What the backend's `size` and `pix_fmt` leave unsaid is the input's.
pub fn layout(case: &Case, [size, format]: [Option<String>; 2]) -> Result<Layout> {
    let input = || {
        let why = "its input is no clip, so an `output` of yuv needs `size` and `pix_fmt`";
        Source::of(case)?.map(|source| source.layout).context(why)
    };
    let parse = |size: &str| {
        let (width, height) = size.split_once('x')?;
        width.parse().ok().zip(height.parse().ok())
    };
    let (width, height) = match size {
        Some(size) => {
            parse(&size).with_context(|| format!("`size` is {size}, not like 352x288"))?
        }
        None => input().map(|layout| (layout.width, layout.height))?,
    };
    Layout::new(width, height, format.map_or_else(|| Ok(input()?.format), |name| name.parse())?)
}

pub fn read(kind: OutputKind, path: &Path, raw: Option<&Layout>) -> Result<Output> {
    match kind {
        OutputKind::Framemd5 | OutputKind::Framecrc => {
            Checksums::read(path).map(Output::of_checksums)
        }
        _ => Pictures::open(path, raw).map(Output::of_pictures),
    }
}

/// Two sides that stop at the same frame would otherwise agree.
pub fn check_frames(case: &Case, output: &Output) -> Result<()> {
    let Some(Source { frames: wanted, .. }) = Source::of(case)? else { return Ok(()) };
    let found = match output.series.get(NAME) {
        Some(Series::Pictures(pictures)) => pictures.count,
        Some(Series::Checksums(stream)) => stream.sums.len(),
        _ => 0,
    };
    ensure!(
        found == wanted,
        "its frame count is {found} and the input's is {wanted}; if that is meant, set \
         `any_frame_count = true` on the backend"
    );
    Ok(())
}
