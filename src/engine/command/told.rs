//! What of a case a command is told, and what its output shows that it computed.

use std::path::Path;

use anyhow::{Result, ensure};
use ulpgate_formats::output::Output;

use super::{Command, Piece};
use crate::case::{Case, Feature, Input, MODEL_FAMILY};
use crate::engine::backend::{Backend, Job, Untold};
use crate::engine::libvmaf::{self, claims};
use crate::files::is_same_file;

pub fn untold(command: &Command, case: &Case, backend: &Backend) -> Untold {
    let takes = |variable: &String| {
        let mut pieces = command.arguments.iter().flatten();
        pieces.any(|piece| matches!(piece, Piece::Variable(name) if name == variable))
    };
    let words = command.spelled(backend, Some(case));
    // A command may also find a file by a variable that names it, or spell out its path.
    let is_given = |placeholder: &str, file: &Path| {
        let is_its_name = |value: &str| file.file_stem().is_some_and(|stem| stem == value);
        let named = || backend.launch.clone().args(&words).named_paths();
        command.uses(placeholder)
            || command.uses("case")
            || case.variables.iter().any(|(name, value)| takes(name) && is_its_name(value))
            || named().iter().any(|path| is_same_file(path, file))
    };
    let files = match &case.input {
        Input::Nothing => Vec::new(),
        Input::File(path) | Input::Gguf { path, .. } => vec![("input", path)],
        Input::Video(pair) => vec![("reference", &pair.reference), ("distorted", &pair.distorted)],
    };
    let missed = files.into_iter().filter(|(name, file)| !is_given(name, file));
    let mut inputs: Vec<_> = missed.map(|(name, _)| name).collect();
    // A filter takes one clip of a pair.
    let is_a_filter = command.output.is_of_pictures() && case.input.video().is_some();
    if is_a_filter && (inputs.len() == 1 || command.uses("input")) {
        inputs.clear();
    }
    // A metric with no reference has no use for that of a fixture or a sweep.
    let is_of = |name: &String| {
        case.name.strip_prefix(name).is_some_and(|it| it.is_empty() || it.starts_with('/'))
    };
    if inputs == ["reference"] && !command.of_two_clips.iter().any(is_of) {
        inputs.clear();
    }
    let variables = case.left_to_commands.iter().filter(|it| !takes(it) && !command.uses("case"));
    let is_lost = |feature: &&Feature| {
        let others = case.features.iter().filter(|other| other != feature);
        let is_apart = |other: &Feature| {
            libvmaf::may_share_a_log([feature, other]) && other.family != feature.family
        };
        let has_its_options = words.iter().any(|word| word.contains(&feature.options));
        let is_plain = feature.options.is_empty() || has_its_options || command.uses("case");
        !(command.uses("feature") || is_plain && others.clone().all(is_apart))
    };
    let features = case.features.iter().filter(is_lost).map(|feature| feature.name.clone());
    Untold { inputs, variables: variables.cloned().collect(), features: features.collect() }
}

/// The scores of one of libvmaf's extractors or models must not all be another's.
pub fn check_scored(command: &Command, job: &Job, feature: &Feature, of: &Output) -> Result<()> {
    let is_of_libvmaf =
        feature.model.is_some() || libvmaf::extractors().any(|it| it == feature.family);
    if !is_of_libvmaf || job.case.input.video().is_none() || !command.output.is_of_scores() {
        return Ok(());
    }
    // FFmpeg has `vif_0` and `ssim_y`. The names of a pattern's groups are the user's own.
    let word = |family: &str| family.trim_start_matches("float_").to_owned();
    let is_freely_named = command.capture.is_some() || command.has_renamed_metrics;
    let chosen_key = feature.model.as_ref().and_then(|model| model.chosen_key());
    let may_be_its_own = |metric: &String| {
        let owner = libvmaf::extractors().find(|family| claims(&Feature::named(family), metric));
        let owner = owner.or((metric == MODEL_FAMILY).then_some(MODEL_FAMILY));
        let is_named_after_it = metric.to_lowercase().contains(&word(&feature.family));
        claims(feature, metric)
            || chosen_key == Some(metric)
            || match owner {
                Some(owner) => is_freely_named && word(owner) == word(&feature.family),
                None => is_freely_named || is_named_after_it,
            }
    };
    let first: Vec<_> = of.series.keys().take(4).map(String::as_str).collect();
    ensure!(
        first.is_empty() || of.series.keys().any(may_be_its_own),
        "it has no score of {}, only others such as {}",
        feature.name,
        first.join(", ")
    );
    Ok(())
}
