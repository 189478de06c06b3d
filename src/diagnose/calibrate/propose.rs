//! Covers the failing metrics with the fewest overrides that still catch faults.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;

use super::Measurement;
use super::limits::Fitted;
use super::prove::fit;
use super::scope::{Index, Scope};
use crate::config::Tolerances;
use crate::config::tolerances::{Rule, Selectors};
use crate::judge::Limit;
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

fn key(selectors: &Selectors) -> String {
    format!("{:?}", selectors.stated())
}

impl<'a> Proposer<'a> {
    /// Each proposal covers all that it could take from the present rules, so it does not matter
    /// which wins where two of them meet.
    pub fn run(&self) -> Result<Proposals<'a>> {
        let (measured, index) = (self.measured, Index::of(self.measured));
        let rules = self.tolerances.rules().iter();
        let existing: HashMap<_, _> = rules.map(|rule| (key(&rule.selectors), rule)).collect();
        let mut is_open: Vec<_> = measured.iter().map(|one| one.needs_a_limit).collect();
        // The widest rules come first, so that the narrower ones are made to beat them.
        let mut seeds: Vec<_> = (0..measured.len()).filter(|&n| is_open[n]).collect();
        seeds.sort_by_key(|&n| measured[n].kind);
        let (mut tried, mut proposed) = (HashSet::new(), HashSet::new());
        let (mut flaws, mut all) = (HashMap::<Vec<usize>, String>::new(), Proposals::default());
        for seed in seeds {
            let (one, mut flaw) = (&measured[seed], None);
            let choices = if is_open[seed] { index.choices(one) } else { Vec::new() };
            for selectors in choices {
                let name = key(&selectors);
                let is_twin = existing.get(&name).is_some_and(|it| it.source != one.judge.source);
                let is_new = tried.insert((name.clone(), one.kind, &one.judge.source));
                if is_twin || !is_new || proposed.contains(&name) {
                    continue;
                }
                let Some(scopes) = index.divide(selectors, seed) else { continue };
                if let Some(known) = flaws.get(&scopes[0].members) {
                    flaw = Some(known.clone());
                    continue;
                }
                for (place, scope) in scopes.into_iter().enumerate() {
                    if proposed.contains(&key(&scope.selectors)) {
                        continue;
                    }
                    match self.proposal(&scope)? {
                        Ok(proposal) => {
                            proposed.insert(key(&scope.selectors));
                            all.overrides.push(proposal);
                        }
                        Err(why) if place == 0 => {
                            flaws.insert(scope.members, flaw.insert(why).clone());
                            break;
                        }
                        Err(why) => all.unsuited.push(measured[scope.members[0]].unsuited(&why)),
                    }
                    scope.members.iter().for_each(|&n| is_open[n] = false);
                }
                if !is_open[seed] {
                    break;
                }
            }
            if is_open[seed] {
                let why = "no override selects it without loosening what already passes";
                all.unsuited.push(one.unsuited(flaw.as_deref().unwrap_or(why)));
            }
        }
        // Of two patterns that match a name the first wins, and the longer is the name's own.
        let length = |proposal: &Proposal<'_>| proposal.selectors.metric.as_ref().map(String::len);
        let is_pattern = |it: &Proposal<'_>| it.selectors.metric.iter().any(|m| m.contains('*'));
        all.overrides
            .sort_by_key(|it| length(it).filter(|_| is_pattern(it)).map(std::cmp::Reverse));
        Ok(all)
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
                    "calibrated on {device}, as {}: {} at worst, the same in {} runs; headroom {headroom}",
                    kind.name(),
                    found.join(", "),
                    self.runs
                );
                Ok(Proposal { selectors, limit, why: one_line(&why), replaces: judge })
            }
        })
    }
}
