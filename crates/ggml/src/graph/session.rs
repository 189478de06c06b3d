//! A loaded model, and the tokens that a scenario puts through it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use ulpgate_formats::digest;
use ulpgate_formats::gguf::Model;

use super::probe::{Event, Next, Probe};
use crate::Scenario;

const USUAL_TOKENS: usize = 16;
/// Real text gives real activations, and a model that is sure of some of its answers.
const TEXT: &str = "The capital of France is Paris, and the capital of Italy is Rome. Water boils at \
    100 degrees and freezes at 0. Once upon a time, a little girl lived in a village near the \
    forest. One, two, three, four, five. def add(a, b): return a + b. The quick brown fox jumps \
    over the lazy dog. ";

/// llama.cpp will not run this model in this way, on any device.
#[derive(Debug)]
pub struct Declined(String);

impl fmt::Display for Declined {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "llama.cpp makes no context for this model with {}", self.0)
    }
}

impl std::error::Error for Declined {}

/// Decides where a run stops, and looks at it there.
pub trait Watcher {
    /// Whether to stop once this node is computed. Nodes between two stops may be fused.
    fn next(&mut self, probe: &mut Probe, model: &Arc<Model>, next: &Next) -> Result<bool>;
    fn computed(&mut self, probe: &mut Probe) -> Result<()>;
}

pub struct Session {
    probe: Probe,
    model: Arc<Model>,
    scenario: Scenario,
    threads: usize,
    tokens: Vec<i32>,
}

impl Session {
    pub fn load(
        mut probe: Probe,
        (file, device): (&Path, &str),
        (scenario, prompt): (Scenario, Option<&str>),
        threads: usize,
    ) -> Result<Self> {
        let model = Arc::new(Model::open(file)?);
        // llama.cpp takes only the first shard.
        let (vocabulary, has_tokenizer) =
            probe.load(model.files().next().unwrap_or(file), device)?;
        let count = scenario.tokens.unwrap_or(USUAL_TOKENS);
        let tokens = match (prompt, has_tokenizer) {
            (Some(_), false) => bail!("the model has no tokenizer for a prompt; use --tokens"),
            (Some(prompt), true) => probe.tokenize(prompt)?,
            (None, true) => {
                let start = scenario.seed as usize % TEXT.len();
                let text: String = TEXT.chars().cycle().skip(start).take(8 * count + 64).collect();
                probe.tokenize(&text)?.into_iter().cycle().take(count).collect()
            }
            (None, false) => (0..count).map(|at| drawn(scenario.seed, at, vocabulary)).collect(),
        };
        let (count, most) = (tokens.len(), Scenario::MAX_TOKENS);
        ensure!((1..=most).contains(&count), "the prompt has {count} tokens, not 1 to {most}");
        Ok(Self { probe, model, scenario, threads, tokens })
    }

    pub fn tokens(&self) -> usize {
        self.tokens.len()
    }

    /// Runs the scenario in a new context, and returns the logits of every token.
    pub fn run(&mut self, mut watcher: Option<&mut dyn Watcher>) -> Result<Vec<f32>> {
        let (tokens, count) = (self.tokens.clone(), self.tokens.len());
        if !self.probe.open(&self.scenario, count, self.threads, watcher.is_some())? {
            let Scenario { flash, keys, values, .. } = self.scenario;
            let options = Scenario { flash, keys, values, ..Scenario::default() }.to_string();
            ensure!(!options.is_empty(), "llama.cpp makes no context for this model");
            bail!(Declined(options));
        }
        let (mut logits, mut done) = (Vec::new(), 0);
        if self.scenario.reuse {
            // The second half of the cache is left with other tokens' values, and one cell more.
            let (kept, dropped) = tokens.split_at(count / 2);
            let other = dropped.iter().rev().chain(&tokens[..usize::from(count % 256 != 0)]);
            let earlier: Vec<_> = kept.iter().chain(other).copied().collect();
            logits = self.decode(0, &earlier, &mut watcher)?;
            done = self.probe.forget(kept.len())?;
            logits.truncate(logits.len() / earlier.len() * done);
        }
        while done < count {
            let end = count.saturating_sub(self.scenario.single).max(done + 1);
            logits.extend(self.decode(done, &tokens[done..end], &mut watcher)?);
            done = end;
        }
        Ok(logits)
    }

    fn decode(
        &mut self,
        position: usize,
        tokens: &[i32],
        watcher: &mut Option<&mut dyn Watcher>,
    ) -> Result<Vec<f32>> {
        self.probe.decode(position, tokens)?;
        loop {
            let stop_after = match (self.probe.event()?, &mut *watcher) {
                (Event::Decoded(logits), _) => return Ok(logits),
                (Event::Next(next), Some(watcher)) => {
                    watcher.next(&mut self.probe, &self.model, &next)?
                }
                (Event::Computed, Some(watcher)) => {
                    watcher.computed(&mut self.probe).map(|()| true)?
                }
                (_, None) => bail!("the probe stopped in a run that nothing watches"),
            };
            self.probe.resume(stop_after)?;
        }
    }
}

fn drawn(seed: u64, position: usize, vocabulary: usize) -> i32 {
    let hash = digest::of_bytes([seed, position as u64].map(u64::to_le_bytes).concat());
    let number = u32::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at]));
    (number as usize % vocabulary.max(1)) as i32
}
