//! `vmaf --xml`.

use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::ScoreLog;
use super::collector::Collector;

pub fn parse(input: impl BufRead) -> Result<ScoreLog> {
    let mut reader = Reader::from_reader(input);
    let mut found = Collector::default();
    document(&mut reader, &mut found)
        .with_context(|| format!("near byte {}", reader.buffer_position()))?;
    found.finish()
}

fn document(reader: &mut Reader<impl BufRead>, found: &mut Collector) -> Result<()> {
    let mut buffer = Vec::new();
    let mut depth = 0usize;
    let mut has_root = false;
    loop {
        buffer.clear();
        let event = match reader.read_event_into(&mut buffer) {
            Err(quick_xml::Error::Syntax(cause)) => bail!("the log is cut short: {cause}"),
            other => other?,
        };
        if let Event::Start(tag) | Event::Empty(tag) = &event {
            if depth == 0 {
                ensure!(!has_root, "more text follows the end of the log");
                ensure!(tag.name().0 == "VMAF", "it has no <VMAF>, so it is not a vmaf score log");
                has_root = true;
            }
            element(tag, found)?;
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.saturating_sub(1),
            Event::Eof if has_root && depth == 0 => return Ok(()),
            Event::Eof => bail!("the log is cut short: it ends before </VMAF>"),
            _ => {}
        }
    }
}

fn element(tag: &BytesStart, found: &mut Collector) -> Result<()> {
    match tag.name().0 {
        "VMAF" => attribute(tag, "version").map(|text| found.log.version = text),
        "frame" => {
            let number = attribute(tag, "frameNum")?.context("a frame has no frameNum")?;
            attributes(tag, "frameNum", |metric, text| found.score(metric, text))?;
            found.end_frame(&number)
        }
        "metric" => {
            let metric = attribute(tag, "name")?.context("a pooled metric has no name")?;
            attributes(tag, "name", |method, text| found.pooled(&metric, method, text))
        }
        "aggregate_metrics" => attributes(tag, "", |metric, text| found.aggregate(metric, text)),
        _ => Ok(()),
    }
}

fn attribute(tag: &BytesStart, name: &str) -> Result<Option<String>> {
    let Some(attribute) = tag.try_get_attribute(name)? else { return Ok(None) };
    Ok(Some(attribute.normalized_value(XmlVersion::Explicit1_0)?.trim().to_owned()))
}

fn attributes(
    tag: &BytesStart,
    except: &str,
    mut each: impl FnMut(&str, &str) -> Result<()>,
) -> Result<()> {
    // The collector refuses a doubled name, in less time than the parser's own check takes.
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute?;
        if attribute.key.0 != except {
            each(attribute.key.0, attribute.normalized_value(XmlVersion::Explicit1_0)?.trim())?;
        }
    }
    Ok(())
}
