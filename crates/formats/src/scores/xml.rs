//! `vmaf --xml`, and the XML of libvmaf 1 and of `run_vmaf`.

use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::ScoreLog;
use super::collector::Collector;

const DEEPEST_NESTING: usize = 64;

pub fn parse(input: impl BufRead) -> Result<ScoreLog> {
    let mut reader = Reader::from_reader(input);
    let mut found = Collector::default();
    document(&mut reader, &mut found)
        .with_context(|| format!("near byte {}", reader.buffer_position()))?;
    found.finish()
}

fn document(reader: &mut Reader<impl BufRead>, found: &mut Collector) -> Result<()> {
    let mut buffer = Vec::new();
    // The elements that are open, from the root.
    let mut open = Vec::<String>::new();
    let mut has_root = false;
    // A frame ends with its element, which may hold more of its scores.
    let mut frame = None;
    // Since the last tag. It comes in pieces, around references and CDATA sections.
    let mut text = String::new();
    loop {
        buffer.clear();
        let event = match reader.read_event_into(&mut buffer) {
            Err(quick_xml::Error::Syntax(cause)) => bail!("the log is cut short: {cause}"),
            other => other?,
        };
        if matches!(event, Event::Start(_) | Event::Empty(_) | Event::End(_) | Event::Eof) {
            match (open.last(), std::mem::take(&mut text).trim()) {
                (_, "") => {}
                (None, _) => ensure!(!has_root, "more text follows the end of the log"),
                _ if matches!(event, Event::Eof) => {}
                (Some(name), text) if frame.is_some() => found.stray_in_frame(name, text)?,
                (Some(name), text) => found.stray(name, text)?,
            }
        }
        if let Event::Start(tag) | Event::Empty(tag) = &event {
            let name = tag.name().0;
            if open.is_empty() {
                ensure!(!has_root, "more text follows the end of the log");
                let is_log = matches!(name, "VMAF" | "result");
                ensure!(is_log, "it has no <VMAF>, so it is not a vmaf score log");
                has_root = true;
            }
            ensure!(
                open.len() < DEEPEST_NESTING,
                "elements are nested past the limit of {DEEPEST_NESTING}"
            );
            open.push(name.into());
            if name == "frame" {
                ensure!(frame.is_none(), "a frame is inside another");
                frame = Some(attribute(tag, "frameNum")?.context("a frame has no frameNum")?);
            }
            element(tag, &open[0], frame.is_some(), found)?;
        }
        match event {
            Event::End(_) | Event::Empty(_) => {
                let closes_frame = open.pop().is_some_and(|name| name == "frame");
                frame.take_if(|_| closes_frame).map_or(Ok(()), |at| found.end_frame(&at))?;
            }
            Event::Text(piece) => text.push_str(&piece),
            Event::CData(piece) => text.push_str(&piece),
            Event::GeneralRef(name) => text.push_str(&unescape(&format!("&{};", &*name))?),
            Event::Eof if has_root && open.is_empty() => return Ok(()),
            Event::Eof => bail!("the log is cut short: it ends before its root element does"),
            _ => {}
        }
    }
}

fn element(tag: &BytesStart, root: &str, in_frame: bool, found: &mut Collector) -> Result<()> {
    match tag.name().0 {
        "frame" if root == "VMAF" => {
            attributes(tag, "frameNum", |metric, text| found.score(metric, text))
        }
        "frame" => attributes(tag, "frameNum", |name, text| found.stray_in_frame(name, text)),
        inner if in_frame => {
            attributes(tag, "", |name, text| found.stray_in_frame(&format!("{inner}.{name}"), text))
        }
        "VMAF" => {
            found.log.version = attribute(tag, "version")?;
            attributes(tag, "version", |name, text| found.stray(name, text))
        }
        "metric" => {
            let metric = attribute(tag, "name")?.context("a pooled metric has no name")?;
            attributes(tag, "name", |method, text| found.pooled(&metric, method, text))
        }
        "aggregate_metrics" => attributes(tag, "", |metric, text| found.aggregate(metric, text)),
        "aggregate" => attributes(tag, "", |name, text| found.aggregate_of_run_vmaf(name, text)),
        "fyi" => {
            found.pooling = attribute(tag, "poolMethod")?.or(found.pooling.take());
            attributes(tag, "", |name, text| found.stray(name, text))
        }
        "params" => Ok(()),
        other => attributes(tag, "", |name, text| found.stray(&format!("{other}.{name}"), text)),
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
    let mut has_exception = false;
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute?;
        if attribute.key.0 == except {
            ensure!(!std::mem::replace(&mut has_exception, true), "{except} appears twice");
        } else {
            each(attribute.key.0, attribute.normalized_value(XmlVersion::Explicit1_0)?.trim())?;
        }
    }
    Ok(())
}
