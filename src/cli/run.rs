//! `ulpgate run`.

use anyhow::Result;

use super::engines::EngineFlags;
use super::outputs::OutputFlags;
use super::partition::PartitionFlags;
use super::record::RecordFlags;
use super::regression::RegressionFlags;
use super::reproduce;
use crate::case::Case;
use crate::gate::Gate;
use crate::plan::{Pairing, Plan, Selection, Suite};
use crate::report::Grouping;

/// Build, then gate the suite in ulpgate.toml; with none, the bundled suite
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cells: CellFlags,
    #[command(flatten)]
    partition: PartitionFlags,
    #[command(flatten)]
    regression: RegressionFlags,
    #[command(flatten)]
    record: RecordFlags,
    #[command(flatten)]
    engines: EngineFlags,
    #[command(flatten)]
    outputs: OutputFlags,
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
        let selection = Selection { filters, cases: self.case.clone(), features, models };
        let mut plan = Plan::new(cases, &suite.backends, Pairing::WithReference, &selection)?;
        if !engines.backend_names().is_empty() {
            plan.demand_every(&suite.backends);
        }
        Ok(plan)
    }
}

pub fn run(args: Args) -> Result<i32> {
    let suite = args.engines.suite(args.engines.nearest_manifest()?)?;
    let plan = args.cells.plan(&suite, &args.engines)?;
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
    let report = args.partition.around(gate, &plan, |gate, plan| {
        args.regression.around(gate, plan, &args.engines, |gate, plan| {
            args.record.around(gate, plan, |gate, plan| gate.run(plan))
        })
    })?;
    args.outputs.deliver(&report, Grouping::Feature)
}
