//! The flags of libvmaf's `vmaf` that the engine takes.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::ValueEnum;
use ulpgate_formats::video::{Chroma, ClipPair, Stated};

use super::log::Precision;
use crate::backend::{BackendArgs, BackendName};

#[derive(clap::Args)]
#[group(id = "video")]
pub struct Args {
    /// The reference clip: raw YUV or Y4M
    #[arg(short, long, required = true)]
    reference: Option<PathBuf>,
    /// The distorted clip
    #[arg(short, long, required = true)]
    distorted: Option<PathBuf>,
    #[arg(short, long)]
    width: Option<usize>,
    #[arg(short, long)]
    height: Option<usize>,
    /// 420, 422, 444 or 400
    #[arg(short, long = "pixel_format")]
    pixel_format: Option<Chroma>,
    /// 8, 10, 12 or 16
    #[arg(short, long)]
    bitdepth: Option<u32>,
    /// Measure only this many frames
    #[arg(long = "frame_cnt")]
    frame_cnt: Option<usize>,
    /// An extractor, or a twin such as psnr_sycl, with its options
    #[arg(long = "feature", value_name = "NAME[=k=v:k=v]")]
    pub features: Vec<String>,
    /// A libvmaf JSON model
    #[arg(short, long = "model", value_name = "path=FILE[:name=KEY]")]
    pub models: Vec<String>,
    /// Score no model
    #[arg(short, long = "no_prediction")]
    pub no_prediction: bool,
    #[command(flatten)]
    pub backend: BackendArgs,
    /// `max`, or a number of decimals
    #[arg(long, default_value = "6")]
    pub precision: Precision,
    /// Write JSON, the only format
    #[arg(long)]
    json: bool,
    /// Print no progress; there is none
    #[arg(short, long)]
    quiet: bool,
    /// The log [default: standard output]
    #[arg(short, long)]
    pub output: Option<PathBuf>,
}

impl Args {
    pub fn open_clips(&self) -> Result<ClipPair> {
        let (Some(reference), Some(distorted)) = (&self.reference, &self.distorted) else {
            bail!("--reference and --distorted are both needed");
        };
        let (width, height) = (self.width, self.height);
        let stated = Stated { width, height, chroma: self.pixel_format, bit_depth: self.bitdepth };
        ClipPair::open(reference, distorted, stated, self.frame_cnt)
    }
}

/// A parsed `--feature`.
pub struct Feature<'a> {
    pub extractor: &'a str,
    /// The backend that a twin's name asks for.
    pub twin: Option<BackendName>,
    pub settings: Vec<(String, String)>,
}

impl<'a> Feature<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (name, options) = text.split_once('=').unwrap_or((text, ""));
        // The fork spells one twin `integer_ssim_sycl`.
        let name = name.strip_prefix("integer_").unwrap_or(name);
        let twin = name.rsplit_once('_').and_then(|(extractor, end)| {
            Some((extractor, BackendName::from_str(end, false).ok()?))
        });
        Self {
            extractor: twin.map_or(name, |(extractor, _)| extractor),
            twin: twin.map(|(_, backend)| backend),
            settings: settings(options),
        }
    }
}

/// Splits `k=v:k=v`. A bare key means `true`, and a colon before a slash belongs to a path.
pub fn settings(text: &str) -> Vec<(String, String)> {
    let mut settings: Vec<(String, String)> = Vec::new();
    for part in text.split(':').filter(|part| !part.is_empty()) {
        match settings.last_mut() {
            Some((_, value)) if part.starts_with(['\\', '/']) => *value += &format!(":{part}"),
            _ => {
                let (key, value) = part.split_once('=').unwrap_or((part, "true"));
                settings.push((key.into(), value.into()));
            }
        }
    }
    settings
}
