//! The Test Anything Protocol, versions 12 to 14.

use std::sync::LazyLock;

use regex::Regex;

use crate::report::Status;

static PLAN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^1\.\.([0-9]+)\s*(?:#\s*(.*))?$").expect("it is valid"));
static POINT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(not )?ok\b\s*([0-9]+\b)?(?:[^#\\]|\\.)*(?:#\s*((?i:skip|todo\b)))?")
        .expect("it is valid")
});

/// What a test's standard output says of it. Indented and unknown lines say nothing.
pub fn judge(output: &str) -> (Status, String) {
    let mut plan = None;
    let (mut seen, mut passed) = (0_u64, 0_u64);
    let mut failures = Vec::new();
    for line in output.lines().map(str::trim_end) {
        if line.starts_with("Bail out!") {
            return (Status::Error, line.to_owned());
        }
        if let Some(found) = PLAN.captures(line) {
            let reason = found.get(2).map_or("it plans no subtest", |reason| reason.as_str());
            if plan.replace((found[1].parse().unwrap_or(u64::MAX), reason)).is_some() {
                return (Status::Error, "it printed two TAP plans".into());
            }
        } else if let Some(point) = POINT.captures(line) {
            seen += 1;
            if point.get(2).is_some_and(|number| number.as_str().parse() != Ok(seen)) {
                return (Status::Error, format!("subtest {seen} was due, but it printed {line:?}"));
            }
            let directive = point.get(3).map(|word| word.as_str().to_ascii_lowercase());
            match (point.get(1).is_none(), directive.as_deref()) {
                (true, None) | (false, Some("todo")) => passed += 1,
                (true, Some("skip")) => {}
                // As in Meson, that includes a pass where a failure was announced.
                _ => failures.push(line),
            }
        }
    }
    match (plan, failures.first()) {
        (Some((planned, _)), _) if planned != seen => {
            (Status::Error, format!("it planned {planned} subtests and ran {seen}"))
        }
        (_, Some(first)) => {
            (Status::Fail, format!("{} of {seen} subtests failed: {first}", failures.len()))
        }
        // A plan may come last, so without one nothing shows that the test reached its end.
        (None, _) => (Status::Error, format!("it printed no TAP plan (1..N) for {seen} subtests")),
        (Some((0, reason)), _) => (Status::Skip, reason.to_owned()),
        _ if passed == 0 => (Status::Skip, format!("all {seen} subtests were skipped")),
        _ if passed < seen => (Status::Ok, format!("{} of {seen} subtests skipped", seen - passed)),
        _ => (Status::Ok, String::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::Status::{Error, Fail, Ok, Skip};

    #[test]
    fn only_a_complete_and_clean_stream_passes() {
        for (output, verdict) in [
            ("TAP version 14\r\n1..2\r\nok 1 - a\r\n  not ok 1 nested\r\nnoise\r\nok 2\r\n", Ok),
            ("ok\nok # SKIP no GPU\nnot ok # TODO later\n1..3", Ok),
            ("1..1\nok 1 the \\# SKIP key", Ok),
            ("1..2\nok 1\nnot ok 2", Fail),
            ("1..1\nnot ok 1 # SKIP", Fail),
            ("1..1\nok 1 # TODO", Fail),
            ("1..0 # SKIP no GPU", Skip),
            ("1..1\nok 1 # skipped", Skip),
            ("1..169\nok 1\nok 2", Error),
            ("1..2\nok 1\nok 1", Error),
            ("1..1\nok 1\n1..1", Error),
            ("1..1\nokay", Error),
            ("1..1\nok 1\nBail out! no memory", Error),
            ("ok 1\nok 2", Error),
            ("", Error),
        ] {
            assert_eq!(super::judge(output).0, verdict, "{output}");
        }
    }
}
