//! Lists all in which today's gate asks less than the base's did. It runs no engine.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use ulpgate_judge::Limit;

use super::store::Store;
use crate::case::{Case, Digests, Feature};
use crate::config::manifest::{BackendEntry, KnownFailure};
use crate::config::tolerances::{Growth, Origin, Rule, Subject};
use crate::config::{Manifest, Tolerances, pairing};
use crate::files::digest;
use crate::report::Change;
use crate::report::wording::some_of;

/// The keys of a backend that say nothing of what it must show.
const HARMLESS: [&str; 3] = ["build", "timeout", "depends_on"];

pub fn of_limits([then, now]: [&Tolerances; 2]) -> Vec<Change> {
    let area = |rule: &Rule| match rule.growth {
        Some(Growth::AboveArea(area)) => area,
        _ => u64::MAX,
    };
    let leave = |it: &Limit| [it.allow_nan, it.allow_order, it.allow_constant];
    let is_looser = |old: &Rule, new: &Rule| {
        let width = |it: &Limit| it.ulp.and(it.ulp_width);
        new.limit.may_pass_more_than(&old.limit)
            || leave(&new.limit).into_iter().zip(leave(&old.limit)).any(|(new, old)| new && !old)
            || area(new) < area(old)
            || new.limit.ulp.is_some() && width(&new.limit) != width(&old.limit)
    };
    let (mut seen, mut all) = (HashSet::new(), Vec::new());
    let stated = now.rules().iter().chain(then.rules()).filter(|rule| rule.origin == Origin::File);
    let by_key = [then, now].map(|it| {
        HashMap::<_, _>::from_iter(it.rules().iter().map(|rule| (rule.selectors.key(), rule)))
    });
    for rule in stated.filter(|rule| seen.insert(rule.selectors.key())) {
        let [old, new] = [0, 1].map(|side| {
            by_key[side]
                .get(&rule.selectors.key())
                .copied()
                .unwrap_or_else(|| in_place_of(rule, [then, now][side]))
        });
        if is_looser(old, new) {
            all.push(Change::new(format!("rule {}", rule.source), in_full(old), in_full(new)));
        }
    }
    let known: HashSet<_> = then.pairing.iter().map(pairing::Rule::fingerprint).collect();
    let added = now.pairing.iter().filter(|rule| !known.contains(&rule.fingerprint()));
    let effect =
        |rule: &pairing::Rule| if rule.entry.ignore { "ignores results" } else { "pairs results" };
    all.extend(added.map(|rule| Change::new(&rule.source, "absent", effect(rule))));
    all
}

/// The rule that judges what another file's rule selects.
fn in_place_of<'a>(rule: &Rule, tolerances: &'a Tolerances) -> &'a Rule {
    let [device, case, metric, backend, feature] = rule.selectors.stated().map(|(_, it)| it);
    let [case, metric, backend, feature] =
        [case, metric, backend, feature].map(Option::unwrap_or_default);
    let family = feature.split(['=', '/']).next().unwrap_or(feature);
    let (backends, devices) = ([backend; 2], [device; 2]);
    tolerances
        .rule_for(&Subject { case, feature, family, backends, devices, geometry: None }, metric)
}

fn in_full(Rule { limit, growth, .. }: &Rule) -> String {
    let more = [
        (limit.allow_nan, ", NaN"),
        (limit.allow_constant, ", constants"),
        (growth.is_some(), ", growing"),
    ];
    more.into_iter().filter(|it| it.0).fold(limit.to_string(), |text, it| text + it.1)
}

