//! However a run ends, its reports agree with its exit status and nothing is lost.

use std::process::{Command, Stdio};

use super::{Project, fake, printer};
use crate::common::{Ran, read_json, run, ulpgate};

const REPORTS: &str = "--json-out r.json --md-out r.md --junit-out r.xml --html-out r.html";

fn gate(project: &Project, more: &[&str]) -> Command {
    let mut command = ulpgate(project.path());
    command.arg("run").args(more).args(REPORTS.split(' '));
    command
}

#[track_caller]
fn all_say_failed(project: &Project) {
    assert_eq!(read_json(&project.path().join("r.json"))["passed"], false);
    assert!(project.read("r.xml").contains("<error"));
    for view in ["r.md", "r.html"].map(|name| project.read(name)) {
        assert!(view.contains("FAILED") && !view.contains("PASSED"), "{view}");
    }
}

#[test]
fn no_earlier_pass_outlives_a_run_that_could_not_start() {
    let project = Project::printing("1", "1");
    for mistake in [["--backends", "a,z"], ["--repeat", "never"], ["--manifest", "absent.toml"]] {
        run(&mut gate(&project, &[])).exits(0);
        run(&mut gate(&project, &mistake)).exits(2);
        all_say_failed(&project);
    }
}

/// Starts a command whose engine writes `started` and then hangs, and sends it a signal.
#[cfg(unix)]
fn stopped(project: &Project, command: &mut Command, signal: i32) {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !project.path().join("started").exists() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    // SAFETY: the process is our child, and has not been waited for.
    unsafe { libc::kill(child.id().cast_signed(), signal) };
    assert!(!child.wait().unwrap().success());
    std::fs::remove_file(project.path().join("started")).unwrap();
}

#[cfg(unix)]
#[test]
fn no_earlier_pass_outlives_a_signal() {
    let project = Project::printing("1", "1");
    let sound = project.read("ulpgate.toml");
    let hangs = sound.replacen(
        "\"print\"",
        "\"write\",\"started\",\"\",\"sleep-tenths\",\"100\",\"print\"",
        1,
    );
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        run(&mut gate(project.write("ulpgate.toml", &sound), &[])).exits(0);
        stopped(project.write("ulpgate.toml", &hangs), &mut gate(&project, &[]), signal);
        all_say_failed(&project);
    }
}

#[cfg(unix)]
#[test]
fn a_bless_that_is_interrupted_changes_nothing() {
    let engine = printer(&["cat", "value", "write", "{case}", "", "sleep-tenths", "PAUSE"]);
    let project = Project::new();
    let manifest = |pause| {
        let slow = format!("[backend.slow]\n{}\n", engine.replace("PAUSE", pause));
        let quick = format!("[backend.quick]\n{}\n", printer(&["cat", "value"]));
        let cases = "[[case]]\nname = 'first'\nbackends = ['quick', 'other']\n\
                     [[case]]\nname = 'started'\nbackends = ['slow', 'other']\n";
        format!("version = 1\n{quick}{slow}[backend.other]\n{}\n{cases}", printer(&[]))
    };
    project.write("ulpgate.toml", manifest("0")).write("value", "1");
    run(ulpgate(project.path()).arg("bless")).exits(0).says("2 new");
    let before = project.read("baselines/first/first.json");
    std::fs::remove_file(project.path().join("started")).unwrap();
    project.write("ulpgate.toml", manifest("100")).write("value", "2");
    stopped(&project, ulpgate(project.path()).args(["bless", "--jobs", "1"]), libc::SIGINT);
    assert_eq!(project.read("baselines/first/first.json"), before);
}

#[test]
fn a_report_that_cannot_be_written_fails_the_others_and_stops_none() {
    for broken in ["r.json", "r.html"] {
        let project = Project::printing("1", "1");
        project.write(&format!("{broken}/a folder is in the way"), "");
        run(&mut gate(&project, &[])).exits(2).says("cannot write").never_says("PASSED");
        assert!(
            project.read("r.xml").contains("<error") && project.read("r.xml").contains("a vs b")
        );
        assert!(project.read("r.md").contains("FAILED"));
    }
}

#[test]
fn one_path_serves_one_report_and_no_input_is_lost() {
    let project = Project::printing("1", "1");
    project.run(&["--md-out", "sub/../report.json"]).exits(2).says("both --json-out and --md-out");
    let log = "Frame,m\n0,1\n";
    project.write("a.csv", log).write("b.csv", log);
    run(ulpgate(project.path()).args("compare a.csv b.csv --md-out a.csv".split(' '))).exits(2);
    assert_eq!(project.read("a.csv"), log);
    project.run(&["--partition", "1/1"]).exits(0);
    run(ulpgate(project.path()).args("merge report.json --json-out report.json".split(' ')))
        .exits(2);
}

