//! Tiny language models that llama.cpp loads. Their weights are seeded and they have no tokenizer,
//! but their graphs are those of the real architectures.

use std::io::Write;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use ulpgate_fixtures::weights::{self, TensorRecipe};
use ulpgate_formats::gguf::{Metadata, Model, NewTensor, TensorType, Writer};

/// Part of each generated model's address, so that a changed generator never meets an old file.
pub const SOURCE: &str = include_str!("model.rs");

const HEAD: u64 = 64;
const HEADS: u64 = 4;
const KEY_HEADS: u64 = 2;
const EXPERTS: u64 = 8;
const EXPERTS_USED: u64 = 2;
const TAPS: u64 = 4;
/// The size of Mamba's state, which is also that of its step.
const STATE: u64 = 16;
const BUCKETS: u64 = 32;
const POSITIONS: u64 = 512;
const LORA_RANK: u64 = 16;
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
    /// Recurrent throughout.
    Mamba,
    /// An encoder, which gives one embedding.
    Bert,
    /// An encoder and a decoder.
    T5,
}

impl Architecture {
    /// Those that take any width and any way of running.
    pub const DRAWN: [Self; 4] = [Self::Llama, Self::Qwen3, Self::Qwen3Moe, Self::Qwen3Next];

    fn fewest_layers(self) -> u64 {
        if self == Self::Qwen3Next { ATTENTION_EVERY } else { 2 }
    }

