//! Tells a file's notes on its run, which differ between any two runs, from its results.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

const OF_TIMINGS: &str = "duration elapsed fps latency pid seconds threads throughput time \
    timestamp timing timings";
const OF_THE_SETUP: &str = "arch args argv asset backend backends build cmd command comment comments commit \
    compiler cpu created date description device devices dir directory driver engine executor file \
    filename folder generator git gpu host hostname identifier input isa machine mode model \
    models note notes os path platform remark remarks revision run runtime simd title tool user uuid version \
    versions xmlns";
/// These outweigh a word before them: `time_domain_error` is no timing.
const OF_RESULTS: &str = "answer checksum class diff domain error label loss mse output \
    prediction result score snr step steps text";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Timing,
    Setup,
    Result,
}

pub fn is_timing(name: &str) -> bool {
    kinds(name).any(|kind| kind == Kind::Timing)
}

/// Whether text is a date or a path, or has the name of a note.
pub fn is_note(name: &str, text: &str) -> bool {
    static DATE_OR_PATH: LazyLock<Regex> = LazyLock::new(|| {
        let date = "[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{1,2}:[0-9]{2}:[0-9]{2}";
        Regex::new(&format!(r"^(?:{date}|\.{{0,2}}/[^/]+/|[A-Za-z]:\\)")).expect("it is valid")
    });
    DATE_OR_PATH.is_match(text) || kinds(name).any(|kind| kind != Kind::Result)
}

/// In each part of a dotted name, the last word that is listed decides.
fn kinds(name: &str) -> impl Iterator<Item = Kind> {
    name.split('.')
        .filter(|part| part.bytes().any(|byte| byte.is_ascii_alphabetic()))
        .filter_map(kind_of)
}

fn kind_of(part: &str) -> Option<Kind> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[A-Z]?[a-z]+|[A-Z]+").expect("it is valid"));
    static KINDS: LazyLock<HashMap<&str, Kind>> = LazyLock::new(|| {
        let lists =
            [(OF_TIMINGS, Kind::Timing), (OF_THE_SETUP, Kind::Setup), (OF_RESULTS, Kind::Result)];
        lists
            .iter()
            .flat_map(|&(list, kind)| list.split(' ').map(move |word| (word, kind)))
            .collect()
    });
    let mut found = None;
    for word in WORD.find_iter(part).map(|word| word.as_str().to_ascii_lowercase()) {
        found = match (found, KINDS.get(&*word)) {
            // What follows is only a unit.
            (Some(_), _) if word == "per" => break,
            // As in `time_gpu`.
            (Some(Kind::Timing), Some(Kind::Setup)) | (_, None) => found,
            (_, Some(&kind)) => Some(kind),
        };
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_telling_word_decides() {
        for name in
            ["elapsed_s", "wallTime", "timings.score", "score_time", "time_per_step", "time_gpu"]
        {
            assert!(is_timing(name), "{name}");
        }
        for name in ["time_domain_error", "timeStep", "lifetime", "model"] {
            assert!(!is_timing(name), "{name}");
        }
        assert!(is_note("output_path", "a") && is_note("executorId", "a"));
        assert!(is_note("at", "2024-01-02T03:04") && is_note("out", "/tmp/a.json"));
        assert!(!is_note("model_output", "a") && !is_note("type", "I"));
    }
}
