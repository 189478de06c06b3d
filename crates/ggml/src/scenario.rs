//! One way to put tokens through a model. Each option changes which kernels llama.cpp calls.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use ulpgate_formats::gguf::TensorType::{self, *};

/// The name of every feature: its options are a scenario.
pub const FAMILY: &str = "logits";

/// The features of a case that names none.
pub const USUAL: [&str; 11] = [
    "logits",
    "logits=single=2",
    "logits=ubatch=7",
    "logits=single=1:flash=on",
    "logits=single=1:flash=on:kv=q8_0",
    "logits=reuse=on",
    // CUDA reuses a graph from the third single token on.
    "logits=single=5:threads=3",
    "logits=single=1:sequences=3",
    "logits=single=1:sequences=2:unified=on:flash=on",
    "logits=shift=on",
    "logits=single=2:past=512:flash=on",
];

const CACHE_TYPES: [TensorType; 9] = [F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL];
const OPTIONS: &str = "single, ubatch, flash, kv, k, v, reuse, threads, sequences, unified, shift, \
    past, offload, experts, lora, tokens, seed, dump, layers, positions";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scenario {
    /// How many of the last tokens are decoded one at a time.
    pub single: usize,
    /// The size of a micro-batch; with none, a batch is one graph.
    pub ubatch: Option<usize>,
    pub flash: bool,
    pub keys: TensorType,
    pub values: TensorType,
    /// Whether the cache has held other tokens before.
    pub reuse: bool,
    /// The fewest threads, however few cores the job has.
    pub threads: usize,
    /// The others have other tokens.
    pub sequences: usize,
    /// Whether they share one cache.
    pub unified: bool,
    /// Whether the first half of the tokens is decoded at later positions, and then moved.
    pub shift: bool,
    /// How many tokens the cache holds before the first.
    pub past: usize,
    /// How many layers are on a GPU, if not all.
    pub offload: Option<usize>,
    pub experts_on_cpu: bool,
    /// Whether a generated LoRA is applied.
    pub lora: bool,
    /// How many tokens, in place of the case's own.
    pub tokens: Option<usize>,
    /// Chooses the tokens where there is no prompt.
    pub seed: u64,
    /// Whether the nodes are written to a file, and which.
    pub dump: bool,
    pub layers: Span,
    pub positions: Span,
}

/// From the first to the last, counted from 0. With none, all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span(pub Option<[usize; 2]>);

impl Span {
    pub fn range(self) -> RangeInclusive<usize> {
        self.0.map_or(0..=usize::MAX, |[first, last]| first..=last)
    }

    fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        (first <= last).then_some(Self(Some([first, last])))
    }
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            single: 0,
            ubatch: None,
            flash: false,
            keys: F16,
            values: F16,
            reuse: false,
            threads: 1,
            sequences: 1,
            unified: false,
            shift: false,
            past: 0,
            offload: None,
            experts_on_cpu: false,
            lora: false,
            tokens: None,
            seed: 0,
            dump: false,
            layers: Span::default(),
            positions: Span::default(),
        }
    }
}

impl Scenario {
    pub const MAX_TOKENS: usize = 8192;

    /// The simplest way to the same logits, unless this is it.
    pub fn plain(&self) -> Option<Self> {
        let Self { tokens, seed, past, lora, dump, layers, positions, .. } = *self;
        let mut plain = Self { tokens, seed, past, lora, ..Self::default() };
        if past > 0 {
            // Both can then share the cache, which takes long to fill.
            (plain.flash, plain.keys, plain.values) = (self.flash, self.keys, self.values);
        }
        (*self != Self { dump, layers, positions, ..plain }).then_some(plain)
    }

