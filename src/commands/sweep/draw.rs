//! Draws one input, and says what is particular to it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use half::f16;
use ulpgate_formats::gguf::TensorType;
use ulpgate_formats::gguf::operation::KvCache;
use ulpgate_formats::tensor::Element;

use super::contrast::Fact;
use super::frames::Frames;
use super::random::Random;
use crate::case::fixtures::clip::{self, Content};
use crate::case::fixtures::model;
use crate::case::fixtures::weights::{self, TensorRecipe};
use crate::case::{Feature, Input, Video};
use crate::commands::shrink::array::Array;
use crate::commands::shrink::clip::{ClipCutter, clip_paths};
use crate::commands::shrink::{Cutter, search};
use crate::files::write_atomically;

pub struct Drawn {
    pub recipe: Recipe,
    pub summary: String,
    pub facts: Vec<Fact>,
    /// What the bundled engine does with it, unless the user says.
    pub operations: Vec<Feature>,
}

pub enum Recipe {
    Clips {
        clips: clip::Recipe,
        as_y4m: bool,
    },
    Weights(weights::Recipe),
    Array(Array),
    Model(model::Recipe),
    /// The user's own, as it is.
    File(PathBuf),
}

impl Drawn {
    /// Writes files named `stem` with an extension.
    pub fn write(&self, stem: &Path) -> Result<Input> {
        match &self.recipe {
            Recipe::Clips { clips, as_y4m } => {
                let [reference, distorted] = clip_paths(stem, "yuv");
                clips.write(&reference, &distorted)?;
                let raw = Video::open(&reference, &distorted, clips.geometry()?.into(), None)?;
                if !as_y4m {
                    return Ok(Input::Video(raw));
                }
                let copier = ClipCutter::open(&raw, true, 1)?;
                let wrapped = copier.write(&search::whole(&copier.axes()), stem)?;
                drop(copier);
                [reference, distorted].iter().try_for_each(std::fs::remove_file)?;
                Ok(wrapped)
            }
            Recipe::Weights(weights) => {
                let path = std::path::absolute(stem.with_extension("gguf"))?;
                write_atomically(&path, |out| weights.write(out))?;
                Ok(Input::Gguf { path, tensors: None })
            }
            Recipe::Model(model) => {
                let path = std::path::absolute(stem.with_extension("gguf"))?;
                write_atomically(&path, |out| model.write(out))?;
                Ok(Input::Gguf { path, tensors: None })
            }
            Recipe::File(path) => Ok(Input::Gguf { path: path.clone(), tensors: None }),
            Recipe::Array(array) => array.save(stem),
        }
    }
}

pub fn clips(random: &mut Random, allowed: &Frames, has_mono: bool, as_y4m: bool) -> Drawn {
    let (tiny, small, large, long) = (1..=33, 34..=175, 176..=386, 500..=1090);
    // Pyramids and banding need the large ones; the strips span several work-groups cheaply.
    let spans = match random.within(0..=11) {
        0 => [tiny.clone(), tiny],
        1 => random.pick(&[[tiny.clone(), small.clone()], [small, tiny]]),
        2..=7 => [small.clone(), small],
        8..=10 => [large, 176..=260],
        _ => random.pick(&[[long.clone(), 34..=66], [34..=66, long]]),
    };
    let sides = &allowed.sides;
    let [width, height] = spans.map(|span| {
        let allowed = *span.start().max(sides.start())..=*span.end().min(sides.end());
        random.size(if allowed.is_empty() { sides.clone() } else { allowed })
    });
    let (pixfmt, bitdepth) = allowed.format(random, has_mono);
    let most_frames = if width * height > 1 << 14 { 2 } else { 5 };
    let frames = random.pick(&[1, 2, 2, 3, 3, 5]).min(most_frames);
    let (content, seed) = (random.pick(&Content::ALL), random.seed());
    let clips = clip::Recipe { version: 1, width, height, pixfmt, bitdepth, frames, content, seed };
    let content = format!("{content:?}").to_lowercase();
    let (across, down) = pixfmt.shifts();
    let is_uneven = (width & across as usize) + (height & down as usize) > 0;
    Drawn {
        recipe: Recipe::Clips { clips, as_y4m },
        summary: format!("{frames}-frame {width}x{height} {pixfmt} {bitdepth}-bit {content}"),
        facts: vec![
            Fact::size("the width", width),
            Fact::size("the height", height),
            Fact::amount("the shorter side", width.min(height)),
            Fact::amount("the longer side", width.max(height)),
            Fact::amount("the number of frames", frames),
            Fact::choice("the pixel format", pixfmt),
            Fact::choice("the bit depth", bitdepth),
            Fact::choice("the content", content),
            Fact::flag("a subsampled side is odd", is_uneven),
        ],
        operations: Vec::new(),
    }
}

