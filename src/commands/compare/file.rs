//! One file against another.

use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;
use ulpgate_formats::output::Output;
use ulpgate_formats::picture::Pictures;
use ulpgate_formats::scores::ScoreLog;
use ulpgate_formats::tensor::Dump;

use super::content::{Content, Stated, is_named_like_frames, is_nameless};
use super::{Comparison, Request, entry_of, logs};
use crate::case::{Feature, MODEL_FAMILY};
use crate::config::tolerances::Subject;
use crate::engine::libvmaf;
use crate::gate::{Closed, Proof};
use crate::report::{BackendInfo, Cell, CellId, Sides, Skip};

impl Request<'_> {
    pub(super) fn two_files(self, paths: [&Path; 2], names: [&str; 2]) -> Result<Closed> {
        let case = paths[0].file_stem().unwrap_or_default().to_string_lossy();
        let entry = entry_of(&case, names, Proof::of_outputs(Some(paths), Vec::new()));
        self.run(vec![(entry, ())], false, |comparison, ()| {
            // Raw frames are most likely laid out as those that they are compared with.
            let is_needed = paths.into_iter().any(is_named_like_frames);
            let known =
                paths.iter().find_map(|path| Pictures::open(path, None).ok().filter(|_| is_needed));
            let known = known.map(|pictures| pictures.layout);
            let stated =
                self.stated().map(|it| Stated { frames: it.frames.or(known.as_ref()), ..it });
            let [a, b] = Content::read_both(paths, stated);
            let contents = [a?, b?];
            for (content, name) in contents.iter().zip(names) {
                if let Content::Log(log) = content {
                    let build = log.version.as_ref().map(|version| format!("version {version}"));
                    let (name, device) = (name.into(), log.device.clone());
                    let side = BackendInfo { name, device, build, ..BackendInfo::default() };
                    comparison.ledger.about.backends.push(side);
                }
            }
            comparison.contents(&case, contents, names, [None, None]);
            Ok(())
        })
    }
}

impl Comparison<'_> {
    /// `stems` are what pairing rules may call a tensor with no name.
    pub(super) fn contents(
        &mut self,
        case: &str,
        contents: [Content; 2],
        names: [&str; 2],
        stems: [Option<String>; 2],
    ) {
        // As under `run`, the cases of one folder share a feature, and so a row and a limit.
        let feature = case.split('/').next().unwrap_or(case);
        let mut outputs = match contents {
            [Content::Log(a), Content::Log(b)] => return self.logs(case, [*a, *b], names),
            [Content::Tensors(a), Content::Tensors(b)] => {
                let mut outputs = self.named_alike([a, b]).map(Output::of_dump);
                outputs.iter_mut().zip(stems).for_each(|(output, stem)| output.alias = stem);
                outputs
            }
            [Content::Pictures(a), Content::Pictures(b)] => [*a, *b],
            [a, b] => {
                let note = format!("it is {} on one side and {} on the other", a.kind(), b.kind());
                return self.error(CellId::new(case, feature, Sides::pair(names)), note);
            }
        };
        let subject = subject(case, feature, names);
        if self.narrow(&subject, &mut outputs, self.tolerances) {
            self.add(self.judge(subject, &outputs, self.tolerances));
        }
    }

    /// An npy file's array has no name, so it takes that of the other side's only selected tensor.
    fn named_alike(&mut self, mut sides: [Dump; 2]) -> [Dump; 2] {
        if let Some(nameless) = sides.iter().position(is_nameless) {
            let others = &sides[1 - nameless].tensors;
            let chosen =
                others.iter().filter(|other| self.wants(&[&other.name]) || others.len() == 1);
            if let [only] = chosen.collect::<Vec<_>>()[..] {
                sides[nameless].tensors[0].name = only.name.clone();
            }
        }
        sides
    }

    fn logs(&mut self, case: &str, mut logs: [ScoreLog; 2], names: [&str; 2]) {
        let extractors = extractors();
        logs::spell_alike(&mut logs, |metric| {
            metric == MODEL_FAMILY || extractors.iter().any(|known| libvmaf::claims(known, metric))
        });
        self.ledger.about.warnings.extend(logs::set_aside(&mut logs, names));
        // Its warning has named them.
        logs.iter_mut().for_each(|log| log.unjudged.clear());
        let features = match logs[0].feature {
            Some(only) => [(only.into(), logs.map(Output::of_log))].into(),
            None => by_feature(logs.map(Output::of_log), &extractors),
        };
        if features.values().all(|[a, _]| a.series.is_empty()) {
            return self.error(
                CellId::new(case, case, Sides::pair(names)),
                format!("{} has no scores", names[0]),
            );
        }
        for (feature, mut outputs) in features {
            if !self.narrow(&subject(case, &feature, names), &mut outputs, self.tolerances) {
                continue;
            }
            let cell = self.judge(subject(case, &feature, names), &outputs, self.tolerances);
            let is_only_in_b = outputs[0].series.is_empty() && self.features.is_empty();
            let cell = match cell.unjudged.unpaired.is_empty() {
                _ if !is_only_in_b => cell,
                true => Cell { note: String::new(), ..cell }
                    .skipped(Skip::Ignored, format!("only {} has it", names[1])),
                // The ledger says what is wrong with that.
                false => Cell { note: String::new(), ..cell }.agreed(),
            };
            self.add(cell);
        }
    }
}

pub(super) fn subject<'a>(case: &'a str, feature: &'a str, backends: [&'a str; 2]) -> Subject<'a> {
    Subject { case, feature, family: feature, backends, devices: [None; 2], geometry: None }
}

/// A log does not say which options were set, so the suffix of any is accepted.
fn extractors() -> Vec<Feature> {
    let all = libvmaf::resolve(&[], true).into_iter();
    all.map(|extractor| Feature { options: "any".into(), ..extractor }).collect()
}

/// Sorts metrics under their extractors, so that a rule for `ciede` judges `ciede2000`. Any other
/// metric, such as `vmaf`, is a feature of its own.
fn by_feature(outputs: [Output; 2], extractors: &[Feature]) -> IndexMap<String, [Output; 2]> {
    let empty = outputs.each_ref().map(|output| output.subset(|_| false));
    let mut features = IndexMap::new();
    for (side, output) in outputs.into_iter().enumerate() {
        for (metric, series) in output.series {
            let extractor = extractors.iter().find(|extractor| libvmaf::claims(extractor, &metric));
            let feature = extractor.map_or(&metric, |extractor| &extractor.name).clone();
            features.entry(feature).or_insert_with(|| empty.clone())[side]
                .series
                .insert(metric, series);
        }
    }
    features
}