    pub fn name(self) -> String {
        let name = match self {
            Self::Llama => "llama",
            Self::Qwen3 => "qwen3",
            Self::Qwen3Moe => "qwen3moe",
            Self::Qwen3Next => "qwen3next",
            Self::Mamba => "mamba",
            Self::Bert => "bert",
            Self::T5 => "t5",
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
        let is_as_wide_as_its_heads =
            self.architecture != Architecture::Bert || self.width == HEAD * HEADS;
        ensure!(is_as_wide_as_its_heads, "the `width` of bert must be {}", HEAD * HEADS);
        let (tensors, centres): (_, Vec<_>) = self.tensors().into_iter().unzip();
        let recipe =
            weights::Recipe { version: self.version, seed: self.seed, alignment: None, tensors };
        let mut tensors = recipe.generate()?;
        tensors.iter_mut().zip(centres).for_each(|(tensor, centre)| shift(tensor, centre));
        Writer::default().write_with(out, &self.metadata(), &tensors)
    }

    pub fn has_experts(&self) -> bool {
        matches!(self.architecture, Architecture::Qwen3Moe | Architecture::Qwen3Next)
    }

    fn metadata(&self) -> Vec<(String, Metadata)> {
        let is_hybrid = self.architecture == Architecture::Qwen3Next;
        let is_encoder = matches!(self.architecture, Architecture::Bert | Architecture::T5);
        let mut counts = vec![
            ("vocab_size", self.vocabulary),
            ("context_length", if is_encoder { POSITIONS } else { 8192 }),
            ("embedding_length", self.width),
            ("block_count", self.layers),
            ("feed_forward_length", self.hidden),
            ("attention.head_count", HEADS),
            ("attention.head_count_kv", if is_encoder { HEADS } else { KEY_HEADS }),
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
        let (name, mut epsilon, mut more) =
            (self.architecture.name(), "attention.layer_norm_rms_epsilon", Vec::new());
        match self.architecture {
            Architecture::Mamba => counts.extend([
                ("ssm.conv_kernel", TAPS),
                ("ssm.inner_size", 2 * self.width),
                ("ssm.state_size", STATE),
                ("ssm.time_step_rank", STATE),
            ]),
            Architecture::Bert => {
                // The mean of its tokens.
                counts.push(("pooling_type", 1));
                epsilon = "attention.layer_norm_epsilon";
                more.push(("tokenizer.ggml.token_type_count".into(), Metadata::Count(2)));
                more.push(("bert.attention.causal".into(), Metadata::Flag(false)));
            }
            Architecture::T5 => counts.extend([
                ("attention.relative_buckets_count", BUCKETS),
                ("decoder_start_token_id", 0),
            ]),
            _ => {}
        }
        let reals = [(epsilon, 1e-6), ("rope.freq_base", 1e4)];
        let own = (counts.into_iter().map(|(key, count)| (key, Metadata::Count(count as u32))))
            .chain(reals.map(|(key, value)| (key, Metadata::Real(value))))
            .map(|(key, value)| (format!("{name}.{key}"), value));
        let texts = [("general.architecture", &*name), ("tokenizer.ggml.model", "no_vocab")];
        texts
            .map(|(key, text)| (key.into(), Metadata::Text(text.into())))
            .into_iter()
            .chain(own)
            .chain(more)
            .collect()
    }

    fn tensors(&self) -> Vec<Planned> {
        let Self { width, hidden, vocabulary, .. } = *self;
        let mut plan =
            Plan { prefix: String::new(), types: &self.types, matrices: 0, all: Vec::new() };
        plan.matrix("token_embd", &[vocabulary, width], (width as f32).sqrt());
        match self.architecture {
            Architecture::Bert => return plan.bert(self),
            Architecture::T5 => return plan.t5(self),
            _ => plan.norm("output_norm", width),
        }
        // Logits as far apart as a trained model's, so that a fault moves its answers.
        plan.matrix("output", &[vocabulary, width], 3.0);
        for layer in 0..self.layers {
            plan.prefix = format!("blk.{layer}.");
            plan.norm("attn_norm", width);
            match self.architecture {
                Architecture::Mamba => {
                    plan.mamba(width);
                    continue;
                }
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

    fn mamba(&mut self, width: u64) {
        let inner = 2 * width;
        self.matrix("ssm_in", &[2 * inner, width], 1.0);
        self.matrix("ssm_x", &[3 * STATE, inner], 1.0);
        self.matrix("ssm_out", &[width, inner], 1.0);
        self.plain("ssm_dt.weight", &[inner, STATE], 0.0, 0.25);
        self.plain("ssm_conv1d.weight", &[inner, TAPS], 0.0, 0.5);
        self.plain("ssm_a", &[inner, STATE], -0.4, 0.1);
        for name in ["ssm_conv1d.bias", "ssm_dt.bias", "ssm_d"] {
            self.plain(name, &[inner], 0.0, 0.5);
        }
    }

    fn norm_with_bias(&mut self, name: &str, width: u64) {
        self.norm(name, width);
        self.plain(&format!("{name}.bias"), &[width], 0.0, 0.1);
    }

    fn bert(mut self, &Recipe { width, hidden, layers, .. }: &Recipe) -> Vec<Planned> {
        self.plain("token_types.weight", &[2, width], 0.0, 0.5);
        self.plain("position_embd.weight", &[POSITIONS, width], 0.0, 0.5);
        self.norm_with_bias("token_embd_norm", width);
        for layer in 0..layers {
            self.prefix = format!("blk.{layer}.");
            for name in ["attn_q", "attn_k", "attn_v", "attn_output"] {
                self.matrix(name, &[width, width], 1.0);
                self.plain(&format!("{name}.bias"), &[width], 0.0, 0.1);
            }
            self.matrix("ffn_up", &[hidden, width], 1.0);
            self.matrix("ffn_down", &[width, hidden], 1.0);
            self.norm_with_bias("attn_output_norm", width);
            self.norm_with_bias("layer_output_norm", width);
        }
        self.all
    }

    fn t5(mut self, &Recipe { width, hidden, layers, vocabulary, .. }: &Recipe) -> Vec<Planned> {
        self.matrix("output", &[vocabulary, width], 3.0);
        for (half, attentions) in [("enc", &["attn"][..]), ("dec", &["attn", "cross_attn"])] {
            self.prefix = format!("{half}.");
            self.norm("output_norm", width);
            self.plain("blk.0.attn_rel_b.weight", &[BUCKETS, HEADS], 0.0, 0.5);
            for layer in 0..layers {
                self.prefix = format!("{half}.blk.{layer}.");
                for attention in attentions {
                    self.norm(&format!("{attention}_norm"), width);
                    // T5 does not scale its scores.
                    for (part, gain) in [("q", 0.125), ("k", 1.0), ("v", 1.0)] {
                        self.matrix(&format!("{attention}_{part}"), &[HEADS * HEAD, width], gain);
                    }
                    self.matrix(&format!("{attention}_o"), &[width, HEADS * HEAD], 1.0);
                }
                self.norm("ffn_norm", width);
                self.feed_forward("", &[], width, hidden);
            }
        }
        self.all
    }

    fn feed_forward(&mut self, suffix: &str, experts: &[u64], width: u64, hidden: u64) {
        for (name, shape) in
            [("gate", [hidden, width]), ("up", [hidden, width]), ("down", [width, hidden])]
        {
            self.matrix(&format!("ffn_{name}{suffix}"), &[experts, &shape].concat(), 1.0);
        }
    }
}

/// A LoRA for the matrices of a model's first layer, large enough to change its answers.
pub fn write_lora(out: &mut dyn Write, model: &Model, architecture: &str) -> Result<()> {
    const ADAPTED: [&str; 6] = ["attn_q", "attn_qkv", "attn_v", "ffn_up", "ffn_down", "ssm_in"];
    let mut plan =
        Plan { prefix: String::new(), types: &[TensorType::F16], matrices: 0, all: Vec::new() };
    for tensor in model.tensors() {
        let is_adapted =
            ADAPTED.iter().any(|name| tensor.name.ends_with(&format!("blk.0.{name}.weight")));
        if let (true, &[inputs, outputs]) = (is_adapted, &tensor.dimensions[..]) {
            let [a, b] = ["a", "b"].map(|half| format!("{}.lora_{half}", tensor.name));
            plan.add(&a, TensorType::F16, &[LORA_RANK, inputs], 0.0, 1.0 / (inputs as f32).sqrt());
            plan.add(&b, TensorType::F16, &[outputs, LORA_RANK], 0.0, 0.05);
        }
    }
    let tensors = plan.all.into_iter().map(|(tensor, _)| tensor).collect::<Vec<_>>();
    let recipe = (!tensors.is_empty()).then_some(weights::Recipe {
        version: 1,
        seed: 0,
        alignment: None,
        tensors,
    });
    let texts = [
        ("general.architecture", architecture),
        ("general.type", "adapter"),
        ("adapter.type", "lora"),
    ];
    let metadata = texts.map(|(key, text)| (key.into(), Metadata::Text(text.into())));
    Writer::default().write_with(
        out,
        &metadata,
        &recipe.map_or(Ok(Vec::new()), |it| it.generate())?,
    )
}

/// Only F32 tensors have a centre.
fn shift(tensor: &mut NewTensor, centre: f32) {
    if centre != 0.0 {
        for bytes in tensor.data.as_chunks_mut().0 {
            *bytes = (f32::from_le_bytes(*bytes) + centre).to_le_bytes();
        }
    }
}
