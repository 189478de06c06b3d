//! Follows a page of the manual as a reader would.
//!
//! A block that follows a line ending in "`NAME`:" is saved as that file. The commands of `sh` and
//! `console` blocks are run, if they are ulpgate's or FFmpeg's.

use std::path::Path;
use std::process::Command;

use regex::Regex;

use super::{Ran, run, ulpgate};

pub enum Step {
    Save { name: String, text: String },
    Run { words: Vec<String>, shown: Vec<String> },
}

pub fn steps(page: &str) -> Vec<Step> {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let blocks = Regex::new(r"(?s)(?:`([^`\n]+)`:\n\n)?```(\w*)\n(.*?)```").unwrap();
    let mut steps = Vec::new();
    for block in blocks.captures_iter(&text) {
        let (language, body) = (&block[2], &block[3]);
        if !["sh", "console"].contains(&language) {
            let name = block.get(1).map(|name| name.as_str().into());
            steps.extend(name.map(|name| Step::Save { name, text: body.into() }));
            continue;
        }
        for line in body.replace("\\\n", " ").lines() {
            match (line.strip_prefix("$ ").or((language == "sh").then_some(line)), steps.last_mut())
            {
                (Some(command), _) => {
                    let words =
                        shlex::split(command.trim_start_matches("git bisect run ")).unwrap();
                    steps.push(Step::Run { words, shown: Vec::new() });
                }
                (None, Some(Step::Run { shown, .. })) => shown.push(line.into()),
                (None, _) => panic!("{page}: no command comes before {line:?}"),
            }
        }
    }
    steps
}

/// Each command must reach a verdict. `fit` may change its words, or refuse it. Returns what each
/// printed, with what the page shows of that.
pub fn follow(
    page: &str,
    folder: &Path,
    fit: impl Fn(&mut Vec<String>) -> bool,
) -> Vec<(Ran, Vec<String>)> {
    let mut results = Vec::new();
    for step in steps(page) {
        let (mut words, shown) = match step {
            Step::Save { name, text } => {
                std::fs::write(folder.join(name), text).unwrap();
                continue;
            }
            Step::Run { words, shown } => (words, shown),
        };
        if words[0] == "ffmpeg" {
            run(Command::new("ffmpeg").args(&words[1..]).current_dir(folder)).exits(0);
        } else if words[0] == "ulpgate" && fit(&mut words) {
            let ran = run(ulpgate(folder).args(&words[1..]));
            assert!(matches!(ran.code, Some(0 | 1)), "{words:?}\n{}\n{}", ran.stdout, ran.stderr);
            results.push((ran, shown));
        }
    }
    results
}
