//! `ulpgate compare`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ulpgate_formats::picture::{Layout, PixelFormat};
use ulpgate_formats::tensor::{Dtype, Raw};

use super::limits::LimitFlags;
use super::outputs::{Delivery, OutputFlags};
use super::reproduce;
use crate::compare::{Choices, compare};
use crate::plan::suite;
use crate::report::{Cell, Grouping, Report, Status};

/// Judge two recorded outputs, two folders of them, or two recordings from `run --record`
#[derive(clap::Args)]
pub struct Args {
    /// The reference: vmaf JSON, XML, CSV or sub, or FFmpeg's stats_file; npy, npz, safetensors or
    /// its index, PyTorch, GGUF or raw values; Y4M, raw YUV, PNG, framemd5 or framecrc; or a folder
    a: PathBuf,
    /// The candidate, in any format of the same kind
    b: PathBuf,
    /// Judge only these features, metrics or tensors; `*` and `?` are wildcards
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    features: Vec<String>,
    /// Leave out the files of two folders whose name, path or folder matches, such as '*.log'
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<glob::Pattern>,
    /// The type of files of raw little-endian values, such as f32 or bf16; f32,f16 gives each side's
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    dtype: Vec<Dtype>,
    /// Their shape, in which one axis may be -1, such as -1,4096 [default: one row]
    #[arg(
        long,
        value_name = "N,..",
        value_delimiter = ',',
        allow_hyphen_values = true,
        requires = "dtype"
    )]
    shape: Option<Vec<i64>>,
    /// The width of raw frames [default: that of the other file, if it has a header]
    #[arg(long, value_name = "N", requires = "height")]
    width: Option<usize>,
    /// Their height
    #[arg(long, value_name = "N", requires = "width")]
    height: Option<usize>,
    /// Their pixel format, such as 420, yuv422p10le, nv12 or rgb24 [default: 420]
    #[arg(long, aliases = ["pixel-format", "pix-fmt", "pix_fmt"], value_name = "NAME", requires = "width")]
    pixfmt: Option<String>,
    /// Their bits for a sample, if --pixfmt does not say [default: 8]
    #[arg(long, value_name = "N", requires = "width")]
    bitdepth: Option<u32>,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    pub outputs: OutputFlags,
}

pub fn run(args: Args) -> Result<Delivery> {
    args.outputs.must_spare(&[&args.a, &args.b])?;
    let tolerances = args.limits.resolve(suite::nearest_tolerances)?;
    let features = args.features.iter().flat_map(|item| item.split_whitespace());
    ensure!(args.dtype.len() <= 2, "--dtype takes one type, or one for each side");
    let raw = [args.dtype.first(), args.dtype.last()];
    let raw = raw.map(|dtype| Some(Raw { dtype: *dtype?, shape: args.shape.clone() }));
    let features = features.map(String::from).collect();
    let format = PixelFormat::new(args.pixfmt.as_deref().unwrap_or("420"), args.bitdepth)?;
    let frames =
        args.width.zip(args.height).map(|(width, height)| Layout::new(width, height, format));
    let choices = Choices { features, ignored: args.ignore, raw, frames: frames.transpose()? };
    let mut report = compare([&args.a, &args.b], &tolerances, &choices)?;
    let command = reproduce::own_command(&[]);
    report.reproduce_by(|cell| reproduce::of_metric(&command, &choices.features, cell));
    let first = first_file_to_diverge(&report).filter(|_| args.a.is_dir());
    let preface = origins(&report).chain(first).chain(worst(&report)).collect();
    let grouping = if args.a.is_dir() { Grouping::Feature } else { Grouping::Metric };
    Ok(Delivery { preface, ..Delivery::new(report, grouping) })
}

fn origins(report: &Report) -> impl Iterator<Item = String> {
    report
        .backends
        .iter()
        .filter_map(|side| Some(format!("{}: {}", side.name, side.build.as_ref()?)))
}

/// A dump may be a folder with a file for each tensor.
fn first_file_to_diverge(report: &Report) -> Option<String> {
    let is_one_tensor = |cell: &&Cell| matches!(&cell.metrics[..], [only] if only.frames.is_none());
    let tensors: Vec<_> = report.cells.iter().filter(is_one_tensor).collect();
    let first = tensors.iter().find(|cell| cell.status == Status::Fail)?;
    (tensors.len() > 1).then(|| format!("first divergence, in the order of names: {}", first.case))
}

/// Where to look first when many metrics fail.
fn worst(report: &Report) -> Option<String> {
    let failures = report.failures().filter_map(|cell| Some((cell, cell.worst_metric()?)));
    let (cell, metric) = failures.max_by(|a, b| a.1.severity(b.1))?;
    // Where a whole series fails, no one value is to blame.
    let worst = metric.worst.as_ref().filter(|_| metric.failing > 0)?;
    Some(format!("worst: {}, {}, {}: off by {:?}", cell.case, worst.metric, worst.at, worst.abs.0))
}
