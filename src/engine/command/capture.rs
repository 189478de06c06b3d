//! Numbers that an engine prints, found by regular expressions.

mod cuts;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use regex::{Regex, RegexBuilder};
use ulpgate_formats::output::{Output, Series};
use ulpgate_formats::scores::{Score, ScoreLog};

use self::cuts::Taken;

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
        let mut metrics: IndexMap<&str, BTreeMap<u64, Score>> = IndexMap::new();
        let (mut spans, mut taken) = (BTreeMap::new(), Taken::new(text));
        for regex in &self.0 {
            let groups = metrics_of(regex);
            ensure!(regex.is_match(text), "nothing that it printed matches `{regex}`");
            for found in regex.captures_iter(text) {
                let frame = found.name(FRAME).inspect(|frame| _ = taken.add(frame.range()));
                let frame = frame.map(|frame| frame.as_str().trim().parse::<u64>());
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
                    let span = taken.add(number.range());
                    spans.insert(span.start, (span.end, regex.as_str()));
                }
            }
        }
        for (&start, &(end, pattern)) in &spans {
            taken.check_whole(start..end, pattern)?;
        }
        let frames: BTreeSet<u64> = metrics.values().flat_map(BTreeMap::keys).copied().collect();
        let column = |(name, series): (&str, BTreeMap<u64, Score>)| {
            let score = |frame| series.get(frame).copied().unwrap_or(Score::Absent);
            (name.to_owned(), frames.iter().map(score).collect())
        };
        let metrics = metrics.into_iter().map(column).collect();
        let decimals = common_decimals(spans.iter().map(|(&start, &(end, _))| &text[start..end]));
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

fn parse(number: &str) -> Result<Score> {
    // Microsoft's C library prints `-nan(ind)`.
    let number = number.trim().trim_end_matches("(ind)");
    let nearest =
        number.parse().ok().with_context(|| match number.replacen(',', ".", 1).parse::<f64>() {
            Ok(_) => {
                format!("`{number}` has a decimal comma; make the engine print in the C locale")
            }
            Err(_) => format!("`{number:.40}` is not a number"),
        })?;
    Score::exactly(number, nearest)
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
