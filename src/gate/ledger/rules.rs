//! What became of the user's rules, and of the other leave that they gave.

use std::collections::HashSet;

use super::Entry;
use super::names::Account;
use super::slips::{Vocabulary, subject_of};
use crate::config::tolerances::{Origin, Rule, Selectors, Subject};
use crate::config::{Manifest, Tolerances, did_you_mean, selects};
use crate::report::{AskedKind, Cell, Metric, Standing};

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
                let fault = || {
                    words
                        .misspelling(rule, cells)
                        .or_else(|| lack_of_a_device(rule, manifest, cells))
                };
                Some(match (!is_used).then(fault).flatten() {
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

/// Why a rule for a device can never match, if a looser limit judges in its place.
fn lack_of_a_device(rule: &Rule, manifest: &Manifest, cells: &[(&str, &Cell)]) -> Option<String> {
    let (reference, _) = manifest.backends.first().filter(|_| rule.selectors.device.is_some())?;
    let is_in_its_pairs = |name: &String| {
        let own = rule.selectors.backend.as_ref();
        name == reference || own.is_none_or(|own| selects(own, name) || selects(own, reference))
    };
    let anywhere = Selectors { device: None, ..rule.selectors.clone() };
    let own = || cells.iter().map(|&(case, cell)| (subject_of(case, cell), cell));
    let mut backends = manifest.backends.iter().filter(|(name, _)| is_in_its_pairs(name));
    // A log may name its device without any pattern.
    let is_reported = |subject: Subject<'_>| {
        subject.devices.iter().any(Option::is_some)
            && subject.backends.iter().all(|it| is_in_its_pairs(&it.to_string()))
    };
    if backends.any(|(_, entry)| entry.can_report_a_device()) || own().any(|it| is_reported(it.0)) {
        return None;
    }
    let instead = own().find_map(|(subject, cell)| {
        let is_looser = |it: &&Metric| it.limit.may_pass_more_than(&rule.limit);
        cell.metrics.iter().filter(is_looser).find(|it| anywhere.select(&subject, &it.name))
    })?;
    Some(format!(
        "no backend reports a device, so it can never match, and the looser `{}` judges instead; \
         make the engine print its device, and give its backend `device = 'REGEX'`",
        instead.rule
    ))
}
