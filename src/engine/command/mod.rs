//! Any command: placeholders in its arguments, and a file or printed numbers as its output.

mod capture;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::capture::Capture;
use super::Job;
use super::tensors;
use crate::case::{Case, Feature, Input};
use crate::config::did_you_mean;
use crate::config::manifest::OutputKind;
use crate::formats::output::Output;
use crate::formats::scores;
use crate::process::{Finished, Launch};

const PLACEHOLDERS: [&str; 12] = [
    "input",
    "output",
    "case",
    "feature",
    "backend",
    "reference",
    "distorted",
    "width",
    "height",
    "pixfmt",
    "bitdepth",
    "frames",
];

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Placeholder(&'static str),
}

#[derive(Clone, Debug)]
pub struct Command {
    arguments: Vec<Vec<Piece>>,
    output: OutputKind,
    capture: Option<Capture>,
}

impl Command {
    /// `patterns` are given exactly when the output is printed.
    pub fn new(
        arguments: &[String],
        output: OutputKind,
        patterns: Option<&[String]>,
    ) -> Result<Self> {
        let command = Self {
            arguments: arguments.iter().map(|argument| pieces(argument)).collect::<Result<_>>()?,
            output,
            capture: patterns.map(Capture::new).transpose()?,
        };
        // A file at a fixed path could be left from an earlier run.
        let says_where = command.capture.is_some() || command.uses("output");
        ensure!(says_where, "its command must write to {{output}}");
        Ok(command)
    }

    fn placeholders(&self) -> impl Iterator<Item = &'static str> {
        self.arguments.iter().flatten().filter_map(|piece| match piece {
            Piece::Placeholder(name) => Some(*name),
            Piece::Text(_) => None,
        })
    }

    fn uses(&self, placeholder: &str) -> bool {
        self.placeholders().any(|name| name == placeholder)
    }

    pub fn takes_a_feature(&self) -> bool {
        self.uses("feature")
    }

    pub(super) fn check(&self, case: &Case, backend: &str) -> Result<()> {
        for name in self.placeholders() {
            let known = match name {
                "feature" => !case.features.is_empty(),
                "output" | "backend" => true,
                _ => of_case(case, name).is_some(),
            };
            ensure!(known, "it has nothing for the {{{name}}} of backend `{backend}`");
        }
        Ok(())
    }

    fn output_in(&self, folder: &Path) -> PathBuf {
        folder.join(format!("output.{:?}", self.output).to_lowercase())
    }

    pub(super) fn launch(&self, job: &Job<'_>) -> Result<Launch> {
        let fill = |piece: &Piece| -> Result<OsString> {
            match piece {
                Piece::Text(text) => Ok(text.into()),
                Piece::Placeholder("output") => Ok(self.output_in(job.folder).into()),
                Piece::Placeholder("backend") => Ok(job.backend.name.clone().into()),
                Piece::Placeholder("feature") => Ok(spell(&job.features[0]).into()),
                Piece::Placeholder(name) => {
                    of_case(job.case, name).context("an unfilled placeholder")
                }
            }
        };
        let arguments = self.arguments.iter().map(|pieces| pieces.iter().map(fill).collect());
        Ok(job.backend.launch.clone().args(arguments.collect::<Result<Vec<OsString>>>()?))
    }

    pub(super) fn read(&self, job: &Job<'_>, finished: &Finished) -> Result<Output> {
        let log = if let Some(capture) = &self.capture {
            let on_stdout = self.output == OutputKind::Stdout;
            let printed = if on_stdout { &finished.stdout } else { &finished.stderr };
            ensure!(printed.dropped == 0, "it printed more than the 16 MiB that are kept");
            capture.read(&printed.text)?
        } else {
            let path = self.output_in(job.folder);
            ensure!(path.exists(), "it exited with 0 but wrote no output");
            match self.output {
                OutputKind::Json | OutputKind::Xml | OutputKind::Csv => scores::read(&path)?,
                _ => return tensors::read(&path).map(Output::of_tensors),
            }
        };
        if self.capture.as_ref().is_none_or(Capture::numbers_frames) {
            job.check_frames(&log)?;
        }
        Ok(Output::of_log(log))
    }
}

/// A model is its file; anything else is what the manifest calls it.
fn spell(feature: &Feature) -> String {
    let flag = feature.model.as_ref().map(|model| model.flag());
    flag.map_or_else(|| feature.name.clone(), |flag| flag.trim_start_matches("path=").into())
}

fn of_case(case: &Case, placeholder: &str) -> Option<OsString> {
    let text = |value: &dyn ToString| Some(value.to_string().into());
    match (placeholder, &case.input) {
        ("case", _) => text(&case.name),
        ("input", Input::File(path) | Input::Gguf { path, .. }) => Some(path.into()),
        ("reference", Input::Video(video)) => Some(video.reference.clone().into()),
        ("distorted", Input::Video(video)) => Some(video.distorted.clone().into()),
        ("width", Input::Video(video)) => text(&video.geometry.width),
        ("height", Input::Video(video)) => text(&video.geometry.height),
        ("pixfmt", Input::Video(video)) => text(&video.geometry.chroma),
        ("bitdepth", Input::Video(video)) => text(&video.geometry.bit_depth),
        ("frames", Input::Video(video)) => text(&video.frames),
        _ => None,
    }
}

/// Splits an argument at its placeholders. Braces around anything but a word are plain text, and
/// `{{word}}` is `{word}`.
fn pieces(argument: &str) -> Result<Vec<Piece>> {
    let pattern = regex::Regex::new(r"\{(\{[a-z_]+\})\}|\{([a-z_]+)\}")?;
    let (mut pieces, mut done) = (Vec::new(), 0);
    for found in pattern.captures_iter(argument) {
        let (whole, [word]) = found.extract();
        let start = found.get_match().start();
        pieces.push(Piece::Text(argument[done..start].into()));
        done = start + whole.len();
        pieces.push(match PLACEHOLDERS.iter().find(|&&name| name == word) {
            Some(name) => Piece::Placeholder(name),
            None if word.starts_with('{') => Piece::Text(word.into()),
            None => bail!(
                "{whole} is no placeholder{} Write {{{whole}}} to keep it as it is",
                did_you_mean(word, PLACEHOLDERS)
            ),
        });
    }
    pieces.push(Piece::Text(argument[done..].into()));
    Ok(pieces)
}
