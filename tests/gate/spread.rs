//! Partitions and timing.

use serde_json::json;

use super::{Project, printer};
use crate::common::{Ran, read_json, run, ulpgate};

fn in_parts(b: &str) -> Project {
    let project = Project::printing("1", b);
    project.append(
        "ulpgate.toml",
        &(2..=5).map(|n| format!("[[case]]\nname = 'c{n}'\n")).collect::<String>(),
    );
    for part in ["1", "2", "3"] {
        project.run(&["--partition", &format!("{part}/3")]);
        project.write(part, project.read("report.json"));
    }
    project
}

fn merge(project: &Project, parts: &[&str]) -> Ran {
    run(ulpgate(project.path()).arg("merge").args(parts))
}

#[test]
fn the_parts_make_the_whole_plan_once() {
    let project = in_parts("1");
    merge(&project, &["3", "1", "2"]).exits(0).says("5 ok");
    merge(&project, &["1", "3"]).exits(1).says("part 2/3");
    merge(&project, &["1", "2", "2", "3"]).exits(1).says("doubled");
    merge(&in_parts("nan"), &["1", "2", "3"]).exits(1).says("5 failed");
    project.run(&["--partition", "4/3"]).exits(2);
}

#[test]
fn a_part_that_was_cut_or_planned_otherwise_fails() {
    let project = in_parts("1");
    let mut cut = read_json(&project.path().join("2"));
    cut["cells"].as_array_mut().unwrap().pop();
    merge(project.write("cut", cut.to_string()), &["1", "cut", "3"])
        .exits(1)
        .says("it was planned, and has no verdict");
    merge(project.write("cut", "{"), &["1", "cut", "3"]).exits(2).says("cut is not a report");
    project.limits("[default]\nabs = 1").run(&["--partition", "2/3"]).exits(0);
    merge(&project, &["1", "report.json", "3"]).exits(1).says("another plan");
    project.run(&[]).exits(0);
    merge(&project, &["report.json"]).exits(0).says("5 ok");
    merge(&project, &["report.json", "--json-out", "merged"]).exits(0);
    merge(&project, &["merged"]).exits(1).says("nothing says what else belongs");
}

/// The engine sleeps by the frame, so no verdict here depends on the machine's speed.
#[test]
fn a_slowdown_against_a_recorded_run_fails() {
    let backend =
        printer(&["print", "1", "sleep-tenths", "{frames}", "ignore", "{reference} {distorted}"]);
    let project = Project::with_backends(&backend, &backend);
    project.write("clip", [0; 12]);
    let bench = |more: &[&str]| {
        let input =
            "--ref clip --dist clip --width 1 --height 1 --pixfmt 400 --backends a".split(' ');
        run(ulpgate(project.path())
            .args(["bench", "--manifest", "ulpgate.toml"])
            .args(input)
            .args(more))
    };
    bench(&["--json-out", "then.json"]).exits(0).says("ms/frame");
    let mut then = read_json(&project.path().join("then.json"));
    for (ms, status, words) in [(1e6, 0, "OK 0.00x"), (1e-3, 1, "FAIL")] {
        then["rows"][0]["ms_per_frame"] = json!(ms);
        project.write("then.json", then.to_string());
        bench(&["--baseline", "then.json"]).exits(status).says(words);
    }
}
