//! Two builds of libvmaf, which need not have the same extractors or metrics.

use std::env::consts::EXE_SUFFIX;
use std::process::Command;

use super::Project;
use super::vmaf::{diff, on_fake, with_clips};
use crate::common::{ENGINE, run, support_program, ulpgate};

/// Clips, and the programs `sound` and `faulty`.
fn with_builds() -> Project {
    let project = with_clips();
    for name in ["sound", "faulty"] {
        let copy = project.path().join(format!("{name}{EXE_SUFFIX}"));
        std::fs::copy(support_program("fake-engine"), copy).unwrap();
    }
    project
}

fn on_both(project: &Project, fault: &str, more: &str) -> Command {
    let mut command = diff(project);
    command.args("--vmaf-binary sound --vmaf-binary faulty".split(' ')).args(more.split(' '));
    command.env("FAKE_REAL", ENGINE).env("FAKE_FAULT", fault);
    command
}

fn pairs(project: &Project) -> Vec<String> {
    let name = |it: &serde_json::Value| it.as_str().unwrap().replace(".exe", "");
    let pair =
        |it: &serde_json::Value| format!("{} {}", name(&it["backend_a"]), name(&it["backend_b"]));
    project.cells().iter().map(pair).collect()
}

#[test]
fn the_second_build_is_judged_against_the_first() {
    let project = with_builds();
    run(&mut on_both(&project, "", "--features psnr --backends scalar")).exits(0);
    assert_eq!(pairs(&project), ["scalar@sound scalar@faulty"]);
    run(&mut on_both(&project, "drift", "--features psnr")).exits(1);
    assert_eq!(pairs(&project), ["cpu@sound cpu@faulty"]);
    if cfg!(unix) {
        let words = shlex::split(project.cells()[0]["reproduce"].as_str().unwrap()).unwrap();
        let mut again = ulpgate(project.path());
        again.args(&words[1..]).env("FAKE_REAL", ENGINE).env("FAKE_FAULT", "drift");
        run(&mut again).exits(1).says("0 ok, 1 failed");
    }
    run(&mut on_both(&project, "", "--backends cpu,cpu@fault")).exits(2).says("no build `fault`");
    run(&mut on_both(&project, "", "--vmaf-binary ./sound")).exits(2).says("are one build");
}

/// The flags and the rules that the first cell with a missing metric proposes.
fn advice(project: &Project) -> (String, String) {
    let pattern = regex::Regex::new(r"add (--.*?), or put this .*?: (pair = \[.*?\}\])").unwrap();
    let notes: String = project.cells().iter().map(|it| it["note"].as_str().unwrap()).collect();
    let (_, [flags, rules]) =
        pattern.captures(&notes).unwrap_or_else(|| panic!("{notes}")).extract();
    (flags.into(), rules.into())
}

#[test]
fn the_proposed_flags_and_rules_mend_a_metric_that_only_one_build_has() {
    let project = with_builds();
    for (fault, features, proposed, summary) in [
        ("renamed", "psnr,motion", "--rename-metric speed2=integer_motion2", "2 ok"),
        ("no-metric", "psnr", "--ignore-metric psnr_cr", "1 metric ignored"),
    ] {
        let with = |more: &str| {
            run(&mut on_both(&project, fault, format!("--features {features} {more}").trim()))
        };
        with("").exits(1);
        let (flags, rules) = advice(&project);
        assert_eq!(flags, proposed);
        with(&flags).exits(0).says(summary).never_says("unused");
        project.limits(&rules);
        with("").exits(0).says(summary).never_says("unused");
        project.limits("");
    }
}

#[test]
fn a_rule_hides_no_other_fault() {
    let project = with_clips();
    let with = |fault, more: &str| run(on_fake(&project, fault).args(more.split(' ')));
    with("renamed", "--rename-metric speed2=integer_motion2").exits(0);
    with("drift", "--ignore-metric psnr_cr").exits(1);
    with("drift", "--rename-metric psnr_cb=chroma").exits(1).says("chroma");
    with("drift", "--rename-metric psnr_cb=psnr_cr").exits(1).says("to both psnr_cb and psnr_cr");
    with("", "--ignore-metric psnr_*").exits(1).says("nothing was compared");
    with("", "--ignore-metric pnsr_y").exits(0).says("unused rule --ignore-metric pnsr_y");
    with("", "--rename-metric psnr_y").exits(2).says("OLD=NEW");
    project.limits("pair = [{ name = '.*', ignore = true }]");
    with("drift", "--tolerances tolerances.toml").exits(1).says("psnr_cb");
}

#[test]
fn a_build_is_asked_only_for_the_extractors_that_it_has_unless_they_are_named() {
    let project = with_builds();
    let suite = |more: &str| {
        let mut command = ulpgate(project.path());
        command.args("run --vmaf-binary faulty --json-out report.json".split(' '));
        command.args(more.split(' ')).env("FAKE_REAL", ENGINE).env("FAKE_LACKS", "psnr_hvs vif");
        run(command.env("ULPGATE_CACHE_DIR", project.path().join("cache")))
    };
    suite("extremes/psnr extremes/float_psnr scene/psnr")
        .exits(0)
        .says("lacks these extractors: psnr_hvs");
    let skips: Vec<_> = project.cells().into_iter().filter(|it| it["status"] == "SKIP").collect();
    assert_eq!(skips.len(), 1);
    assert_eq!([&skips[0]["feature"], &skips[0]["skip"]], ["psnr_hvs", "no_extractor"]);
    suite("--case border --features psnr,vif").exits(1).says("problem loading feature extractor");
    assert_eq!(project.statuses(), ["OK", "SKIP", "ERROR"]);
    suite("border/float_psnr border/vif").exits(1).says("none of its cells was judged");
}
