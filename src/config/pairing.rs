//! The `[[pair]]` rules of `tolerances.toml`, which make two engines' outputs comparable.

use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ulpgate_formats::scores::short_name;

use super::index::{Clues, Indexed, clues_of_regex};
use super::selects_any;

/// Changes the names of metrics, or the names or shapes of tensors, before they are judged. Rules
/// apply in the file's order.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Pair")]
pub struct Entry {
    /// A regular expression for a tensor's whole name. Without it, every tensor is selected.
    name: Option<String>,
    /// A regular expression for a metric's whole name, which makes this a rule for scores.
    metric: Option<String>,
    /// Selects a case; `*` and `?` are wildcards.
    case: Option<String>,
    /// Selects a feature.
    feature: Option<String>,
    /// Changes only this backend's tensors.
    backend: Option<String>,
    /// Changes only this side's. By default both, but the candidate's for a bare transpose.
    side: Option<Side>,
    /// Leaves the tensor or metric out on both sides.
    #[serde(default)]
    pub ignore: bool,
    /// The new name, in which ${1} is the first group of `name` or `metric`.
    rename: Option<String>,
    /// Drops the axes of length 1.
    #[serde(default)]
    pub squeeze: bool,
    /// The new shape, after any squeeze. One axis may be -1.
    pub reshape: Option<Vec<i64>>,
    /// The new order of the axes, after any reshape.
    pub transpose: Option<Vec<usize>>,
    /// Keeps only this many values of each row, after any transpose, as of a padded vocabulary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trim: Option<u64>,
    /// The reason for the rule.
    #[serde(rename = "why")]
    _why: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Side {
    Reference,
    Candidate,
}

#[derive(Clone, Debug)]
pub struct Rule {
    /// How reports name it.
    pub source: String,
    pub entry: Entry,
    /// Whether it is from the command line, and so holds under any file of tolerances.
    pub is_of_a_flag: bool,
    whole_name: Option<Regex>,
}

pub type Rules = Indexed<Rule>;

impl Clues for Rule {
    fn clues(&self) -> Vec<Vec<u8>> {
        self.whole_name.iter().flat_map(|name| clues_of_regex(name.as_str())).collect()
    }
}

/// One side of a cell, as far as rules can select it.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub case: &'a str,
    /// The feature and its family.
    pub features: [&'a str; 2],
    pub backends: [&'a str; 2],
    /// 0 for the reference.
    pub side: usize,
}

/// What the rules make of a tensor's or a metric's name.
pub struct Trail<'a> {
    pub name: String,
    pub alias: Option<String>,
    /// Those that apply, in order. One that ignores it is the last.
    pub rules: Vec<&'a Rule>,
}

impl<'a> Trail<'a> {
    /// A tensor with no name of its own also answers to `alias`: that of its file or case.
    pub fn of(rules: &'a Rules, scope: Scope<'_>, name: &str, alias: Option<&str>) -> Self {
        let is_for_tensors = |rule: &Rule| rule.is_of_a_flag || !rule.is_for_scores();
        Self::through(rules, |rule| is_for_tensors(rule) && rule.selects(scope), name, alias)
    }

    pub fn of_metric(rules: &'a Rules, scope: Scope<'_>, name: &str) -> Self {
        Self::through(rules, |rule| rule.is_for_scores() && rule.selects(scope), name, None)
    }

    fn through(
        rules: &'a Rules,
        applies: impl Fn(&Rule) -> bool,
        name: &str,
        alias: Option<&str>,
    ) -> Self {
        let mut trail = Self { name: name.into(), alias: alias.map(Into::into), rules: Vec::new() };
        let mut places = trail.candidates(rules, 0);
        while let Some(place) = places.next() {
            let rule = &rules[place];
            let mut names = std::iter::once(&mut trail.name).chain(&mut trail.alias);
            let Some(name) = names.find(|name| applies(rule) && rule.matches(name)) else {
                continue;
            };
            if let Some((pattern, new)) = rule.whole_name.as_ref().zip(rule.entry.rename.as_ref()) {
                *name = pattern.replace(name, new).into_owned();
                places = trail.candidates(rules, place + 1);
            }
            trail.rules.push(rule);
            if rule.entry.ignore {
                break;
            }
        }
        trail
    }

    fn candidates(&self, rules: &Rules, first: usize) -> impl Iterator<Item = usize> + use<> {
        let places = rules.candidates([&*self.name].into_iter().chain(self.alias.as_deref()));
        places.into_iter().filter(move |&place| place >= first)
    }

    pub fn is_ignored(&self) -> bool {
        self.rules.last().is_some_and(|rule| rule.entry.ignore)
    }
}

impl Rule {
    /// Equal for rules that do the same, wherever they stand and whatever their reason.
    pub fn fingerprint(&self) -> String {
        serde_json::json!(Entry { _why: None, ..self.entry.clone() }).to_string()
    }

