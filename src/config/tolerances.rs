//! `tolerances.toml`: rules that give each metric its limit.

mod keys;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use toml::Spanned;
use ulpgate_formats::scores::short_name;
use ulpgate_formats::text;
use ulpgate_formats::video::Geometry;
use ulpgate_judge::{Limit, UlpWidth};

use self::keys::Strict;
pub use self::keys::{check_limit, keys_of, numbers_of};
use super::index::{Clues, Indexed, clues_of_selector};
use super::{line_of, pairing, selects, selects_any};
use crate::files::cache_dir;

pub const FILE_NAME: &str = "tolerances.toml";

/// The limits that ulpgate judges by. With none, values must have the same bits.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "tolerances.toml")]
pub struct File {
    /// The format's version: 1.
    #[serde(rename = "version")]
    _version: u32,
    /// The rule for all that no other rule selects.
    #[schemars(with = "Option<Entry>")]
    default: Option<Spanned<Strict>>,
    /// A rule for each feature.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, Entry>")]
    feature: IndexMap<String, Spanned<Strict>>,
    /// Rules with selectors. The one with the most selectors wins.
    #[serde(default, rename = "override")]
    #[schemars(with = "Vec<Entry>")]
    overrides: Vec<Spanned<Strict>>,
    /// Rules that give two engines' tensors the same names and shapes.
    #[serde(default)]
    #[schemars(with = "Vec<pairing::Entry>")]
    pair: Vec<Spanned<pairing::Entry>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Entry {
    /// Selects a feature; `*` and `?` are wildcards. Only in an override, like the next four.
    feature: Option<String>,
    /// Selects a metric or tensor.
    metric: Option<String>,
    /// Selects the pairs that this backend is in.
    backend: Option<String>,
    /// Selects a case.
    case: Option<String>,
    /// Selects by a regular expression on the device that either engine reports.
    device: Option<String>,
    #[serde(flatten)]
    limit: Limit,
    /// The frame area in pixels above which abs grows with the square root of the area.
    grows_above_area: Option<u64>,
    /// The reason for the limit.
    #[serde(rename = "why")]
    _why: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Selectors {
    pub feature: Option<String>,
    pub metric: Option<String>,
    pub backend: Option<String>,
    pub case: Option<String>,
    pub device: Option<Regex>,
    /// Whether an extractor's name leaves out that extractor with options.
    pub spares_variants: bool,
}

pub type Specificity = (usize, [bool; 5], [bool; 4], bool);
/// Equal for rules that have the same selectors.
pub type SelectorKey = [Option<String>; 5];

impl Selectors {
    pub fn selects_some(&self) -> bool {
        self.stated().iter().any(|(_, value)| value.is_some())
    }

    /// Whether it is for a feature or a metric in particular.
    pub fn names_a_result(&self) -> bool {
        let mut stated = [&self.feature, &self.metric].into_iter().flatten();
        stated.any(|name| name.contains(|it| it != '*'))
    }

    /// Each selector's name and value, in the order that breaks a tie.
    pub fn stated(&self) -> [(&'static str, Option<&str>); 5] {
        [
            ("device", self.device.as_ref().map(Regex::as_str)),
            ("case", self.case.as_deref()),
            ("metric", self.metric.as_deref()),
            ("backend", self.backend.as_deref()),
            ("feature", self.feature.as_deref()),
        ]
    }

    pub fn key(&self) -> SelectorKey {
        self.stated().map(|(_, value)| value.map(Into::into))
    }

    /// Of two rules that select a metric, that with the greater wins.
    pub fn specificity(&self, subject: &Subject<'_>) -> Specificity {
        let stated = self.stated().map(|(_, value)| value.is_some());
        let literal = [&self.case, &self.metric, &self.backend, &self.feature]
            .map(|selector| selector.as_ref().is_some_and(|name| !name.contains(['*', '?'])));
        // Its family's name selects a feature too, but less closely.
        let is_own_name = self.feature.as_deref() == Some(subject.feature);
        (stated.iter().filter(|&&stated| stated).count(), stated, literal, is_own_name)
    }

    pub fn select(&self, subject: &Subject<'_>, metric: &str) -> bool {
        let mut devices = subject.devices.iter().flatten();
        let is_spared = self.spares_variants && subject.is_a_variant();
        let family = if is_spared { subject.feature } else { subject.family };
        selects_any(&self.feature, &[subject.feature, family])
            && selects_any(&self.metric, &[metric])
            && selects_any(&self.backend, &subject.backends)
            && selects_any(&self.case, &[subject.case])
            && self.device.as_ref().is_none_or(|device| devices.any(|name| device.is_match(name)))
    }
}

/// How an absolute limit grows with the frame.
#[derive(Clone, Copy, Debug)]
pub enum Growth {
    AboveArea(u64),
    By(fn(&Geometry) -> f64),
}

#[derive(Clone, Debug, Default)]
pub struct Rule {
    /// How reports name it.
    pub source: String,
    pub selectors: Selectors,
    pub limit: Limit,
    pub growth: Option<Growth>,
    pub origin: Origin,
}

/// Who stated a rule.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Origin {
    #[default]
    BuiltIn,
    /// An engine's own, which yields only to a rule that names what it judges.
    Engine,
    File,
    /// A GPU's row in the gate script's calibration table.
    Table,
    /// One limit for everything, or a row of that table over a project's file.
    CommandLine,
    /// One name in a flag's list.
    Flag {
        flag: &'static str,
        word: String,
    },
}

/// Leave for a backend to lack a metric that the other side has.
#[derive(Clone, Debug)]
pub struct MayLack {
    pub metric: String,
    pub backend: Option<String>,
}

impl MayLack {
    pub fn new(metric: &str, backend: Option<&str>) -> Self {
        Self { metric: short_name(metric).into_owned(), backend: backend.map(Into::into) }
    }
}

impl Rule {
    /// Whether it was given on the command line, and so beats every rule of a file.
    pub fn is_forced(&self) -> bool {
        matches!(self.origin, Origin::CommandLine | Origin::Flag { .. })
    }

    pub fn limit_at(&self, geometry: Option<&Geometry>) -> Limit {
        let factor = match self.growth.zip(geometry) {
            Some((Growth::AboveArea(area), frame)) => frame.plane_samples(0) as f64 / area as f64,
            Some((Growth::By(share), frame)) => share(frame),
            None => 1.0,
        };
        Limit { abs: self.limit.abs.map(|abs| abs * factor.max(1.0).sqrt()), ..self.limit }
    }
}

impl Clues for Rule {
    fn clues(&self) -> Vec<Vec<u8>> {
        let Selectors { metric, case, feature, .. } = &self.selectors;
        [metric, case, feature].into_iter().flatten().flat_map(|it| clues_of_selector(it)).collect()
    }
}

/// What is being judged, as far as rules can select it.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub case: &'a str,
    pub feature: &'a str,
    /// The extractor or operation, without options or tensor type.
    pub family: &'a str,
    pub backends: [&'a str; 2],
    pub devices: [Option<&'a str>; 2],
    pub geometry: Option<Geometry>,
}

impl Subject<'_> {
    /// Whether it is its family with options, spelt out or under a name such as `float_ssim_lcs`.
    fn is_a_variant(&self) -> bool {
        let rest = self.feature.strip_prefix(self.family).unwrap_or_default();
        rest.contains('=') || (rest.starts_with('_') && self.family != "vmaf")
    }
}

#[derive(Clone, Debug)]
pub struct Tolerances {
    /// Never empty: the first selects everything.
    rules: Indexed<Rule>,
    pub may_lack: Vec<MayLack>,
    pub pairing: pairing::Rules,
    /// The file that it was loaded from.
    pub file: Option<PathBuf>,
    /// Files of limits that the user named and that do not apply, with the reason.
    pub unread: Vec<(PathBuf, &'static str)>,
    /// The width that ULP are shown in under a rule that does not limit them.
    ulp_width: Option<UlpWidth>,
    /// Whether every rule has `allow_constant`, those yet to be added included.
    allows_constants: bool,
}

impl Default for Tolerances {
    fn default() -> Self {
        Self::with_default(Rule { source: "built-in default".into(), ..Rule::default() })
    }
}

impl Tolerances {
    pub fn with_default(rule: Rule) -> Self {
        let mut rules = Indexed::default();
        rules.push(rule);
        Self {
            rules,
            may_lack: Vec::new(),
            pairing: Indexed::default(),
            file: None,
            unread: Vec::new(),
            ulp_width: None,
            allows_constants: false,
        }
    }

    pub fn load(path: &Path) -> Result<Self> {
        let parsed = Self::parse(&text::read_configuration(path)?);
        Ok(Self { file: Some(path.into()), ..parsed.with_context(|| path.display().to_string())? })
    }

    /// With no file, values must have the same bits.
    pub fn load_any(path: Option<&Path>) -> Result<Self> {
        path.map_or_else(|| Ok(Self::default()), Self::load)
    }

    /// Where its limits are from, for the report.
    pub fn source(&self) -> String {
        let is_overruled =
            self.rules.iter().any(|it| it.is_forced() && !it.selectors.selects_some());
        let here = std::env::current_dir().unwrap_or_default();
        let shown = |file: &PathBuf| {
            let near = pathdiff::diff_paths(file, &here)
                .filter(|near| near.iter().count() < file.iter().count());
            near.as_ref().unwrap_or(file).display().to_string()
        };
        match &self.file {
            _ if is_overruled => "the command line".into(),
            Some(file) if !cache_dir().is_ok_and(|ours| file.starts_with(ours.join("suite"))) => {
                shown(file)
            }
            _ => "ulpgate's defaults".into(),
        }
    }

    /// Equal wherever the same rules are stated, on any machine and under any path.
    pub fn fingerprint(&self) -> String {
        let may_lack = self.may_lack.iter().map(|leave| json!([leave.metric, leave.backend]));
        json!([self.fingerprint_of_rules(), Vec::from_iter(may_lack)]).to_string()
    }

    /// The same, without what each backend brings.
    pub fn fingerprint_of_rules(&self) -> String {
        let rules = self.rules.iter().filter(|rule| rule.origin != Origin::Engine).map(|rule| {
            let growth = rule.growth.map(|growth| match growth {
                Growth::AboveArea(area) => json!(area),
                Growth::By(_) => json!("built in"),
            });
            let Rule { selectors, limit, .. } = rule;
            json!([selectors.key(), selectors.spares_variants, limit, growth, rule.is_forced()])
        });
        let may_lack = self.may_lack.iter().filter(|it| it.backend.is_none()).map(|it| &it.metric);
        let pairing = self.pairing.iter().map(pairing::Rule::fingerprint);
        json!([Vec::from_iter(rules), Vec::from_iter(may_lack), Vec::from_iter(pairing)])
            .to_string()
    }

    pub fn parse(text: &str) -> Result<Self> {
        let file: File = super::parse(text)?;
        let rule_of = |entry: &Spanned<Strict>, table: Table<'_>| {
            let line = || format!("line {}", line_of(text, entry.span().start));
            entry.get_ref().0.clone().into_rule(table).with_context(line)
        };
        let default = file.default.as_ref().map(|entry| rule_of(entry, Table::Default));
        let mut tolerances = default.transpose()?.map_or_else(Self::default, Self::with_default);
        let features = file.feature.iter().map(|(name, entry)| (entry, Table::Feature(name)));
        let mut seen = std::collections::HashSet::new();
        for (entry, table) in features.chain(file.overrides.iter().map(|e| (e, Table::Override))) {
            let rule = rule_of(entry, table)?;
            ensure!(
                seen.insert(rule.selectors.key()),
                "line {}: another rule has the same selectors",
                line_of(text, entry.span().start)
            );
            tolerances.push(rule);
        }
        let (mut line, mut counted) = (1, 0);
        for entry in file.pair {
            line += line_of(&text[counted..], entry.span().start - counted) - 1;
            counted = entry.span().start;
            let rule = pairing::Rule::new(entry.into_inner(), line);
            tolerances.pairing.push(rule.with_context(|| format!("line {line}"))?);
        }
        Ok(tolerances)
    }

    /// Counts ULP in `width` under every rule with no `ulp`, where that changes no verdict.
    pub fn count_ulp_in(&mut self, width: UlpWidth) {
        self.ulp_width = Some(width);
        let unlimited = self.rules.iter_mut().filter(|rule| rule.limit.ulp.is_none());
        unlimited.for_each(|rule| rule.limit.ulp_width = Some(width));
    }

    pub fn push(&mut self, mut rule: Rule) {
        if rule.limit.ulp.is_none() {
            rule.limit.ulp_width = self.ulp_width.or(rule.limit.ulp_width);
        }
        rule.limit.allow_constant |= self.allows_constants;
        self.rules.push(rule);
    }

    /// Puts one limit in place of every rule, if it states any. `allow_constant` only adds to them.
    pub fn overrule(&mut self, source: &str, limit: Limit) -> Result<()> {
        check_limit(&limit)?;
        if limit.allow_constant {
            self.allows_constants = true;
            self.rules.iter_mut().for_each(|rule| rule.limit.allow_constant = true);
        }
        if (Limit { ulp_width: None, allow_constant: false, ..limit }) != Limit::exact() {
            let origin = Origin::CommandLine;
            self.push(Rule { source: source.into(), limit, origin, ..Rule::default() });
        }
        Ok(())
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    pub fn lets_lack(&self, backend: &str, metric: &str) -> bool {
        let gives_leave = |leave: &MayLack| {
            selects(&leave.metric, metric)
                && leave.backend.as_ref().is_none_or(|own| own == backend)
        };
        self.may_lack.iter().any(gives_leave)
    }

    /// The most specific rule that selects a metric; of equals, the first.
    pub fn rule_for(&self, subject: &Subject<'_>, metric: &str) -> &Rule {
        self.rule_among(subject, metric, |_| true).unwrap_or(&self.rules[0])
    }

    /// The same, of the rules that `is_eligible` accepts.
    pub fn rule_among<'a>(
        &'a self,
        subject: &Subject<'_>,
        metric: &str,
        mut is_eligible: impl FnMut(&'a Rule) -> bool,
    ) -> Option<&'a Rule> {
        let places = self.rules.candidates([metric, subject.case, subject.feature, subject.family]);
        let rules = places.into_iter().map(|place| &self.rules[place]);
        let selecting = Vec::from_iter(rules.filter(|rule| rule.selectors.select(subject, metric)));
        let has_its_own = selecting.iter().any(|rule| rule.origin == Origin::Engine);
        let rank = |rule: &&Rule| {
            let is_for_it = has_its_own && rule.selectors.names_a_result();
            (rule.is_forced(), is_for_it, rule.selectors.specificity(subject))
        };
        selecting.into_iter().rev().filter(|rule| is_eligible(rule)).max_by_key(rank)
    }
}

#[derive(Clone, Copy)]
enum Table<'a> {
    Default,
    Feature(&'a str),
    Override,
}

impl Entry {
    fn into_rule(self, table: Table<'_>) -> Result<Rule> {
        let limit = self.limit;
        check_limit(&limit)?;
        ensure!(
            self.grows_above_area.is_none_or(|area| area > 0 && limit.abs.is_some()),
            "`grows_above_area` must be above 0, and needs `abs`"
        );
        let mut selectors = Selectors {
            feature: self.feature,
            metric: self.metric.map(|metric| short_name(&metric).into_owned()),
            backend: self.backend,
            case: self.case,
            device: self.device.as_deref().map(Regex::new).transpose()?,
            spares_variants: false,
        };
        if let Some((key, _)) = selectors.stated().into_iter().find(|it| it.1 == Some("")) {
            bail!("its `{key}` is empty; leave the key out to select all");
        }
        let stated = selectors.stated().into_iter().rev();
        let stated: Vec<_> = stated.filter_map(|(k, v)| Some(format!("{k}={}", v?))).collect();
        let is_override = matches!(table, Table::Override);
        ensure!(is_override || stated.is_empty(), "selectors belong in an [[override]]");
        ensure!(!is_override || !stated.is_empty(), "an [[override]] needs a selector");
        let source = match table {
            Table::Default => "default".into(),
            Table::Feature(name) => format!("feature.{}", selectors.feature.insert(name.into())),
            Table::Override => format!("override {}", stated.join(" ")),
        };
        let growth = self.grows_above_area.map(Growth::AboveArea);
        Ok(Rule { source, selectors, limit, growth, origin: Origin::File })
    }
}
