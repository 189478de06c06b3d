//! Tells a misspelt rule from one that is for another suite.
//!
//! A file of limits may be shared, so a rule that matches nothing fails only if it is a slip of the
//! pen for something that a looser limit now judges.

use std::collections::BTreeSet;

use regex::Regex;

use super::Entry;
use crate::config::Manifest;
use crate::config::tolerances::{Rule, Selectors, Subject};
use crate::engine::libvmaf;
use crate::report::Cell;

/// The names that a rule could mean.
pub struct Vocabulary<'a> {
    /// Of features, cases and backends, whether or not this run has them.
    names: BTreeSet<&'a str>,
    /// The words of those, and of the metrics and devices.
    words: BTreeSet<&'a str>,
    /// The whole names of what was judged.
    judged: BTreeSet<&'a str>,
}

impl<'a> Vocabulary<'a> {
    pub fn of(
        manifest: &'a Manifest,
        cells: &[(&'a str, &'a Cell)],
        elsewhere: &'a [Entry],
    ) -> Self {
        let (mut names, mut judged) = (BTreeSet::new(), BTreeSet::new());
        for &(case, cell) in cells {
            names.extend([case, &cell.id.feature, &cell.family]);
            names.extend(cell.id.sides.names());
            judged.extend(cell.metrics.iter().map(|metric| &*metric.name));
            judged.extend(cell.running.devices.iter().flatten().map(String::as_str));
        }
        judged.extend(&names);
        names.extend(elsewhere.iter().flat_map(|it| [&*it.case, &it.id.feature, &it.family]));
        names.extend(libvmaf::feature_names().chain(libvmaf::MODES).map(|name| -> &str { name }));
        names.extend(manifest.backends.keys().map(String::as_str));
        for case in &manifest.cases {
            let features = case.features.iter().flatten().chain([&case.name]);
            names.extend(features.flat_map(|it| [&**it, it.split('=').next().unwrap_or(it)]));
        }
        let words = judged.iter().flat_map(|name| words_of(name)).collect();
        Self { names, words, judged }
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.names.iter().copied()
    }

    /// For a rule that judged nothing: what it was meant to say, and what judged in its place.
    pub fn misspelling(&self, rule: &Rule, cells: &[(&str, &Cell)]) -> Option<String> {
        let stated = rule.selectors.stated();
        let mut unknown = stated.into_iter().filter_map(|(key, text)| {
            let text =
                text.filter(|text| !self.names.contains(text) && !self.judged.contains(text))?;
            Some((key, text))
        });
        unknown.find_map(|(key, text)| {
            self.mended(text).find_map(|meant| {
                let selectors = with_selector(&rule.selectors, key, &meant)?;
                let instead = cells.iter().find_map(|&(case, cell)| {
                    let subject = subject_of(case, cell);
                    cell.metrics.iter().find(|metric| {
                        selectors.select(&subject, &metric.name)
                            && !rule.selectors.select(&subject, &metric.name)
                            && metric.limit.may_pass_more_than(&rule.limit)
                    })
                })?;
                Some(format!(
                    "no {key} is named `{text}`, so `{meant}` is judged by the looser `{}`; \
                     did you mean `{meant}`?",
                    instead.rule
                ))
            })
        })
    }

    /// A selector with each slip mended that it may hold.
    fn mended(&self, text: &'a str) -> impl Iterator<Item = String> {
        let plain = plainly(text);
        let length = text.chars().count();
        let is_alike =
            move |name: &&&str| name.len().abs_diff(length) < 3 && plainly(name) == plain;
        let in_style = self.judged.iter().filter(is_alike).map(|&name| name.to_owned());
        let in_a_word =
            words_of(text).filter(|word| !self.words.contains(word)).flat_map(move |word| {
                let meant = self.words.iter().filter(move |meant| is_a_slip(word, meant));
                meant.map(move |meant| text.replace(word, meant))
            });
        in_a_word.chain(in_style)
    }
}

pub fn subject_of<'a>(case: &'a str, cell: &'a Cell) -> Subject<'a> {
    Subject {
        case,
        feature: &cell.id.feature,
        family: &cell.family,
        backends: cell.id.sides.names(),
        devices: cell.running.devices.each_ref().map(Option::as_deref),
        geometry: None,
    }
}

fn with_selector(selectors: &Selectors, key: &str, text: &str) -> Option<Selectors> {
    let (mut mended, own) = (selectors.clone(), Some(text.to_owned()));
    match key {
        "feature" => mended.feature = own,
        "metric" => mended.metric = own,
        "backend" => mended.backend = own,
        "case" => mended.case = own,
        _ => mended.device = Some(Regex::new(text).ok()?),
    }
    Some(mended)
}

/// Digits are left out, since `blk12` is no slip for `blk21`.
fn words_of(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

/// Without case, separators, and the full width that an East Asian keyboard gives to letters.
fn plainly(name: &str) -> String {
    let narrow = |c: char| match c {
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(c) - 0xfee0) as u8),
        _ => c,
    };
    String::from_iter(name.chars().map(narrow)).replace(['_', '-', ' ', '.'], "").to_lowercase()
}

/// Short names of different things are often a letter apart at either end: `relu` and `gelu`, `gemm`
/// and `gemv`, `tan` and `tanh`. libvmaf's are not.
fn is_a_slip(word: &str, meant: &str) -> bool {
    if word.len().abs_diff(meant.len()) > 1 {
        return false;
    }
    let (word, meant) = (word.to_lowercase(), meant.to_lowercase());
    let longest = word.len().max(meant.len());
    let keeps_start = word.chars().next() == meant.chars().next();
    let keeps_end = word.chars().last() == meant.chars().last();
    match (strsim::osa_distance(&word, &meant), strsim::levenshtein(&word, &meant)) {
        (0, _) => true,
        (1, 2) => longest > 2,
        (1, _) if meant.len() > 3 && libvmaf::feature_names().any(|known| known == meant) => true,
        (1, _) if keeps_start && keeps_end => longest > 3 + usize::from(word.len() == meant.len()),
        (1, _) => longest > if keeps_start { 5 } else { 6 },
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::is_a_slip;

    #[test]
    fn a_slip_is_told_from_another_name() {
        let slips = "pnsr psnr, PSNR psnr, ciedee ciede, sotfmax softmax, softmx softmax, \
                     logit logits, oftmax softmax, hiddan hidden, cdua cuda, glu gelu";
        let others = "relu gelu, add adm, q k, gemm gemv, sgemm dgemm, tan tanh, prelu relu, \
                      silu selu, geglu reglu, argmax argmin, cb cr";
        for (pairs, expected) in [(slips, true), (others, false)] {
            for (word, meant) in pairs.split(", ").filter_map(|pair| pair.split_once(' ')) {
                assert_eq!(is_a_slip(word, meant), expected, "{word} for {meant}");
            }
        }
    }
}
