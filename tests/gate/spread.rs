//! The cache, partitions and timing.

use std::fs;

use serde_json::json;

use super::{Project, printer};
use crate::common::{Ran, read_json, run, ulpgate};

fn calls(project: &Project, backend: &str) -> usize {
    project.read(backend).lines().count()
}

/// Both backends print `value` and log their calls; only `a`'s `more` differs.
fn logged(more: &str) -> Project {
    let backend =
        |name| format!("{}\nenv = {{ FAKE_CALLS = '{name}' }}", printer(&["cat", "value"]));
    let project = Project::with_backends(
        &format!("{}\n{more}", backend("a")),
        &format!("{}\ndepends_on = []", backend("b")),
    );
    project.write("value", "1");
    project
}

fn cached_run(project: &Project, arguments: &[&str]) -> Ran {
    let mut command = ulpgate(project.path());
    run(command.arg("run").args(arguments).env("ULPGATE_CACHE_DIR", project.path().join("cache")))
}

#[test]
fn only_a_reference_whose_dependencies_are_known_is_cached() {
    let unknown = logged("");
    (0..2).for_each(|_| _ = cached_run(&unknown, &[]).exits(0).never_says("cached"));
    assert_eq!(calls(&unknown, "a"), 2);

    let project = logged("depends_on = ['lib*']");
    project.write("library", "old");
    cached_run(&project, &[]).exits(0).never_says("cached");
    cached_run(&project, &[]).exits(0).says("1 with a cached reference");
    assert_eq!((calls(&project, "a"), calls(&project, "b")), (1, 2));
    cached_run(&project, &["--no-cache"]).exits(0).never_says("cached");
    cached_run(&project, &["--repeat", "2"]).exits(0).never_says("cached");
    cached_run(project.write("library", "new"), &[]).exits(0).never_says("cached");
    cached_run(project.write("value", "2"), &[]).exits(0).never_says("cached");
}

#[test]
fn a_damaged_entry_is_computed_again() {
    let project = logged("depends_on = ['value']");
    cached_run(&project, &[]).exits(0);
    let entry =
        fs::read_dir(project.path().join("cache/results-v1")).unwrap().next().unwrap().unwrap();
    let mut bytes = fs::read(entry.path()).unwrap();
    bytes[80] ^= 1;
    for damaged in [&bytes[..], &bytes[..7]] {
        fs::write(entry.path(), damaged).unwrap();
        cached_run(&project, &[]).exits(0).never_says("cached");
        cached_run(&project, &[]).exits(0).says("cached");
    }
}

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
        .says("lacks the planned cell");
    merge(project.write("cut", "{"), &["1", "cut", "3"]).exits(2).says("cut is not a report");
    project.limits("[default]\nabs = 1").run(&["--partition", "2/3"]).exits(0);
    merge(&project, &["1", "report.json", "3"]).exits(1).says("another plan");
    project.run(&[]).exits(0);
    merge(&project, &["report.json"]).exits(1).says("not from `run --partition`");
}

/// The engine sleeps by the frame, so no verdict here depends on the machine's speed.
#[test]
fn a_slowdown_against_a_recorded_run_fails() {
    let backend = printer(&["print", "1", "sleep-tenths", "{frames}"]);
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
