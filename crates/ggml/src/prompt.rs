//! What a language model is given.

use std::fmt;

use anyhow::{Context, Result};

#[derive(Clone, Debug)]
pub enum Prompt {
    Text(String),
    /// So many tokens of the engine's choice.
    Tokens(usize),
    Ids(Vec<u32>),
}

impl Prompt {
    /// From a count, or from ids as Python prints a list of them, with its brackets or without.
    pub fn of_tokens(text: &str) -> Result<Self> {
        if let Ok(count) = text.parse() {
            return Ok(Self::Tokens(count));
        }
        let words = text.split([',', ' ', '\n', '[', ']']).filter(|word| !word.is_empty());
        let id = |word: &str| word.parse().with_context(|| format!("`{word}` is no token's id"));
        Ok(Self::Ids(words.map(id).collect::<Result<_>>()?))
    }

    /// As `ulpgate-engine graph` takes it.
    pub fn flag(&self) -> String {
        match self {
            Self::Text(text) => format!("--prompt={text}"),
            Self::Tokens(count) => format!("--tokens={count}"),
            Self::Ids(ids) => format!("--tokens=[{}]", listed(ids)),
        }
    }
}

fn listed(ids: &[u32]) -> String {
    Vec::from_iter(ids.iter().map(u32::to_string)).join(",")
}

/// Baselines hold a digest of this.
impl fmt::Display for Prompt {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => write!(out, "the text {text}"),
            Self::Tokens(count) => write!(out, "{count} tokens"),
            Self::Ids(ids) => write!(out, "the tokens {}", listed(ids)),
        }
    }
}
