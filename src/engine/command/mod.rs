//! Any command: placeholders in its arguments, and a file or printed numbers as its output.

mod capture;
mod keys;
mod pictures;
mod told;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use ulpgate_formats::output::Output;
use ulpgate_formats::picture::Layout;
use ulpgate_formats::scores;
use ulpgate_formats::tensor::Raw;

use self::capture::Capture;
pub use self::keys::Keys;
use self::keys::OutputKind;
use super::backend::{Backend, Code, Engine, Job, Traits, Untold};
use super::setup::Setup;
use super::{libvmaf, tensors};
use crate::case::{Case, Feature, Input};
use crate::config::manifest::OneOrMany;
use crate::config::{did_you_mean, word_for};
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
/// A matrix may use this name too, and then it is the matrix's.
const PIX_FMT: &str = "pix_fmt";

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Placeholder(&'static str),
    /// Of a case's matrix.
    Variable(String),
}

#[derive(Clone, Debug)]
struct Command {
    arguments: Vec<Vec<Piece>>,
    output: OutputKind,
    raw: Option<Raw>,
    /// The size and the pixel format of raw frames.
    layout: [Option<Vec<Piece>>; 2],
    any_frame_count: bool,
    capture: Option<Capture>,
    /// The keys that pick its results out of what it gives.
    reading: Vec<String>,
    /// Whether rules rename metrics, whose names then do not show which feature gave them.
    has_renamed_metrics: bool,
    /// The cases for which the user gave a reference clip of its own.
    of_two_clips: Vec<String>,
}

pub fn prepare(keys: &Keys, setup: &mut Setup<'_>) -> Result<Arc<dyn Engine>> {
    let words = &keys.command;
    let variables = setup.manifest.cases.iter().flat_map(|case| case.variables.keys());
    let variables: BTreeSet<_> = variables.map(String::as_str).collect();
    if let Some(name) = PLACEHOLDERS.iter().find(|&name| variables.contains(name)) {
        bail!("{{{name}}} is a placeholder of every command, so a matrix cannot use that name");
    }
    let [size, pix_fmt] = [&keys.size, &keys.pix_fmt]
        .map(|text| text.as_ref().map(|text| pieces(text, &variables)).transpose());
    let of_two_clips = setup.manifest.cases.iter().filter(|case| case.reference != case.distorted);
    let command = Command {
        arguments: words[1..]
            .iter()
            .map(|argument| pieces(argument, &variables))
            .collect::<Result<_>>()?,
        output: keys.output.context("it has no `output`")?,
        raw: keys.dtype.map(|dtype| Raw { dtype, shape: keys.shape.clone() }),
        layout: [size?, pix_fmt?],
        any_frame_count: keys.any_frame_count,
        capture: keys.capture.as_ref().map(OneOrMany::as_slice).map(Capture::new).transpose()?,
        reading: (keys.capture.iter().flat_map(OneOrMany::as_slice).cloned())
            .chain(keys.output.map(word_for))
            .collect(),
        has_renamed_metrics: setup.choices.renames_metrics,
        of_two_clips: of_two_clips.map(|case| case.name.clone()).collect(),
    };
    // A file at a fixed path could be left from an earlier run.
    let says_where = command.capture.is_some() || command.uses("output");
    ensure!(says_where, "its command must write to {{output}}");
    setup.install(words[0].as_ref())?;
    Ok(Arc::new(command))
}

