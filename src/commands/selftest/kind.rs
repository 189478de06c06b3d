//! What a series holds, which decides the faults that matter in it and the limit that suits it.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use ulpgate_formats::output::Series;
use ulpgate_formats::tensor::{Element, NAMELESS};

use super::survey::Survey;
use crate::config::tolerances::Subject;
use crate::report::Metric;

/// Few hidden layers are this wide, and few vocabularies are narrower.
const VOCABULARY: u64 = 16_000;
/// The standard deviations that a language model's logits have.
const NATS: std::ops::Range<f64> = 1.0..20.0;

static LOGITS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?i)logit|log_?prob|lm_head$|^result_output$").expect("valid"));
static IDS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)(^|[^a-z])(ids?|tokens?|argmax|index|indices)$").expect("valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// Any tensor that is neither of the next two.
    Activations,
    Logits,
    Ids,
    Scores,
    /// Or their checksums.
    Pictures,
}

impl Kind {
    pub fn of(subject: &Subject<'_>, metric: &Metric, pair: [&Series; 2]) -> Result<Self> {
        Ok(Self::by_survey(subject, metric, pair[0], &Survey::of(pair, metric)?))
    }

    pub(super) fn by_survey(
        subject: &Subject<'_>,
        metric: &Metric,
        reference: &Series,
        survey: &Survey,
    ) -> Self {
        let tensor = match reference {
            Series::Tensor(tensor) => tensor,
            Series::Scores(_) => return Self::Scores,
            Series::Pictures(_) | Series::Checksums(_) => return Self::Pictures,
        };
        let is_named = |as_such: &Regex| match metric.name == NAMELESS {
            true => as_such.is_match(subject.feature) || as_such.is_match(subject.case),
            false => as_such.is_match(&metric.name),
        };
        // Narrower integers are pixels, samples and quantised values.
        let counts = tensor.element.size() >= 4 || tensor.element == Element::Bool;
        if (metric.is_integer && counts) || (!survey.has_fractions && is_named(&IDS)) {
            return Self::Ids;
        }
        let width = tensor.shape.last().copied().unwrap_or(1);
        let is_judged_so = metric.limit.kl.is_some() || metric.limit.top_k.is_some();
        let looks_so =
            width >= VOCABULARY && NATS.contains(&survey.spread) && role(&metric.name).is_none();
        let is_logits = is_judged_so || is_named(&LOGITS) || looks_so;
        if is_logits && width > 1 && !metric.is_integer { Self::Logits } else { Self::Activations }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Activations => "activations",
            Self::Logits => "logits",
            Self::Ids => "ids",
            Self::Scores => "scores",
            Self::Pictures => "pictures",
        }
    }
}

/// The pattern for a tensor and its like in the other layers, if its name has a number.
pub fn role(name: &str) -> Option<String> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+").expect("valid"));
    let parts: Vec<_> = NUMBER.split(name).map(glob::Pattern::escape).collect();
    (parts.len() > 1).then(|| parts.join("*"))
}
