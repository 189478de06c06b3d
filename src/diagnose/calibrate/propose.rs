//! Chooses for each failing metric an override that wins, and leaves alone all that passes.

use regex::Regex;

use super::Measurement;
use crate::config::Tolerances;
use crate::config::tolerances::{Rule, Selectors};
use crate::judge::Limit;
use crate::report::wording::{figure, one_line};
use crate::report::{Metric, Number};

/// The distances that read as rounding, and so are best stated in ULP.
const FEW_ULP: std::ops::RangeInclusive<f64> = 0.5..=256.0;

pub struct Proposal<'a> {
    pub selectors: Selectors,
    pub limit: Limit,
    pub why: String,
    /// The rule that judges its metrics now.
    pub replaces: &'a Rule,
}

/// Each proposal covers all that it could take from the present rules, so it does not matter which
/// wins where two of them meet.
pub fn overrides<'a>(
    measured: &[Measurement<'_>],
    tolerances: &'a Tolerances,
    headroom: f64,
    runs: usize,
) -> Result<Vec<Proposal<'a>>, String> {
    let judge_of = |one: &Measurement<'_>| tolerances.rule_for(&one.subject, &one.metric.name);
    let judges: Vec<_> = measured.iter().map(judge_of).collect();
    let mut is_open: Vec<_> = measured.iter().map(|one| one.needs_a_limit).collect();
    let mut proposals = Vec::new();
    while let Some(seed) = is_open.iter().position(|&is_open| is_open) {
        let (failing, replaces) = (&measured[seed], judges[seed]);
        let is_fair_game =
            |&n: &usize| measured[n].needs_a_limit && judges[n].source == replaces.source;
        let fitting = |selectors: Selectors| {
            let is_twin = |rule: &Rule| {
                rule.source != replaces.source && rule.selectors.stated() == selectors.stated()
            };
            let taken = (0..measured.len()).filter(|&n| takes(&selectors, &measured[n], judges[n]));
            let taken: Vec<_> =
                taken.map(|n| is_fair_game(&n).then_some(n)).collect::<Option<_>>()?;
            let fits = taken.contains(&seed) && !tolerances.rules().iter().any(is_twin);
            fits.then_some((selectors, taken))
        };
        let Measurement { subject, metric, .. } = failing;
        let place = format!("{} of {} / {}", metric.name, subject.case, subject.feature);
        let (selectors, taken) =
            choices(failing).into_iter().find_map(fitting).ok_or_else(|| {
                format!("no override selects {place} without loosening what already passes")
            })?;
        taken.iter().for_each(|&n| is_open[n] = false);
        let covered: Vec<_> = taken.iter().map(|&n| &measured[n]).collect();
        let (limit, found) = widened(replaces, &covered, headroom)
            .ok_or_else(|| format!("no finite limit covers {place}"))?;
        let device = subject.devices[1].unwrap_or(subject.backends[1]);
        let why = format!(
            "calibrated on {device}: {found} at most, the same in {runs} runs; headroom {headroom}"
        );
        proposals.push(Proposal { selectors, limit, why: one_line(&why), replaces });
    }
    Ok(proposals)
}

/// Whether a rule with these selectors, placed before `judge`, would judge it instead.
fn takes(selectors: &Selectors, one: &Measurement<'_>, judge: &Rule) -> bool {
    selectors.select(&one.subject, &one.metric.name) && {
        let rule = Rule { selectors: selectors.clone(), ..Rule::default() };
        let mut both = Tolerances::with_default(rule);
        both.push(judge.clone());
        both.rule_for(&one.subject, &one.metric.name).source != judge.source
    }
}

