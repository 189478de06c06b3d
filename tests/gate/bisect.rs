//! `--bisect`: only a commit that shows the fault is called bad.

use super::{Project, fake, printer};
use crate::common::{run, support_program, ulpgate};

#[test]
fn each_ending_has_its_status() {
    let (one, two) = (printer(&["print", "1"]), printer(&["print", "2"]));
    let unbuilt = format!("{one}\nbuild = {}", fake(&["exit", "1"]));
    let absent = "command = ['./absent']\noutput = 'json'";
    let optional = format!("{one}\n[backend.c]\n{absent}\noptional = true");
    let crashing = printer(&["exit", "3"]);
    let beside_a_crash = format!("{two}\n[backend.c]\n{crashing}");
    let known = format!("{one}\n[[known_failure]]\ncase = 'numbers'\nreason = 'once'");
    for (candidate, statuses) in [
        (&*one, [0, 0]),
        (&two, [1, 1]),
        (&beside_a_crash, [1, 1]),
        (&crashing, [125, 1]),
        (&unbuilt, [125, 125]),
        (absent, [125, 125]),
        (&optional, [125, 125]),
        (&known, [125, 125]),
        ("no manifest parses this", [125, 125]),
    ] {
        let project = Project::with_backends(&one, candidate);
        let found = ["--bisect", "--bisect=any"].map(|flag| project.run(&[flag]).code.unwrap());
        assert_eq!(found, statuses, "{candidate}");
    }
    Project::with_backends(&one, &unbuilt).run(&[]).exits(2);
    Project::new().run(&["--bisect"]).exits(125).says("has no ulpgate.toml");
}

#[test]
fn a_mistake_in_the_command_ends_the_bisection() {
    let project = Project::printing("1", "1");
    let with = |words: &str| run(ulpgate(project.path()).args(words.split(' ')));
    with("run --bisect --feature-s psnr").exits(128);
    with("run --bisect=crash").exits(128);
    with("run --bisect --json-out ulpgate.toml/report.json").exits(128);
    with("diff --bisect --ref absent.y4m --dist absent.y4m").exits(128).says("absent.y4m");
}

#[test]
fn the_program_is_built_before_it_is_looked_for() {
    let project = super::vmaf::with_clips();
    let with = |steps: &str| {
        let mut command = super::vmaf::diff(&project);
        let step = format!("'{}' {steps}", support_program("fake-engine").display());
        run(command.args(["--bisect", "--vmaf-binary", "absent", "--build-with", &step]))
    };
    with("warn broken exit 1").exits(125).says("broken").never_says("no program");
    with("write built yes").exits(125).says("no program at absent");
    assert_eq!(project.read("built"), "yes");
}

#[cfg(unix)]
#[test]
fn git_finds_the_faulty_commit_beyond_those_that_do_not_build_or_run() {
    let project = Project::new();
    let git = |words: &[&str]| {
        let mut git = std::process::Command::new("git");
        git.current_dir(project.path()).env("GIT_CONFIG_GLOBAL", "/dev/null").env("LC_ALL", "C");
        run(git.args(["-c", "user.name=n", "-c", "user.email=n@example.com"]).args(words))
    };
    git(&["init"]).exits(0);
    let (sound, faulty) = (printer(&["print", "1"]), printer(&["print", "2"]));
    let unbuilt = format!("{sound}\nbuild = {}", fake(&["exit", "1"]));
    let crashing = printer(&["exit", "3"]);
    let history = [&sound, &sound, &crashing, &unbuilt, &unbuilt, &sound, &faulty, &faulty];
    for (number, candidate) in history.into_iter().enumerate() {
        let manifest = Project::with_backends(&sound, candidate).read("ulpgate.toml");
        project.write("ulpgate.toml", manifest);
        git(&["add", "."]).exits(0);
        git(&["commit", "--allow-empty", "-m", &format!("change {number}")]).exits(0);
    }
    git(&["bisect", "start", "HEAD", "HEAD~7"]).exits(0);
    git(&["bisect", "run", crate::common::ULPGATE, "run", "--bisect"])
        .exits(0)
        .says("skipping this commit");
    git(&["log", "-1", "--format=%s", "refs/bisect/bad"]).says("change 6");
}
