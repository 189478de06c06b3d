//! Any command: placeholders in its arguments, and a file or printed numbers as its output.

mod capture;
mod pictures;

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
use super::backend::{Engine, Job, Traits};
use super::setup::Setup;
use super::{libvmaf, tensors};
use crate::case::{Case, Feature, Input};
use crate::config::{did_you_mean, word_for};
use crate::config::manifest::{OneOrMany, OutputKind};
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
    /// Whether it could fall back to the reference's code unseen.
    is_unconfirmed: bool,
}

pub fn prepare(setup: &mut Setup<'_>) -> Result<Option<Arc<dyn Engine>>> {
    let entry = setup.entry;
    let Some((words, output)) = entry.command.as_ref().zip(entry.output) else { return Ok(None) };
    let is_reference = setup.entries.get_index_of(setup.name) == Some(0);
    let variables = setup.manifest.cases.iter().flat_map(|case| case.variables.keys());
    let variables: BTreeSet<_> = variables.map(String::as_str).collect();
    if let Some(name) = PLACEHOLDERS.iter().find(|&name| variables.contains(name)) {
        bail!("{{{name}}} is a placeholder of every command, so a matrix cannot use that name");
    }
    let [size, pix_fmt] = [&entry.size, &entry.pix_fmt]
        .map(|text| text.as_ref().map(|text| pieces(text, &variables)).transpose());
    let command = Command {
        arguments: words[1..]
            .iter()
            .map(|argument| pieces(argument, &variables))
            .collect::<Result<_>>()?,
        output,
        raw: entry.dtype.map(|dtype| Raw { dtype, shape: entry.shape.clone() }),
        layout: [size?, pix_fmt?],
        any_frame_count: entry.any_frame_count,
        capture: entry.capture.as_ref().map(OneOrMany::as_slice).map(Capture::new).transpose()?,
        is_unconfirmed: entry.device.is_none() && !is_reference,
    };
    // A file at a fixed path could be left from an earlier run.
    let says_where = command.capture.is_some() || command.uses("output");
    ensure!(says_where, "its command must write to {{output}}");
    setup.install(words[0].as_ref())?;
    Ok(Some(Arc::new(command)))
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
                OutputKind::Json
                | OutputKind::Xml
                | OutputKind::Csv
                | OutputKind::Sub
                | OutputKind::Stats => scores::read(&path)?,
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
        let doubt = "nothing shows where it computed, so a fall-back would pass; to confirm it, \
                     make it print its device, and set `device = 'REGEX'` on the backend";
        let doubt = self.is_unconfirmed.then(|| doubt.into());
        Ok(libvmaf::share_out(job.features, &Output { doubt, ..self.whole_output(job, finished)? }))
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
