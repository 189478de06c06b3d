//! `ulpgate compare`.

use std::path::PathBuf;

use anyhow::Result;

use super::limits::LimitFlags;
use super::outputs::{Delivery, OutputFlags};
use crate::compare::{Choices, compare};
use crate::config::{Manifest, Tolerances};
use crate::plan::suite;
use crate::report::{Grouping, Report};

/// Judge two recorded outputs, two folders of them, or two recordings from `run --record`
#[derive(clap::Args)]
pub struct Args {
    /// The reference: vmaf JSON, XML, CSV or sub; npy, npz, safetensors or GGUF; or a folder
    a: PathBuf,
    /// The candidate, in any format of the same kind
    b: PathBuf,
    /// Judge only these features, metrics or tensors; `*` and `?` are wildcards
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    features: Vec<String>,
    /// Leave out the files of two folders whose name, path or folder matches, such as '*.log'
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<glob::Pattern>,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    pub outputs: OutputFlags,
}

pub fn run(args: Args) -> Result<Delivery> {
    args.outputs.must_spare(&[&args.a, &args.b])?;
    let tolerances = args.limits.resolve(of_nearest_manifest)?;
    let features = args.features.iter().flat_map(|item| item.split_whitespace());
    let choices = Choices { features: features.map(String::from).collect(), ignored: args.ignore };
    let report = compare([&args.a, &args.b], &tolerances, &choices)?;
    let preface = origins(&report).chain(worst(&report)).collect();
    let grouping = if args.a.is_dir() { Grouping::Feature } else { Grouping::Metric };
    Ok(Delivery { preface, ..Delivery::new(report, grouping) })
}

fn origins(report: &Report) -> impl Iterator<Item = String> {
    report
        .backends
        .iter()
        .filter_map(|side| Some(format!("{}: {}", side.name, side.build.as_ref()?)))
}

/// Where to look first when many metrics fail.
fn worst(report: &Report) -> Option<String> {
    let failures = report.failures().filter_map(|cell| Some((cell, cell.worst_metric()?)));
    let (cell, metric) = failures.max_by(|a, b| a.1.severity(b.1))?;
    let worst = metric.worst.as_ref().filter(|_| metric.status.fails())?;
    Some(format!("worst: {}, {}, {}: off by {:?}", cell.case, worst.metric, worst.at, worst.abs.0))
}

fn of_nearest_manifest() -> Result<Tolerances> {
    let manifest = Manifest::nearest()?.map(|path| Manifest::load(&path)).transpose()?;
    let path = manifest.as_ref().and_then(suite::tolerances_path);
    path.map_or_else(|| Ok(Tolerances::default()), |path| Tolerances::load(&path))
}
