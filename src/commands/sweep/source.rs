//! The kinds of input that a suite's engines take.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ulpgate_formats::gguf::operation::Operation;

use super::draw::{self, Drawn};
use super::frames::Frames;
use super::models;
use super::random::Random;
use crate::case::{Case, Feature, Input};
use crate::commands::shrink::array::Array;
use crate::files::has_extension;
use crate::gate::work::Suite;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Clips,
    Gguf,
    Npy,
}

enum Shape {
    Clips {
        as_y4m: bool,
    },
    Weights,
    /// A language model, run in ways that are drawn. With no file it is drawn too.
    Model(Option<PathBuf>),
    Array(Array),
}

/// A case whose input is drawn anew each time.
pub struct Source {
    /// Its input is never run.
    pub case: Case,
    shape: Shape,
}

fn is_operation(feature: &Feature) -> bool {
    let (family, options) =
        (feature.family.split('.').next().unwrap_or_default(), &feature.options);
    format!("{family}={options}").parse::<Operation>().is_ok()
}

impl Source {
    /// For a `vmaf` program: clips, and for the bundled one GGUF tensors too.
    pub fn usual(suite: &Suite, features: Vec<Feature>) -> Vec<Self> {
        if suite.backends[0].engine.traits().runs_models {
            let case = Case::new("tiny", Input::Nothing, features);
            return vec![Self { case, shape: Shape::Model(None) }];
        }
        let (runs_operations, wants_all) =
            (suite.backends[0].engine.traits().runs_operations, features.is_empty());
        let (operations, extractors): (Vec<_>, _) =
            features.into_iter().partition(|feature| runs_operations && is_operation(feature));
        let mut sources = Vec::new();
        if wants_all || !extractors.is_empty() {
            let case = Case::new("clip", Input::Nothing, extractors);
            sources.push(Self { case, shape: Shape::Clips { as_y4m: false } });
        }
        if runs_operations && wants_all || !operations.is_empty() {
            let case = Case::new("tensor", Input::Nothing, operations);
            sources.push(Self { case, shape: Shape::Weights });
        }
        sources
    }

    /// One like a manifest's case, if inputs of its kind can be drawn.
    pub fn like(case: &Case, suite: &Suite) -> Result<Option<Self>> {
        const SAMPLES: usize = 1 << 16;
        let mut own = suite.backends.iter().filter(|backend| case.runs_on(&backend.name));
        let is_a_model = own.clone().any(|backend| backend.engine.traits().runs_models);
        let is_a_filter = own.all(|backend| backend.engine.traits().gives_pictures);
        let shape = match &case.input {
            Input::Gguf { path, .. } if is_a_model => Shape::Model(Some(path.clone())),
            Input::Video(video) => Shape::Clips { as_y4m: !video.is_raw },
            Input::File(path) if is_a_filter && has_extension(path, &["y4m"]) => {
                Shape::Clips { as_y4m: true }
            }
            Input::Gguf { .. } => Shape::Weights,
            Input::File(path) if has_extension(path, &["gguf"]) => Shape::Weights,
            Input::File(path) if has_extension(path, &["npy"]) => {
                let like = Array::read(path, SAMPLES)?;
                ensure!(!like.bytes.is_empty(), "{} has no values to draw from", path.display());
                Shape::Array(like)
            }
            Input::File(_) | Input::Nothing => return Ok(None),
        };
        Ok(Some(Self { case: Case { exact: None, prompt: None, ..case.clone() }, shape }))
    }

    pub fn is_a_model(&self) -> bool {
        matches!(self.shape, Shape::Model(_))
    }

    pub fn kind(&self) -> Kind {
        match self.shape {
            Shape::Clips { .. } => Kind::Clips,
            Shape::Weights | Shape::Model(_) => Kind::Gguf,
            Shape::Array(_) => Kind::Npy,
        }
    }

    pub fn takes_mono(&self, suite: &Suite) -> bool {
        let mut own = suite.backends.iter().filter(|backend| self.case.runs_on(&backend.name));
        own.all(|backend| !backend.engine.traits().needs_chroma)
    }

    pub fn draw(&self, random: &mut Random, frames: &Frames, suite: &Suite) -> Drawn {
        let own = suite.backends.iter().filter(|backend| self.case.runs_on(&backend.name));
        let has_a_gpu = own.clone().any(|backend| backend.engine.traits().is_on_device);
        let mut engines = own.map(|backend| backend.engine.traits());
        match &self.shape {
            Shape::Clips { as_y4m } => draw::clips(random, frames, self.takes_mono(suite), *as_y4m),
            Shape::Weights if engines.all(|engine| engine.runs_operations) => {
                let named = &self.case.features;
                let experts = named.iter().filter(|f| f.family.starts_with("experts")).count();
                let is_layer = match experts {
                    0 if !named.is_empty() => false,
                    1.. if experts == named.len() => true,
                    _ => random.one_in(4),
                };
                draw::weights(random, is_layer)
            }
            Shape::Weights => Drawn { operations: Vec::new(), ..draw::weights(random, false) },
            Shape::Model(file) => {
                models::draw(random, file.as_deref(), &self.case.features, has_a_gpu)
            }
            Shape::Array(like) => draw::array(random, like),
        }
    }
}
