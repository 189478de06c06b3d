//! Score logs: libvmaf's JSON, XML, CSV and subtitles, and FFmpeg's statistics.

mod alias;
mod collector;
mod csv;
mod json;
mod lexer;
mod score;
mod stats;
mod strays;
mod sub;
#[cfg(test)]
mod tests;
mod xml;

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

pub use alias::short_name;
use anyhow::{Context, Result, bail};
use indexmap::{IndexMap, IndexSet};

pub use self::score::{Score, Word};
use super::text;

/// The largest score log.
pub const LOG_LIMIT: u64 = 2 << 30;

/// The method under which an aggregate is listed among pooled scores.
pub const AGGREGATE: &str = "aggregate";

/// Where the engine says that it ran one extractor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FeatureBackend {
    pub extractor: String,
    pub backend: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScoreLog {
    /// Frame numbers, sorted and unique.
    pub frames: Vec<u64>,
    /// One score for each of `frames`, under the metric's short name.
    pub metrics: IndexMap<String, Vec<Score>>,
    /// By metric, then by method: `min`, `max`, `mean` and so on.
    pub pooled: IndexMap<String, IndexMap<String, Score>>,
    pub aggregates: IndexMap<String, Score>,
    /// Whether the format has no usual place for those two, as against this log lacking them.
    pub is_per_frame_only: bool,
    /// Whether the format pools only some metrics, and by one method: libvmaf 1 and `run_vmaf`.
    pub is_pooled_one_way: bool,
    /// The names of its notes on the run, such as timings and dates. They are no results.
    pub unjudged: IndexSet<String>,
    /// The decimals that the scores were rounded to; `None` at full precision.
    pub decimals: Option<u32>,
    /// The one feature that all its metrics are of, if its format tells.
    pub feature: Option<&'static str>,
    pub feature_backends: Option<Vec<FeatureBackend>>,
    pub device: Option<String>,
    pub version: Option<String>,
}

/// Reads a log in any of these formats. The content decides which, because `vmaf` writes XML
/// unless told otherwise, whatever the file is called.
pub fn read(path: &Path) -> Result<ScoreLog> {
    let input = BufReader::with_capacity(1 << 16, text::open(path, LOG_LIMIT)?);
    parse(input).with_context(|| path.display().to_string())
}

fn parse(mut input: impl BufRead) -> Result<ScoreLog> {
    // One read may give only a few bytes.
    let mut start = Vec::new();
    input.by_ref().take(1 << 12).read_to_end(&mut start)?;
    let is_a_comment = |line: &&[u8]| line.trim_ascii_start().starts_with(b"//");
    let comments = start.split_inclusive(|&byte| byte == b'\n').take_while(is_a_comment);
    let rest = &start[comments.map(<[u8]>::len).sum()..];
    // Above a CSV's header, such a line is a title.
    let start = if rest.trim_ascii_start().starts_with(b"{") { rest } else { &start };
    let input = start.chain(input);
    match start.trim_ascii_start() {
        [] => bail!("the log is empty"),
        [b'{', b'0'..=b'9', ..] => sub::parse(input),
        [b'{', ..] => json::parse(input),
        [b'<', ..] => xml::parse(input),
        start if stats::begins(start) => stats::parse(input),
        _ => csv::parse(input),
    }
}