impl Command {
    fn placeholders(&self) -> impl Iterator<Item = &'static str> {
        self.arguments.iter().flatten().filter_map(|piece| match piece {
            Piece::Placeholder(name) => Some(*name),
            Piece::Text(_) | Piece::Variable(_) => None,
        })
    }

    fn uses(&self, placeholder: &str) -> bool {
        self.placeholders().any(|name| name == placeholder)
    }

    /// Its arguments, with the backend's name and any variables of a case filled in.
    fn spelled(&self, backend: &Backend, case: Option<&Case>) -> Vec<String> {
        let spell = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Placeholder("backend") => backend.name.clone(),
            Piece::Placeholder(name) => format!("{{{name}}}"),
            Piece::Variable(name) => {
                let value = case.and_then(|case| case.variables.get(name));
                value.cloned().unwrap_or_else(|| format!("{{{name}}}"))
            }
        };
        self.arguments.iter().map(|pieces| pieces.iter().map(spell).collect()).collect()
    }

    fn of_case(&self, case: &Case, placeholder: &str) -> Option<OsString> {
        match &case.input {
            // A filter takes one clip, though fixtures and `sweep` make pairs.
            Input::Video(_) if placeholder == "input" && self.output.is_of_pictures() => {
                of_case(case, "reference")
            }
            _ => of_case(case, placeholder),
        }
    }

    /// For an `output` of yuv.
    fn layout(&self, case: &Case) -> Result<Option<Layout>> {
        let fill = |piece: &Piece| match piece {
            Piece::Text(text) => Some(text.clone()),
            Piece::Variable(name) => case.variables.get(name).cloned(),
            Piece::Placeholder(name) => of_case(case, name)?.into_string().ok(),
        };
        let [size, pix_fmt] = self.layout.each_ref().map(|pieces| {
            let filled =
                pieces.as_ref().map(|pieces| pieces.iter().map(fill).collect::<Option<_>>());
            filled
                .map(|text| text.context("it has nothing for a placeholder of `size` or `pix_fmt`"))
                .transpose()
        });
        (self.output == OutputKind::Yuv)
            .then(|| pictures::layout(case, [size?, pix_fmt?]))
            .transpose()
    }

    fn output_in(&self, folder: &Path) -> PathBuf {
        match self.output {
            OutputKind::Sharded => folder.into(),
            kind => folder.join("output").with_extension(word_for(kind)),
        }
    }

    fn whole_output(&self, job: &Job<'_>, finished: &Finished) -> Result<Output> {
        let log = if let Some(capture) = &self.capture {
            let on_stdout = self.output == OutputKind::Stdout;
            let printed = if on_stdout { &finished.stdout } else { &finished.stderr };
            ensure!(printed.dropped == 0, "it printed more than the 16 MiB that are kept");
            capture.read(printed.verbatim())?
        } else {
            let path = self.output_in(job.folder);
            ensure!(path.exists(), "it exited with 0 but wrote no output");
            match self.output {
                kind if kind.is_of_scores() => scores::read(&path)?,
                kind if kind.is_of_pictures() => {
                    let output = pictures::read(kind, &path, self.layout(job.case)?.as_ref())?;
                    if !self.any_frame_count {
                        pictures::check_frames(job.case, &output)?;
                    }
                    return Ok(output);
                }
                OutputKind::Sharded => return tensors::read_checkpoint(&path).map(Output::of_dump),
                _ => match &self.raw {
                    Some(raw) => return Ok(Output::of_tensors([raw.open(&path)?])),
                    None => return tensors::read(&path).map(Output::of_dump),
                },
            }
        };
        if self.capture.as_ref().is_none_or(Capture::numbers_frames) {
            // FFmpeg's filters count from 1.
            job.check_frames(&log, &[0, 1])?;
        }
        let mut output = Output::of_log(log);
        self.capture.iter().for_each(|capture| capture.mark_ragged(&mut output));
        Ok(output)
    }
}

impl Engine for Command {
    fn traits(&self) -> Traits {
        Traits { gives_pictures: self.output.is_of_pictures(), ..Traits::default() }
    }

    fn may_share(&self, case: &Case, features: [&Feature; 2]) -> bool {
        !self.uses("feature")
            && (case.input.video().is_none() || libvmaf::may_share_a_log(features))
    }

    fn check(&self, case: &Case, backend: &str) -> Result<()> {
        for name in self.placeholders() {
            let known = match name {
                "feature" => !case.features.is_empty(),
                "output" | "backend" => true,
                _ => self.of_case(case, name).is_some(),
            };
            ensure!(known, "it has nothing for the {{{name}}} of backend `{backend}`");
        }
        for piece in self.arguments.iter().flatten() {
            if let Piece::Variable(name) = piece {
                let known = case.variables.contains_key(name);
                ensure!(known, "it has no matrix with the {{{name}}} of backend `{backend}`");
            }
        }
        self.layout(case).with_context(|| format!("backend `{backend}`"))?;
        Ok(())
    }

