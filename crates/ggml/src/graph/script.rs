//! From a scenario and a model's traits, to a context's setting and the batches that go through it.

use std::fmt;
use std::path::PathBuf;

use ulpgate_formats::gguf::TensorType;

use crate::Scenario;

/// How far the first tokens lie from their places before a shift.
pub const SHIFT: i32 = 5;

/// What llama.cpp says of a model.
#[derive(Clone, Debug, Default)]
pub struct Traits {
    pub architecture: String,
    pub vocabulary: usize,
    pub has_tokenizer: bool,
    pub trained_context: usize,
    pub is_causal: bool,
    /// For an encoder with a decoder, the decoder's first token.
    pub decoder_start: Option<i32>,
    /// Whether a context has shown those that follow.
    pub are_whole: bool,
    pub gives_embeddings: bool,
    /// Whether it keeps a cache or a state from one batch to the next.
    pub has_memory: bool,
    pub can_shift: bool,
}

/// The model or its input cannot be run in this way, for this reason.
#[derive(Debug)]
pub struct Unfit(pub String);

impl fmt::Display for Unfit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Unfit {}

/// Of a context.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub room: usize,
    pub ubatch: usize,
    pub sequences: usize,
    pub unified: bool,
    pub flash: bool,
    pub keys: TensorType,
    pub values: TensorType,
    pub threads: usize,
    pub lora: Option<PathBuf>,
}

/// A token in a batch.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Entry {
    token: i32,
    position: i32,
    sequence: i32,
    is_wanted: i32,
}

/// The tokens of a run. They are those of the last sequence, whose place in a cache is not 0.
pub struct Script<'a> {
    pub way: &'a Scenario,
    pub past: &'a [i32],
    pub tokens: &'a [i32],
    pub vocabulary: usize,
}

impl Script<'_> {
    pub fn setting(&self, threads: usize, lora: Option<PathBuf>) -> Setting {
        let Scenario { sequences, unified, flash, keys, values, ubatch, .. } = *self.way;
        let (past, count) = (self.past.len(), self.tokens.len());
        // llama.cpp pads its cache to this, and older releases want a batch no smaller than a mask.
        // A model may rotate otherwise in a larger context, so it is no larger than it must be.
        let cells = past + count + usize::from(self.way.reuse);
        let room = match unified {
            true => (cells + (cells - past) * (sequences - 1)).next_multiple_of(256),
            false => cells.next_multiple_of(256) * sequences,
        };
        let whole = (count * sequences).max(past.min(512)).max(64).next_multiple_of(sequences);
        let ubatch = ubatch.unwrap_or(whole);
        let threads = threads.max(self.way.threads);
        Setting { room, ubatch, sequences, unified, flash, keys, values, threads, lora }
    }

    /// Why this way would not be what its name says, if so.
    pub fn hindrance(&self, model: &Traits) -> Option<String> {
        let (way, count) = (self.way, self.tokens.len());
        let is_piecewise = way.single > 0 || way.reuse || way.shift || way.past > 0;
        let is_cut = way.ubatch.is_some_and(|size| size < count * way.sequences);
        let is_whole = model.gives_embeddings || !model.has_memory || !model.is_causal;
        let (length, longest) = (way.past + count, model.trained_context);
        Some(match () {
            _ if is_whole && (is_piecewise || is_cut) => {
                "the model takes its whole input in one batch".into()
            }
            _ if model.decoder_start.is_some() && (is_cut || way.sequences > 1) => {
                "the encoder takes one whole input in one batch".into()
            }
            _ if way.ubatch.is_some_and(|size| size >= (count * way.sequences).max(way.past)) => {
                "all of the input fits into one such micro-batch".into()
            }
            _ if way.unified && !model.has_memory => "the model has no cache".into(),
            _ if way.shift && !model.can_shift => {
                "llama.cpp cannot shift this model's cache".into()
            }
            _ if way.shift && count < 2 => "a shift needs two tokens or more".into(),
            _ if way.past > 0 && length > longest && longest > 0 => {
                format!("that makes {length} tokens, and the model's context holds {longest}")
            }
            _ => return None,
        })
    }

    fn own_sequence(&self) -> i32 {
        self.way.sequences as i32 - 1
    }

    /// `offset` is added to every position.
    pub fn past_batch(&self, offset: i32) -> Vec<Entry> {
        let sequence = self.own_sequence();
        let entry = |(position, &token)| Entry { token, position, sequence, is_wanted: 0 };
        (offset..).zip(self.past).map(entry).collect()
    }

    /// `tokens` from the place `first` on, and beside each a token of every other sequence.
    pub fn batch(&self, first: usize, tokens: &[i32], offset: i32) -> Vec<Entry> {
        let of_token = |(place, &token): (usize, &i32)| {
            (0..=self.own_sequence()).map(move |sequence| {
                let apart = (self.own_sequence() - sequence) as usize;
                let before = if apart == 0 { self.past.len() as i32 + offset } else { 0 };
                let token = ((token as usize + 37 * apart) % self.vocabulary) as i32;
                let is_wanted = (apart == 0).into();
                Entry { token, position: before + place as i32, sequence, is_wanted }
            })
        };
        (first..).zip(tokens).flat_map(of_token).collect()
    }

    pub fn encoder_batch(tokens: &[i32]) -> Vec<Entry> {
        let entry = |(position, &token)| Entry { token, position, sequence: 0, is_wanted: 0 };
        (0..).zip(tokens).map(entry).collect()
    }
}
