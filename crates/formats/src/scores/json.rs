//! `vmaf --json`, and the JSON of libvmaf 1 and of `run_vmaf`.

use std::collections::HashSet;
use std::io::BufRead;

use anyhow::{Context, Result, ensure};

use super::collector::Collector;
use super::lexer::Lexer;
use super::{FeatureBackend, ScoreLog};

pub fn parse(input: impl BufRead) -> Result<ScoreLog> {
    let mut lexer = Lexer::new(input);
    let mut found = Collector::default();
    let mut keys = HashSet::new();
    lexer
        .object(|lexer, key| {
            ensure!(keys.insert(key.to_owned()), "the key {key:.40?} appears twice");
            section(lexer, key, &mut found)
        })
        .and_then(|()| lexer.end())
        .with_context(|| format!("line {}", lexer.line))?;
    ensure!(keys.contains("frames"), "it has no \"frames\", so it is not a vmaf score log");
    found.finish()
}

fn section(lexer: &mut Lexer<impl BufRead>, key: &str, found: &mut Collector) -> Result<()> {
    match key {
        "frames" => lexer.array(|lexer| frame(lexer, found)),
        "pooled_metrics" => lexer.object(|lexer, metric| {
            lexer.object(|lexer, method| found.pooled(metric, method, lexer.scalar()?))
        }),
        "aggregate_metrics" => {
            lexer.object(|lexer, metric| found.aggregate(metric, lexer.scalar()?))
        }
        "feature_backends" => {
            let list = found.log.feature_backends.get_or_insert_default();
            lexer.array(|lexer| feature_backend(lexer).map(|entry| list.push(entry)))
        }
        "device" => lexer.optional_text().map(|text| found.log.device = text),
        "version" => lexer.optional_text().map(|text| found.log.version = text),
        "aggregate" => lexer.leaves("", |path, text| match path.strip_prefix('.') {
            Some(name) => found.aggregate_of_run_vmaf(name, text),
            None => found.stray(key, text),
        }),
        "params" => lexer.skip_value(),
        _ => lexer.leaves(key, |name, text| found.stray(name, text)),
    }
}

fn frame(lexer: &mut Lexer<impl BufRead>, found: &mut Collector) -> Result<()> {
    let mut number = None;
    lexer.object(|lexer, key| match key {
        "frameNum" => {
            ensure!(number.is_none(), "a frame has two numbers");
            lexer.optional_text().map(|text| number = text)
        }
        "metrics" => lexer
            .object(|lexer, metric| lexer.leaves(metric, |metric, text| found.score(metric, text))),
        _ => lexer.leaves(key, |name, text| found.stray_in_frame(name, text)),
    })?;
    found.end_frame(&number.context("a frame has no \"frameNum\"")?)
}

fn feature_backend(lexer: &mut Lexer<impl BufRead>) -> Result<FeatureBackend> {
    let (mut extractor, mut backend) = (None, None);
    lexer.object(|lexer, key| match key {
        "extractor" => lexer.optional_text().map(|text| extractor = text),
        "backend" => lexer.optional_text().map(|text| backend = text),
        _ => lexer.skip_value(),
    })?;
    let (extractor, backend) = extractor
        .zip(backend)
        .context("an entry of \"feature_backends\" lacks its \"extractor\" or its \"backend\"")?;
    Ok(FeatureBackend { extractor, backend })
}
