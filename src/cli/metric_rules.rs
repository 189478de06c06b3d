//! The flags that pair the metrics of two engines, as `[[pair]]` rules do.

use anyhow::{Context, Result};

use crate::config::pairing::Rule;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Limits")]
pub struct MetricFlags {
    /// Leave these metrics out on both sides; the summary counts them. `*` and `?` are wildcards
    #[arg(long, value_name = "METRIC", num_args = 1.., value_delimiter = ',')]
    ignore_metric: Vec<String>,
    /// Judge the metric OLD under the name NEW, which the other side gives it
    #[arg(long, value_name = "OLD=NEW", num_args = 1.., value_delimiter = ',')]
    rename_metric: Vec<String>,
}

impl MetricFlags {
    pub fn rules(&self) -> Result<Vec<Rule>> {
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
