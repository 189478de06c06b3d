//! Finds the few rules that may match a name, so that thousands of rules cost no more than a few.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use indexmap::IndexMap;

pub trait Clues {
    /// Pieces of text, each of which is in some name of everything that the rule matches.
    fn clues(&self) -> Vec<Vec<u8>>;
}

/// Rules in their order.
#[derive(Clone, Debug)]
pub struct Indexed<R> {
    rules: Vec<R>,
    index: OnceLock<Index>,
}

#[derive(Clone, Debug)]
struct Index {
    /// Searches for each rule's rarest clue.
    search: AhoCorasick,
    by_clue: Vec<Vec<usize>>,
    clueless: Vec<usize>,
}

impl<R: Clues> Indexed<R> {
    pub fn push(&mut self, rule: R) {
        self.extend([rule]);
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut R> {
        self.index.take();
        self.rules.iter_mut()
    }

    /// The places, in order, of all rules that match these names, and of a few that do not.
    pub fn candidates<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<usize> {
        let Index { search, by_clue, clueless } = self.index.get_or_init(|| Index::of(&self.rules));
        let found = names.into_iter().flat_map(|name| search.find_overlapping_iter(name));
        let places = found.flat_map(|found| &by_clue[found.pattern().as_usize()]);
        let mut places: Vec<_> = places.chain(clueless).copied().collect();
        places.sort_unstable();
        places.dedup();
        places
    }
}

impl Index {
    fn of(rules: &[impl Clues]) -> Self {
        let clues: Vec<_> = rules.iter().map(Clues::clues).collect();
        let mut counts = HashMap::<_, usize>::new();
        clues.iter().flatten().for_each(|clue| *counts.entry(clue).or_default() += 1);
        let (mut by_clue, mut clueless) = (IndexMap::<_, Vec<_>>::new(), Vec::new());
        for (place, own) in clues.iter().enumerate() {
            let own = own.iter().filter(|clue| !clue.is_empty());
            match own.min_by_key(|clue| (counts[clue], usize::MAX - clue.len())) {
                Some(clue) => by_clue.entry(clue).or_default().push(place),
                None => clueless.push(place),
            }
        }
        let search =
            AhoCorasick::new(by_clue.keys()).expect("a file of rules is far below its limits");
        Self { search, by_clue: by_clue.into_values().collect(), clueless }
    }
}

/// The clues of a selector that [`super::selects`] reads.
pub fn clues_of_selector(selector: &str) -> impl Iterator<Item = Vec<u8>> {
    // A class may hold anything, and `**/` may match nothing.
    let plain = selector.split('[').next().unwrap_or_default();
    plain.split(['*', '?', '/']).map(Into::into)
}

/// The runs of plain text that a regular expression needs, whatever else it matches.
pub fn clues_of_regex(pattern: &str) -> Vec<Vec<u8>> {
    use regex_syntax::hir::{Hir, HirKind};
    fn needed(part: &Hir) -> Vec<Vec<u8>> {
        match part.kind() {
            HirKind::Literal(text) => vec![text.0.to_vec()],
            HirKind::Capture(group) => needed(&group.sub),
            HirKind::Concat(parts) => parts.iter().flat_map(needed).collect(),
            _ => Vec::new(),
        }
    }
    regex_syntax::parse(pattern).as_ref().map(needed).unwrap_or_default()
}

impl<R> Default for Indexed<R> {
    fn default() -> Self {
        Self { rules: Vec::new(), index: OnceLock::new() }
    }
}

impl<R> Deref for Indexed<R> {
    type Target = [R];

    fn deref(&self) -> &[R] {
        &self.rules
    }
}

impl<R> Extend<R> for Indexed<R> {
    fn extend<I: IntoIterator<Item = R>>(&mut self, rules: I) {
        self.index.take();
        self.rules.extend(rules);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::config::selects;

    impl Clues for Vec<Vec<u8>> {
        fn clues(&self) -> Self {
            self.clone()
        }
    }

    fn indexed(clues: impl Iterator<Item = Vec<Vec<u8>>>) -> Indexed<Vec<Vec<u8>>> {
        Indexed { rules: clues.collect(), index: OnceLock::new() }
    }

    fn words(parts: &'static [&'static str]) -> impl Strategy<Value = Vec<String>> {
        vec(vec(select(parts), 0..5).prop_map(|parts| parts.concat()), 30)
    }

    #[test]
    fn a_name_meets_only_its_own_rule_among_thousands() {
        let rule = |n| clues_of_selector(&format!("blk.{n}.*.attention_weight")).collect();
        let selectors = indexed((0..5000).map(rule));
        let rule = |n| clues_of_regex(&format!(r"blk\.{n}\.(.*)\.attention_weight"));
        for rules in [selectors, indexed((0..5000).map(rule))] {
            assert_eq!(rules.candidates(["blk.1234.q.attention_weight"]), [1234]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 40,
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_rule_that_matches_is_passed_over(
            selectors in words(&["a", "b", "é", "/", "*", "**", "?", "[ab]", "[", "]"]),
            patterns in words(&["a", "b", "é", "(ab)", "b?", "a*", "|", "(?i)A", "(a|bb)", "."]),
            names in words(&["a", "b", "é", "/", "[", "*"]),
        ) {
            let by_selector = indexed(selectors.iter().map(|it| clues_of_selector(it).collect()));
            let by_regex = indexed(patterns.iter().map(|it| clues_of_regex(it)));
            let regexes: Vec<_> = patterns.iter().map(|it| regex::Regex::new(it).unwrap()).collect();
            for name in &names {
                let found = [&by_selector, &by_regex].map(|rules| rules.candidates([&**name]));
                for (place, (selector, regex)) in selectors.iter().zip(&regexes).enumerate() {
                    prop_assert!(!selects(selector, name) || found[0].contains(&place), "{selector}");
                    prop_assert!(!regex.is_match(name) || found[1].contains(&place), "{regex}");
                }
            }
        }
    }
}
