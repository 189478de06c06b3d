//! What a file holds: a score log, tensors or pictures.

use std::path::Path;

use anyhow::{Context, Result, bail};
use ulpgate_formats::output::Output;
use ulpgate_formats::picture::{self, Checksums, Layout, Pictures};
use ulpgate_formats::scores::{self, ScoreLog};
use ulpgate_formats::tensor::{Dtype, Dump, NAMELESS, Raw};

use crate::engine::tensors;
use crate::files::has_extension;

const LOG_EXTENSIONS: [&str; 4] = ["json", "xml", "csv", "sub"];
const FRAME_EXTENSIONS: [&str; 4] = ["yuv", "nv12", "rgb", "gray"];

pub(super) enum Content {
    Log(Box<ScoreLog>),
    Tensors(Dump),
    /// Or their checksums.
    Pictures(Box<Output>),
}

/// What the user said of a file with no header.
#[derive(Clone, Copy, Default)]
pub(super) struct Stated<'a> {
    pub values: Option<&'a Raw>,
    pub frames: Option<&'a Layout>,
}

impl Content {
    pub fn read(path: &Path, stated: Stated<'_>) -> Result<Self> {
        let pictures =
            |layout| Ok(Self::Pictures(Output::of_pictures(Pictures::open(path, layout)?).into()));
        if picture::has_signature(path)? {
            return pictures(stated.frames);
        } else if has_extension(path, &["y4m", "png"]) {
            return pictures(None);
        } else if stated.frames.is_some() && has_extension(path, &FRAME_EXTENSIONS) {
            // Samples may begin with any bytes.
            return pictures(stated.frames);
        } else if tensors::holds_tensors(path)? {
            return tensors::read(path).map(Self::Tensors);
        } else if Checksums::are_in(path) || has_extension(path, &["framemd5", "framecrc"]) {
            return Ok(Self::Pictures(Output::of_checksums(Checksums::read(path)?).into()));
        }
        let log = || Ok(Self::Log(scores::read(path)?.into()));
        match stated.values {
            _ if has_extension(path, &LOG_EXTENSIONS) => log(),
            Some(raw) => Ok(Self::Tensors(vec![raw.open(path)?].into())),
            None if stated.frames.is_some() => pictures(stated.frames),
            None if has_extension(path, &FRAME_EXTENSIONS) => bail!(
                "{}: it has no header; for raw frames, give --width, --height and --pixfmt",
                path.display()
            ),
            None if is_named_like_raw(path) => log().ok().with_context(|| {
                let path = path.display();
                format!("{path}: it has no header; for raw values, give --dtype and --shape")
            }),
            None => log(),
        }
    }

    pub fn read_both([a, b]: [&Path; 2], stated: [Stated<'_>; 2]) -> [Result<Self>; 2] {
        rayon::join(|| Self::read(a, stated[0]), || Self::read(b, stated[1])).into()
    }

    /// What it is, for a message.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Log(_) => "a score log",
            Self::Tensors(_) => "tensors",
            Self::Pictures(output) => output.series[0].kind(),
        }
    }

    /// Whether it is one tensor with no name.
    pub fn is_nameless(&self) -> bool {
        matches!(self, Self::Tensors(dump) if is_nameless(dump))
    }
}

pub(super) fn is_nameless(dump: &Dump) -> bool {
    matches!(&dump.tensors[..], [only] if only.name == NAMELESS)
}

pub(super) fn is_named_like_an_output(path: &Path) -> bool {
    tensors::is_named_like_tensors(path) || has_extension(path, &LOG_EXTENSIONS)
}

pub(super) fn is_named_like_frames(path: &Path) -> bool {
    has_extension(path, &FRAME_EXTENSIONS)
}

/// Also by its type, as in `logits.f32`.
pub(super) fn is_named_like_raw(path: &Path) -> bool {
    let is_a_type = |extension: &str| extension.parse::<Dtype>().is_ok();
    has_extension(path, &["bin", "raw", "dat"])
        || path.extension().and_then(|extension| extension.to_str()).is_some_and(is_a_type)
}
