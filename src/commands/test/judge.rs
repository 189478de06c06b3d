//! The tool's verdict on a test and ulpgate's own account of it, joined into one outcome.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::exchange::{Ended, Witnessed};
use super::tap;
use crate::process::Exit;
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
    /// The command that it ran as, if the verdict fails the run.
    pub command_line: Option<String>,
    pub elapsed: Duration,
}

impl Outcome {
    pub(super) fn new(verdict: Status, note: impl Into<String>) -> Self {
        let (output, elapsed) = Default::default();
        Self { verdict, note: note.into(), output, command_line: None, elapsed }
    }
}

/// What CTest or Meson says of a test.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub status: Status,
    /// In the tool's words, if it gave any.
    pub reason: String,
}

/// What ulpgate needs to know of a test to find more wrong with it than its tool does.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub must_fail: bool,
    pub skip_status: Option<i32>,
    pub speaks_tap: bool,
}

/// `tool` is the tool's verdict; `seen` is what the stand-in saw, if the tool started one.
pub fn judge(rules: &Rules, tool: Option<Verdict>, seen: Option<Witnessed>) -> Outcome {
    let Some(tool) = tool else {
        let outcome = Outcome::new(Status::Error, "not run to its end: the tool gave no verdict");
        return with_evidence(outcome, seen);
    };
    let (own, note) = match &seen {
        Some(Witnessed { ended: Some(ended), stdout, stderr, is_whole, .. }) => {
            own_verdict(rules, &tool, ended, [stdout, stderr], *is_whole)
        }
        Some(_) => {
            (Status::Error, format!("the tool ended it, as at a time limit. {}", tool.reason))
        }
        None if tool.status == Status::Skip => (Status::Skip, tool.reason),
        None => (Status::Error, format!("not run. {}", tool.reason)),
    };
    // Whatever ulpgate makes of a test, it ends no better than its tool says.
    let verdict = match tool.status {
        Status::Ok => own,
        _ if own == Status::Ok => tool.status,
        _ => own.max(tool.status),
    };
    with_evidence(Outcome::new(verdict, note.trim_end_matches(['.', ' '])), seen)
}

fn with_evidence(mut outcome: Outcome, seen: Option<Witnessed>) -> Outcome {
    let Some(seen) = seen else { return outcome };
    outcome.elapsed = seen.ended.map(|ended| ended.elapsed).unwrap_or_default();
    if outcome.verdict.fails() {
        outcome.command_line = seen.command_line;
        outcome.output =
            [&seen.stdout, &seen.stderr].map(|it| console::strip_ansi_codes(end_of(it))).concat();
    }
    outcome
}

pub fn end_of(output: &str) -> &str {
    let start = output.len().saturating_sub(OUTPUT_KEPT);
    (start..).find_map(|boundary| output.get(boundary..)).unwrap_or_default()
}

fn own_verdict(
    rules: &Rules,
    tool: &Verdict,
    ended: &Ended,
    [stdout, stderr]: [&str; 2],
    is_whole: bool,
) -> (Status, String) {
    let exit = match &ended.exit {
        Ok(exit) => exit,
        Err(obstacle) => return (Status::Error, obstacle.clone()),
    };
    let skips = exit.code().is_some() && exit.code() == rules.skip_status;
    let described = || match (exit.success(), tool.reason.as_str()) {
        (_, "") => exit.to_string(),
        (true, reason) => reason.to_owned(),
        (false, reason) => format!("{exit}: {reason}"),
    };
    let last_words = || {
        let line = stdout.lines().chain(stderr.lines()).rfind(|line| !line.trim().is_empty());
        line.map_or(exit.to_string(), |line| format!("{exit}: {}", brief(line)))
    };
    // The tool was told 0 for a test that handed its work over, so this much is ours to judge.
    match exit {
        Exit::Status(_) | Exit::Signal(_) => {}
        Exit::HandedOver(_) if skips && !tool.status.fails() => {
            return (Status::Skip, last_words());
        }
        Exit::HandedOver(_) if exit.code().is_some() => return (Status::Fail, exit.to_string()),
        _ => return (Status::Error, exit.to_string()),
    }
    if rules.speaks_tap && exit.success() {
        if !is_whole {
            return (Status::Error, "its output is past the limit of 16 MiB".into());
        }
        match tap::judge(stdout) {
            (Status::Fail, note) if rules.must_fail && tool.status == Status::Ok => {
                return (Status::Ok, format!("failed as expected: {note}"));
            }
            (status, note) if status.fails() || !tool.status.fails() => return (status, note),
            _ => {}
        }
    }
    match tool.status {
        Status::Skip if skips => (Status::Skip, last_words()),
        Status::Skip => (Status::Skip, described()),
        Status::Ok if rules.must_fail => (Status::Ok, format!("failed as expected: {exit}")),
        Status::Ok => announced_skip(&format!("{stdout}\n{stderr}")).unwrap_or_else(|| {
            let note = (!exit.success()).then(|| format!("{exit}, which its properties allow"));
            (Status::Ok, note.unwrap_or_default())
        }),
        _ if exit.code().is_none() => (Status::Error, exit.to_string()),
        status if rules.must_fail && exit.success() && tool.reason.is_empty() => {
            (status, "passed, but was expected to fail".into())
        }
        status if exit.success() && tool.reason.is_empty() => {
            (status, format!("{exit}, but the tool fails it by its output"))
        }
        status => (status, described()),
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
    fn no_account_of_a_test_improves_on_its_tools_verdict() {
        let handed_over = |code| Exit::HandedOver(Box::new(Exit::Status(code)));
        let exits = [Exit::Status(0), Exit::Status(77), Exit::Signal(6), handed_over(77)];
        for (exit, flags) in exits.iter().flat_map(|exit| (0..4).map(move |flags| (exit, flags))) {
            let rules =
                Rules { must_fail: flags & 1 > 0, skip_status: Some(77), speaks_tap: flags > 1 };
            for stdout in ["", "SKIP", "1..1\nok", "1..1\nnot ok", "1..0"] {
                let outcome = |status: Option<Status>| {
                    let ended = Ended { exit: Ok(exit.clone()), elapsed: Duration::ZERO };
                    let seen = Witnessed {
                        ended: Some(ended),
                        stdout: stdout.into(),
                        stderr: String::new(),
                        is_whole: true,
                        command_line: None,
                    };
                    let tool = status.map(|status| Verdict { status, reason: String::new() });
                    judge(&rules, tool, Some(seen)).verdict
                };
                for status in [None, Some(Status::Fail), Some(Status::Error)] {
                    assert!(outcome(status).fails(), "{exit} {rules:?} {stdout:?} {status:?}");
                }
                assert_ne!(outcome(Some(Status::Skip)), Status::Ok);
            }
        }
        let unseen_pass = Verdict { status: Status::Ok, reason: String::new() };
        assert!(judge(&Rules::default(), Some(unseen_pass), None).verdict.fails());
    }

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
