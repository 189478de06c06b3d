//! `ulpgate compare`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ulpgate_formats::picture::{Layout, PixelFormat};
use ulpgate_formats::tensor::{Dtype, Raw, Shards};

use crate::commands::compare::{Choices, compare};
use crate::commands::flags::{Delivery, LimitFlags, ReportFlags, Reports, common, words};
use crate::commands::invocation::{Invocation, pattern_of};
use crate::config::Manifest;
use crate::gate::work::suite;
use crate::report::{Cell, Grouping, MetricKind, Report, Status};

/// Judge two outputs, two folders of them, or two recordings
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate compare cpu.npy gpu.npy --atol 1e-5 --rtol 1e-3")]
#[command(mut_args = common(&["features", "atol", "rtol", "tolerances", "dtype", "ignore", "json_out", "html_out"]))]
#[command(mut_arg("atol", |it| it.help("Pass a value within atol + rtol * |a|, as numpy.allclose does")))]
pub struct Args {
    /// The reference: scores, tensors or pictures, or a folder of them
    ///
    /// It reads vmaf JSON, XML, CSV or sub, or FFmpeg's stats_file; npy, npz, safetensors or
    /// its index, PyTorch, GGUF, WAV or raw values; Y4M, raw YUV, PNG, framemd5 or framecrc.
    a: PathBuf,
    /// The candidate, in any format of the same kind
    b: PathBuf,
    /// Judge only these features, metrics or tensors; `*` and `?` are wild
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    features: Vec<String>,
    /// Leave out files whose name, path or folder matches, such as '*.log'
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<globset::Glob>,
    /// The type of raw values, such as bf16; f32,f16 gives each side's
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
    #[arg(long, value_name = "NAME", requires = "width")]
    pixfmt: Option<String>,
    /// Their bits for a sample, if --pixfmt does not say [default: 8]
    #[arg(long, value_name = "N", requires = "width")]
    bitdepth: Option<u32>,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

pub fn run(args: Args, invocation: &Invocation, reports: &Reports<'_>) -> Result<Delivery> {
    let tolerances = args.limits.resolve(suite::nearest_tolerances)?;
    // A file's shards are beside it.
    let beside = [&args.a, &args.b].map(|path| {
        Shards::stem(path)
            .and_then(|_| Some(Vec::from_iter(Shards::read(path).ok()?.files())))
            .unwrap_or_default()
    });
    let named = [args.a.clone(), args.b.clone()].into_iter().chain(tolerances.file.clone());
    reports.spare(&Vec::from_iter(
        named.chain(Manifest::nearest()?).chain(beside.into_iter().flatten()),
    ))?;
    ensure!(args.dtype.len() <= 2, "--dtype takes one type, or one for each side");
    let raw = [args.dtype.first(), args.dtype.last()];
    let raw = raw.map(|dtype| Some(Raw { dtype: *dtype?, shape: args.shape.clone() }));
    let (features, ignored) =
        (words(&args.features), args.ignore.iter().map(|it| it.compile_matcher()).collect());
    let format = PixelFormat::new(args.pixfmt.as_deref().unwrap_or("420"), args.bitdepth)?;
    let frames =
        args.width.zip(args.height).map(|(width, height)| Layout::new(width, height, format));
    let choices = Choices { features, ignored, raw, frames: frames.transpose()? };
    let mut report = compare([&args.a, &args.b], &tolerances, &choices)?;
    let unselected = invocation.unselected();
    report.reproduce_by(|cell| {
        // The first tensor or the worst score that fails is enough to see the fault again.
        let score = cell.worst_metric().filter(|it| it.pooled.is_some()).map(|it| &*it.name);
        let name = cell.first_divergence().or(score).filter(|_| cell.status() == Status::Fail);
        let names = name.map_or_else(|| choices.features.clone(), |it| vec![pattern_of(it, true)]);
        Some(
            names
                .iter()
                .fold(unselected.clone(), |command, name| command.with("features", name))
                .line(),
        )
    });
    let first = first_file_to_diverge(&report).filter(|_| args.a.is_dir());
    let preface = origins(&report).chain(first).chain(worst(&report)).collect();
    let grouping = if args.a.is_dir() { Grouping::Feature } else { Grouping::Metric };
    Ok(Delivery { preface, ..Delivery::new(report, grouping) })
}

fn origins(report: &Report) -> impl Iterator<Item = String> {
    report
        .about
        .backends
        .iter()
        .filter_map(|side| Some(format!("{}: {}", side.name, side.build.as_ref()?)))
}

/// A dump may be a folder with a file for each tensor.
fn first_file_to_diverge(report: &Report) -> Option<String> {
    let is_one_tensor =
        |cell: &&Cell| matches!(&cell.metrics[..], [only] if only.kind() == MetricKind::Tensor);
    let tensors: Vec<_> = report.cells.iter().filter(is_one_tensor).collect();
    let first = tensors.iter().find(|cell| cell.status() == Status::Fail)?;
    (tensors.len() > 1)
        .then(|| format!("first divergence, in the order of names: {}", first.id.case))
}

/// Where to look first when many metrics fail.
fn worst(report: &Report) -> Option<String> {
    let failures = report.failures().filter_map(|cell| Some((cell, cell.worst_metric()?)));
    let (cell, metric) = failures.max_by(|a, b| a.1.severity(b.1))?;
    // Where a whole series fails, no one value is to blame.
    let worst = metric.worst.as_ref().filter(|_| metric.failing > 0)?;
    Some(format!(
        "worst: {}, {}, {}: off by {:?}",
        cell.id.case, worst.metric, worst.at, worst.abs.0
    ))
}
