//! Makes two score logs comparable when their formats, or the hands that saved them, differ.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use indexmap::IndexMap;
use ulpgate_formats::scores::ScoreLog;

/// Undoes the tidying of a metric's name, such as a spreadsheet's `PSNR_Y` or `PSNR Y` for `psnr_y`.
pub(super) fn spell_alike(logs: &mut [ScoreLog; 2], is_known: impl Fn(&str) -> bool) {
    let plain = |name: &str| name.to_lowercase().replace([' ', '-'], "_");
    // CSV comes first, so that it takes the other side's spelling and not the reverse.
    for side in if logs[1].is_per_frame_only { [1, 0] } else { [0, 1] } {
        let others = &logs[1 - side].metrics;
        let by_plain_name: HashMap<_, _> =
            others.keys().map(|name| (plain(name), name.clone())).collect();
        let log = &mut logs[side];
        let mut taken: HashSet<_> = log.metrics.keys().cloned().collect();
        for (name, scores) in take(&mut log.metrics) {
            let plain_name = plain(&name);
            let usual = match is_known(&plain_name) {
                true => Some(&plain_name),
                false => by_plain_name.get(&plain_name),
            };
            let is_pooled = log.pooled.contains_key(&name) || log.aggregates.contains_key(&name);
            let usual = usual.filter(|&usual| !is_pooled && taken.insert(usual.clone()));
            log.metrics.insert(usual.cloned().unwrap_or(name), scores);
        }
    }
}

/// Takes out the scores of the whole clip that the other side's format has no place for. Returns
/// warnings that name all that will not be judged.
pub(super) fn set_aside(logs: &mut [ScoreLog; 2], names: [&str; 2]) -> Vec<String> {
    let mut warnings = Vec::new();
    for side in [0, 1] {
        let [log, other] = logs.get_disjoint_mut([side, 1 - side]).expect("the sides differ");
        let (name, other_name) = (names[side], names[1 - side]);
        // People write titles above the scores of a spreadsheet.
        if log.is_per_frame_only {
            let titles =
                log.aggregates.extract_if(.., |name, _| !other.aggregates.contains_key(name));
            log.unjudged.extend(titles.map(|(name, _)| name));
        }
        if other.is_per_frame_only {
            let unshared =
                log.aggregates.extract_if(.., |name, _| !other.aggregates.contains_key(name));
            if log.pooled.drain(..).count() + unshared.count() > 0 {
                warnings.push(format!(
                    "the pooled and aggregate scores of {name} were not judged: the format of \
                     {other_name} has none"
                ));
            }
        } else if side == 1 || (other.is_pooled_one_way && !log.is_pooled_one_way) {
            let unshared = take_unshared_pooled(log, other);
            if !unshared.is_empty() {
                let unshared = listed(&unshared);
                warnings.push(format!("not judged, as only {name} has them: {unshared}"));
            }
        }
        if !log.unjudged.is_empty() {
            let unjudged = listed(&Vec::from_iter(log.unjudged.iter().cloned()));
            warnings.push(format!("not judged, as they are notes in {name}: {unjudged}"));
        }
    }
    warnings
}

/// Of the metrics that both have. One that `other` lacks altogether is left for the judge.
fn take_unshared_pooled(log: &mut ScoreLog, other: &ScoreLog) -> Vec<String> {
    let (mut unshared, none) = (Vec::new(), IndexMap::new());
    for (metric, methods) in &mut log.pooled {
        let in_frames = other.metrics.contains_key(metric).then_some(&none);
        let Some(shared) = other.pooled.get(metric).or(in_frames) else { continue };
        let own = methods.extract_if(.., |method, _| !shared.contains_key(method));
        unshared.extend(own.map(|(method, _)| format!("the pooled {method} of {metric}")));
    }
    unshared
}

pub(super) fn listed(names: &[String]) -> String {
    const SHOWN: usize = 6;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{}, and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
