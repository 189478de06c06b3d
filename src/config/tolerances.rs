//! `tolerances.toml`: rules that give each metric its limit.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;
use ulpgate_formats::scores::short_name;
use ulpgate_formats::text;
use ulpgate_formats::video::Geometry;
use ulpgate_judge::{Limit, UlpWidth};

use super::index::{Clues, Indexed, clues_of_selector};
use super::{line_of, pairing, selects, selects_any};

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
    default: Option<Spanned<Entry>>,
    /// A rule for each feature.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, Entry>")]
    feature: IndexMap<String, Spanned<Entry>>,
    /// Rules with selectors. The one with the most selectors wins.
    #[serde(default, rename = "override")]
    #[schemars(with = "Vec<Entry>")]
    overrides: Vec<Spanned<Entry>>,
    /// Rules that give two engines' tensors the same names and shapes.
    #[serde(default)]
    #[schemars(with = "Vec<pairing::Entry>")]
    pair: Vec<Spanned<pairing::Entry>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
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
    /// The largest absolute difference, in code values for pictures. A value passes if any limit on each value holds.
    abs: Option<f64>,
    /// The largest difference as a share of the reference's value.
    rel: Option<f64>,
    /// The largest distance in units in the last place.
    ulp: Option<f64>,
    /// The format that ulp counts in; by default a tensor's own, and f32 for scores.
    ulp_width: Option<UlpWidth>,
    /// The largest sum((b - a)^2) / sum(a^2) over a whole series.
    nmse: Option<f64>,
    /// The largest sum(|b - a|) / sum(|a|) over a whole series.
    rel_l1: Option<f64>,
    /// With rtol, passes a value if |b - a| <= atol + rtol * |a|, as numpy.allclose does.
    atol: Option<f64>,
    /// The relative term beside atol. Either is 0 unless stated.
    rtol: Option<f64>,
    /// The largest |b - a| as a share of the RMS of the reference's row.
    rms: Option<f64>,
    /// The share of values that may be past the limit on each value.
    outliers: Option<f64>,
    /// The largest KL divergence of any row's softmax from the reference's, in nats.
    kl: Option<f64>,
    /// How many of each row's greatest values must be in the same places, near-ties aside.
    top_k: Option<u32>,
    /// The least share of rows whose top k agree; by default all.
    top_k_agreement: Option<f64>,
    /// The gap between two of the reference's values that is a near-tie, in place of the usual one.
    top_k_tie: Option<f64>,
    /// The least cosine similarity that any row may have.
    cosine: Option<f64>,
    /// For pictures: the least PSNR of any plane of any frame, in decibels.
    psnr: Option<f64>,
    /// Whether NaN on both sides agrees.
    #[serde(default)]
    allow_nan: bool,
    /// Whether a difference passes when both sides are within the bound for summing in any order.
    #[serde(default)]
    allow_order: bool,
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

pub type Specificity = (usize, [bool; 5], [bool; 3]);

