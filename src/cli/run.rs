//! `ulpgate run`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::bisect::BisectFlag;
use super::engines::EngineFlags;
use super::outputs::{Delivery, OutputFlags};
use super::reproduce;
use crate::baseline::{Baselines, Revision};
use crate::case::Case;
use crate::config::manifest::FILE_NAME;
use crate::gate::{Gate, Observer};
use crate::plan::suite::is_bundled;
use crate::plan::{Pairing, Plan, Selection, Suite};
use crate::record::Recorder;
use crate::report::Grouping;

/// Build, then gate the suite in ulpgate.toml; with none, the bundled suite
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cells: CellFlags,
    /// Run only part K of N of the plan; `merge` joins the parts' reports
    #[arg(long, value_name = "K/N", value_parser = part_of)]
    partition: Option<(usize, usize)>,
    /// Also build and run this revision, and report what has changed since
    #[arg(long, value_name = "GIT_REF", conflicts_with = "vmaf_binary")]
    against: Option<String>,
    /// Leave the baselines unjudged
    #[arg(long)]
    no_baselines: bool,
    /// Keep every backend's outputs in this folder with their provenance, for `compare`
    #[arg(long, value_name = "DIR", help_heading = "Reports")]
    record: Option<PathBuf>,
    #[command(flatten)]
    pub bisect: BisectFlag,
    #[command(flatten)]
    engines: EngineFlags,
    #[command(flatten)]
    pub outputs: OutputFlags,
}

/// The flags that choose among a manifest's cells.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct CellFlags {
    /// Run only cells whose CASE/FEATURE holds one of these
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// Run only this case; may be repeated
    #[arg(long, value_name = "NAME")]
    pub case: Vec<String>,
    /// Also run the cases marked `extended`
    #[arg(long)]
    pub extended: bool,
}

impl CellFlags {
    pub fn plan(&self, suite: &Suite, engines: &EngineFlags) -> Result<Plan> {
        let mut cases = suite.cases(self.extended)?;
        for case in &mut cases {
            if engines.vmaf_binary.is_some() && case.input.video().is_none() {
                // A `vmaf` takes only clips, so the plan shows this case as skipped.
                case.backends = Some(Vec::new());
            }
        }
        let models = engines.models()?;
        let (filters, mut features) = (self.filters.clone(), engines.feature_names());
        if !features.is_empty() {
            features.extend(models.iter().map(|model| model.name.clone()));
        }
        let (named, is_of_the_bundled_suite) = (self.case.clone(), is_bundled(&suite.manifest)?);
        let selection =
            Selection { filters, cases: named, features, models, is_of_the_bundled_suite };
        Plan::new(cases, suite, Pairing::WithReference, &selection)
    }
}

pub fn run(args: Args) -> Result<Delivery> {
    let manifest = args.engines.nearest_manifest()?;
    ensure!(
        !(args.bisect.is_given() && args.engines.would_gate_the_installed_engines(&manifest)?),
        "this commit has no {FILE_NAME}, and the bundled engines say nothing of it"
    );
    let suite = args.engines.suite(manifest)?;
    let mut plan = args.cells.plan(&suite, &args.engines)?;
    if let Some((part, parts)) = args.partition {
        plan = plan.partition(&suite, part, parts)?;
    }
    let (command, models) = (reproduce::own_command(&args.cells.filters), args.engines.models()?);
    let reproduce = |case: &Case, feature: &str, backends: [&str; 2]| {
        let mut flags = ["--case", &case.name, "--features", feature].map(String::from).to_vec();
        let brought = models.iter().filter(|model| model.name == feature || feature == "*");
        let brought = brought.filter_map(|model| model.model.as_ref());
        flags.extend(brought.flat_map(|model| ["--model".into(), model.flag()]));
        reproduce::line(&command, &flags, backends)
    };
    let cache = args.engines.cache()?;
    let gate =
        Gate { reproduce: Some(&reproduce), cache: cache.as_ref(), ..args.engines.gate(&suite) };
    let baselines = Baselines::new(&gate, !args.no_baselines);
    let revision = args.against.as_ref().map(|name| {
        let file = args.engines.manifest.as_deref().and_then(Path::file_name);
        let (file, choices) =
            (file.unwrap_or(FILE_NAME.as_ref()), args.engines.choices(&suite.manifest));
        Revision::build(name, &gate, plan.pairing, file, choices)
    });
    let revision = revision.transpose()?;
    let recorder = args.record.as_ref().map(|root| Recorder::start(root, &suite.backends, &plan));
    let recorder = recorder.transpose()?;
    let observers: [Option<&dyn Observer>; 3] = [
        revision.as_ref().map(|it| it as _),
        Some(&baselines),
        recorder.as_ref().map(|it| it as _),
    ];
    let report =
        Gate { observers: observers.into_iter().flatten().collect(), ..gate }.run(&plan)?;
    recorder.map(|recorder| recorder.finish(&report)).transpose()?;
    Ok(Delivery::new(report, Grouping::Feature))
}

fn part_of(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(k, n)| k.parse().ok().zip(n.parse().ok()));
    numbers.filter(|&(part, parts)| (1..=parts).contains(&part)).ok_or("it must be from 1/N to N/N")
}