/// One tensor, or the three of a layer of experts.
pub fn weights(random: &mut Random, is_layer: bool) -> Drawn {
    // Only rows of plain floats can have any length.
    let kind = if random.one_in(4) { TensorType::F32 } else { random.pick(TensorType::ALL) };
    let in_blocks = |random: &mut Random, kind: TensorType, most: usize| {
        let most = if random.one_in(3) { most.div_ceil(16) } else { most };
        random.size(1..=most.div_ceil(kind.block_values())) * kind.block_values()
    };
    let (outliers, zero_blocks) = (random.pick(&[0.0, 0.05]), random.pick(&[0.0, 0.0, 0.3]));
    let tensor = |name: &str, kind, shape: &[usize], scale| {
        let shape = shape.iter().map(|&length| length as u64).collect();
        TensorRecipe { scale, outliers, zero_blocks, ..TensorRecipe::new(name, kind, shape) }
    };
    let mut facts = vec![
        Fact::choice("the type", kind),
        Fact::flag("there are outliers", outliers > 0.0),
        Fact::flag("there are blocks of zeros", zero_blocks > 0.0),
    ];
    let (tensors, rows, columns, mut operations) = if is_layer {
        let down = random.pick(TensorType::ALL);
        let (rows, columns) = (in_blocks(random, down, 130), in_blocks(random, kind, 300));
        let (experts, tokens, k) = (random.size(1..=9), random.size(1..=18), random.within(1..=4));
        facts.extend([
            Fact::choice("the type of Down", down),
            Fact::size("the number of experts", experts),
            Fact::size("the number of entries", tokens * k),
        ]);
        let tensors = vec![
            tensor("ffn_gate_exps", kind, &[experts, rows, columns], 0.06),
            tensor("ffn_up_exps", kind, &[experts, rows, columns], 0.06),
            tensor("ffn_down_exps", down, &[experts, columns, rows], 0.1),
        ];
        let operation = format!("experts=tokens={tokens}:k={k}:kernel=tiled:streamed=true");
        (tensors, rows, columns, vec![operation])
    } else {
        let (rows, columns) =
            (in_blocks(random, TensorType::F32, 130), in_blocks(random, kind, 2100));
        let (scale, vectors) =
            (random.pick(&[1.0, 1.0, 30.0, 1e-4]), random.pick(&[1, 1, 2, 3, 4, 5, 8, 9]));
        let k = random.within(1..=columns.min(9));
        facts.extend([
            Fact::choice("the scale", scale),
            Fact::size("matvec's `columns`", vectors),
            Fact::amount("`k`", k),
        ]);
        let operations = vec![
            "dequant".into(),
            format!("quantize=to={}", random.pick(&["Q8_0", "Q8_1", "Q8_K"])),
            format!("matvec=columns={vectors}"),
            format!("router=k={k}"),
            format!("combine=k={k}"),
            "rms_norm".into(),
            "silu".into(),
            "softmax".into(),
            format!("rope=neox={}", random.one_in(2)),
        ];
        (vec![tensor("weight", kind, &[rows, columns], scale)], rows, columns, operations)
    };
    facts.extend([
        Fact::size("the number of rows", rows),
        Fact::size("the number of columns", columns),
        Fact::size("the number of blocks in a row", columns / kind.block_values()),
    ]);
    let implied = |name: &String| Feature { is_implied: true, ..Feature::named(name) };
    let (version, seed) = (weights::Recipe::VERSION, random.seed());
    if !is_layer {
        operations.extend(on_tokens(random, columns, &mut facts));
    }
    Drawn {
        summary: format!("{kind} {:?}", tensors[0].shape),
        recipe: Recipe::Weights(weights::Recipe { version, seed, alignment: None, tensors }),
        facts,
        operations: operations.iter().map(implied).collect(),
    }
}

