//! Applies the user's pairing rules to two outputs.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use indexmap::{IndexMap, IndexSet};
use ulpgate_formats::output::{Exact, Output, Series};
use ulpgate_formats::tensor::{NAMELESS, Tensor};

use crate::config::pairing::{Rule, Rules, Scope, Trail};
use crate::config::tolerances::Subject;
use crate::report::Cell;

/// Applies rules to the sides of one cell, and keeps account of what they did.
pub struct Pairer<'a> {
    rules: &'a Rules,
    subject: &'a Subject<'a>,
    /// The sources of the rules that matched.
    used: IndexSet<&'a str>,
    ignored: IndexSet<String>,
    /// Each name that the rules give to two metrics, with the words for it.
    clashes: Vec<(String, String)>,
}

pub fn scope<'a>(subject: &Subject<'a>, side: usize) -> Scope<'a> {
    let Subject { case, feature, family, backends, .. } = *subject;
    Scope { case, features: [feature, family], backends, side }
}

impl<'a> Pairer<'a> {
    pub fn new(rules: &'a Rules, subject: &'a Subject<'a>) -> Self {
        Self {
            rules,
            subject,
            used: IndexSet::new(),
            ignored: IndexSet::new(),
            clashes: Vec::new(),
        }
    }

    pub fn both<'b>(&mut self, [a, b]: [&'b Output; 2]) -> [Cow<'b, Output>; 2] {
        let mut sides = [self.side(a, 0), self.side(b, 1)];
        // Only a tensor can carry an error to the judge, which must meet it on both sides.
        for (name, why) in self.clashes.drain(..) {
            let broken = Series::Tensor(Tensor::unreadable(&name, anyhow!(why)));
            sides
                .iter_mut()
                .for_each(|it| _ = it.to_mut().series.insert(name.clone(), broken.clone()));
        }
        sides
    }

    pub fn note_in(&self, cell: &mut Cell) {
        cell.rules.pairing = self.used.iter().map(|&source| source.into()).collect();
        cell.unjudged.ignored = self.ignored.iter().cloned().collect();
    }

    /// Exact results are named and shaped like the reference's output.
    pub fn exact(&self, exact: Exact) -> Exact {
        let paired = |output| Self::new(self.rules, self.subject).side(output, 0).into_owned();
        Exact { values: paired(&exact.values), bounds: paired(&exact.bounds), ..exact }
    }

    fn side<'b>(&mut self, output: &'b Output, side: usize) -> Cow<'b, Output> {
        if self.rules.is_empty() {
            return Cow::Borrowed(output);
        }
        let (mut series, mut old_names) = (IndexMap::new(), HashMap::new());
        let (scope, backend) = (scope(self.subject, side), self.subject.backends[side]);
        for (old, one) in &output.series {
            let Series::Tensor(tensor) = one else {
                let Some(name) = self.follow(Trail::of_metric(self.rules, scope, old)) else {
                    continue;
                };
                if let Some(twin) = old_names.insert(name.clone(), old) {
                    self.clashes
                        .push((name.clone(), format!("in {backend}: {}", clash(twin, old))));
                }
                series.insert(name, one.clone());
                continue;
            };
            let alias =
                (old == NAMELESS).then(|| output.alias.as_deref().unwrap_or(self.subject.case));
            let trail = Trail::of(self.rules, scope, old, alias);
            let rules = trail.rules.clone();
            let Some(name) = self.follow(trail) else { continue };
            let paired = match old_names.insert(name.clone(), old) {
                Some(twin) => Err(anyhow!(clash(twin, old))),
                None => rules.iter().try_fold(tensor.clone(), arranged),
            };
            let paired = paired.with_context(|| format!("in {backend}"));
            let paired = paired.unwrap_or_else(|cause| Tensor::unreadable(&name, cause));
            series.insert(name, Series::Tensor(paired));
        }
        Cow::Owned(Output { series, ..output.subset(|_| false) })
    }

    /// Takes account of a trail, and gives its last name unless it ends in being ignored.
    fn follow(&mut self, trail: Trail<'a>) -> Option<String> {
        self.used.extend(trail.rules.iter().map(|&rule| &*rule.source));
        if trail.is_ignored() {
            self.ignored.insert(trail.name);
            return None;
        }
        Some(trail.name)
    }
}

fn clash(first: &str, second: &str) -> String {
    format!("the rules give this name to both {first} and {second}")
}

fn arranged(mut tensor: Tensor, rule: &&Rule) -> Result<Tensor> {
    if tensor.check().is_err() {
        return Ok(tensor);
    }
    if rule.entry.squeeze {
        tensor = tensor.squeezed();
    }
    if let Some(shape) = &rule.entry.reshape {
        tensor = tensor.reshaped(shape).with_context(|| rule.source.clone())?;
    }
    if let Some(order) = &rule.entry.transpose {
        tensor = tensor.transposed(order).with_context(|| rule.source.clone())?;
    }
    if let Some(length) = rule.entry.trim {
        tensor = tensor.trimmed(length).with_context(|| rule.source.clone())?;
    }
    Ok(tensor)
}
