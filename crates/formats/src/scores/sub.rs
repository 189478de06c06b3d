//! `vmaf --sub`: a subtitle for each frame, as in `{0}{1}frame: 0|vmaf: 80.000000|`.

use std::io::BufRead;

use anyhow::{Context, Result};

use super::ScoreLog;
use super::collector::Collector;

pub fn parse(input: impl BufRead) -> Result<ScoreLog> {
    let mut found = Collector::default();
    for (line, number) in input.lines().zip(1u64..) {
        // A lone carriage return ends a line too.
        for subtitle in line?.split('\r').map(str::trim).filter(|text| !text.is_empty()) {
            frame(subtitle, &mut found).with_context(|| format!("line {number}"))?;
        }
    }
    Ok(ScoreLog { is_per_frame_only: true, ..found.finish()? })
}

fn frame(subtitle: &str, found: &mut Collector) -> Result<()> {
    let closed = subtitle.strip_suffix('|').context("the log is cut short: no | ends the line")?;
    let mut fields = closed.split('|');
    let (_, number) = (fields.next().and_then(|first| first.split_once("}frame:")))
        .context("it does not begin like {0}{1}frame: 0, so it is not a vmaf score log")?;
    for field in fields {
        let (metric, text) =
            field.rsplit_once(':').with_context(|| format!("{field:.40?} is not `name: score`"))?;
        found.score(metric.trim(), text.trim())?;
    }
    found.end_frame(number.trim())
}