pub fn of_manifests([then, now]: [&Manifest; 2]) -> Vec<Change> {
    let mut all = Vec::new();
    let known: HashSet<_> = then.known_failures.iter().map(KnownFailure::fingerprint).collect();
    for new in now.known_failures.iter().filter(|it| !known.contains(&it.fingerprint())) {
        let old = then.known_failures.iter().find(|old| old.name() == new.name());
        let is_lowered = |old: &KnownFailure| {
            new.ceiling.zip(old.ceiling).is_some_and(|(new, old)| new < old)
                && (old.error, old.finding) == (new.error, new.finding)
        };
        let told = |it: &KnownFailure| match it.ceiling {
            Some(ceiling) => format!("up to {ceiling:e}: {}", it.reason),
            None => it.reason.clone(),
        };
        if !old.is_some_and(is_lowered) {
            all.push(Change::new(
                format!("known failure {}", new.name()),
                old.map_or("absent".into(), told),
                told(new),
            ));
        }
    }
    for (name, old) in &then.backends {
        match now.backends.get(name) {
            None => all.push(Change::new(format!("backend {name}"), "runs", "removed")),
            Some(new) => all.extend(changed_keys([old, new]).map(|key| {
                let [old, new] = [old, new].map(|entry| match entry.written.get(key) {
                    None => "absent".into(),
                    Some(_) if key == "env" => some_of(&Vec::from_iter(entry.env.keys())),
                    Some(value) => value.to_string(),
                });
                Change::new(format!("`{key}` of backend {name}"), old, new)
            })),
        }
    }
    let dropped = then.legs.iter().filter(|leg| !now.legs.contains(leg));
    all.extend(dropped.map(|leg| Change::new(format!("leg {leg}"), "required", "removed")));
    all
}

pub fn changed_keys([then, now]: [&BackendEntry; 2]) -> impl Iterator<Item = &String> {
    let added = now.written.keys().filter(|key| !then.written.contains_key(*key));
    let keys = then.written.keys().chain(added).filter(|key| !HARMLESS.contains(&key.as_str()));
    keys.filter(|key| then.written.get(*key) != now.written.get(*key))
}

pub fn of_cases([then, now]: [&[Case]; 2]) -> Result<Vec<Change>> {
    let (digests, mut all) = (Digests::default(), Vec::new());
    let today: HashMap<_, _> = now.iter().map(|case| (&case.name, case)).collect();
    for old in then {
        let what = |part: &str| format!("{part}case {}", old.name);
        let Some(&new) = today.get(&old.name) else {
            all.push(Change::new(what(""), "runs", "does not run"));
            continue;
        };
        let features = [old, new].map(|case| {
            Some(Vec::from_iter(case.features.iter().map(|it| it.name.clone())))
                .filter(|all| !all.is_empty())
        });
        for (part, [old, new]) in
            [("features of ", features), ("backends of ", [old, new].map(|it| it.backends.clone()))]
        {
            let is_kept = |new: &Vec<String>| {
                old.as_ref().is_some_and(|old| old.iter().all(|it| new.contains(it)))
            };
            if !new.as_ref().is_none_or(is_kept) {
                let [old, new] =
                    [old, new].map(|list| list.map_or("all".into(), |it| some_of(&it)));
                all.push(Change::new(what(part), old, new));
            }
        }
        let [old, new] = [old, new].map(|case| inputs(case, &digests, old));
        let (old, new) = (old?, new?);
        if old != new {
            all.push(Change::new(what("the input or exact results of "), &old[..8], &new[..8]));
        }
    }
    Ok(all)
}

/// A digest of what a case gives the engines and the judge, for the models that it had `before`.
fn inputs(case: &Case, digests: &Digests, before: &Case) -> Result<String> {
    let had =
        |it: &&Feature| it.model.is_some() && before.features.iter().any(|old| old.name == it.name);
    let (plain, mut parts) = (Feature::default(), Vec::new());
    for feature in case.features.iter().filter(had).chain([&plain]) {
        parts.push(digests.of_feature(case, feature)?);
    }
    parts.extend(case.variables.iter().map(|(name, value)| format!("{name}={value}")));
    parts.extend(case.input.tensors().map(ToString::to_string));
    if let Some(exact) = &case.exact {
        for file in [&exact.values, &exact.bounds] {
            parts.push(digest::of_file(file)?.to_string());
        }
        parts.push(exact.scale.to_string());
    }
    Ok(digest::of_parts(parts))
}

/// Each with the place of its baseline today.
pub fn of_baselines([then, now]: [&Manifest; 2]) -> Result<Vec<(PathBuf, Change)>> {
    let ([then, now], mut all) = ([then, now].map(Store::of), Vec::new());
    let mut today: HashMap<_, _> = now.find(|_| true).collect();
    for (path, old) in then.find(|_| true) {
        let path = now.folder.join(path.strip_prefix(&then.folder)?);
        let state = match today.remove(&path) {
            Some(new) if new.text()? == old.text()? => continue,
            Some(_) => "blessed anew",
            None => "removed",
        };
        all.push((
            path,
            Change::new(format!("baseline {} / {}", old.case, old.feature), "blessed", state),
        ));
    }
    Ok(all)
}
