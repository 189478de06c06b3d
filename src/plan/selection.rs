//! Which of a suite's cells to run.

use std::collections::HashSet;

use crate::case::{Case, Feature};
use crate::config::selects;

/// An empty list selects all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Parts of `CASE/FEATURE`.
    pub filters: Vec<String>,
    /// Names of cases, or patterns.
    pub cases: Vec<String>,
    /// Names or families of features, or patterns.
    pub features: Vec<String>,
    /// Models to score on every clip besides its own features.
    pub models: Vec<Feature>,
}

/// Applies a selection, and remembers which of its words matched anything.
pub(super) struct Chooser<'a> {
    pub selection: &'a Selection,
    used: HashSet<(usize, &'a str)>,
}

impl<'a> Chooser<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        Self { selection, used: HashSet::new() }
    }

    fn lists(&self) -> [&'a [String]; 3] {
        [&self.selection.filters, &self.selection.cases, &self.selection.features]
    }

    /// The selected features, and the twins that they are judged against.
    pub fn choose(&mut self, case: &Case) -> Vec<Feature> {
        let chosen: Vec<_> = case.features.iter().filter(|f| self.wants(case, f)).collect();
        let is_kept = |feature: &&Feature| {
            chosen.iter().any(|c| c.name == feature.name || c.twin.as_ref() == Some(&feature.name))
        };
        case.features.iter().filter(is_kept).cloned().collect()
    }

    fn wants(&mut self, case: &Case, feature: &Feature) -> bool {
        let path = format!("{}/{}", case.label(), feature.name);
        let matches = |list: usize, word: &str| match list {
            0 => path.contains(word),
            1 => selects(word, &case.name),
            _ => selects(word, &feature.name) || word == feature.family,
        };
        let mut matched = Vec::new();
        for (list, words) in self.lists().into_iter().enumerate() {
            let before = matched.len();
            matched.extend(words.iter().filter(|w| matches(list, w)).map(|w| (list, w.as_str())));
            if matched.len() == before && !words.is_empty() {
                return false;
            }
        }
        self.used.extend(matched);
        true
    }

    pub fn unused(&self) -> impl Iterator<Item = &'a str> {
        let lists = self.lists().into_iter().enumerate();
        let words = lists.flat_map(|(list, words)| words.iter().map(move |w| (list, w.as_str())));
        words.filter(|word| !self.used.contains(word)).map(|(_, word)| word)
    }
}