#[test]
fn closed_streams_cost_no_report() {
    let built = format!("{}\nbuild = {}", printer(&["print", "1.0"]), fake(&[]));
    let project = Project::with_backends(&printer(&["print", "1"]), &built);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = gate(&project, &[]);
    command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer);
    assert_eq!(command.status().unwrap().code(), Some(0));
    assert_eq!(read_json(&project.path().join("r.json"))["passed"], true);
}

#[test]
fn no_command_lets_a_name_speak_to_github_or_a_terminal() {
    let b = format!("{}\ndevice = '(on .*)'", printer(&["print", "1 2", "warn", "on \u{1b}[2J"]));
    let project = Project::with_backends(&printer(&["print", "1 2"]), &b);
    let manifest = project.read("ulpgate.toml").replace("'numbers'", "'##[error]x'");
    project.write("ulpgate.toml", manifest).limits("[default]\nabs = 9");
    run(&mut gate(&project, &[])).exits(0);
    assert!(!project.read("r.html").contains('\u{1b}'));
    for command in ["selftest", "bless", "calibrate --verbose"] {
        let ran =
            run(ulpgate(project.path()).args(command.split(' ')).env("GITHUB_ACTIONS", "true"));
        let mut resume = None;
        for line in ran.says("##[error]").stdout.lines().chain(ran.stderr.lines()) {
            assert!(resume.is_some() || !line.contains("##["), "{command}: {line}");
            resume = match resume {
                Some(token) => Some(token).filter(|token| line != format!("::{token}::")),
                None => line.strip_prefix("::stop-commands::"),
            };
        }
    }
}

#[test]
fn the_cache_sees_a_file_however_an_argument_names_it() {
    for argument in ["--config=value", "-cvalue", "@value", "a=1:b=value:c=2"] {
        let reference = format!("{}\ndepends_on = []", printer(&["show", argument]));
        let project = Project::with_backends(&reference, &printer(&["print", "1"]));
        let gate = || {
            run(ulpgate(project.path())
                .arg("run")
                .env("ULPGATE_CACHE_DIR", project.path().join("cache")))
        };
        project.write("value", "1");
        gate().exits(0);
        gate().exits(0).says("cached");
        project.write("value", "2");
        gate().exits(1);
    }
}

/// Two cases, whose first part has run.
fn in_two_parts() -> Project {
    let project = Project::with_backends(&printer(&["cat", "e.py"]), &printer(&["print", "1"]));
    project.write("e.py", "1").append("ulpgate.toml", "[[case]]\nname = 'more'");
    project.run(&["--partition", "1/2"]).exits(0);
    project.write("first.json", project.read("report.json"));
    project
}

fn merged_with(project: &Project, second: &[&str]) -> Ran {
    project.run(&[&["--partition", "2/2"], second].concat());
    run(ulpgate(project.path()).args(["merge", "first.json", "report.json"]))
}

#[test]
fn merge_joins_only_parts_of_one_run() {
    let project = in_two_parts();
    merged_with(&project, &[]).exits(0);
    merged_with(&project, &["--backends", "a,z"])
        .exits(1)
        .says("its run did not finish: no backend");
    merged_with(&project, &["--repeat", "2"])
        .exits(1)
        .says("--repeat is 2 here and 1 in first.json");
    merged_with(project.write("e.py", "1\n"), &[]).exits(1).says("its a is another program");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn merge_joins_only_parts_of_one_revision() {
    let project = in_two_parts();
    let git = |words: &str| {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
        run(Command::new("git").current_dir(project.path()).args(identity).args(words.split(' ')))
            .exits(0);
    };
    project.write("kernel.c", "old");
    ["init --quiet", "add kernel.c", "commit --quiet --no-gpg-sign -m one"]
        .into_iter()
        .for_each(git);
    project.run(&["--partition", "1/2"]).exits(0);
    project.write("first.json", project.read("report.json"));
    merged_with(project.write("e.py", "1\n"), &[]).exits(0).says("different builds of a");
    merged_with(project.write("kernel.c", "new"), &[]).exits(1).says("with changes");
    git("commit --quiet --no-gpg-sign --all -m two");
    merged_with(&project, &[]).exits(1).says("the revision is");

    // The engine is outside the repository, and reads nothing of the revision.
    let outside = Project::printing("1", "1").read("ulpgate.toml");
    project
        .write("ulpgate.toml", outside)
        .run(&["--against", "HEAD~1"])
        .exits(1)
        .says("today was compared with today");
}
