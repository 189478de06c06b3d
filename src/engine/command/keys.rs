//! The manifest's keys for a command.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ulpgate_formats::tensor::Dtype;

use crate::config::manifest::OneOrMany;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Keys {
    /// A program and its arguments, with placeholders such as {input} and {output}. Never a shell.
    pub command: Vec<String>,
    /// What the command gives.
    pub output: Option<OutputKind>,
    /// For raw output: the type of its little-endian values, such as f32, bf16, e4m3 or c64.
    #[schemars(with = "Option<String>")]
    pub dtype: Option<Dtype>,
    /// For raw output: its shape, in which one axis may be -1. By default it is one row.
    pub shape: Option<Vec<i64>>,
    /// For yuv output: its size, such as 352x288, with any placeholders. By default the input's.
    pub size: Option<String>,
    /// For yuv output: its pixel format as FFmpeg names it, with any placeholders. By default the
    /// input's.
    pub pix_fmt: Option<String>,
    /// Whether it may put out more or fewer pictures than its input has frames.
    pub any_frame_count: bool,
    /// For stdout and stderr: regular expressions whose named groups are the metrics.
    pub capture: Option<OneOrMany<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OutputKind {
    Npy,
    Npz,
    Safetensors,
    Gguf,
    /// A file of torch.save.
    Pt,
    /// Uncompressed sound.
    Wav,
    /// {output} is a folder, for an index and its shards, or for one file of tensors.
    Sharded,
    /// Bare values, as dtype and shape describe them.
    Raw,
    Json,
    Xml,
    Csv,
    Sub,
    /// The stats_file of FFmpeg's psnr or ssim filter.
    Stats,
    Y4m,
    /// Raw frames, as size and pix_fmt describe them.
    Yuv,
    /// One image, or several one after another.
    Png,
    /// FFmpeg's list of each frame's MD5, or of any hash of its framehash.
    Framemd5,
    /// FFmpeg's list of each frame's checksum.
    Framecrc,
    Stdout,
    Stderr,
}

impl OutputKind {
    pub fn is_of_scores(self) -> bool {
        use OutputKind::{Csv, Json, Stats, Stderr, Stdout, Sub, Xml};
        matches!(self, Json | Xml | Csv | Sub | Stats | Stdout | Stderr)
    }

    /// Whether it is pictures, or their checksums.
    pub fn is_of_pictures(self) -> bool {
        matches!(self, Self::Y4m | Self::Yuv | Self::Png | Self::Framemd5 | Self::Framecrc)
    }
}

impl Keys {
    pub fn check(&self) -> Result<()> {
        ensure!(self.output.is_some(), "`command` and `output` go together");
        let is_raw = self.output == Some(OutputKind::Raw);
        ensure!(is_raw == self.dtype.is_some(), "`dtype` and an `output` of raw go together");
        ensure!(is_raw || self.shape.is_none(), "`shape` goes with an `output` of raw");
        ensure!(
            self.output == Some(OutputKind::Yuv) || (self.size.is_none() && self.pix_fmt.is_none()),
            "`size` and `pix_fmt` go with an `output` of yuv"
        );
        ensure!(
            !self.any_frame_count || self.output.is_some_and(OutputKind::is_of_pictures),
            "`any_frame_count` goes with an `output` of pictures or their checksums"
        );
        let captures = matches!(self.output, Some(OutputKind::Stdout | OutputKind::Stderr));
        ensure!(
            captures == self.capture.is_some(),
            "`capture` and an `output` of stdout or stderr go together"
        );
        ensure!(!self.command.is_empty(), "a command needs a program");
        Ok(())
    }
}
