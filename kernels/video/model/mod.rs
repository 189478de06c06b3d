//! libvmaf's JSON models: rescaled features, a support vector regression, and a final mapping.

mod bootstrap;
mod ensemble;
mod svm;
mod transform;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use ulpgate_formats::scores;

pub use self::ensemble::Ensemble;
use self::svm::Svm;
use self::transform::Transform;

/// They differ in how they were trained, and predict alike.
const TYPES: [&str; 3] = ["LIBSVMNUSVR", "BOOTSTRAP_LIBSVMNUSVR", "RESIDUEBOOTSTRAP_LIBSVMNUSVR"];

#[derive(Deserialize)]
struct Description {
    model_type: String,
    norm_type: String,
    feature_names: Vec<String>,
    #[serde(default)]
    feature_opts_dicts: Vec<IndexMap<String, serde_json::Value>>,
    #[serde(default)]
    slopes: Vec<f64>,
    #[serde(default)]
    intercepts: Vec<f64>,
    model: String,
    score_clip: Option<[f64; 2]>,
    score_transform: Option<Transform>,
    chroma_correction_parameter: Option<f64>,
}

#[derive(Clone, Copy)]
struct Rescale {
    slope: f64,
    intercept: f64,
}

impl Rescale {
    fn apply(self, value: f64) -> f64 {
        self.slope * value + self.intercept
    }

    fn undo(self, value: f64) -> f64 {
        (value - self.intercept) / self.slope
    }
}

pub struct Input {
    pub metric: String,
    settings: Vec<(String, String)>,
    /// From the command line, as `extractor.option`.
    overrides: Vec<(String, String)>,
    rescale: Rescale,
}

impl Input {
    pub fn settings_for(&self, extractor: &str) -> Vec<(String, String)> {
        let own = |(key, value): &(String, String)| {
            let (owner, option) = key.split_once('.')?;
            (owner == extractor).then(|| (option.to_owned(), value.clone()))
        };
        self.settings.iter().cloned().chain(self.overrides.iter().filter_map(own)).collect()
    }
}

/// Where the chroma feature is exactly zero, the luma detail loss stands in for it.
struct ChromaCorrection {
    strength: f64,
    luma_input: usize,
    chroma_input: usize,
}

pub struct Model {
    pub inputs: Vec<Input>,
    svm: Svm,
    rescale: Rescale,
    correction: Option<ChromaCorrection>,
    transform: Option<Transform>,
    clip: Option<[f64; 2]>,
}

impl Model {
    /// Takes the options of a `--model` flag that change the last mapping.
    fn set(&mut self, option: &str, on: bool) -> Result<()> {
        match option {
            "disable_clip" => self.clip = self.clip.filter(|_| !on),
            "enable_transform" => self.transform.iter_mut().for_each(|t| t.enabled |= on),
            _ => bail!("unknown option `{option}`"),
        }
        Ok(())
    }

    fn new(description: Description, overrides: &[(String, String)]) -> Result<Self> {
        let Description { model_type, feature_names: names, slopes, intercepts, .. } = &description;
        ensure!(
            TYPES.contains(&&**model_type),
            "its type is {model_type}, not {}",
            TYPES.join(" or ")
        );
        ensure!(!names.is_empty(), "it names no feature");
        let rescales: Vec<_> = match description.norm_type.as_str() {
            "none" => vec![Rescale { slope: 1.0, intercept: 0.0 }; names.len() + 1],
            "linear_rescale" => {
                let pairs = slopes.iter().zip(intercepts);
                pairs.map(|(&slope, &intercept)| Rescale { slope, intercept }).collect()
            }
            other => bail!("its norm_type `{other}` is not linear_rescale or none"),
        };
        ensure!(
            rescales.len() == names.len() + 1,
            "its {} features need {} slopes and intercepts",
            names.len(),
            names.len() + 1
        );
        let spell =
            |value: &serde_json::Value| value.as_str().map_or(value.to_string(), Into::into);
        let input = |(index, name): (usize, &String)| Input {
            metric: scores::short_name(name).into_owned(),
            settings: (description.feature_opts_dicts.get(index).into_iter().flatten())
                .map(|(key, value)| (key.clone(), spell(value)))
                .collect(),
            overrides: overrides.to_vec(),
            rescale: rescales[index + 1],
        };
        let input_with = |part: &str| {
            let found = names.iter().position(|name| name.contains(part));
            found.with_context(|| format!("its chroma correction needs a `{part}` feature"))
        };
        let correction = description.chroma_correction_parameter.map(|strength| -> Result<_> {
            let (luma_input, chroma_input) = (input_with("adm3")?, input_with("speed_chroma")?);
            Ok(ChromaCorrection { strength, luma_input, chroma_input })
        });
        description.score_transform.iter().try_for_each(Transform::check)?;
        Ok(Self {
            inputs: names.iter().enumerate().map(input).collect(),
            svm: Svm::parse(&description.model, names.len())?,
            rescale: rescales[0],
            correction: correction.transpose()?,
            transform: description.score_transform,
            clip: description.score_clip,
        })
    }

    /// The regression's value, before the last mapping.
    pub fn predict(&self, features: impl Iterator<Item = f64>) -> f64 {
        let rescale = |input: usize| self.inputs[input].rescale;
        let mut point: Vec<_> = features.enumerate().map(|(n, v)| rescale(n).apply(v)).collect();
        if let Some(ChromaCorrection { strength, luma_input, chroma_input }) = self.correction
            && rescale(chroma_input).undo(point[chroma_input]) == 0.0
        {
            let detail = rescale(luma_input).undo(point[luma_input]);
            point[chroma_input] = rescale(chroma_input).apply(strength - strength * detail);
        }
        self.rescale.undo(self.svm.predict(&point))
    }

    /// A prediction as the log has it: transformed and clipped.
    fn score(&self, raw: f64) -> f64 {
        let transform = self.transform.as_ref().filter(|transform| transform.enabled);
        let score = transform.map_or(raw, |transform| transform.apply(raw));
        // Not `f64::min` and `max`, which would turn NaN into a score.
        match self.clip {
            Some([least, _]) if score < least => least,
            Some([_, most]) if score > most => most,
            _ => score,
        }
    }
}
