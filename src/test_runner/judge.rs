//! From a finished test to its verdict.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::cmake_regex::Pattern;
use super::tap;
use crate::process::{Exit, Finished};
use crate::report::Status;

/// How much of the end of a failed test's output goes into reports.
const OUTPUT_KEPT: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct Outcome {
    /// FAIL if the test ran to its end and says that it failed; ERROR if it did not get there.
    pub verdict: Status,
    pub note: String,
    /// Empty unless the verdict fails the run.
    pub output: String,
    pub elapsed: Duration,
}

impl Outcome {
    pub(super) fn new(verdict: Status, note: impl Into<String>) -> Self {
        Self { verdict, note: note.into(), output: String::new(), elapsed: Duration::ZERO }
    }
}

/// How a build system reads one test's status and output.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub must_fail: bool,
    /// Whether a crash satisfies `must_fail`.
    pub crash_is_a_failure: bool,
    pub pass_status: i32,
    pub skip_status: Option<i32>,
    /// The status of a test that could not do its job, which `must_fail` does not excuse.
    pub error_status: Option<i32>,
    /// If there are any, one must match, and the status does not count.
    pub pass_patterns: Vec<Pattern>,
    pub fail_patterns: Vec<Pattern>,
    pub skip_patterns: Vec<Pattern>,
    pub speaks_tap: bool,
}

pub fn judge(rules: &Rules, finished: &Finished) -> Outcome {
    let (verdict, note) = verdict_of(rules, finished);
    let mut outcome = Outcome { elapsed: finished.elapsed, ..Outcome::new(verdict, note) };
    if verdict.fails() {
        for text in [&finished.stdout.text, &finished.stderr.text] {
            let start = text.len().saturating_sub(OUTPUT_KEPT);
            outcome.output.extend((start..).find_map(|boundary| text.get(boundary..)));
        }
    }
    outcome
}

fn verdict_of(rules: &Rules, finished: &Finished) -> (Status, String) {
    let exit = &finished.exit;
    let Some(status) = exit.code().filter(|status| Some(*status) != rules.error_status) else {
        let crashed = exit.code().is_none() && matches!(exit, Exit::Signal(_) | Exit::Status(_));
        if crashed && rules.must_fail && rules.crash_is_a_failure {
            return (Status::Ok, format!("failed as expected: {exit}"));
        }
        return (Status::Error, exit.to_string());
    };
    // CTest's patterns see each line with a plain newline at its end.
    let output: String = finished.stdout.text.lines().flat_map(|line| [line, "\n"]).collect();
    let (verdict, note) = if Some(status) == rules.skip_status {
        let reason = output.lines().rfind(|line| !line.trim().is_empty());
        (
            Status::Skip,
            reason.map_or(exit.to_string(), |reason| format!("{exit}: {}", brief(reason))),
        )
    } else if let Some(pattern) = first_match(&rules.skip_patterns, &output) {
        (Status::Skip, format!("its output matches {pattern:?}"))
    } else if rules.speaks_tap && status != rules.pass_status {
        (Status::Error, exit.to_string())
    } else if finished.stdout.dropped > 0 && (rules.speaks_tap || !rules.fail_patterns.is_empty()) {
        (Status::Error, "its output is past the limit of 16 MiB, and may hide a failure".into())
    } else if rules.speaks_tap {
        tap::judge(&output)
    } else {
        by_status_and_patterns(rules, exit, &output)
    };
    match (verdict, rules.must_fail) {
        (Status::Ok, true) => (Status::Fail, "passed, but was expected to fail".into()),
        (Status::Fail, true) => (Status::Ok, format!("failed as expected: {note}")),
        (Status::Ok, false) if !rules.speaks_tap => {
            announced_skip(&output).unwrap_or((verdict, note))
        }
        _ => (verdict, note),
    }
}

fn first_match<'a>(patterns: &'a [Pattern], output: &str) -> Option<&'a str> {
    patterns.iter().find(|pattern| pattern.regex.is_match(output)).map(|pattern| &*pattern.written)
}

fn by_status_and_patterns(rules: &Rules, exit: &Exit, output: &str) -> (Status, String) {
    if let Some(pattern) = first_match(&rules.fail_patterns, output) {
        return (Status::Fail, format!("its output matches {pattern:?}"));
    }
    let status_passes = exit.code() == Some(rules.pass_status);
    match first_match(&rules.pass_patterns, output) {
        None if !rules.pass_patterns.is_empty() => {
            let wanted: Vec<_> = rules.pass_patterns.iter().map(|p| &p.written).collect();
            (Status::Fail, format!("its output matches none of {wanted:?}"))
        }
        _ if status_passes => (Status::Ok, String::new()),
        Some(pattern) => (Status::Ok, format!("{exit}, but its output matches {pattern:?}")),
        None => (Status::Fail, exit.to_string()),
    }
}

/// Reads the output of a test that passed by its status for signs that it did not run.
fn announced_skip(output: &str) -> Option<(Status, String)> {
    static SIGNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            // A colour code before the word ends in a letter.
            r"(?-u)(\b|\[[0-9;]*m)SKIP(PED|PING)?\b|^\s*\[?(?i:skip(ped|ping)?)\s*([:\]]|$)",
            r"(?-u)\b0 SKIP(PED)?\b|\bSKIP(PED)?\s*[:=]\s*0\s*($|[,;)]|\s\w+[:=])",
            r"(?m)^\[  PASSED  \] ([0-9]+) tests?\.",
        ]
        .map(|pattern| Regex::new(pattern).expect("it is valid"))
    });
    let [skip, none_skipped, gtest_passed] = &*SIGNS;
    let line = output.lines().find(|line| skip.is_match(line) && !none_skipped.is_match(line));
    let note = line.map(|line| format!("it printed {:?}", brief(line)));
    // GoogleTest counts for itself, so one skipped case need not discredit the others.
    match gtest_passed.captures(output) {
        Some(count) if &count[1] == "0" => {
            Some((Status::Skip, note.unwrap_or("GoogleTest ran no test".into())))
        }
        Some(_) => Some((Status::Ok, note?)),
        None => Some((Status::Skip, note?)),
    }
}

fn brief(line: &str) -> String {
    line.trim().chars().take(200).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skip_is_told_from_talk_of_skipping() {
        let skips = |output| announced_skip(output).is_some_and(|(v, _)| v == Status::Skip);
        for output in [
            "SKIP",
            "starting\nmoe_test: SKIP (no GPU)",
            "\x1b[33mSKIPPED\x1b[0m",
            "Skipping: no device",
            "SKIP: 0 devices found",
            "[  PASSED  ] 0 tests.",
        ] {
            assert!(skips(output), "{output}");
        }
        for output in [
            "skipping 3 frames",
            "SKIP_SLOW is not set",
            "5 PASSED, 0 SKIPPED",
            "PASS=5 SKIP=0 FAIL=0",
            "[  PASSED  ] 9 tests.\n[  SKIPPED ] 1 test, listed below:",
        ] {
            assert!(!skips(output), "{output}");
        }
    }
}