    pub fn new(mut entry: Entry, line: usize) -> Result<Self> {
        let Entry { name, metric, ignore, rename, squeeze, reshape, transpose, trim, .. } = &entry;
        let arranges = *squeeze || reshape.is_some() || transpose.is_some() || trim.is_some();
        ensure!(
            metric.is_none() || (name.is_none() && !arranges),
            "a rule for a `metric` takes `ignore` or `rename`; `name` and shapes are for tensors"
        );
        let (name, changes) = (name.as_ref().or(metric.as_ref()), rename.is_some() || arranges);
        ensure!(
            *ignore != changes,
            "a [[pair]] needs either `ignore`, or any of `rename`, `squeeze`, `reshape`, `transpose` and `trim`"
        );
        ensure!(
            name.is_some() || !(*ignore || rename.is_some()),
            "it needs a `name` or a `metric` to match"
        );
        ensure!(!*ignore || entry.side.is_none(), "`ignore` is for both sides");
        ensure!(*trim != Some(0), "`trim = 0` would leave nothing to compare");
        if let Some(shape) = reshape {
            let free: Vec<_> = shape.iter().filter(|&&axis| axis < 0).collect();
            ensure!(matches!(free[..], [] | [-1]), "`reshape` may have one -1, and none below");
        }
        if let Some(order) = transpose {
            let is_order = order.len() <= 64 && (0..order.len()).all(|axis| order.contains(&axis));
            ensure!(is_order, "`transpose` must list each axis once, from 0, as in [1, 0]");
        }
        let whole_name = name.map(|name| whole(name)).transpose()?;
        if let Some((pattern, new)) = whole_name.as_ref().zip(rename.as_ref()) {
            check_groups(pattern, new)?;
        }
        let source = match name {
            Some(name) => format!("pair '{name}' (line {line})"),
            None => format!("pair (line {line})"),
        };
        // Transposing both sides would change nothing. A rename picks its side by the old name.
        if transpose.is_some() && rename.is_none() && entry.backend.is_none() {
            entry.side.get_or_insert(Side::Candidate);
        }
        Ok(Self { source, entry, is_of_a_flag: false, whole_name })
    }

    /// Renames the metrics and tensors that `word` names, in which `*` and `?` are wildcards; with no `new`
    /// name, ignores them.
    pub fn of_flag(source: String, word: &str, new: Option<&str>) -> Result<Self> {
        let pattern = regex::escape(&short_name(word)).replace(r"\*", ".*").replace(r"\?", ".");
        let rename = new.map(|new| short_name(new).replace('$', "$$"));
        let entry =
            Entry { metric: Some(pattern), ignore: new.is_none(), rename, ..Entry::default() };
        Ok(Self { source, is_of_a_flag: true, ..Self::new(entry, 0)? })
    }

    pub fn is_for_scores(&self) -> bool {
        self.entry.metric.is_some()
    }

    /// The rule for two sides that go by other names than those of their `backends`.
    pub fn between(&self, backends: [&str; 2]) -> Option<Self> {
        let Entry { backend, side, ignore, .. } = &self.entry;
        let has = |own: Side| {
            selects_any(backend, &[backends[own as usize]]) && side.is_none_or(|side| side == own)
        };
        let side = match [has(Side::Reference), has(Side::Candidate)] {
            [true, true] => None,
            [false, false] => return None,
            _ if *ignore => None,
            // One engine's dumps are arranged alike.
            _ if backends[0] == backends[1] => return None,
            [true, false] => Some(Side::Reference),
            [false, true] => Some(Side::Candidate),
        };
        Some(Self { entry: Entry { backend: None, side, ..self.entry.clone() }, ..self.clone() })
    }

    fn selects(&self, scope: Scope<'_>) -> bool {
        let Entry { case, feature, backend, side, ignore, .. } = &self.entry;
        let backends =
            if *ignore { &scope.backends[..] } else { &scope.backends[scope.side..][..1] };
        selects_any(case, &[scope.case])
            && selects_any(feature, &scope.features)
            && selects_any(backend, backends)
            && side.is_none_or(|side| side as usize == scope.side)
    }

    fn matches(&self, name: &str) -> bool {
        self.whole_name.as_ref().is_none_or(|pattern| pattern.is_match(name))
    }
}

fn whole(pattern: &str) -> Result<Regex> {
    // Alone first, so that an error shows what the user wrote, and `a)|(b` cannot pass.
    if let Err(cause) = Regex::new(pattern) {
        bail!("`name` is a regular expression, where `.*` stands for any text: {cause}");
    }
    Ok(Regex::new(&format!("^(?:{pattern})$"))?)
}

/// The regex crate would put nothing in place of a group that does not exist.
fn check_groups(pattern: &Regex, new: &str) -> Result<()> {
    static GROUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\$|\$\{([^}]*)\}|\$([0-9A-Za-z_]+)|\\[0-9]").expect("the pattern is valid")
    });
    for found in GROUP.captures_iter(new).filter(|found| &found[0] != "$$") {
        let exists = |group: regex::Match<'_>| match group.as_str().parse::<usize>() {
            Ok(number) => number < pattern.captures_len(),
            Err(_) => pattern.capture_names().any(|name| name == Some(group.as_str())),
        };
        ensure!(
            found.get(1).or(found.get(2)).is_some_and(exists),
            "`{}` is no group of `name`; the first is written ${{1}}",
            &found[0]
        );
    }
    Ok(())
}
