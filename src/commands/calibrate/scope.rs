//! Chooses selectors that take many failing series at once, and leave all the others as they are.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use regex::Regex;
use ulpgate_formats::tensor::NAMELESS;

use super::Measurement;
use super::measure::Dump;
use crate::commands::selftest::{Kind, role};
use crate::config::selects;
use crate::config::tolerances::{Rule, Selectors};

/// Selectors, and the measurements that a rule with them would judge.
pub struct Scope {
    pub selectors: Selectors,
    pub members: Vec<usize>,
}

pub struct Index<'a> {
    measured: &'a [Measurement<'a>],
    by_name: HashMap<&'a str, Vec<usize>>,
    by_role: HashMap<String, Vec<usize>>,
}

impl<'a> Index<'a> {
    pub fn of(measured: &'a [Measurement<'a>]) -> Self {
        let mut index = Self { measured, by_name: HashMap::new(), by_role: HashMap::new() };
        for (n, Measurement { metric, .. }) in measured.iter().enumerate() {
            index.by_name.entry(&metric.name).or_default().push(n);
            role(&metric.name)
                .into_iter()
                .for_each(|r| index.by_role.entry(r).or_default().push(n));
        }
        index
    }

    /// A name's pattern, if it has a like in another layer.
    fn shared_role(&self, name: &str) -> Option<String> {
        role(name).filter(|role| self.by_role[role].len() > self.by_name[name].len())
    }

    /// The ways to select a measurement, the widest first, by the candidate and then the reference.
    pub fn choices(&self, one: &Measurement<'_>) -> Vec<Selectors> {
        let Measurement { subject, metric, kind, .. } = one;
        // A model's activations are many and alike, but each score has a scale of its own.
        let are_alike = *kind == Kind::Activations && !metric.is_integer;
        let whole = (are_alike || metric.name == NAMELESS).then_some(None);
        // A pattern that also selects floats passes integers by.
        let is_heeded = |role: &String| {
            let is_spared =
                |it: &Measurement<'_>| it.metric.is_integer || !selects(role, &it.metric.name);
            *kind != Kind::Scores && (!metric.is_integer || self.measured.iter().all(is_spared))
        };
        let layers = self.shared_role(&metric.name).filter(is_heeded).map(Some);
        let (devices, mut all) = (subject.devices.map(|name| name.and_then(only)), Vec::new());
        for metric in [whole, layers, Some(Some(metric.name.clone()))].into_iter().flatten() {
            for side in [1, 0] {
                let backend = Some(subject.backends[side].to_owned());
                let wide = Selectors {
                    backend: backend.clone().filter(|_| devices[side].is_none()),
                    device: devices[side].clone(),
                    feature: Some(subject.feature.to_owned()),
                    metric: metric.clone(),
                    ..Selectors::default()
                };
                let device = wide.device.clone().or_else(|| devices[1 - side].clone());
                let narrow = Selectors { backend, device, ..wide.clone() };
                for case in [None, Some(subject.case.to_owned())] {
                    let in_case = |of: &Selectors| Selectors { case: case.clone(), ..of.clone() };
                    all.extend([&wide, &narrow].map(in_case));
                }
            }
        }
        // A rule for one case is of no use to the next input.
        all.sort_by_key(|selectors| selectors.case.is_some());
        all
    }

    /// A pattern's scope less its `count` noisiest tensors, and then a scope for each of those.
    /// `None` if they would be more than half.
    pub fn without_noisiest(&self, scope: &Scope, count: usize) -> Option<Vec<Scope>> {
        let mut by_name = IndexMap::<_, Vec<usize>>::new();
        for &n in &scope.members {
            by_name.entry(&self.measured[n].metric.name).or_default().push(n);
        }
        let kept = by_name.len().checked_sub(count).filter(|&kept| kept >= count)?;
        let noise =
            |all: &[usize]| all.iter().map(|&n| self.measured[n].noise()).fold(0.0, f64::max);
        by_name.sort_by(|_, a, _, b| noise(a).total_cmp(&noise(b)));
        let alone = by_name.split_off(kept).into_iter().map(|(name, members)| {
            let selectors = Selectors { metric: Some(name.clone()), ..scope.selectors.clone() };
            Scope { selectors, members }
        });
        let members = by_name.into_values().flatten().collect();
        Some(
            [Scope { selectors: scope.selectors.clone(), members }]
                .into_iter()
                .chain(alone)
                .collect(),
        )
    }

    /// The scope of a rule for `seed` and its like, and then those of the narrower rules that take
    /// out what else it would judge. `None` if that is not possible, or saves no rules.
    pub fn divide(&self, selectors: Selectors, seed: usize) -> Option<Vec<Scope>> {
        let (measured, own) = (self.measured, &self.measured[seed]);
        let literal = selectors.metric.as_deref().and_then(|name| self.by_name.get(name));
        let mut taken = literal.cloned().unwrap_or_else(|| (0..measured.len()).collect());
        // A limit for floats passes integers by, unless it names them.
        let is_spared = |one: &Measurement<'_>| {
            one.metric.is_integer && !own.metric.is_integer && one.metric.name != NAMELESS
        };
        taken.retain(|&n| {
            takes(&selectors, &measured[n]) && (literal.is_some() || !is_spared(&measured[n]))
        });
        let (mut members, others): (Vec<_>, Vec<_>) =
            taken.into_iter().partition(|&n| measured[n].is_like(own));
        let name = |&n: &usize| measured[n].metric.name.as_str();
        // `blk.*` also matches `blk.0.ffn`, which gets a rule of its own that wins.
        if literal.is_none() && selectors.metric.is_some() {
            members.retain(|n| role(name(n)) == selectors.metric);
        }
        let names: HashSet<_> = members.iter().map(name).collect();
        let role_or_name = |name: &str| self.shared_role(name).unwrap_or_else(|| name.into());
        let roles: HashSet<_> = names.iter().map(|name| role_or_name(name)).collect();

        let (mut apart, mut is_uniform) = (IndexMap::<_, Vec<_>>::new(), HashMap::new());
        for n in others {
            let one = &measured[n];
            let all_are_like = |role: &String| {
                let is_apart = |other: &Measurement<'_>| !selects(role, &other.metric.name);
                let check = || measured.iter().all(|other| other.is_like(one) || is_apart(other));
                *is_uniform.entry(role.clone()).or_insert_with(check)
            };
            // A second pattern would not beat the first.
            let role = self.shared_role(name(&n)).filter(|_| selectors.metric.is_none());
            let metric = role.filter(all_are_like).unwrap_or_else(|| name(&n).into());
            let case = names.contains(name(&n)).then_some(one.subject.case);
            apart.entry((metric, case)).or_default().push(n);
        }
        // A layer that one input leaves exact still needs its limit for the next input.
        let counts = |case: &Option<_>| case.is_none() || own.dump == Dump::Shallow;
        let kept = apart
            .iter()
            .filter(|((_, case), all)| counts(case) && !measured[all[0]].needs_a_limit)
            .count();
        let otherwise = if selectors.metric.is_none() { roles.len() } else { names.len() };
        let is_possible = |((_, case), all): (&(_, Option<&str>), &Vec<usize>)| {
            let shares_its_place = |&n: &usize| {
                members.binary_search(&n).is_ok() && Some(measured[n].subject.case) == *case
            };
            all.iter().all(|&n| measured[n].is_like(&measured[all[0]]))
                && !(case.is_some() && self.by_name[name(&all[0])].iter().any(shares_its_place))
        };
        if !members.contains(&seed) || kept >= otherwise || !apart.iter().all(is_possible) {
            return None;
        }
        let narrower = |((metric, case), members): ((_, Option<&str>), _)| {
            let case = case.map(Into::into).or_else(|| selectors.case.clone());
            Scope {
                selectors: Selectors { metric: Some(metric), case, ..selectors.clone() },
                members,
            }
        };
        let mut all: Vec<_> = apart.into_iter().map(narrower).collect();
        all.insert(0, Scope { selectors, members });
        Some(all)
    }
}

/// Whether a rule with these selectors, placed before the present one, would judge it instead.
fn takes(
    selectors: &Selectors,
    Measurement { subject, metric, judge, .. }: &Measurement<'_>,
) -> bool {
    let Rule { selectors: present, .. } = judge;
    selectors.select(subject, &metric.name)
        && selectors.specificity(subject) >= present.specificity(subject)
}

/// A pattern for this name and no other. Control characters are spelt out, as it gets printed.
fn only(device: &str) -> Option<Regex> {
    let spell = |c: char| match c.is_control() {
        true => format!("\\x{{{:x}}}", u32::from(c)),
        false => regex::escape(&c.to_string()),
    };
    Regex::new(&format!("^{}$", device.chars().map(spell).collect::<String>())).ok()
}
