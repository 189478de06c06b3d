//! libvmaf ignores an option that it does not know, so both sides would run the default.
//!
//! It does refuse a bad value of one that it knows, which is how to ask it.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::{Result, bail};
use ulpgate_formats::output::Output;
use ulpgate_formats::scores;

use super::Vmaf;
use super::probes::{holds, on_a_pattern};
use crate::case::Feature;

/// The first option that is ignored, by the feature as the program is told it.
#[derive(Debug, Default)]
pub struct Options(Mutex<HashMap<String, Option<String>>>);

impl Options {
    pub fn check(&self, vmaf: &Vmaf, feature: &Feature) -> Result<()> {
        let (flag, told) = match &feature.model {
            Some(model) => ("--model", model.flag()),
            None => ("--feature", vmaf.program.spell(feature)),
        };
        // A model's other settings are flags of the program, which refuses an unknown one.
        let is_an_option = |key: &str| feature.model.is_none() || key.contains('.');
        let all = if feature.model.is_some() { &told } else { &feature.options };
        let options = all.split(':').filter_map(|option| option.split_once('='));
        let mut options = options.filter(|(key, _)| is_an_option(key));
        let mut known = self.0.lock().expect("nothing panics here");
        let ignored = known.entry(told.clone()).or_insert_with(|| {
            // Other trouble shows nothing either way, and the job itself has run.
            let found =
                options.find(|&option| is_ignored(vmaf, [flag, &told], option).unwrap_or(false));
            found.map(|(key, _)| key.into())
        });
        match ignored {
            Some(key) => bail!(
                "this vmaf does not know the option `{key}` of {}, and ran without it; correct \
                 its spelling, or leave it out",
                feature.family
            ),
            None => Ok(()),
        }
    }
}

fn is_ignored(vmaf: &Vmaf, [flag, told]: [&str; 2], (key, value): (&str, &str)) -> Result<bool> {
    let folder = tempfile::tempdir()?;
    let log = folder.path().join("scores.json");
    let arguments = vmaf.program.arguments(flag == "--model", None);
    let mut launch = on_a_pattern(&vmaf.launch, folder.path())?.args(arguments);
    launch.args.retain(|word| flag != "--model" || word != "--no_prediction");
    // It is no number, and an option that takes a path writes nowhere else.
    let mut nonsense = folder.path().join("x").display().to_string();
    if nonsense.contains([':', '=']) {
        (launch, nonsense) = (launch.cwd(folder.path()), "x".into());
    }
    let scores_with = |option: String| -> Result<_> {
        let told = told.replace(&format!("{key}={value}"), &option);
        let launch = launch.clone().args([flag, &told, "--json", "--output"]).arg(&log);
        match launch.run()?.exit.success() {
            true => Output::of_log(scores::read(&log)?).digest().map(Some),
            false => Ok(None),
        }
    };
    let Some(with_nonsense) = scores_with(format!("{key}={nonsense}"))? else { return Ok(false) };
    // An option that takes any text accepts nonsense too, but then its name is in the library.
    let is_text = value.parse::<f64>().is_err() && value.parse::<bool>().is_err();
    let name = format!("{}\0", key.rsplit('.').next().unwrap_or(key));
    let has_it = |file| std::fs::read(file).is_ok_and(|bytes| holds(&bytes, name.as_bytes()));
    if is_text && vmaf.code.iter().any(has_it) || folder.path().join("x").exists() {
        return Ok(false);
    }
    Ok(scores_with(format!("{key}={value}"))? == Some(with_nonsense))
}
