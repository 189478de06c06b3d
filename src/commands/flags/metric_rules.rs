//! The flags that say which metrics of two engines belong together.

use anyhow::{Context, Result};

use crate::config::Tolerances;
use crate::config::pairing::Rule;
use crate::config::tolerances::MayLack;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Limits")]
pub struct MetricFlags {
    /// Accept that a candidate lacks these metrics; the summary counts them
    #[arg(long, value_name = "METRIC", num_args = 1.., value_delimiter = ',')]
    allow_missing: Vec<String>,
    /// Leave these metrics or tensors out on both sides; `*` and `?` are wildcards
    #[arg(long, value_name = "METRIC", num_args = 1.., value_delimiter = ',')]
    ignore_metric: Vec<String>,
    /// Judge the metric OLD under the name NEW, which the other side gives it
    #[arg(long, value_name = "OLD=NEW", num_args = 1.., value_delimiter = ',')]
    rename_metric: Vec<String>,
}

impl MetricFlags {
    pub fn apply(&self, tolerances: &mut Tolerances) -> Result<()> {
        let metrics = self.allow_missing.iter().flat_map(|item| item.split_whitespace());
        tolerances.may_lack.extend(metrics.map(|metric| MayLack::new(metric, None)));
        tolerances.pairing.extend(self.rules()?);
        Ok(())
    }

    fn rules(&self) -> Result<Vec<Rule>> {
        let renamed = self.rename_metric.iter().map(|word| {
            let names =
                word.split_once('=').filter(|(old, new)| !old.is_empty() && !new.is_empty());
            let (old, new) =
                names.with_context(|| format!("--rename-metric takes OLD=NEW, not `{word}`"))?;
            Rule::of_flag(format!("--rename-metric {word}"), old, Some(new))
        });
        let ignored = self.ignore_metric.iter().flat_map(|item| item.split_whitespace());
        let ignored =
            ignored.map(|word| Rule::of_flag(format!("--ignore-metric {word}"), word, None));
        renamed.chain(ignored).collect()
    }
}
