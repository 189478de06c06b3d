//! Reads CTest's verdicts.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use regex::Regex;

use crate::commands::test::Test;
use crate::commands::test::judge::Verdict;
use crate::report::Status;

/// From `--output-junit`, which holds the tests in the order of the listing.
pub fn from_junit(path: &Path, tests: &[Test]) -> Result<Vec<Option<Verdict>>> {
    let mut reader = Reader::from_reader(BufReader::new(File::open(path)?));
    let (mut buffer, mut cases) = (Vec::new(), Vec::new());
    loop {
        buffer.clear();
        let tag = match reader.read_event_into(&mut buffer)? {
            Event::Start(tag) | Event::Empty(tag) => tag,
            Event::Eof => break,
            _ => continue,
        };
        if tag.name() == BytesStart::new("testcase").name() {
            cases.push([attribute(&tag, "name")?, attribute(&tag, "status")?, String::new()]);
        } else if let Some([.., message]) = cases.last_mut() {
            *message += &attribute(&tag, "message")?;
        }
    }
    if cases.is_empty() {
        return Ok(vec![None; tests.len()]);
    }
    let (ran, planned) = (cases.len(), tests.len());
    ensure!(
        cases.iter().map(|[name, ..]| name).eq(tests.iter().map(|test| &test.name)),
        "the {ran} tests that ctest ran are not the {planned} that it listed"
    );
    Ok(cases.into_iter().map(|[_, status, message]| Some(verdict_of(&status, message))).collect())
}

fn attribute(tag: &BytesStart, name: &str) -> Result<String> {
    let Some(found) = tag.try_get_attribute(name)? else { return Ok(String::new()) };
    Ok(found.normalized_value(XmlVersion::Implicit1_0)?.into_owned())
}

fn verdict_of(status: &str, mut reason: String) -> Verdict {
    let status = match status {
        "run" => Status::Ok,
        "disabled" => Status::Skip,
        // The name of the property that skipped it. Every other test that did not run has failed.
        "notrun" if reason.starts_with("SKIP_") => Status::Skip,
        "fail" => Status::Fail,
        _ => Status::Error,
    };
    // Newer versions say this much of every failure.
    if reason == "Failed" {
        reason.clear();
    }
    Verdict { status, reason }
}

/// From the status column of its progress lines. A CTest that is interrupted, or is older than
/// 3.21, leaves nothing else.
pub fn from_progress(output: &str, tests: &[Test]) -> Vec<Option<Verdict>> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^ *\d+/\d+ Test +#(\d+): .*?(   Passed|\*\*\*.*?) +[\d.]+ sec\r?$")
            .expect("it is valid")
    });
    let mut verdicts = HashMap::new();
    for (_, [number, column]) in LINE.captures_iter(output).map(|line| line.extract()) {
        let (status, reason) = match column.trim_start_matches([' ', '*']) {
            "Passed" => (Status::Ok, ""),
            reason @ ("Skipped" | "Not Run (Disabled)") => (Status::Skip, reason),
            reason => (Status::Fail, reason.trim_start_matches("Failed").trim()),
        };
        verdicts.insert(number.to_owned(), Verdict { status, reason: reason.into() });
    }
    tests.iter().map(|test| verdicts.remove(&(test.number + 1).to_string())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_status_column_passes_a_test() {
        let output = "1/5 Test #2: b .....   Passed    0.60 sec\r\n\
                      2/5 Test #1: a   Passed ....***Failed    0.11 sec\n\
                      3/5 Test #3: c ....Child killed***Exception:   0.26 sec\n\
                      4/5 Test #4: d ....***Skipped   0.06 sec\n    Start 5: e\n";
        let tests: Vec<_> = (0..5).map(|number| Test { number, ..Test::default() }).collect();
        let statuses = from_progress(output, &tests).into_iter().map(|said| Some(said?.status));
        let known = [Status::Fail, Status::Ok, Status::Fail, Status::Skip];
        assert!(statuses.eq(known.map(Some).into_iter().chain([None])));
    }
}
