//! Numbers that an engine prints, found by regular expressions.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use regex::{Regex, RegexBuilder};
use ulpgate_formats::output::{Output, Series};
use ulpgate_formats::scores::{Score, ScoreLog};

/// The group that numbers a match. Without it, matches count from 0.
const FRAME: &str = "frame";
/// The name of a pattern's first group, if it names none.
const UNNAMED: &str = "value";

#[derive(Clone, Debug)]
pub struct Capture(Vec<Regex>);

impl Capture {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let compile = |pattern: &String| {
            let regex = RegexBuilder::new(pattern).multi_line(true).crlf(true).build()?;
            ensure!(!metrics_of(&regex).is_empty(), "`{pattern}` has no group for a number");
            Ok(regex)
        };
        ensure!(!patterns.is_empty(), "`capture` needs a pattern");
        patterns.iter().map(compile).collect::<Result<_>>().map(Self)
    }

    pub fn numbers_frames(&self) -> bool {
        self.0.iter().any(has_frames)
    }

    /// A pattern that numbers no frames gives a list of its own length, and so has no gaps.
    pub fn mark_ragged(&self, output: &mut Output) {
        let lists = self.0.iter().filter(|regex| !has_frames(regex)).flat_map(metrics_of);
        for (_, name) in lists {
            if let Some(Series::Scores(scores)) = output.series.get_mut(name) {
                scores.is_ragged = true;
            }
        }
    }

    pub fn read(&self, text: &str) -> Result<ScoreLog> {
        let mut metrics: IndexMap<&str, BTreeMap<u64, f64>> = IndexMap::new();
        let mut spans = BTreeMap::new();
        for regex in &self.0 {
            let groups = metrics_of(regex);
            ensure!(regex.is_match(text), "nothing that it printed matches `{regex}`");
            for found in regex.captures_iter(text) {
                let frame = found.name(FRAME).map(|frame| frame.as_str().trim().parse::<u64>());
                let frame = frame.transpose().context("a captured frame is not a whole number")?;
                for (name, number) in
                    groups.iter().filter_map(|&(n, name)| Some((name, found.get(n)?)))
                {
                    let series = metrics.entry(name).or_default();
                    let frame = frame.unwrap_or(series.len() as u64);
                    let value = parse(number.as_str()).with_context(|| name.to_owned())?;
                    ensure!(
                        series.insert(frame, value).is_none(),
                        "{name} has frame {frame} twice"
                    );
                    spans.insert(number.start(), number.end());
                }
            }
        }
        refuse_cut_numbers(text, &spans)?;
        let frames: BTreeSet<u64> = metrics.values().flat_map(BTreeMap::keys).copied().collect();
        let column = |(name, series): (&str, BTreeMap<u64, f64>)| {
            let score = |frame| series.get(frame).map_or(Score::Absent, |&v| Score::Number(v));
            (name.to_owned(), frames.iter().map(score).collect())
        };
        let metrics = metrics.into_iter().map(column).collect();
        let decimals = common_decimals(spans.iter().map(|(&start, &end)| text[start..end].trim()));
        Ok(ScoreLog {
            metrics,
            decimals,
            frames: frames.into_iter().collect(),
            ..ScoreLog::default()
        })
    }
}

fn has_frames(regex: &Regex) -> bool {
    regex.capture_names().flatten().any(|name| name == FRAME)
}

/// Each metric's group and name.
fn metrics_of(regex: &Regex) -> Vec<(usize, &str)> {
    let groups = || regex.capture_names().enumerate().skip(1).filter(|(_, n)| *n != Some(FRAME));
    let named: Vec<_> = groups().filter_map(|(group, name)| Some((group, name?))).collect();
    if named.is_empty() {
        groups().take(1).map(|(group, _)| (group, UNNAMED)).collect()
    } else {
        named
    }
}

fn parse(number: &str) -> Result<f64> {
    // Microsoft's C library prints `-nan(ind)`.
    let number = number.trim().trim_end_matches("(ind)");
    number.parse().ok().with_context(|| match number.replacen(',', ".", 1).parse::<f64>() {
        Ok(_) => format!("`{number}` has a decimal comma; make the engine print in the C locale"),
        Err(_) => format!("`{number:.40}` is not a number"),
    })
}

/// A pattern that stops inside a number would judge 76,667 as 76, and 1.5e-7 as 1.5.
fn refuse_cut_numbers(text: &str, spans: &BTreeMap<usize, usize>) -> Result<()> {
    for (&start, &end) in spans {
        let (number, rest) = (&text[start..end], &text.as_bytes()[end..]);
        let is_whole = !number.contains(['.', 'e', 'E']);
        let cause = match rest {
            [b',', b'0'..=b'9', ..] if is_whole && !spans.contains_key(&(end + 1)) => {
                "what looks like a decimal comma"
            }
            [b'.', b'0'..=b'9', ..] if is_whole => "its decimals",
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] | [b'e' | b'E', b'0'..=b'9', ..] => {
                "its exponent"
            }
            _ => continue,
        };
        bail!("the pattern takes `{number}` and stops before {cause}");
    }
    Ok(())
}

/// The decimals of a fixed format such as `%.2f`, if all finite numbers are in one.
fn common_decimals<'a>(numbers: impl Iterator<Item = &'a str>) -> Option<u32> {
    const FULL_PRECISION: usize = 13;
    let finite = numbers.filter(|number| number.contains(|c: char| c.is_ascii_digit()));
    let decimals = |number: &str| {
        Some(number.split_once('.').filter(|_| !number.contains(['e', 'E']))?.1.len())
    };
    let all: BTreeSet<_> = finite.map(decimals).collect();
    let only = (*all.first()?).filter(|&decimals| all.len() == 1 && decimals < FULL_PRECISION)?;
    Some(only as u32)
}