impl Selectors {
    pub fn selects_some(&self) -> bool {
        self.stated().iter().any(|(_, value)| value.is_some())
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

    /// Of two rules that select a metric, that with the greater wins.
    pub fn specificity(&self, subject: &Subject<'_>, metric: &str) -> Specificity {
        let stated = self.stated().map(|(_, value)| value.is_some());
        let names =
            [(&self.case, subject.case), (&self.metric, metric), (&self.feature, subject.feature)];
        let literal = names.map(|(selector, name)| selector.as_deref() == Some(name));
        (stated.iter().filter(|&&stated| stated).count(), stated, literal)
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
    File,
    /// One limit for everything.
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
    /// Files of limits that the user named and that do not apply, with the reason.
    pub unread: Vec<(PathBuf, &'static str)>,
    /// The width that ULP are shown in under a rule that does not limit them.
    ulp_width: Option<UlpWidth>,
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
            unread: Vec::new(),
            ulp_width: None,
        }
    }

    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&text::read_configuration(path)?).with_context(|| path.display().to_string())
    }

    pub fn parse(text: &str) -> Result<Self> {
        let file: File = super::parse(text)?;
        let rule_of = |entry: &Spanned<Entry>, table: Table<'_>| {
            let line = || format!("line {}", line_of(text, entry.span().start));
            entry.get_ref().clone().into_rule(table).with_context(line)
        };
        let default = file.default.as_ref().map(|entry| rule_of(entry, Table::Default));
        let mut tolerances = default.transpose()?.map_or_else(Self::default, Self::with_default);
        let features = file.feature.iter().map(|(name, entry)| (entry, Table::Feature(name)));
        let mut seen = std::collections::HashSet::new();
        for (entry, table) in features.chain(file.overrides.iter().map(|e| (e, Table::Override))) {
            let rule = rule_of(entry, table)?;
            ensure!(
                seen.insert(format!("{:?}", rule.selectors.stated())),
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
        self.rules.push(rule);
    }

    /// Puts one limit in place of every rule, if it states any.
    pub fn overrule(&mut self, source: &str, limit: Limit) -> Result<()> {
        check_limit(&limit)?;
        if (Limit { ulp_width: None, ..limit }) != Limit::exact() {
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
        let specificity =
            |rule: &&Rule| (rule.is_forced(), rule.selectors.specificity(subject, metric));
        let places = self.rules.candidates([metric, subject.case, subject.feature, subject.family]);
        let rules = places.into_iter().map(|place| &self.rules[place]);
        let selecting = rules.filter(|rule| rule.selectors.select(subject, metric));
        selecting.rev().filter(|rule| is_eligible(rule)).max_by_key(specificity)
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
        let Self { abs, rel, ulp, ulp_width, nmse, rel_l1, allow_nan, allow_order, .. } = self;
        let Self {
            atol,
            rtol,
            rms,
            outliers,
            kl,
            top_k,
            top_k_agreement,
            top_k_tie,
            cosine,
            psnr,
            ..
        } = self;
        let limit = Limit {
            abs,
            rel,
            ulp,
            ulp_width,
            nmse,
            rel_l1,
            atol,
            rtol,
            rms,
            outliers,
            kl,
            top_k,
            top_k_agreement,
            top_k_tie,
            cosine,
            psnr,
            allow_nan,
            allow_order,
        };
        check_limit(&limit)?;
        ensure!(
            self.grows_above_area.is_none_or(|area| area > 0 && abs.is_some()),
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

pub fn check_limit(limit: &Limit) -> Result<()> {
    const MOST_TOP_K: u32 = 100_000;
    for (name, value) in limit.numbers() {
        let Some(value) = value else { continue };
        let (is_sound, range) = match name {
            "cosine" => (value > -1.0 && value <= 1.0, "above -1, and at most 1".into()),
            "top_k_agreement" => (value > 0.0 && value <= 1.0, "a share above 0, at most 1".into()),
            "outliers" => ((0.0..1.0).contains(&value), "a share from 0, and below 1".into()),
            "top_k" => ((1.0..=MOST_TOP_K.into()).contains(&value), format!("1 to {MOST_TOP_K}")),
            _ => {
                (value.is_finite() && value.is_sign_positive(), "a finite number, 0 or more".into())
            }
        };
        ensure!(is_sound, "`{name}` must be {range}");
    }
    ensure!(
        limit.top_k.is_some() || limit.top_k_agreement.or(limit.top_k_tie).is_none(),
        "`top_k_agreement` and `top_k_tie` need `top_k`"
    );
    ensure!(
        limit.outliers.is_none()
            || limit.bounds_values()
            || !(limit.bounds_series() || limit.psnr.is_some()),
        "`outliers` needs a limit on each value, such as `atol`; it excuses no whole-series limit"
    );
    Ok(())
}
