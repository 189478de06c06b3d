//! Draws a way to run a language model, and a tiny model where the user has named none.

use std::path::Path;

use ulpgate_formats::gguf::TensorType::{self, *};
use ulpgate_formats::gguf::graph::Scenario;

use super::contrast::Fact;
use super::draw::{Drawn, Recipe};
use super::random::Random;
use crate::case::Feature;
use crate::engine::ggml::FAMILY;
use crate::fixtures::model::{self, Architecture};

/// Those that `llama-quantize` has made for years, and every backend takes.
const WEIGHTS: [TensorType; 16] = [
    F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS,
    IQ3_XXS,
];

/// Of a feature in `named`, only the tokens are drawn.
pub fn draw(random: &mut Random, file: Option<&Path>, named: &[Feature]) -> Drawn {
    let span = random.pick(&[1..=9, 1..=9, 10..=40, 10..=40, 41..=140]);
    let (tokens, flash) = (random.size(span), random.one_in(2));
    let cache =
        if flash { random.pick(&[F16, F16, Q8_0, Q4_0]) } else { random.pick(&[F16, F16, F32]) };
    let drawn = Scenario {
        single: random.pick(&[0, 0, 1, 3]),
        ubatch: random.one_in(3).then(|| random.size(tokens.div_ceil(5)..=tokens)),
        flash,
        keys: cache,
        values: cache,
        reuse: random.one_in(4),
        ..Scenario::default()
    };
    let chosen = (!named.is_empty()).then(|| random.pick(named));
    let own =
        chosen.as_ref().filter(|it| it.family == FAMILY).and_then(|it| it.options.parse().ok());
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
    ];
    let (recipe, summary) = match file {
        Some(file) => (Recipe::File(file.into()), scenario.to_string()),
        None => {
            let (architecture, kind) = (random.pick(&Architecture::ALL), random.pick(&WEIGHTS));
            let step = kind.block_values().max(32);
            let [width, hidden] = [(); 2].map(|()| (step * random.within(1..=512 / step)) as u64);
            let (vocabulary, seed) = (random.size(64..=520) as u64, random.seed());
            let usual = model::Recipe::new(architecture, vec![kind]);
            facts.extend([
                Fact::choice("architecture", architecture.name()),
                Fact::choice("type", kind),
            ]);
            facts.extend([
                Fact::size("width", width as usize),
                Fact::size("vocabulary", vocabulary as usize),
            ]);
            let summary =
                format!("a {kind} {} of width {width}, with {scenario}", architecture.name());
            (Recipe::Model(model::Recipe { width, hidden, vocabulary, seed, ..usual }), summary)
        }
    };
    Drawn { recipe, summary, facts, operations: vec![feature] }
}
