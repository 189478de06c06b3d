//! Integers and booleans are ids, counts and flags, so a limit meant for floats must pass them by.

use std::collections::HashMap;
use std::sync::LazyLock;

use ulpgate_formats::output::{Output, Series};
use ulpgate_formats::tensor::NAMELESS;
use ulpgate_judge::Limit;

use super::tensors::is_integer;
use crate::config::tolerances::{Rule, Subject};
use crate::config::{Tolerances, selects};

pub static EXACT: LazyLock<Rule> =
    LazyLock::new(|| Rule { source: "integers are exact".into(), ..Rule::default() });

static EXACT_OR_CONSTANT: LazyLock<Rule> = LazyLock::new(|| Rule {
    limit: Limit { allow_constant: true, ..Limit::exact() },
    ..EXACT.clone()
});

/// Chooses the rule for each series of two outputs.
pub struct Chooser<'a> {
    tolerances: &'a Tolerances,
    subject: &'a Subject<'a>,
    outputs: [&'a Output; 2],
    /// A flag's limit can then be meant for nothing else.
    are_all_integers: bool,
    /// Whether a pattern selects nothing but integers here.
    patterns: HashMap<&'a str, bool>,
}

impl<'a> Chooser<'a> {
    pub fn new(
        tolerances: &'a Tolerances,
        subject: &'a Subject<'a>,
        outputs: [&'a Output; 2],
    ) -> Self {
        let are_all_integers = outputs[0].series.keys().all(|name| holds_integers(outputs, name));
        Self { tolerances, subject, outputs, are_all_integers, patterns: HashMap::new() }
    }

    pub fn rule_for(&mut self, name: &str) -> &'a Rule {
        let (tolerances, subject) = (self.tolerances, self.subject);
        let usual = tolerances.rule_for(subject, name);
        let is_meant = usual.is_forced() && self.are_all_integers;
        let exact = if usual.limit.allow_constant { &*EXACT_OR_CONSTANT } else { &*EXACT };
        if matches!(self.outputs[0].series.get(name), Some(Series::Tensor(it)) if it.is_text) {
            return exact;
        }
        if !holds_integers(self.outputs, name) || is_meant || self.names(usual, name) {
            return usual;
        }
        let is_eligible = |rule| !usual.is_forced() && self.names(rule, name);
        let naming = tolerances.rule_among(subject, name, is_eligible);
        naming.unwrap_or(if usual.limit.has_room() { exact } else { usual })
    }

    /// A tensor with no name goes by that of its feature or case.
    fn names(&mut self, rule: &'a Rule, name: &str) -> bool {
        let (own, outputs) = (&rule.selectors, self.outputs);
        match own.metric.as_deref() {
            Some(literal) if literal == name => true,
            Some(pattern) => *self.patterns.entry(pattern).or_insert_with(|| {
                let mut all = outputs[0].series.keys();
                all.all(|other| holds_integers(outputs, other) || !selects(pattern, other))
            }),
            None => name == NAMELESS && (own.feature.is_some() || own.case.is_some()),
        }
    }
}

/// On either side, since an engine may keep its ids in floats.
pub fn holds_integers(outputs: [&Output; 2], name: &str) -> bool {
    let sides = outputs.map(|output| output.series.get(name));
    sides.iter().any(|side| matches!(side, Some(Series::Tensor(tensor)) if is_integer(tensor)))
}
