//! A change is judged against its base, and cannot weaken the gate unseen.

use std::fs;

use super::{CASES, Project, manifest};
use crate::common::read_json;

const AGAINST: &str = "run --against HEAD --json-out report.json";
const KNOWN: &str = "[[known_failure]]\ncase = '*'\nreason = 'it is off'\n";

impl Project {
    fn limits(&self, rules: &str) {
        self.write("tolerances.toml", format!("version = 1\n{rules}\n"));
    }

    fn committed(limits: &str, values: [&str; 2], rest: &str) -> Self {
        let project = Self::new();
        project.write("ulpgate.toml", manifest(&["a", "b"], rest));
        project.limits(limits);
        project.gives(values);
        project.commit();
        project
    }

    /// Makes each backend give the value of the case's name in its own section.
    fn by_case(&self, backends: &[&str], rest: &str) {
        self.write("ulpgate.toml", manifest(backends, rest).replace(".x'", ".{case}'"));
    }

    fn changes(&self, list: &str) -> usize {
        read_json(&self.path("report.json"))["changes"][list].as_array().unwrap().len()
    }

    /// The plain run passes, and the one against the base only with a reviewer.
    #[track_caller]
    fn needs_a_reviewer(&self, weakening: &str) {
        self.run("run").exits(0);
        self.run(AGAINST).exits(1).says("need a reviewer's acceptance").says(weakening);
        self.run(&format!("{AGAINST} --accept-weakening")).exits(0).says("a reviewer accepted");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn a_looser_limit_fails_only_where_a_cell_needs_it() {
    let project = Project::committed("[default]\nabs = 1e-5", ["1.5", "1.5"], CASES);
    for rules in ["[default]\nabs = 0.1", "[default]\nabs = 1e-5\n[feature.'*']\nrel = 0.1"] {
        project.limits(rules);
        project.gives(["1.5", "1.5"]);
        project.run(AGAINST).exits(0).says("Weakenings that no cell needs");
        project.gives(["1.5", "1.55"]);
        project.needs_a_reviewer("abs 1e-5");
        // Both backends have moved together.
        project.gives(["1.55", "1.55"]);
        project.needs_a_reviewer("a@HEAD vs a");
    }
    project.gives(["1.5", "1.55"]);
    project.run(&format!("{AGAINST} --tolerances tolerances.toml")).exits(1);
    project.run(&format!("{AGAINST} --tolerance-abs 0.1")).exits(0);
    project.write("other.toml", "version = 1\n[default]\nabs = 0.1");
    project.write(
        "ulpgate.toml",
        format!("tolerances = 'other.toml'\n{}", manifest(&["a", "b"], CASES)),
    );
    project.needs_a_reviewer("abs 1e-5");

    project.write("ulpgate.toml", manifest(&["a", "b"], CASES));
    project.limits("[default]\nabs = 1e-6");
    project.gives(["1.5", "1.5"]);
    project.run(AGAINST).exits(0).never_says("Weakenings");
    project.run("run --accept-weakening").exits(2);
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn the_gate_of_the_base_runs_with_the_variables_of_its_cases() {
    let cases = "[[case]]\nname = 'sized'\nmatrix = { size = [1, 2] }";
    let project = Project::committed("[default]\nabs = 1e-5", ["1.5", "1.5"], CASES);
    project.write("ulpgate.toml", manifest(&["a", "b"], cases).replace("{case}", "{size}"));
    project.commit();
    project.limits("[default]\nabs = 1e-6");
    project.run(AGAINST).exits(0);
    project.limits("[default]\nabs = 0.1");
    project.run(AGAINST).exits(0).says("Weakenings that no cell needs");
    project.gives(["1.5", "1.55"]);
    project.needs_a_reviewer("abs 1e-5");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn whatever_hides_a_failing_cell_needs_a_reviewer() {
    let (project, all) = (Project::new(), ["a", "b", "c"]);
    let gives = |last: &str| {
        project.write(
            "engine",
            format!(
                "[a]\none=1\ntwo=2\n[b]\none=1\ntwo=2\n[c]\none=1\ntwo={last}\n[d]\none=1\ntwo=2"
            ),
        );
    };
    project.by_case(&all, CASES);
    gives("2");
    project.commit();
    let (first, _) = CASES.rsplit_once("[[case]]").unwrap();
    let changes = [
        (&all[..], first.to_owned(), "case two"),
        (&all, format!("{CASES}extended = true"), "case two"),
        (&all, format!("{CASES}backends = ['a', 'b']"), "backends of case two"),
        (&all[..2], CASES.into(), "backend c"),
        (&all, format!("platforms = ['macos']\n{CASES}"), "`platforms` of backend c"),
    ];
    for (backends, rest, weakening) in changes {
        project.by_case(backends, &rest);
        gives("2");
        project.run(AGAINST).exits(0).says("no cell needs").says(weakening);
        gives("2.5");
        project.needs_a_reviewer(weakening);
    }
    project.by_case(
        &all,
        &format!("{CASES}[[known_failure]]\ncase = 'two'\nbackend = 'c'\nreason = 'new'"),
    );
    project.needs_a_reviewer("known failure two / c");
    let sound = fs::read_to_string(project.path("ulpgate.toml")).unwrap().replace("'c.", "'d.");
    project.write("ulpgate.toml", sound.split("[[known").next().unwrap());
    project.needs_a_reviewer("`command` of backend c");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn a_baseline_that_is_blessed_anew_needs_a_reviewer_and_then_lets_the_reference_move() {
    let project = super::blessed();
    project.commit();
    project.gives(["1.75", "1.75"]);
    project.run(&format!("{AGAINST} --accept-weakening")).exits(1);
    project.run("bless").exits(0);
    project.needs_a_reviewer("blessed anew");
    fs::remove_dir_all(project.path("baselines")).unwrap();
    project.run(&format!("{AGAINST} --accept-weakening")).exits(1).says("a@HEAD 1.5, a 1.75");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn a_known_failure_excuses_the_error_that_was_known() {
    let known = KNOWN.replace("'*'", "'one'");
    let project = Project::new();
    let gives = |value: &str| {
        project.write("engine", format!("[a]\none=1\ntwo=2\n[b]\none={value}\ntwo=2"))
    };
    project.by_case(&["a", "b"], &format!("{CASES}{known}"));
    gives("1.001");
    project.commit();
    project.run(AGAINST).exits(0).says("`ceiling = 2e-3` would fit");
    gives("1.01");
    project.run("run").exits(0);
    project.run(AGAINST).exits(1).says("was off by 1.00e-3").says("1 new");
    for garbage in ["1e6", "0"] {
        gives(garbage);
        project.run("run").exits(1).says("as large as its values");
    }
    project.by_case(&["a", "b"], &format!("{CASES}{known}ceiling = 2e-3"));
    gives("1.003");
    project.run("run").exits(1).says("its ceiling is 2e-3");
    gives("1.001");
    project.commit();
    project.by_case(&["a", "b"], &format!("{CASES}{known}ceiling = 2e-2"));
    gives("1.01");
    project.needs_a_reviewer("up to 2e-2");
    // Mending it, and removing its entry, weakens nothing.
    project.by_case(&["a", "b"], CASES);
    project.limits("[feature.two]\nabs = 1e-9");
    gives("1");
    project.run(AGAINST).exits(0);
    assert_eq!([project.changes("mended"), project.changes("excused")], [1, 0]);
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn the_summary_has_failures_weakenings_growth_and_mended_cells_in_that_order() {
    let (project, names) = (Project::new(), ["broken", "hidden", "grown", "mended", "same"]);
    let gives = |values: [f64; 5]| {
        let lines = |values: [f64; 5]| {
            names.iter().zip(values).map(|(name, it)| format!("{name}={it}\n")).collect::<String>()
        };
        project.write("engine", format!("[a]\n{}[b]\n{}", lines([1.0; 5]), lines(values)));
    };
    project
        .by_case(&["a", "b"], &names.map(|name| format!("[[case]]\nname = '{name}'\n")).concat());
    project.limits("[default]\nabs = 1e-3");
    gives([1.0, 1.0, 1.000_001, 1.1, 1.000_1]);
    project.commit();
    project.limits("[default]\nabs = 1e-3\n[feature.hidden]\nabs = 0.1");
    gives([1.1, 1.01, 1.000_1, 1.0, 1.000_2]);
    let ran = project.run(&format!("{AGAINST} --md-out report.md"));
    assert!(ran.exits(1).stdout.find("FAIL hidden") < ran.stdout.find("FAIL broken"));
    let page = fs::read_to_string(project.path("report.md")).unwrap();
    let (summary, _) = page.split_once("<details>").unwrap();
    let places = names.map(|name| summary.find(&format!("| {name} / {name}")));
    assert!(places[0].is_some() && places[..4].is_sorted() && places[4].is_none(), "{summary}");
    assert!(summary.lines().count() < 40 && summary.contains("off by 1.00e-6"), "{summary}");
}

#[test]
#[cfg(unix)]
fn an_optional_backend_that_the_change_loses_needs_a_reviewer() {
    use std::os::unix::fs::PermissionsExt;
    let own = "[backend.c]\ncommand = ['./c', '{case}']\noutput = 'stdout'\ncapture = '(?<x>.+)'\noptional = true\n";
    let project = Project::new();
    project.write("c", "#!/bin/sh\necho 1.5");
    fs::set_permissions(project.path("c"), fs::Permissions::from_mode(0o755)).unwrap();
    project.write("ulpgate.toml", manifest(&["a", "b"], &format!("{own}{CASES}")));
    project.commit();
    fs::remove_file(project.path("c")).unwrap();
    project.needs_a_reviewer("backend c");
    project.commit();
    project.run(AGAINST).exits(0);
}

#[test]
#[cfg(unix)]
fn the_base_has_its_submodules_and_keeps_its_build() {
    let (project, library) = (Project::new(), Project::new());
    library.commit();
    let source = library.repository.path().to_str().unwrap();
    project.git(&["-c", "protocol.file.allow=always", "submodule", "add", source, "library"]);
    let log = library.path("builds");
    let build = format!(
        "build = ['sh', '-c', 'test engine -nt library/gate/engine || {{ sleep 0.1; cp library/gate/engine .; pwd >>\"$0\"; }}', {log:?}]\n"
    );
    project.write(
        "ulpgate.toml",
        manifest(&["a", "b"], CASES).replace("output =", &format!("{build}output =")),
    );
    fs::remove_file(project.path("engine")).unwrap();
    project.write(".gitignore", "engine");
    project.commit();
    // Nothing is left to fetch from.
    fs::remove_dir_all(library.repository.path().join(".git")).unwrap();
    for _ in 0..2 {
        project.run(AGAINST).exits(0).says("4 ok");
        assert_eq!(fs::read_to_string(&log).unwrap().lines().count(), 2);
    }
    project.write("library/gate/engine", "[a]\nx = 2.5\n[b]\nx = 2.5\n");
    project.run(AGAINST).exits(1).says("a@HEAD 1.5, a 2.5");
    project.git(&[
        "-C",
        "library",
        "commit",
        "--quiet",
        "--no-gpg-sign",
        "--all",
        "--message",
        "moved",
    ]);
    project.commit();
    project.run(AGAINST).exits(0);
    project.run("run --against HEAD~1").exits(1).says("a@HEAD~1 1.5, a 2.5");
    project.has_no_other_worktree();
    assert_eq!(project.git(&["-C", "library", "worktree", "list"]).stdout.lines().count(), 1);
    assert_eq!(project.git(&["status", "--short"]).stdout, "");
}
