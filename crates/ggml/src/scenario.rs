//! One way to put tokens through a model. Each option changes which kernels llama.cpp calls.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use ulpgate_formats::gguf::TensorType::{self, *};

/// The name of every feature: its options are a scenario.
pub const FAMILY: &str = "logits";

/// The features of a case that names none.
pub const USUAL: [&str; 6] = [
    "logits",
    "logits=single=2",
    "logits=ubatch=7",
    "logits=single=1:flash=on",
    "logits=single=1:flash=on:kv=q8_0",
    "logits=reuse=on",
];

const CACHE_TYPES: [TensorType; 9] = [F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// How many tokens, in place of the case's own.
    pub tokens: Option<usize>,
    /// Chooses the tokens where there is no prompt.
    pub seed: u64,
}

impl Default for Scenario {
    fn default() -> Self {
        let (keys, values) = (F16, F16);
        Self {
            single: 0,
            ubatch: None,
            flash: false,
            keys,
            values,
            reuse: false,
            tokens: None,
            seed: 0,
        }
    }
}

impl Scenario {
    pub const MAX_TOKENS: usize = 8192;
}

/// From `KEY=VALUE:KEY=VALUE`; a later value replaces an earlier one.
impl FromStr for Scenario {
    type Err = Error;

    fn from_str(options: &str) -> Result<Self> {
        let mut scenario = Self::default();
        for option in options.split(':').filter(|option| !option.is_empty()) {
            let (key, value) = option.split_once('=').unwrap_or((option, ""));
            let count = |least: usize| {
                let count = value.parse().ok().filter(|n| (least..=Self::MAX_TOKENS).contains(n));
                count.with_context(|| {
                    format!("`{key}` must be from {least} to {}", Self::MAX_TOKENS)
                })
            };
            let switch = || match value {
                "on" | "true" => Ok(true),
                "off" | "false" => Ok(false),
                _ => bail!("`{key}` must be on or off"),
            };
            let cache = || {
                let kind = value.parse().ok().filter(|kind| CACHE_TYPES.contains(kind));
                kind.with_context(|| format!("`{key}` must be one of {CACHE_TYPES:?}"))
            };
            match key {
                "single" => scenario.single = count(0)?,
                "ubatch" => scenario.ubatch = Some(count(1)?),
                "tokens" => scenario.tokens = Some(count(1)?),
                "flash" => scenario.flash = switch()?,
                "reuse" => scenario.reuse = switch()?,
                "k" => scenario.keys = cache()?,
                "v" => scenario.values = cache()?,
                "kv" => (scenario.keys, scenario.values) = (cache()?, cache()?),
                "seed" => scenario.seed = value.parse().context("`seed` must be a whole number")?,
                _ => {
                    bail!("`{key}` is none of single, ubatch, flash, kv, k, v, reuse, tokens, seed")
                }
            }
        }
        let is_possible = scenario.flash || !scenario.values.is_quantised();
        ensure!(is_possible, "llama.cpp needs flash=on for a cache of {} values", scenario.values);
        Ok(scenario)
    }
}

/// The options that differ from the default.
impl fmt::Display for Scenario {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            self.tokens.map(|tokens| format!("tokens={tokens}")),
            (self.single > 0).then(|| format!("single={}", self.single)),
            self.ubatch.map(|size| format!("ubatch={size}")),
            self.flash.then(|| "flash=on".into()),
            (self.keys != F16).then(|| format!("k={}", self.keys)),
            (self.values != F16).then(|| format!("v={}", self.values)),
            self.reuse.then(|| "reuse=on".into()),
            (self.seed > 0).then(|| format!("seed={}", self.seed)),
        ];
        out.write_str(&options.into_iter().flatten().collect::<Vec<_>>().join(":").to_lowercase())
    }
}
