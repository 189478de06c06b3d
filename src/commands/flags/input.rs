//! The flags that name one input.

use std::path::{Path, PathBuf};

use anyhow::Result;
use regex::Regex;
use ulpgate_formats::video::{ClipFormat, Stated};

use crate::case::{Case, Feature, Input, Prompt, Video};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Input")]
pub struct ClipFlags {
    /// The reference clip, raw or in any video format
    #[arg(long = "ref", visible_alias = "reference", value_name = "FILE", requires = "distorted")]
    reference: Option<PathBuf>,
    /// The distorted clip
    #[arg(long = "dist", visible_alias = "distorted", value_name = "FILE", requires = "reference")]
    distorted: Option<PathBuf>,
    /// The width of raw YUV
    #[arg(long, requires = "reference")]
    width: Option<usize>,
    /// The height of raw YUV
    #[arg(long, requires = "reference")]
    height: Option<usize>,
    /// 420, 422, 444 or 400, or FFmpeg's name, such as yuv422p10le [default: 420]
    #[arg(long, visible_alias = "pixel-format", requires = "reference")]
    pixfmt: Option<ClipFormat>,
    /// 8, 10, 12 or 16 [default: 8]
    #[arg(long, requires = "reference")]
    bitdepth: Option<u32>,
    /// Use only this many frames
    #[arg(long, value_name = "N", requires = "reference")]
    frames: Option<usize>,
}

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Input")]
pub struct InputFlags {
    #[command(flatten)]
    clips: ClipFlags,
    /// A GGUF model, or any shard of a split one
    #[arg(long, value_name = "FILE", conflicts_with = "reference")]
    gguf: Option<PathBuf>,
    /// Use only the tensors whose names match
    #[arg(long, value_name = "REGEX", requires = "gguf")]
    tensors: Option<Regex>,
    /// The text that a llama.cpp puts through the model
    #[arg(long, value_name = "TEXT", requires = "gguf", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// How many tokens it puts through in place of a prompt, or their ids: [1, 504, 9] [default: 16]
    #[arg(long, value_name = "N|IDS", requires = "gguf", conflicts_with = "prompt")]
    #[arg(value_parser = Prompt::of_tokens)]
    tokens: Option<Prompt>,
}

/// An input as a case, which is named after its file.
pub fn case_of(file: &Path, input: Input, features: Vec<Feature>) -> Case {
    Case::new(file.file_stem().unwrap_or_default().to_string_lossy(), input, features)
}

impl ClipFlags {
    pub fn case(&self, features: Vec<Feature>) -> Result<Option<Case>> {
        let (Some(reference), Some(distorted)) = (&self.reference, &self.distorted) else {
            return Ok(None);
        };
        let stated = Stated::new([self.width, self.height], self.pixfmt, self.bitdepth)?;
        let video = Video::open(reference, distorted, stated, self.frames)?;
        Ok(Some(case_of(distorted, Input::Video(video), features)))
    }
}

impl InputFlags {
    pub fn case(&self, features: Vec<Feature>) -> Result<Option<Case>> {
        let Some(file) = &self.gguf else { return self.clips.case(features) };
        let input = Input::Gguf { path: std::path::absolute(file)?, tensors: self.tensors.clone() };
        let prompt = self.prompt.clone().map(Prompt::Text).or(self.tokens.clone());
        Ok(Some(Case { prompt, ..case_of(file, input, features) }))
    }
}
