//! The user's rules and other leave as wishes of the ledger, and the names that cannot be meant.

use std::collections::BTreeSet;

use super::ledger::{Entry, Wish};
use crate::config::tolerances::{Origin, Rule, Subject};
use crate::config::{Manifest, Tolerances, did_you_mean, selects};
use crate::engine::libvmaf;
use crate::report::{AskedKind, Fate};

/// `entries` are those of the whole plan. The manifest has names that this run may leave out.
pub fn wishes(tolerances: &Tolerances, manifest: &Manifest, entries: &[Entry]) -> Vec<Wish> {
    let names = Names::of(manifest, entries);
    let is_overruled = tolerances.rules().iter().any(|rule| rule.origin == Origin::CommandLine);
    let of_rule = |rule: &Rule| match &rule.origin {
        Origin::File if !is_overruled && rule.selectors.selects_some() => {
            let wish = Wish::new(AskedKind::Rule, &rule.source);
            Some(match names.misspelling(rule, tolerances, entries) {
                Some(why) => wish.settled(Fate::Undone, why),
                None => wish,
            })
        }
        Origin::Flag { flag, word } if rule.selectors.feature.is_some() => {
            Some(names.of_flag(flag, word, tolerances, entries))
        }
        _ => None,
    };
    let unread = tolerances.unread.iter().map(|(file, why)| {
        Wish::new(AskedKind::File, file.display().to_string()).settled(Fate::Unused, *why)
    });
    let missing =
        tolerances.may_lack.iter().map(|it| Wish::new(AskedKind::MissingMetric, &it.metric));
    let pairing = tolerances.pairing.iter().map(|rule| Wish::new(AskedKind::Rule, &rule.source));
    tolerances
        .rules()
        .iter()
        .filter_map(of_rule)
        .chain(pairing)
        .chain(missing)
        .chain(unread)
        .collect()
}

/// The features and backends that a rule could mean.
struct Names<'a> {
    planned: BTreeSet<&'a str>,
    known: BTreeSet<&'a str>,
}

impl<'a> Names<'a> {
    fn of(manifest: &'a Manifest, entries: &'a [Entry]) -> Self {
        let planned: BTreeSet<&str> =
            entries.iter().flat_map(|e| [&*e.feature, &e.family]).collect();
        let mut known = planned.clone();
        known.extend(libvmaf::feature_names().chain(libvmaf::MODES).map(|name| -> &str { name }));
        known.extend(manifest.backends.keys().map(String::as_str));
        known.extend(entries.iter().flat_map(|entry| &entry.backends).map(String::as_str));
        for case in &manifest.cases {
            let features = case.features.iter().flatten().chain([&case.name]);
            known.extend(
                features.flat_map(|name| [&**name, name.split('=').next().unwrap_or(name)]),
            );
        }
        Self { planned, known }
    }

    /// A flag's list may be fixed while the features vary, so only an unknown name fails.
    fn of_flag(&self, flag: &str, word: &str, all: &Tolerances, entries: &[Entry]) -> Wish {
        let is_own = |rule: &&Rule| matches!(&rule.origin, Origin::Flag { flag: f, word: w } if (*f, &**w) == (flag, word));
        let selects_any =
            |rule: &Rule| entries.iter().any(|entry| rule.selectors.select(&subject(entry), ""));
        let wish = Wish::new(AskedKind::Rule, format!("{flag} {word}"));
        if all.rules().iter().filter(is_own).any(selects_any) {
            wish.settled(Fate::Judged, "")
        } else if self.known.iter().any(|name| selects(word, name)) {
            wish.settled(Fate::Unused, "")
        } else {
            let nearest = did_you_mean(word, self.known.iter().copied());
            wish.settled(Fate::Undone, format!("nothing has this name{nearest}"))
        }
    }

    /// A file of limits may be shared, so a rule fails only if it is a slip of the pen for a feature
    /// that a looser limit now judges.
    fn misspelling(&self, rule: &Rule, all: &Tolerances, entries: &[Entry]) -> Option<String> {
        let name = rule.selectors.feature.as_deref().filter(|name| !self.known.contains(name))?;
        let meant = self.planned.iter().find(|meant| is_a_slip(name, meant))?;
        let entry =
            entries.iter().find(|entry| entry.feature == *meant || entry.family == *meant)?;
        let instead = all.rule_for(&subject(entry), rule.selectors.metric.as_deref().unwrap_or(""));
        instead.limit.may_pass_more_than(&rule.limit).then(|| {
            format!(
                "no feature is named `{name}`, so `{meant}` is judged by the looser `{}`; \
                 did you mean `{meant}`?",
                instead.source
            )
        })
    }
}

fn subject(entry: &Entry) -> Subject<'_> {
    let Entry { case, feature, family, backends: [a, b], .. } = entry;
    Subject { case, feature, family, backends: [a, b], devices: [None; 2], geometry: None }
}

/// Users' own names may be one letter apart, as `relu` and `gelu` are. libvmaf's longer ones are not.
fn is_a_slip(name: &str, meant: &str) -> bool {
    let folded = |text: &str| text.to_lowercase().replace('-', "_");
    let (name, meant) = (folded(name), folded(meant));
    let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let is_one_edit = strsim::osa_distance(&name, &meant) == 1 && letters(&name) != letters(&meant);
    let is_a_swap = strsim::levenshtein(&name, &meant) == 2;
    let is_libvmafs = meant.len() > 3 && libvmaf::feature_names().any(|known| known == meant);
    name == meant || (is_one_edit && (is_a_swap || is_libvmafs) && !name.contains(['*', '?']))
}

#[cfg(test)]
mod tests {
    use super::is_a_slip;

    #[test]
    fn a_slip_is_told_from_another_name() {
        for slip in
            [["pnsr", "psnr"], ["PSNR", "psnr"], ["ciedee", "ciede"], ["sotfmax", "softmax"]]
        {
            assert!(is_a_slip(slip[0], slip[1]), "{slip:?}");
        }
        for other in [["relu", "gelu"], ["add", "adm"], ["blk12", "blk21"], ["attn_q", "attn_k"]] {
            assert!(!is_a_slip(other[0], other[1]), "{other:?}");
        }
    }
}
