//! What a command line asks for: configured extractors, models over them, and the log they make.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use ulpgate_formats::video::Geometry;

use super::args::{Args, Feature};
use super::extractor::{Entry, Measure};
use super::log::Log;
use super::model::{Ensemble, Model};
use super::options::Options;
use super::{Measured, REGISTRY};
use crate::backend::BackendName;

/// Marks the error of an extractor, by name, that does not measure frames of this kind.
#[derive(Debug)]
pub struct Declined(&'static str);

impl std::fmt::Display for Declined {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.0)
    }
}

struct Instance {
    extractor: &'static str,
    options: Options,
    measure: Box<dyn Measure>,
}

pub struct Request {
    pub backend: BackendName,
    instances: Vec<Instance>,
    /// Each `--model`, with the keys of each member's inputs.
    models: Vec<(Ensemble, Vec<Vec<String>>)>,
}

impl Request {
    pub fn resolve(args: &Args, geometry: &Geometry) -> Result<Self> {
        let features: Vec<_> = args.features.iter().map(|text| Feature::parse(text)).collect();
        let backend = one_backend(args.backend.backend, &features)?;
        let mut request = Self { backend, instances: Vec::new(), models: Vec::new() };
        for feature in &features {
            request.add(entry_named(feature.extractor)?, &feature.settings, geometry)?;
        }
        for text in args.models.iter().filter(|_| !args.no_prediction) {
            let ensemble = Ensemble::load(text)?;
            let inputs = |member| request.add_inputs(member, text, geometry);
            let keys = ensemble.members.iter().map(inputs).collect::<Result<_>>()?;
            request.models.push((ensemble, keys));
        }
        ensure!(!request.instances.is_empty(), "nothing to measure: give --feature or --model");
        Ok(request)
    }

    /// Adds the extractors that a model reads, and returns the keys of its inputs.
    fn add_inputs(
        &mut self,
        model: &Model,
        flag: &str,
        geometry: &Geometry,
    ) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        for input in &model.inputs {
            let provides = |entry: &&Entry| entry.model_inputs.contains(&&*input.metric);
            let entry = REGISTRY
                .iter()
                .find(provides)
                .with_context(|| format!("model {flag}: no extractor gives `{}`", input.metric))?;
            let suffix = self.add(entry, &input.settings_for(entry.name), geometry)?;
            keys.push(format!("{}{suffix}", input.metric));
        }
        Ok(keys)
    }

    /// Adds an extractor unless it is there with the same options, and returns its key suffix.
    fn add(
        &mut self,
        entry: &Entry,
        settings: &[(String, String)],
        geometry: &Geometry,
    ) -> Result<String> {
        let options = Options::parse(entry.options, settings).context(entry.name)?;
        let suffix = options.key_suffix.clone();
        if !self.instances.iter().any(|i| i.extractor == entry.name && i.options == options) {
            let measure = (entry.configure)(&options, geometry).context(Declined(entry.name))?;
            self.instances.push(Instance { extractor: entry.name, options, measure });
        }
        Ok(suffix)
    }

    pub fn measures(&self) -> Vec<&dyn Measure> {
        self.instances.iter().map(|instance| &*instance.measure).collect()
    }

    pub fn log(&self, measured: &Measured, device: String) -> Result<Log> {
        let (mut metrics, mut aggregates) = (IndexMap::new(), IndexMap::new());
        for (instance, frames) in self.instances.iter().zip(measured) {
            let scores = instance.measure.scores(frames);
            let key = |name: String| name + &instance.options.key_suffix;
            for (name, series) in scores.per_frame {
                insert_once(&mut metrics, key(name), series)?;
            }
            aggregates.extend(scores.aggregates.into_iter().map(|(name, v)| (key(name), v)));
        }
        let frames = measured[0].len();
        for (ensemble, keys) in &self.models {
            let series = |key| metrics.get(key).with_context(|| format!("no `{key}` was measured"));
            let inputs = keys.iter().map(|keys| keys.iter().map(series).collect());
            let inputs: Vec<Vec<_>> = inputs.collect::<Result<_>>()?;
            let scores_at = |frame: usize| {
                let members = ensemble.members.iter().zip(&inputs);
                let predictions = members
                    .map(|(member, inputs)| member.predict(inputs.iter().map(|all| all[frame])));
                ensemble.scores(&predictions.collect::<Vec<_>>())
            };
            let scores: Vec<_> = (0..frames).map(scores_at).collect();
            for (n, key) in ensemble.keys().into_iter().enumerate() {
                insert_once(&mut metrics, key, scores.iter().map(|frame| frame[n]).collect())?;
            }
        }
        let extractors = self.instances.iter().map(|instance| instance.extractor).collect();
        Ok(Log { frames, metrics, aggregates, extractors, backend: self.backend.as_str(), device })
    }
}

/// Options that leave a key alone may still change its values, and one must not hide the other.
fn insert_once(
    metrics: &mut IndexMap<String, Vec<f64>>,
    key: String,
    series: Vec<f64>,
) -> Result<()> {
    let same = |known: &Vec<f64>| known.iter().zip(&series).all(|(a, b)| a.total_cmp(b).is_eq());
    ensure!(
        metrics.get(&key).is_none_or(same),
        "two features or models write different values as `{key}`; name the models apart, or run \
         the features separately"
    );
    metrics.insert(key, series);
    Ok(())
}

fn entry_named(name: &str) -> Result<&'static Entry> {
    REGISTRY.iter().find(|entry| entry.name == name).with_context(|| {
        let known: Vec<_> = REGISTRY.iter().map(|entry| entry.name).collect();
        format!("unknown feature `{name}`; the features: {}", known.join(", "))
    })
}

fn one_backend(flag: Option<BackendName>, features: &[Feature<'_>]) -> Result<BackendName> {
    let mut named = flag.into_iter().chain(features.iter().filter_map(|feature| feature.twin));
    let first = named.next().unwrap_or(BackendName::Cpu);
    if let Some(other) = named.find(|&other| other != first) {
        bail!("one run has one backend, not both {} and {}", first.as_str(), other.as_str());
    }
    Ok(first)
}
