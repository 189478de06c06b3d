//! Draws a way to run a language model, and a tiny model where the user has named none.

use std::ops::RangeInclusive;
use std::path::Path;

use ulpgate_ggml::scenario::{FAMILY, Scenario};
use ulpgate_ggml::sweep;

use super::contrast::Fact;
use super::draw::{Drawn, Recipe};
use super::random::Random;
use crate::case::Feature;

impl sweep::Choose for Random {
    fn seed(&mut self) -> u64 {
        self.seed()
    }

    fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        self.within(range)
    }

    fn size(&mut self, range: RangeInclusive<usize>) -> usize {
        self.size(range)
    }
}

/// Of a feature in `named`, only the tokens are drawn.
pub fn draw(random: &mut Random, file: Option<&Path>, named: &[Feature], has_a_gpu: bool) -> Drawn {
    let model = file.is_none().then(|| sweep::model(random));
    let (tokens, mut drawn) = sweep::scenario(random, has_a_gpu);
    drawn.experts_on_cpu &= model.as_ref().is_none_or(|model| model.has_experts());
    let chosen = (!named.is_empty()).then(|| random.pick(named));
    let own: Option<Scenario> =
        chosen.as_ref().filter(|it| it.family == FAMILY).and_then(|it| it.options.parse().ok());
    // Enough for the named way to happen.
    let tokens = own.map_or(tokens, |own| {
        tokens.max(own.ubatch.unwrap_or(own.shift.into()) + 1).min(Scenario::MAX_TOKENS)
    });
    let seed = random.within(1..=999) as u64;
    let scenario = Scenario { tokens: Some(tokens), seed, ..own.unwrap_or(drawn) };
    let feature = match chosen {
        // The plan says what is wrong with it.
        Some(chosen) if own.is_none() => chosen,
        chosen => Feature {
            is_implied: chosen.is_none(),
            ..Feature::named(&format!("{FAMILY}={scenario}"))
        },
    };
    let mut facts = vec![
        Fact::size("tokens", tokens),
        Fact::amount("micro-batch size", scenario.ubatch.unwrap_or(tokens)),
        Fact::choice("cache type", scenario.keys),
        Fact::flag("flash attention is on", scenario.flash),
        Fact::flag("some tokens go singly", scenario.single > 0),
        Fact::flag("the cache is reused", scenario.reuse),
        Fact::amount("number of threads", scenario.threads),
        Fact::amount("number of sequences", scenario.sequences),
        Fact::flag("the sequences share a cache", scenario.unified),
        Fact::flag("the cache is shifted", scenario.shift),
        Fact::flag("the context is long", scenario.past > 0),
        Fact::flag("a LoRA is applied", scenario.lora),
        Fact::flag("some layers are on the CPU", scenario.offload.is_some()),
        Fact::flag("the experts are on the CPU", scenario.experts_on_cpu),
    ];
    let (recipe, summary) = match model {
        None => (Recipe::File(file.map(Into::into).unwrap_or_default()), scenario.to_string()),
        Some(model) => {
            let (architecture, kind, width) =
                (model.architecture.name(), model.types[0], model.width);
            facts.extend([
                Fact::choice("architecture", &architecture),
                Fact::choice("type", kind),
                Fact::size("width", width as usize),
                Fact::size("vocabulary", model.vocabulary as usize),
            ]);
            (
                Recipe::Model(model),
                format!("a {kind} {architecture} of width {width}, with {scenario}"),
            )
        }
    };
    Drawn { recipe, summary, facts, operations: vec![feature] }
}
