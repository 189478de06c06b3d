//! What a file holds: a score log, or tensors.

use std::path::Path;

use anyhow::{Context, Result};

use crate::engine::tensors;
use crate::files::has_extension;
use crate::formats::scores::{self, ScoreLog};
use crate::formats::tensor::{Dtype, Dump, NAMELESS, Raw};

const LOG_EXTENSIONS: [&str; 4] = ["json", "xml", "csv", "sub"];

pub(super) enum Content {
    Log(Box<ScoreLog>),
    Tensors(Dump),
}

impl Content {
    /// `raw` describes the file if neither its name nor its first bytes do.
    pub fn read(path: &Path, raw: Option<&Raw>) -> Result<Self> {
        if tensors::holds_tensors(path)? {
            return tensors::read(path).map(Self::Tensors);
        }
        let log = || Ok(Self::Log(scores::read(path)?.into()));
        match raw {
            _ if has_extension(path, &LOG_EXTENSIONS) => log(),
            Some(raw) => Ok(Self::Tensors(vec![raw.open(path)?].into())),
            None if is_named_like_raw(path) => log().ok().with_context(|| {
                let path = path.display();
                format!("{path}: it has no header; for raw values, give --dtype and --shape")
            }),
            None => log(),
        }
    }

    pub fn read_both([a, b]: [&Path; 2], raw: [Option<&Raw>; 2]) -> [Result<Self>; 2] {
        rayon::join(|| Self::read(a, raw[0]), || Self::read(b, raw[1])).into()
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

/// Also by its type, as in `logits.f32`.
pub(super) fn is_named_like_raw(path: &Path) -> bool {
    let is_a_type = |extension: &str| extension.parse::<Dtype>().is_ok();
    has_extension(path, &["bin", "raw", "dat"])
        || path.extension().and_then(|extension| extension.to_str()).is_some_and(is_a_type)
}
