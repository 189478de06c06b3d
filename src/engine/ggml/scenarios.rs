//! The ways in which a model is run, and the limits on its logits.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ulpgate_ggml::graph::is_reproducer;
use ulpgate_ggml::scenario::{FAMILY, Scenario, USUAL};
use ulpgate_judge::Limit;

use crate::case::{Case, Check, Feature, Prompt};
use crate::config::tolerances::{Origin, Rule, Selectors};

/// The check of every node; that of the fused logits against the unfused; and that of a way's
/// logits against those of one plain batch.
pub const NODES: Check = Check { name: "nodes", against: "f64" };
pub const FUSION: Check = Check { name: "fusion", against: "unfused" };
pub const WAYS: Check = Check { name: "ways", against: "one batch" };
/// What a model gives that has no logits.
pub const EMBEDDINGS: &str = "embeddings";
const REPLAY: &str = "replay";

pub fn of(case: &Case, file: &Path, has_a_gpu: bool) -> Result<Vec<Feature>> {
    if is_reproducer(file)? {
        let is_plain = case.prompt.is_none() && case.features.iter().all(|it| it.name == REPLAY);
        ensure!(is_plain, "{} is a reproducer, which takes no prompt or feature", file.display());
        return Ok(vec![Feature { checks: &[NODES], is_unpaired: true, ..Feature::named(REPLAY) }]);
    }
    if let Some(Prompt::Tokens(count)) = case.prompt {
        let most = Scenario::MAX_TOKENS;
        ensure!((1..=most).contains(&count), "the tokens must number from 1 to {most}");
    }
    let usual = USUAL.map(|name| Feature { is_implied: true, ..Feature::named(name) });
    let features = if case.features.is_empty() { &usual[..] } else { &case.features };
    let checked = |feature: &Feature| {
        let name = &feature.name;
        ensure!(
            feature.family == FAMILY,
            "a llama.cpp has no feature `{name}`, only such as `{}`",
            USUAL[3]
        );
        let scenario: Scenario = feature.options.parse().with_context(|| format!("`{name}`"))?;
        let has_text = matches!(case.prompt, Some(Prompt::Text(_) | Prompt::Ids(_)));
        let draws = scenario.tokens.is_some() || scenario.seed > 0;
        ensure!(!(has_text && draws), "`{name}` chooses its own tokens, so it takes no prompt");
        let is_possible = has_a_gpu || !scenario.is_split();
        let skip = (!is_possible)
            .then(|| "it shares the model with a GPU, and no backend is one".to_owned());
        if let Some(why) = skip.as_ref().filter(|_| !feature.is_implied) {
            bail!("`{name}`: {why}");
        }
        let checks: &[_] =
            if scenario.plain().is_some() { &[NODES, FUSION, WAYS] } else { &[NODES, FUSION] };
        Ok(Feature { checks, skip, ..feature.clone() })
    };
    features.iter().map(checked).collect()
}

/// `research/bounds.md` has the measurements behind these.
pub fn limits() -> Vec<Rule> {
    let rule = |feature: &str, kl, tie| Rule {
        source: "built-in".into(),
        selectors: Selectors { feature: Some(feature.into()), ..Selectors::default() },
        limit: Limit {
            kl: Some(kl),
            top_k: Some(5),
            top_k_agreement: Some(0.6),
            top_k_tie: Some(tie),
            ..Limit::default()
        },
        growth: None,
        origin: Origin::Engine,
    };
    // Of two rules that are as specific, the first wins. Four bits turn a rounding into a large step.
    let mut embeddings =
        Rule { limit: Limit { nmse: Some(0.01), ..Limit::default() }, ..rule(FAMILY, 0.0, 0.0) };
    embeddings.selectors = Selectors { metric: Some(EMBEDDINGS.into()), ..embeddings.selectors };
    vec![rule("logits=*4_*", 1.0, 2.0), rule(FAMILY, 0.2, 1.0), embeddings]
}