    /// Whether it leaves a part of the model to the CPU on purpose.
    pub fn is_split(&self) -> bool {
        self.offload.is_some() || self.experts_on_cpu
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let within = |range: RangeInclusive<usize>| {
            let count = value.parse().ok().filter(|count| range.contains(count));
            count.with_context(|| {
                format!("`{key}` must be from {} to {}", range.start(), range.end())
            })
        };
        let count = |least: usize| within(least..=Self::MAX_TOKENS);
        let switch = || match value {
            "on" | "true" => Ok(true),
            "off" | "false" => Ok(false),
            _ => bail!("`{key}` must be on or off"),
        };
        let cache = || {
            let kind = value.parse().ok().filter(|kind| CACHE_TYPES.contains(kind));
            kind.with_context(|| format!("`{key}` must be one of {CACHE_TYPES:?}"))
        };
        let span =
            || Span::parse(value).with_context(|| format!("`{key}` must be such as 3 or 0-5"));
        match key {
            "single" => self.single = count(0)?,
            "ubatch" => self.ubatch = Some(count(1)?),
            "tokens" => self.tokens = Some(count(1)?),
            "past" => self.past = count(0)?,
            "offload" => self.offload = Some(count(1)?),
            "threads" => self.threads = within(1..=256)?,
            "sequences" => self.sequences = within(1..=64)?,
            "flash" => self.flash = switch()?,
            "reuse" => self.reuse = switch()?,
            "unified" => self.unified = switch()?,
            "shift" => self.shift = switch()?,
            "lora" => self.lora = switch()?,
            "dump" => self.dump = switch()?,
            "experts" if value == "cpu" => self.experts_on_cpu = true,
            "experts" => bail!("`experts` must be cpu"),
            "k" => self.keys = cache()?,
            "v" => self.values = cache()?,
            "kv" => (self.keys, self.values) = (cache()?, cache()?),
            "seed" => self.seed = value.parse().context("`seed` must be a whole number")?,
            "layers" => self.layers = span()?,
            "positions" => self.positions = span()?,
            _ => bail!("`{key}` is none of {OPTIONS}"),
        }
        Ok(())
    }
}

/// From `KEY=VALUE:KEY=VALUE`; a later value replaces an earlier one.
impl FromStr for Scenario {
    type Err = Error;

    fn from_str(options: &str) -> Result<Self> {
        let mut way = Self::default();
        for option in options.split(':').filter(|option| !option.is_empty()) {
            let (key, value) = option.split_once('=').unwrap_or((option, ""));
            way.set(key, value)?;
        }
        let is_possible = way.flash || !way.values.is_quantised();
        ensure!(is_possible, "llama.cpp needs flash=on for a cache of {} values", way.values);
        ensure!(!way.unified || way.sequences > 1, "`unified` needs `sequences` of 2 or more");
        ensure!(
            !(way.reuse && way.shift),
            "`reuse` and `shift` both take the first half of the tokens"
        );
        let chooses = way.layers.0.or(way.positions.0).is_some();
        ensure!(way.dump || !chooses, "`layers` and `positions` choose what dump=on writes");
        let Self { single: 0, ubatch: None, reuse: false, shift: false, sequences: 1, .. } = way
        else {
            ensure!(!way.dump, "dump=on needs all the tokens in one batch");
            return Ok(way);
        };
        Ok(way)
    }
}

/// The options that differ from the default.
impl fmt::Display for Scenario {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on = |key: &str, is_on: bool| is_on.then(|| format!("{key}=on"));
        let above =
            |key: &str, count: usize, usual| (count > usual).then(|| format!("{key}={count}"));
        let span =
            |key: &str, Span(span)| span.map(|[first, last]| format!("{key}={first}-{last}"));
        let options = [
            self.tokens.map(|tokens| format!("tokens={tokens}")),
            above("single", self.single, 0),
            self.ubatch.map(|size| format!("ubatch={size}")),
            above("threads", self.threads, 1),
            above("sequences", self.sequences, 1),
            on("unified", self.unified),
            above("past", self.past, 0),
            on("flash", self.flash),
            (self.keys != F16).then(|| format!("k={}", self.keys)),
            (self.values != F16).then(|| format!("v={}", self.values)),
            on("reuse", self.reuse),
            on("shift", self.shift),
            self.offload.map(|layers| format!("offload={layers}")),
            self.experts_on_cpu.then(|| "experts=cpu".into()),
            on("lora", self.lora),
            (self.seed > 0).then(|| format!("seed={}", self.seed)),
            on("dump", self.dump),
            span("layers", self.layers),
            span("positions", self.positions),
        ];
        out.write_str(&options.into_iter().flatten().collect::<Vec<_>>().join(":").to_lowercase())
    }
}
