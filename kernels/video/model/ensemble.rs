//! What one `--model` flag names: a model, and in a bootstrap file also its resamples, the models
//! that were trained on resampled data to show how far its score can be trusted.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use ulpgate_formats::text;

use super::{Description, Model, bootstrap};
use crate::video::args::settings;

/// It has one model, or holds files like itself under the keys 0, 1, 2 and so on.
#[derive(Deserialize)]
struct File {
    model_dict: Option<Description>,
    #[serde(flatten)]
    others: IndexMap<String, serde_json::Value>,
}

#[derive(Deserialize)]
struct Member {
    model_dict: Description,
}

pub struct Ensemble {
    /// The key of the first member's score, and the start of the other keys.
    name: String,
    pub members: Vec<Model>,
}

impl Ensemble {
    pub fn load(flag: &str) -> Result<Self> {
        let (overrides, own): (Vec<_>, Vec<_>) =
            settings(flag).into_iter().partition(|(key, _)| key.contains('.'));
        let mut own: IndexMap<_, _> = own.into_iter().collect();
        let path = own.swap_remove("path").with_context(|| {
            format!("--model {flag}: no model is built in; give one as path=FILE")
        })?;
        let name = own.swap_remove("name").unwrap_or("vmaf".into());
        let mut members = members(&text::read_configuration(Path::new(&path))?, &overrides)
            .with_context(|| format!("{path} is not a usable model"))?;
        for member in &mut members {
            for (option, value) in &own {
                member.set(option, value == "true").with_context(|| format!("--model {flag}"))?;
            }
        }
        Ok(Self { name, members })
    }

    /// The keys of [`Self::scores`].
    pub fn keys(&self) -> Vec<String> {
        let mut keys = vec![self.name.clone()];
        keys.extend((1..self.members.len()).map(|n| format!("{}_{n:04}", self.name)));
        if self.members.len() > 1 {
            keys.extend(bootstrap::STATISTICS.map(|end| format!("{}_{end}", self.name)));
        }
        keys
    }

    /// A frame's scores, from each member's prediction.
    pub fn scores(&self, predictions: &[f64]) -> Vec<f64> {
        let own = self.members.iter().zip(predictions).map(|(member, &raw)| member.score(raw));
        let summary = |first: &Model| bootstrap::summary(&predictions[1..], |raw| first.score(raw));
        own.chain(self.members.get(1).into_iter().flat_map(summary)).collect()
    }
}

fn members(content: &str, overrides: &[(String, String)]) -> Result<Vec<Model>> {
    let File { model_dict, others } = serde_json::from_str(content)?;
    if let Some(only) = model_dict {
        return Ok(vec![Model::new(only, overrides)?]);
    }
    let numbered = others.into_iter().filter(|(key, _)| key.parse::<usize>().is_ok());
    let members = numbered.enumerate().map(|(place, (key, member))| {
        ensure!(
            key == place.to_string(),
            "member {key} stands where member {place} must, and libvmaf would leave it out"
        );
        let parse = || Model::new(Member::deserialize(member)?.model_dict, overrides);
        parse().with_context(|| format!("member {key}"))
    });
    let members = members.collect::<Result<Vec<_>>>()?;
    ensure!(members.len() > 1, "it has neither a `model_dict` nor members `0` and `1`");
    Ok(members)
}