/// The operations that take a row as a token, with heads and cache types that fit `columns`.
fn on_tokens(random: &mut Random, columns: usize, facts: &mut Vec<Fact>) -> Vec<String> {
    let cache_for = |random: &mut Random, length: usize| {
        let fits = |kind: &TensorType| length.is_multiple_of(kind.block_values());
        random.pick(&Vec::from_iter(KvCache::TYPES.into_iter().filter(fits)))
    };
    let (to, context) = (cache_for(random, columns), random.pick(&[7, 32, 33, 128]));
    let (k, p) = (random.size(1..=70), random.pick(&[0.5, 0.95, 1.0]));
    let temperature = random.pick(&[0.0, 0.8, 0.8, 5.0]);
    let mut operations =
        vec![format!("kv_cache=to={to}"), format!("sampler=k={k}:p={p}:temperature={temperature}")];
    let (heads, kv_heads) = random.pick(&[(1, 1), (2, 1), (2, 2), (4, 2), (6, 1), (6, 3)]);
    let (size, causal) = (columns / (heads + 2 * kv_heads), !random.one_in(3));
    let (cache, mask) = (cache_for(random, size), random.pick(&["", ":window=5", ":sequences=3"]));
    if size > 0 {
        let shape = format!("heads={heads}:kv_heads={kv_heads}:context={context}");
        operations.push(format!("attention={shape}:causal={causal}:cache={cache}{mask}"));
    }
    // A state has the square of a head's size, so long rows get more heads.
    let state_heads = random.within(1..=3).max(columns / 200);
    if columns >= 5 * state_heads {
        operations.push(format!("delta_net=heads={state_heads}:context={context}"));
    }
    facts.extend([
        Fact::choice("kv_cache's `to`", to),
        Fact::choice("attention's `cache`", cache),
        Fact::flag("attention is causal", causal),
        Fact::flag("heads share their keys", heads > kv_heads),
        Fact::choice("`temperature`", temperature),
    ]);
    operations
}

/// An array of `like`'s type and rank, filled with its values so that ids and masks stay valid.
pub fn array(random: &mut Random, like: &Array) -> Drawn {
    const MOST_VALUES: usize = 1 << 22;
    let mut shape: Vec<_> = like.shape.iter().map(|&length| length as usize).collect();
    // An engine may need any axis as it is, so each is sometimes kept.
    for axis in (0..shape.len()).rev() {
        let others = shape.iter().product::<usize>() / shape[axis];
        let most = random.pick(&[33, 260, 2 * shape[axis]]).min(MOST_VALUES / others).max(1);
        if !random.one_in(3) {
            shape[axis] = random.size(1..=most);
        }
    }
    let content = random.pick(&["ordinary", "ordinary", "outliers", "zeros", "constant"]);
    let samples: Vec<_> = like.bytes.chunks(like.element.size()).collect();
    let (constant, mut bytes) = (random.pick(&samples), Vec::new());
    for index in 0..shape.iter().product::<usize>() {
        let sample = random.pick(&samples);
        match content {
            "constant" => bytes.extend(constant),
            "zeros" if (index / 256).is_multiple_of(2) => bytes.extend(sample.iter().map(|_| 0)),
            "outliers" if random.one_in(20) => bytes.extend(enlarged(like.element, sample)),
            _ => bytes.extend(sample),
        }
    }
    let names = ["the last axis", "the second axis from the end", "the third axis from the end"];
    let sizes = names.into_iter().zip(shape.iter().rev()).map(|(name, &n)| Fact::size(name, n));
    Drawn {
        summary: format!("{} {shape:?} {content}", like.element),
        facts: sizes.chain([Fact::choice("the content", content)]).collect(),
        operations: Vec::new(),
        recipe: Recipe::Array(Array {
            element: like.element,
            shape: shape.iter().map(|&length| length as u64).collect(),
            bytes,
        }),
    }
}

/// A float made 32 times as large; an integer as it is.
fn enlarged(element: Element, sample: &[u8]) -> Vec<u8> {
    use bytemuck::pod_read_unaligned as read;
    match element {
        Element::F16 => (read::<f16>(sample) * f16::from_f32(32.0)).to_le_bytes().into(),
        Element::F32 => (read::<f32>(sample) * 32.0).to_le_bytes().into(),
        Element::F64 => (read::<f64>(sample) * 32.0).to_le_bytes().into(),
        _ => sample.into(),
    }
}
