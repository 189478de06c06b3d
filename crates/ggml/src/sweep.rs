//! The scenarios and tiny models that a sweep draws.

use std::ops::RangeInclusive;

use ulpgate_formats::gguf::TensorType::{self, *};

use crate::Scenario;
use crate::model::{Architecture, Recipe};

/// Those that `llama-quantize` has made for years, and every backend takes.
const WEIGHTS: [TensorType; 16] = [
    F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS,
    IQ3_XXS,
];

/// A sweep's seeded choices.
pub trait Choose {
    fn seed(&mut self) -> u64;
    fn within(&mut self, range: RangeInclusive<usize>) -> usize;
    /// Mostly at, or just beside, a multiple of a vector or a work-group.
    fn size(&mut self, range: RangeInclusive<usize>) -> usize;
}

fn pick<T: Clone>(random: &mut impl Choose, choices: &[T]) -> T {
    choices[random.within(0..=choices.len() - 1)].clone()
}

fn one_in(random: &mut impl Choose, count: usize) -> bool {
    random.within(1..=count) == 1
}

/// A number of tokens, and a way to put them through a model.
pub fn scenario(random: &mut impl Choose, has_a_gpu: bool) -> (usize, Scenario) {
    let span = pick(random, &[1..=9, 1..=9, 10..=40, 10..=40, 41..=140]);
    let (tokens, flash) = (random.size(span), one_in(random, 2));
    let cache = pick(random, if flash { &[F16, F16, Q8_0, Q4_0] } else { &[F16, F16, F32] });
    let (reuse, sequences) = (one_in(random, 4), pick(random, &[1, 1, 1, 2, 5]));
    let scenario = Scenario {
        single: pick(random, &[0, 0, 1, 4]),
        ubatch: (tokens > 1 && one_in(random, 3))
            .then(|| random.size(tokens.div_ceil(5)..=tokens - 1)),
        flash,
        keys: cache,
        values: cache,
        reuse,
        threads: pick(random, &[1, 1, 2, 3, 7]),
        sequences,
        unified: sequences > 1 && one_in(random, 2),
        shift: !reuse && tokens > 1 && one_in(random, 6),
        past: if one_in(random, 8) { random.size(200..=1100) } else { 0 },
        lora: one_in(random, 6),
        offload: (has_a_gpu && one_in(random, 6)).then(|| random.within(1..=2)),
        experts_on_cpu: has_a_gpu && one_in(random, 6),
        ..Scenario::default()
    };
    (tokens, scenario)
}

/// A model whose matrices are of one type.
pub fn model(random: &mut impl Choose) -> Recipe {
    let (architecture, kind) = (pick(random, &Architecture::DRAWN), pick(random, &WEIGHTS));
    let step = kind.block_values().max(32);
    let [width, hidden] = [(); 2].map(|()| (step * random.within(1..=512 / step)) as u64);
    let (vocabulary, seed) = (random.size(64..=520) as u64, random.seed());
    Recipe { width, hidden, vocabulary, seed, ..Recipe::new(architecture, vec![kind]) }
}