/// The ways to select a measurement, the widest first, by the candidate and then by the reference.
fn choices(Measurement { subject, metric, .. }: &Measurement<'_>) -> Vec<Selectors> {
    let mut all = Vec::new();
    for side in [1, 0] {
        let backend = Some(subject.backends[side].to_owned());
        let device = subject.devices[side].and_then(only);
        let feature = Some(subject.feature.to_owned());
        let wide = Selectors {
            backend: backend.clone().filter(|_| device.is_none()),
            device,
            feature,
            ..Selectors::default()
        };
        // A model's tensors are many and alike, but each score has a scale of its own.
        all.extend(metric.frames.is_none().then(|| wide.clone()));
        let wide = Selectors { metric: Some(metric.name.clone()), ..wide };
        let device = wide.device.clone().or_else(|| subject.devices[1 - side].and_then(only));
        let narrow = Selectors { backend, device, ..wide.clone() };
        for case in [None, Some(subject.case.to_owned())] {
            all.extend([&wide, &narrow].map(|s| Selectors { case: case.clone(), ..s.clone() }));
        }
    }
    all
}

/// A pattern for this name and no other. Control characters are spelt out, as it gets printed.
fn only(device: &str) -> Option<Regex> {
    let spell = |c: char| match c.is_control() {
        true => format!("\\x{{{:x}}}", u32::from(c)),
        false => regex::escape(&c.to_string()),
    };
    Regex::new(&format!("^{}$", device.chars().map(spell).collect::<String>())).ok()
}

/// The rule's limit with each exceeded part raised, and the deviations in words. Rules do not
/// merge, so the other parts are carried over.
fn widened(rule: &Rule, covered: &[&Measurement<'_>], headroom: f64) -> Option<(Limit, String)> {
    let most = |of: &dyn Fn(&Metric) -> Option<Number>| {
        covered.iter().filter_map(|one| of(one.metric)).fold(0.0, |most, next| next.0.max(most))
    };
    let mut limit = rule.limit;
    let mut exceeded = Vec::new();
    if covered.iter().any(|one| one.metric.failing > 0) {
        let (ulp, rel) = (most(&|m| Some(m.max_ulp)), most(&|m| Some(m.max_rel)));
        let has_steps = |one: &&Measurement<'_>| {
            one.metric.decimals.is_none() && one.metric.limit.ulp_width.is_some()
        };
        let is_rounding = FEW_ULP.contains(&ulp) && covered.iter().all(has_steps);
        let unit = Rule { limit: Limit::exact().or_abs(1.0), ..rule.clone() };
        let before_growth = |one: &&Measurement<'_>| {
            Some(one.metric.max_abs.0 / unit.limit_at(one.subject.geometry.as_ref()).abs?)
        };
        let abs = covered.iter().filter_map(before_growth).fold(0.0, f64::max);
        exceeded.push(match (limit.abs, limit.rel) {
            (None, Some(_)) if rel.is_finite() => ("rel", &mut limit.rel, rel),
            (None, _) if is_rounding => ("ulp", &mut limit.ulp, ulp),
            _ => ("abs", &mut limit.abs, abs),
        });
    }
    let of_series = [
        ("nmse", &mut limit.nmse, most(&|m| m.nmse)),
        ("rel_l1", &mut limit.rel_l1, most(&|m| m.rel_l1)),
    ];
    exceeded
        .extend(of_series.into_iter().filter(|(_, part, used)| part.is_some_and(|p| *used > p)));
    let mut found = Vec::new();
    for (name, part, used) in exceeded {
        *part = Some(rounded_up(used * headroom)?.max(part.unwrap_or(0.0)));
        found.push(format!("{name} {}", figure(Number(used))));
    }
    Some((limit, found.join(" and ")))
}

/// The least number of two significant digits that is not below `value`.
fn rounded_up(value: f64) -> Option<f64> {
    let nearest = format!("{value:.1e}");
    let (digits, exponent) = nearest.split_once('e')?;
    let next = format!("{:.1}e{exponent}", digits.parse::<f64>().ok()? + 0.1);
    let mut spellings = [&nearest, &next].into_iter().filter_map(|text| text.parse::<f64>().ok());
    spellings.find(|&short| short >= value && short.is_finite())
}