    fn untold(&self, case: &Case, backend: &Backend) -> Untold {
        told::untold(self, case, backend)
    }

    fn code(&self, backend: &Backend) -> Option<Code> {
        let arguments = self.spelled(backend, None);
        Some(Code { files: Vec::new(), arguments, reading: self.reading.clone() })
    }

    fn launch(&self, job: &Job<'_>) -> Result<Launch> {
        let fill = |piece: &Piece| -> Result<OsString> {
            match piece {
                Piece::Text(text) => Ok(text.into()),
                Piece::Variable(name) => {
                    job.case.variables.get(name).map(Into::into).context("an unfilled variable")
                }
                Piece::Placeholder("output") => Ok(self.output_in(job.folder).into()),
                Piece::Placeholder("backend") => Ok(job.backend.name.clone().into()),
                Piece::Placeholder("feature") => Ok(spell(&job.features[0]).into()),
                Piece::Placeholder(name) => {
                    self.of_case(job.case, name).context("an unfilled placeholder")
                }
            }
        };
        let arguments = self.arguments.iter().map(|pieces| pieces.iter().map(fill).collect());
        Ok(job.backend.launch.clone().args(arguments.collect::<Result<Vec<OsString>>>()?))
    }

    fn read(&self, job: &Job<'_>, finished: &Finished) -> Result<Vec<Output>> {
        let whole = self.whole_output(job, finished)?;
        job.features
            .iter()
            .try_for_each(|feature| told::check_scored(self, job, feature, &whole))?;
        Ok(libvmaf::share_out(job.features, &whole))
    }
}

/// A model is its file; anything else is what the manifest calls it.
fn spell(feature: &Feature) -> String {
    let flag = feature.model.as_ref().map(|model| model.flag());
    flag.map_or_else(|| feature.name.clone(), |flag| flag.trim_start_matches("path=").into())
}

fn of_case(case: &Case, placeholder: &str) -> Option<OsString> {
    let text = |value: &dyn ToString| Some(value.to_string().into());
    let clip = || pictures::Source::of(case).ok().flatten();
    match (placeholder, &case.input) {
        ("case", _) => text(&case.name),
        ("input", Input::File(path) | Input::Gguf { path, .. }) => Some(path.into()),
        ("reference", Input::Video(video)) => Some(video.reference.clone().into()),
        ("distorted", Input::Video(video)) => Some(video.distorted.clone().into()),
        ("width", _) => text(&clip()?.layout.width),
        ("height", _) => text(&clip()?.layout.height),
        (PIX_FMT, _) => text(&clip()?.layout.format),
        ("pixfmt", Input::Video(video)) => text(&video.geometry.chroma),
        ("bitdepth", Input::Video(video)) => text(&video.geometry.bit_depth),
        ("frames", _) => text(&clip()?.frames),
        _ => None,
    }
}

/// Splits an argument at its placeholders. Braces around anything but a word are plain text, and
/// `{{word}}` is `{word}`.
fn pieces(argument: &str, variables: &BTreeSet<&str>) -> Result<Vec<Piece>> {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{(\{[a-z_]+\})\}|\{([a-z_]+)\}").expect("a valid pattern"));
    let (mut pieces, mut done) = (Vec::new(), 0);
    for found in PATTERN.captures_iter(argument) {
        let (whole, [word]) = found.extract();
        let start = found.get_match().start();
        pieces.push(Piece::Text(argument[done..start].into()));
        done = start + whole.len();
        pieces.push(match PLACEHOLDERS.iter().find(|&&name| name == word) {
            Some(name) => Piece::Placeholder(name),
            None if variables.contains(word) => Piece::Variable(word.into()),
            None if word == PIX_FMT => Piece::Placeholder(PIX_FMT),
            None if word.starts_with('{') => Piece::Text(word.into()),
            None => bail!(
                "{whole} is no placeholder{} Write {{{whole}}} to keep it as it is",
                did_you_mean(word, PLACEHOLDERS.iter().chain(variables).chain([&PIX_FMT]).copied())
            ),
        });
    }
    pieces.push(Piece::Text(argument[done..].into()));
    Ok(pieces)
}
