//! Covers the failing metrics with the fewest overrides that still catch faults.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::iter::successors;
use std::path::Path;

use anyhow::Result;
use ulpgate_judge::Limit;

use super::Measurement;
use super::limits::Fitted;
use super::prove::fit;
use super::scope::{Index, Scope};
use crate::config::Tolerances;
use crate::config::tolerances::{Rule, SelectorKey, Selectors};
use crate::report::wording::one_line;

pub struct Proposal<'a> {
    pub selectors: Selectors,
    pub limit: Limit,
    pub why: String,
    /// The rule that judges its metrics now.
    pub replaces: &'a Rule,
}

#[derive(Default)]
pub struct Proposals<'a> {
    pub overrides: Vec<Proposal<'a>>,
    /// Each metric that no override suits, and why.
    pub unsuited: Vec<String>,
}

pub struct Proposer<'a> {
    pub measured: &'a [Measurement<'a>],
    pub tolerances: &'a Tolerances,
    pub headroom: f64,
    pub runs: usize,
    pub scratch: &'a Path,
}

/// What has been settled or tried so far.
#[derive(Default)]
struct Progress<'a> {
    found: Proposals<'a>,
    is_open: Vec<bool>,
    proposed: HashSet<SelectorKey>,
    /// Why no limit holds for these measurements together.
    flaws: HashMap<Vec<usize>, String>,
}

impl<'a> Proposer<'a> {
    /// Each proposal covers all that it could take from the present rules, so it does not matter
    /// which wins where two of them meet.
    pub fn run(&self) -> Result<Proposals<'a>> {
        let (measured, index) = (self.measured, Index::of(self.measured));
        let rules = self.tolerances.rules().iter();
        let existing: HashMap<_, _> = rules.map(|rule| (rule.selectors.key(), rule)).collect();
        let is_open = measured.iter().map(|one| one.needs_a_limit).collect();
        let (mut state, mut tried) = (Progress { is_open, ..Progress::default() }, HashSet::new());
        // The widest rules come first, so that the narrower ones are made to beat them.
        let mut seeds: Vec<_> = (0..measured.len()).collect();
        seeds.sort_by_key(|&n| measured[n].kind);
        for seed in seeds {
            let one = &measured[seed];
            let mut why = "no override selects it without loosening what already passes".to_owned();
            let mut choices = state.is_open[seed].then(|| index.choices(one)).into_iter().flatten();
            let mut is_noisy = false;
            while let Some(selectors) = choices.next().filter(|_| state.is_open[seed]) {
                // A pattern for one case would beat the rules that the other tensors have by now.
                let is_literal = selectors.metric.as_ref() == Some(&one.metric.name);
                if is_noisy && selectors.case.is_some() && !is_literal {
                    continue;
                }
                let name = selectors.key();
                let is_twin = existing.get(&name).is_some_and(|it| it.source != one.judge.source);
                let is_taken = is_twin || state.proposed.contains(&name);
                let is_new = !is_taken && tried.insert((name, one.kind, &one.judge.source));
                if let Some(scopes) = is_new.then(|| index.divide(selectors, seed)).flatten() {
                    let flaw = self.settle(&index, scopes, &mut state)?;
                    is_noisy |= flaw.is_some() && is_literal;
                    why = flaw.unwrap_or(why);
                }
            }
            if state.is_open[seed] {
                state.found.unsuited.push(one.unsuited(&why));
            }
        }
        // Of two patterns that match a name the first wins, and the longer is the name's own.
        let rank = |it: &Proposal<'_>| {
            let pattern = it.selectors.metric.as_ref().filter(|metric| metric.contains('*'));
            pattern.map(|pattern| Reverse(pattern.len()))
        };
        state.found.overrides.sort_by_key(rank);
        Ok(state.found)
    }

    /// Proposes a rule for each scope, or returns why no limit holds for the first.
    fn settle(
        &self,
        index: &Index<'_>,
        mut scopes: Vec<Scope>,
        state: &mut Progress<'a>,
    ) -> Result<Option<String>> {
        let whole = scopes.remove(0);
        if let Some(flaw) = state.flaws.get(&whole.members) {
            return Ok(Some(flaw.clone()));
        }
        // A few layers with huge outliers must not set the limit for all.
        let counts = successors(Some(0), |count| Some(1 + count * 3 / 2));
        let counts = counts.take_while(|&count| count == 0 || whole.selectors.metric.is_some());
        let mut flaw = String::new();
        for mut parts in counts.map_while(|count| index.without_noisiest(&whole, count)) {
            let main = parts.remove(0);
            match self.proposal(&main)? {
                Ok(proposal) => state.accept(&main, Ok(proposal)),
                Err(why) => {
                    flaw = why;
                    continue;
                }
            }
            for scope in parts.into_iter().chain(scopes) {
                if !state.proposed.contains(&scope.selectors.key()) {
                    let unsuited = |why: String| self.measured[scope.members[0]].unsuited(&why);
                    state.accept(&scope, self.proposal(&scope)?.map_err(unsuited));
                }
            }
            return Ok(None);
        }
        state.flaws.insert(whole.members, flaw.clone());
        Ok(Some(flaw))
    }

    /// Gives the flaw in place of a proposal if no limit holds.
    fn proposal(&self, scope: &Scope) -> Result<Result<Proposal<'a>, String>> {
        let covered: Vec<_> = scope.members.iter().map(|&n| &self.measured[n]).collect();
        let (Measurement { subject, judge, kind, .. }, selectors) =
            (covered[0], scope.selectors.clone());
        if !covered[0].needs_a_limit {
            let why = "it passes as it is, so the wider rule must leave it alone";
            return Ok(Ok(Proposal {
                selectors,
                limit: judge.limit,
                why: why.into(),
                replaces: judge,
            }));
        }
        Ok(match fit(judge, &covered, self.headroom, self.scratch)? {
            Err(flaw) => Err(flaw),
            Ok((Fitted { limit, found }, headroom)) => {
                let device = subject.devices[1].unwrap_or(subject.backends[1]);
                let why = format!(
                    "calibrated on {device}, as {}: {} at worst, the same in {} runs; \
                     headroom {headroom}",
                    kind.name(),
                    found.join(", "),
                    self.runs
                );
                Ok(Proposal { selectors, limit, why: one_line(&why), replaces: judge })
            }
        })
    }
}

impl<'a> Progress<'a> {
    fn accept(&mut self, scope: &Scope, verdict: Result<Proposal<'a>, String>) {
        self.proposed.insert(scope.selectors.key());
        scope.members.iter().for_each(|&n| self.is_open[n] = false);
        match verdict {
            Ok(proposal) => self.found.overrides.push(proposal),
            Err(unsuited) => self.found.unsuited.push(unsuited),
        }
    }
}
