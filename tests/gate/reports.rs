//! The views of one report.

use quick_xml::events::Event;

use super::page::hostile_project;
use super::{Project, npy, printer};
use crate::common::{Ran, read_json, run, ulpgate};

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

fn on_github(project: &Project, arguments: &str) -> Ran {
    let mut command = ulpgate(project.path());
    command.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", "summary.md");
    run(command.args(arguments.split(' ')))
}

#[test]
fn on_github_failures_are_annotations_and_the_table_is_in_the_summary() {
    let project = hostile_project();
    project.write("summary.md", "an earlier step\n");
    let ran = on_github(&project, "run");
    let lines: Vec<_> = ran.exits(1).stdout.lines().collect();
    let token = lines[0].strip_prefix("::stop-commands::").unwrap();
    let obeyed: Vec<_> = lines.iter().skip_while(|line| **line != format!("::{token}::")).collect();
    assert_eq!(obeyed.len(), 2, "{obeyed:?}");
    assert!(
        obeyed[1].starts_with("::error title=ERROR ")
            && obeyed[1].contains("%3A%3Aerror%3A%3A%250A")
    );
    let summary = project.read("summary.md");
    assert!(summary.starts_with("an earlier step\n") && summary.contains("| ERROR |"));
}

#[test]
fn annotations_and_the_summary_keep_within_githubs_limits_with_the_worst_first() {
    let project = Project::new();
    for n in 0..30 {
        project.write(&format!("a/t{n}.npy"), npy(&[0.0]));
        project.write(&format!("b/t{n}.npy"), npy(&[n as f32 + 2.0]));
    }
    project.write("summary.md", "x".repeat(995_000) + "\n");
    let ran = on_github(&project, "compare a b --tolerance-abs 1");
    let errors: Vec<_> =
        ran.exits(1).stdout.lines().filter(|it| it.starts_with("::error")).collect();
    assert_eq!(errors.len(), 10);
    assert!(errors[0].contains("t29") && errors[9].contains("21 more findings"), "{errors:?}");
    let summary = project.read("summary.md");
    let own = &summary[995_000..];
    assert!(summary.len() <= 1_000_000 && own.contains("## FAIL t29"), "{own}");
    assert!(own.contains("of 30 findings.") && own.contains("of 30 rows."), "{own}");
}

#[test]
fn a_long_annotation_is_cut_and_keeps_its_command() {
    let project = Project::with_backends(&printer(&["print", "1"]), &printer(&["exit", "1"]));
    let manifest = project.read("ulpgate.toml").replace("numbers", &":".repeat(5000));
    project.write("ulpgate.toml", manifest);
    project.run(&["--partition", "1/1"]).exits(1);
    let mut report = read_json(&project.path().join("report.json"));
    report["cells"][0]["note"] = "é%\n".repeat(1 << 11).into();
    report["cells"][0]["reproduce"] = "ulpgate run".into();
    report["warnings"] = (0..200).map(|n| format!("{n} {}", "%".repeat(6000))).collect();
    let ran = on_github(project.write("long.json", report.to_string()), "merge long.json");
    let lines = |kind| ran.exits(1).stdout.lines().filter(move |line| line.starts_with(kind));
    assert_eq!((lines("::warning").count(), lines("::error").count()), (10, 1));
    assert!(lines("::").all(|line| line.len() <= 4096));
    assert!(lines("::error").all(|line| line.ends_with("[cut]%0Areproduce: ulpgate run")));

    let summary = project.read("summary.md");
    assert!(summary.len() < 1 << 20 && summary.contains(" warnings. `--html-out`"));
    assert!(summary.contains("ulpgate run") && summary.contains("Run the commands below from "));
}
