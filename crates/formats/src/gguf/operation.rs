//! What can be asked of a GGUF engine, which tensors it applies to, and what must come back.

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use self::tokens::{Attention, DeltaNet, KvCache, Sampler};
use super::{Model, TensorInfo, TensorType};
use crate::tensor::Element;

/// Longer sums have no useful bound in f32.
const MAX_ROW_VALUES: u64 = 1 << 22;
const MAX_ACTIVATIONS: u64 = 1 << 26;

/// Spelled `NAME[=option=value[:option=value]..]`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Operation {
    Dequant {},
    Quantize { to: TensorType },
    Matvec(Matvec),
    Router(Choice),
    Experts(Experts),
    Combine(Choice),
    RmsNorm(RmsNorm),
    Silu {},
    Softmax {},
    Rope(Rope),
    Attention(Attention),
    KvCache(KvCache),
    DeltaNet(DeltaNet),
    Sampler(Sampler),
}

/// Declares an operation's options, each with its default.
macro_rules! options {
    ($name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty = $default:expr),* $(,)? }) => {
        #[derive(Clone, Debug, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$doc])* pub $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}

// It comes after the macro, which it uses.
mod tokens;

options!(Matvec {
    columns: u16 = 1,
    seed: u32 = 0,
    /// A tensor whose first rows are the columns, in place of seeded ones.
    input: Option<String> = None,
});
options!(Choice {
    /// Experts a token.
    k: u16 = 4,
});
options!(Experts {
    tokens: u16 = 24,
    k: u16 = 4,
    /// How many experts get entries; the groups of the others are empty.
    groups: Option<u32> = None,
    kernel: Kernel = Kernel::PerEntry,
    streamed: bool = false,
    seed: u32 = 0,
});
options!(RmsNorm { eps: f32 = 1e-5 });
options!(Rope {
    /// Pairs a value with the one half a row later, not with its neighbour.
    neox: bool = false,
    base: f64 = 10_000.0,
    /// Of the first row; each row is one further.
    position: u32 = 0,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kernel {
    /// Decodes the weights anew for each entry.
    PerEntry,
    /// Decodes them once for several entries.
    Tiled,
}

/// One array that an operation yields for a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// Empty for an operation's only part.
    pub name: &'static str,
    pub element: Element,
    pub shape: Vec<u64>,
}

impl Part {
    pub fn values(&self) -> u64 {
        self.shape.iter().fold(1, |count, &axis| count.saturating_mul(axis))
    }
}

impl FromStr for Operation {
    type Err = Error;

    fn from_str(spelled: &str) -> Result<Self> {
        let parse = || {
            let (name, settings) = spelled.split_once('=').unwrap_or((spelled, ""));
            let mut options = Map::new();
            for setting in settings.split_terminator(':') {
                let (key, text) = setting.split_once('=').context("an option is KEY=VALUE")?;
                let value = text.parse().unwrap_or_else(|_| Value::from(text));
                ensure!(options.insert(key.into(), value).is_none(), "`{key}` is set twice");
            }
            let operation: Self = serde_json::from_value(json!({ name: options }))?;
            operation.check().map(|()| operation)
        };
        parse().with_context(|| format!("the GGUF operation `{spelled}`"))
    }
}

impl Operation {
    fn check(&self) -> Result<()> {
        use TensorType::{Q8_0, Q8_1, Q8_K};
        match self {
            Self::Quantize { to: Q8_0 | Q8_1 | Q8_K } => {}
            Self::Quantize { .. } => bail!("`to` must be Q8_0, Q8_1 or Q8_K"),
            Self::Matvec(Matvec { columns: 0, .. }) => bail!("`columns` must be at least 1"),
            Self::Router(Choice { k }) | Self::Combine(Choice { k }) => {
                ensure!((1..=256).contains(k), "`k` must be from 1 to 256");
            }
            Self::Experts(experts) => {
                let entries = experts.entries();
                ensure!((1..=1 << 15).contains(&entries), "`tokens` x `k` must be from 1 to 32768");
                let filled = experts.groups.is_none_or(|n| (1..=entries).contains(&n.into()));
                ensure!(filled, "`groups` must be from 1 to `tokens` x `k`");
            }
            Self::RmsNorm(norm) => ensure!(norm.eps >= 0.0, "`eps` must not be negative"),
            Self::Rope(rope) => ensure!(rope.base >= 1.0, "`base` must be at least 1"),
            Self::Attention(attention) => attention.check()?,
            Self::KvCache(cache) => KvCache::check_type("to", cache.to)?,
            Self::DeltaNet(net) => net.check()?,
            Self::Sampler(sampler) => sampler.check()?,
            Self::Matvec(_) | Self::Dequant {} | Self::Silu {} | Self::Softmax {} => {}
        }
        Ok(())
    }

    /// Whether the operation is meant for a tensor of this role. It may still not fit it.
    pub fn concerns(&self, tensor: &TensorInfo) -> bool {
        !matches!(self, Self::Experts(_)) || tensor.name.contains(GATE)
    }

    /// What the operation yields for `tensor`, or why it does not fit it.
    pub fn parts(&self, model: &Model, tensor: &TensorInfo) -> Result<Vec<Part>> {
        tensor.known_type()?;
        let floats = |name, shape| Part { name, element: Element::F32, shape };
        let (rows, length) = (tensor.rows(), tensor.row_length());
        let with_rows_of = |length| {
            let mut shape = tensor.shape();
            shape.pop();
            shape.push(length);
            shape
        };
        if *self != (Self::Dequant {}) {
            ensure!(tensor.values() > 0, "the tensor is empty");
            ensure!(length <= MAX_ROW_VALUES, "rows are over the limit of {MAX_ROW_VALUES} values");
        }
        Ok(match self {
            Self::Dequant {} | Self::RmsNorm(_) | Self::Silu {} | Self::Softmax {} => {
                vec![floats("", tensor.shape())]
            }
            Self::Rope(_) => {
                ensure!(length.is_multiple_of(2), "rows of {length} values are not whole pairs");
                vec![floats("", tensor.shape())]
            }
            Self::Quantize { to } => {
                let whole = length.is_multiple_of(to.block_values() as u64);
                ensure!(whole, "rows of {length} values are not whole {to} blocks");
                let shape = with_rows_of(to.bytes_of(length as usize) as u64);
                vec![Part { name: "", element: Element::U8, shape }]
            }
            Self::Matvec(Matvec { columns, input, .. }) => {
                let columns = u64::from(*columns);
                check_activations(columns, length)?;
                if let Some(input) = input.as_ref().map(|name| model.tensor(name)).transpose()? {
                    let fits = input.row_length() == length && input.rows() >= columns;
                    ensure!(fits, "{:?} is not {columns} rows of {length} values", input.name);
                }
                vec![floats("", with_rows_of(columns))]
            }
            Self::Router(Choice { k }) => {
                ensure!(u64::from(*k) <= length, "rows of {length} logits have no top {k}");
                let shape = with_rows_of((*k).into());
                let ids = Part { name: "ids", element: Element::I32, shape: shape.clone() };
                vec![ids, floats("weights", shape)]
            }
            Self::Combine(Choice { k }) => {
                vec![floats("", vec![rows.div_ceil((*k).into()), length])]
            }
            Self::Experts(experts) => {
                let layer = Layer::of(model, tensor)?;
                let (groups, count) = (experts.groups(&layer), layer.experts);
                ensure!(groups <= count, "{count} experts cannot fill {groups} groups");
                check_activations(experts.entries(), layer.width.max(layer.hidden))?;
                let of = |length| vec![experts.tokens.into(), experts.k.into(), length];
                vec![floats("hidden", of(layer.hidden)), floats("rows", of(layer.width))]
            }
            Self::Attention(attention) => attention.parts(rows, length)?,
            Self::KvCache(cache) => cache.parts(rows, length)?,
            Self::DeltaNet(net) => net.parts(rows, length)?,
            Self::Sampler(sampler) => sampler.parts(rows, length),
        })
    }
}

fn check_activations(columns: u64, length: u64) -> Result<()> {
    let within = columns.saturating_mul(length) <= MAX_ACTIVATIONS;
    ensure!(within, "{columns} x {length} activations are over the limit of {MAX_ACTIVATIONS}");
    Ok(())
}

impl Experts {
    pub fn entries(&self) -> u64 {
        u64::from(self.tokens) * u64::from(self.k)
    }

    /// How many groups have entries. Unless set, few enough that they differ in size.
    pub fn groups(&self, layer: &Layer) -> u64 {
        self.groups.map_or(self.entries().div_ceil(3).min(layer.experts), u64::from)
    }
}

const GATE: &str = "gate_exps";

/// The three tensors of a mixture of experts, found by llama.cpp's names.
pub struct Layer<'a> {
    pub gate: &'a TensorInfo,
    pub up: &'a TensorInfo,
    pub down: &'a TensorInfo,
    pub width: u64,
    pub hidden: u64,
    pub experts: u64,
}

impl<'a> Layer<'a> {
    pub fn of(model: &'a Model, gate: &'a TensorInfo) -> Result<Self> {
        ensure!(gate.name.contains(GATE), "the tensor's name has no `{GATE}` in it");
        let [width, hidden, experts] = gate.dimensions[..] else {
            bail!("the tensor does not have three dimensions");
        };
        ensure!(experts <= 1 << 15, "{experts} experts are over the limit of 32768");
        let partner = |role, dimensions: [u64; 3]| {
            let tensor = model.tensor(&gate.name.replace(GATE, role))?;
            ensure!(tensor.dimensions == dimensions, "{:?} is not {dimensions:?}", tensor.name);
            tensor.known_type().map(|_| tensor)
        };
        let up = partner("up_exps", [width, hidden, experts])?;
        let down = partner("down_exps", [hidden, width, experts])?;
        Ok(Self { gate, up, down, width, hidden, experts })
    }
}
