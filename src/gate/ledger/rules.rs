//! What became of the user's rules, and of the other leave that they gave.

use std::collections::HashSet;

use super::Entry;
use super::names::Account;
use super::slips::{Vocabulary, subject_of};
use crate::config::tolerances::{Origin, Rule};
use crate::config::{Manifest, Tolerances, did_you_mean, selects};
use crate::report::{AskedKind, Cell, Standing};

pub struct Limits<'a> {
    pub tolerances: &'a Tolerances,
    pub manifest: &'a Manifest,
}

#[derive(Default)]
pub struct RulesInUse {
    sources: HashSet<String>,
    missing: HashSet<String>,
}

impl RulesInUse {
    pub fn add(&mut self, cell: &Cell) {
        let of_metrics = cell.metrics.iter().map(|metric| &metric.rule);
        // A cell that could not be judged still says which rule was chosen for it.
        let of_feature = cell.metrics.is_empty().then_some(&cell.rules.of_feature.0);
        for source in of_metrics.chain(of_feature).chain(&cell.rules.pairing) {
            if !self.sources.contains(source) {
                self.sources.insert(source.clone());
            }
        }
        self.missing.extend(cell.unjudged.missing.iter().cloned());
    }

    /// Each cell comes with the name of its case.
    pub fn accounts(
        &self,
        Limits { tolerances, manifest }: &Limits<'_>,
        cells: &[(&str, &Cell)],
        elsewhere: &[Entry],
        is_part: bool,
    ) -> Vec<Account> {
        let account = |kind, name: &str, is_used| {
            let idle = if is_part { Standing::Elsewhere } else { Standing::Unused };
            Account::new(kind, name, if is_used { Standing::Judged } else { idle }, "")
        };
        let words = std::cell::LazyCell::new(|| Vocabulary::of(manifest, cells, elsewhere));
        let all = tolerances.rules();
        let is_overruled = all.iter().any(|rule| rule.origin == Origin::CommandLine);
        let of_rule = |rule: &Rule| match &rule.origin {
            Origin::File if !is_overruled && rule.selectors.selects_some() => {
                let is_used = self.sources.contains(&rule.source);
                Some(match (!is_used).then(|| words.misspelling(rule, cells)).flatten() {
                    Some(why) => {
                        Account::new(AskedKind::Rule, &rule.source, Standing::Undone, &why)
                    }
                    None => account(AskedKind::Rule, &rule.source, is_used),
                })
            }
            // A flag's list may be fixed while the features vary, so only an unknown name fails.
            Origin::Flag { flag, word } if rule.selectors.feature.is_some() => {
                let mut own = all.iter().filter(|other| other.origin == rule.origin);
                let is_used = own.any(|own| {
                    cells.iter().any(|&(case, it)| own.selectors.select(&subject_of(case, it), ""))
                });
                let name = format!("{flag} {word}");
                Some(if is_used || words.names().any(|name| selects(word, name)) {
                    account(AskedKind::Rule, &name, is_used)
                } else {
                    let why = format!("nothing has this name{}", did_you_mean(word, words.names()));
                    Account::new(AskedKind::Rule, &name, Standing::Undone, &why)
                })
            }
            _ => None,
        };
        let pairing = tolerances.pairing.iter().map(|rule| &rule.source);
        let pairing = pairing.map(|it| account(AskedKind::Rule, it, self.sources.contains(it)));
        let missing = tolerances.may_lack.iter().map(|may_lack| {
            let is_used = self.missing.iter().any(|metric| selects(&may_lack.metric, metric));
            account(AskedKind::MissingMetric, &may_lack.metric, is_used)
        });
        let unread = tolerances.unread.iter().map(|(file, why)| {
            Account::new(AskedKind::File, &file.display().to_string(), Standing::Unused, why)
        });
        all.iter().filter_map(of_rule).chain(pairing).chain(missing).chain(unread).collect()
    }
}
