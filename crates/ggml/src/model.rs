//! Tiny language models that llama.cpp loads. Their weights are seeded and they have no tokenizer,
//! but their graphs are those of the real architectures.

use std::io::Write;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use ulpgate_fixtures::weights::{self, TensorRecipe};
use ulpgate_formats::gguf::{Metadata, NewTensor, TensorType, Writer};

/// Part of each generated model's address, so that a changed generator never meets an old file.
pub const SOURCE: &str = include_str!("model.rs");

const HEAD: u64 = 64;
const HEADS: u64 = 4;
const KEY_HEADS: u64 = 2;
const EXPERTS: u64 = 8;
const EXPERTS_USED: u64 = 2;
const TAPS: u64 = 4;
/// Older releases of llama.cpp take no other interval.
const ATTENTION_EVERY: u64 = 4;

/// By llama.cpp's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    Llama,
    Qwen3,
    /// A mixture of experts.
    Qwen3Moe,
    /// Gated DeltaNet in three layers of four, and experts.
    Qwen3Next,
}

impl Architecture {
    pub const ALL: [Self; 4] = [Self::Llama, Self::Qwen3, Self::Qwen3Moe, Self::Qwen3Next];

    fn fewest_layers(self) -> u64 {
        if self == Self::Qwen3Next { ATTENTION_EVERY } else { 2 }
    }

    pub fn name(self) -> String {
        let name = match self {
            Self::Llama => "llama",
            Self::Qwen3 => "qwen3",
            Self::Qwen3Moe => "qwen3moe",
            Self::Qwen3Next => "qwen3next",
        };
        name.into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub version: u32,
    pub architecture: Architecture,
    #[serde(default)]
    pub seed: u64,
    /// The matrices take these in turn.
    pub types: Vec<TensorType>,
    #[serde(default = "size::<2>")]
    pub layers: u64,
    /// Of an embedding.
    #[serde(default = "size::<256>")]
    pub width: u64,
    /// Of a feed-forward layer or an expert.
    #[serde(default = "size::<256>")]
    pub hidden: u64,
    #[serde(default = "size::<251>")]
    pub vocabulary: u64,
}

fn size<const SIZE: u64>() -> u64 {
    SIZE
}

/// A tensor with the value that its own are spread around.
type Planned = (TensorRecipe, f32);

impl Recipe {
    pub fn new(architecture: Architecture, types: Vec<TensorType>) -> Self {
        let (layers, width, hidden, vocabulary) = (architecture.fewest_layers(), 256, 256, 251);
        Self { version: 1, architecture, seed: 0, types, layers, width, hidden, vocabulary }
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        ensure!(!self.types.is_empty(), "`types` needs a type");
        let fewest = self.architecture.fewest_layers();
        ensure!((fewest..=64).contains(&self.layers), "`layers` must be from {fewest} to 64");
        let (tensors, centres): (_, Vec<_>) = self.tensors().into_iter().unzip();
        let recipe =
            weights::Recipe { version: self.version, seed: self.seed, alignment: None, tensors };
        let mut tensors = recipe.generate()?;
        tensors.iter_mut().zip(centres).for_each(|(tensor, centre)| shift(tensor, centre));
        Writer::default().write_with(out, &self.metadata(), &tensors)
    }

    fn has_experts(&self) -> bool {
        matches!(self.architecture, Architecture::Qwen3Moe | Architecture::Qwen3Next)
    }

    fn metadata(&self) -> Vec<(String, Metadata)> {
        let is_hybrid = self.architecture == Architecture::Qwen3Next;
        let mut counts = vec![
            ("vocab_size", self.vocabulary),
            ("context_length", 8192),
            ("embedding_length", self.width),
            ("block_count", self.layers),
            ("feed_forward_length", self.hidden),
            ("attention.head_count", HEADS),
            ("attention.head_count_kv", KEY_HEADS),
            ("attention.key_length", HEAD),
            ("attention.value_length", HEAD),
            ("rope.dimension_count", if is_hybrid { HEAD / 4 } else { HEAD }),
        ];
        if self.has_experts() {
            counts.extend([("expert_count", EXPERTS), ("expert_used_count", EXPERTS_USED)]);
            counts.push(("expert_feed_forward_length", self.hidden));
        }
        if is_hybrid {
            counts.extend([
                ("expert_shared_feed_forward_length", self.hidden),
                ("full_attention_interval", ATTENTION_EVERY),
                ("ssm.conv_kernel", TAPS),
                ("ssm.inner_size", HEAD * HEADS),
                ("ssm.state_size", HEAD),
                ("ssm.time_step_rank", HEADS),
                ("ssm.group_count", KEY_HEADS),
            ]);
        }
        let name = self.architecture.name();
        let reals = [("attention.layer_norm_rms_epsilon", 1e-6), ("rope.freq_base", 1e4)];
        let own = (counts.into_iter().map(|(key, count)| (key, Metadata::Count(count as u32))))
            .chain(reals.map(|(key, value)| (key, Metadata::Real(value))))
            .map(|(key, value)| (format!("{name}.{key}"), value));
        let texts = [("general.architecture", &*name), ("tokenizer.ggml.model", "no_vocab")];
        texts
            .map(|(key, text)| (key.into(), Metadata::Text(text.into())))
            .into_iter()
            .chain(own)
            .collect()
    }

