//! The views of one report.

use quick_xml::events::Event;

use super::{Project, printer};
use crate::common::{run, ulpgate};

const VIEWS: [&str; 4] = ["--md-out", "out/report.md", "--junit-out", "out/report.xml"];

fn count(project: &Project, element: &str) -> usize {
    let xml = project.read("out/report.xml");
    let mut reader = quick_xml::Reader::from_str(&xml);
    let mut found = 0;
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) if tag.name().as_ref() == element => found += 1,
            Event::Eof => return found,
            _ => {}
        }
    }
}

#[test]
fn every_view_shows_the_failure() {
    let project = Project::printing("1 2", "1 nan");
    project.run(&VIEWS).exits(1).says("reproduce: ");
    assert_eq!(project.cells()[0]["worst"]["b"], "NaN");
    assert_eq!(project.cells()[0]["per_metric_max_abs_diff"]["value"], f64::MAX);
    assert!(project.read("out/report.md").contains("| FAIL |"));
    assert_eq!((count(&project, "testcase"), count(&project, "failure")), (1, 1));
}

#[test]
fn junit_fails_when_nothing_was_compared() {
    let project = Project::printing("1", "1");
    project.run(&[&VIEWS[..], &["--backends", "a"]].concat()).exits(1);
    assert_eq!(count(&project, "error"), 1);
}

#[test]
fn names_and_engine_output_stay_text() {
    let shouts = printer(&["warn", "\u{1b}[2J</failure>\n::error::x\n```", "exit", "1"]);
    let project = Project::with_backends(&printer(&["print", "1"]), &shouts);
    let manifest = project.read("ulpgate.toml").replace("'numbers'", "'<img src=x>|[a](b)'");
    let ran = project.write("ulpgate.toml", manifest).run(&VIEWS);
    ran.exits(1).never_says("\u{1b}");
    assert!(!ran.stdout.lines().any(|line| line.trim_start().starts_with("::")));
    let markdown = project.read("out/report.md");
    assert!(markdown.contains(r"| &lt;img src=x&gt;\|\[a\](b) |"), "{markdown}");
    assert!(!markdown.lines().any(|line| !line.starts_with("    ") && line.contains('<')));
    assert_eq!((count(&project, "error"), count(&project, "img")), (1, 0));
}

#[test]
fn only_listed_variables_are_recorded() {
    let project = Project::printing("1", "1");
    let mut command = ulpgate(project.path());
    command.args(["run", "--json-out", "report.json"]);
    run(command.env("API_TOKEN", "hunter2").env("ZE_AFFINITY_MASK", "0.1")).exits(0);
    let report = project.read("report.json");
    assert!(report.contains("ZE_AFFINITY_MASK") && !report.contains("hunter2"));
}
