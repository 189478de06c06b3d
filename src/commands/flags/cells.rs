//! The flags that choose among a manifest's cells.

use anyhow::{Result, ensure};

use super::{EngineFlags, InputFlags};
use crate::case::Case;
use crate::config::{Manifest, Tolerances};
use crate::gate::work::suite::is_bundled;
use crate::gate::work::{Pairing, Selection, Suite, Work};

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
    pub fn work(&self, suite: &Suite, engines: &EngineFlags) -> Result<Work> {
        let mut cases = suite.cases(self.extended)?;
        for case in &mut cases {
            if engines.vmaf.builds() > 0 && case.input.video().is_none() {
                // A `vmaf` takes only clips, so the plan shows this case as skipped.
                case.backends = Some(Vec::new());
            }
        }
        let (models, mut features) = (engines.models()?, engines.feature_names());
        if !features.is_empty() {
            features.extend(models.iter().map(|model| model.name.clone()));
        }
        let is_of_the_bundled_suite = is_bundled(&suite.manifest)?;
        let selection = Selection { features, models, is_of_the_bundled_suite, ..self.selection() };
        Work::of_manifest(cases, suite, selection)
    }

    pub fn selection(&self) -> Selection {
        Selection {
            filters: self.filters.clone(),
            cases: self.case.clone(),
            ..Selection::default()
        }
    }
}

/// The cells of `run`, or with an input those of `diff`.
#[derive(clap::Args)]
pub struct ScopeFlags {
    #[command(flatten)]
    cells: CellFlags,
    #[command(flatten)]
    input: InputFlags,
}

impl ScopeFlags {
    pub fn filters(&self) -> &[String] {
        &self.cells.filters
    }

    pub fn prepare(
        &self,
        engines: &EngineFlags,
        tolerances: impl FnOnce(&Manifest) -> Result<Tolerances>,
    ) -> Result<(Suite, Work)> {
        let Some(case) = self.input.case(engines.features_and_models()?)? else {
            let suite = engines.suite(engines.nearest_manifest()?, tolerances)?;
            let work = self.cells.work(&suite, engines)?;
            return Ok((suite, work));
        };
        ensure!(
            self.cells.filters.is_empty() && self.cells.case.is_empty() && !self.cells.extended,
            "a FILTER, --case or --extended chooses among a manifest's cases, and cannot go with an input"
        );
        let suite = engines.suite(engines.named_manifest()?, tolerances)?;
        let work = on_every_pair(vec![case], &suite)?;
        Ok((suite, work))
    }
}

/// The work of `diff`.
pub fn on_every_pair(cases: Vec<Case>, suite: &Suite) -> Result<Work> {
    let is_narrowed = cases.iter().any(|case| !case.features.is_empty());
    Work::new(cases, suite, Pairing::EveryPair, Selection { is_narrowed, ..Selection::default() })
}