    fn tensors(&self) -> Vec<Planned> {
        let Self { width, hidden, vocabulary, .. } = *self;
        let mut plan =
            Plan { prefix: String::new(), types: &self.types, matrices: 0, all: Vec::new() };
        plan.matrix("token_embd", &[vocabulary, width], (width as f32).sqrt());
        plan.norm("output_norm", width);
        // Logits as far apart as a trained model's, so that a fault moves its answers.
        plan.matrix("output", &[vocabulary, width], 3.0);
        for layer in 0..self.layers {
            plan.prefix = format!("blk.{layer}.");
            plan.norm("attn_norm", width);
            match self.architecture {
                Architecture::Qwen3Next if (layer + 1) % ATTENTION_EVERY > 0 => {
                    plan.delta_net(width)
                }
                architecture => plan.attention(architecture, width),
            }
            let is_hybrid = self.architecture == Architecture::Qwen3Next;
            plan.norm(if is_hybrid { "post_attention_norm" } else { "ffn_norm" }, width);
            if self.has_experts() {
                // A sure router: a near tie would send two sound backends to different experts.
                plan.plain(
                    "ffn_gate_inp.weight",
                    &[EXPERTS, width],
                    0.0,
                    4.0 / (width as f32).sqrt(),
                );
                plan.feed_forward("_exps", &[EXPERTS], width, hidden);
            } else {
                plan.feed_forward("", &[], width, hidden);
            }
            if is_hybrid {
                plan.plain("ffn_gate_inp_shexp.weight", &[width], 0.0, 1.0 / (width as f32).sqrt());
                plan.feed_forward("_shexp", &[], width, hidden);
            }
        }
        plan.all
    }
}

struct Plan<'a> {
    prefix: String,
    types: &'a [TensorType],
    matrices: usize,
    all: Vec<Planned>,
}

impl Plan<'_> {
    fn add(&mut self, name: &str, kind: TensorType, shape: &[u64], centre: f32, scale: f32) {
        let recipe = TensorRecipe::new(format!("{}{name}", self.prefix), kind, shape.into());
        self.all.push((TensorRecipe { scale, ..recipe }, centre));
    }

    fn plain(&mut self, name: &str, shape: &[u64], centre: f32, spread: f32) {
        self.add(name, TensorType::F32, shape, centre, spread);
    }

    fn norm(&mut self, name: &str, width: u64) {
        self.plain(&format!("{name}.weight"), &[width], 1.0, 0.1);
    }

    /// It makes a vector `gain` times as large.
    fn matrix(&mut self, name: &str, shape: &[u64], gain: f32) {
        let (kind, length) = (self.types[self.matrices % self.types.len()], shape[shape.len() - 1]);
        self.matrices += 1;
        self.add(&format!("{name}.weight"), kind, shape, 0.0, gain / (length as f32).sqrt());
    }

    fn attention(&mut self, architecture: Architecture, width: u64) {
        // Qwen3-Next has a gate beside each query.
        let queries = if architecture == Architecture::Qwen3Next { 2 * HEADS } else { HEADS };
        for (name, heads) in [("attn_q", queries), ("attn_k", KEY_HEADS), ("attn_v", KEY_HEADS)] {
            self.matrix(name, &[heads * HEAD, width], 1.0);
        }
        self.matrix("attn_output", &[width, HEADS * HEAD], 1.0);
        if architecture != Architecture::Llama {
            self.norm("attn_q_norm", HEAD);
            self.norm("attn_k_norm", HEAD);
        }
    }

    fn delta_net(&mut self, width: u64) {
        let (values, channels) = (HEADS * HEAD, (2 * KEY_HEADS + HEADS) * HEAD);
        self.matrix("attn_qkv", &[channels, width], 1.0);
        self.matrix("attn_gate", &[values, width], 1.0);
        self.matrix("ssm_ba", &[2 * HEADS, width], 1.0);
        self.matrix("ssm_out", &[width, values], 1.0);
        self.plain("ssm_conv1d.weight", &[channels, TAPS], 0.0, 0.5);
        self.plain("ssm_dt.bias", &[HEADS], 0.0, 0.5);
        self.plain("ssm_a", &[HEADS], -0.4, 0.1);
        self.norm("ssm_norm", HEAD);
    }

    fn feed_forward(&mut self, suffix: &str, experts: &[u64], width: u64, hidden: u64) {
        for (name, shape) in
            [("gate", [hidden, width]), ("up", [hidden, width]), ("down", [width, hidden])]
        {
            self.matrix(&format!("ffn_{name}{suffix}"), &[experts, &shape].concat(), 1.0);
        }
    }
}

/// Only F32 tensors have a centre.
fn shift(tensor: &mut NewTensor, centre: f32) {
    if centre != 0.0 {
        for bytes in tensor.data.as_chunks_mut().0 {
            *bytes = (f32::from_le_bytes(*bytes) + centre).to_le_bytes();
        }
    }
}
