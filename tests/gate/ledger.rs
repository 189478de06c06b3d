//! Whatever the user asks for is judged, skipped with leave, or named.

use serde_json::json;

use super::vmaf::{diff, on_fake, with_clips};
use super::{Project, fake, printer};
use crate::common::{ENGINE, Ran, read_json, run, support_program, ulpgate};

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/toy-model.json");

/// The 19x19 clips as a case of a manifest with these backends.
fn of_clips(backends: &str, more: &str) -> Project {
    let project = with_clips();
    let case = "name = 'c'\nreference = 'ref.yuv'\ndistorted = 'dis.yuv'\nwidth = 19\nheight = 19";
    project.write("ulpgate.toml", format!("version = 1\n{backends}\n[[case]]\n{case}\n{more}\n"));
    project
}

fn bundled(more: &str) -> Project {
    of_clips("[backend.scalar]\nbundled = 'scalar'\n[backend.cpu]\nbundled = 'cpu'", more)
}

/// A manifest of the faulty `vmaf`, whose `sycl` has this fault.
fn faulty(fault: &str, more: &str) -> Project {
    let program = support_program("fake-engine");
    let backend = |name| {
        let env = format!("FAKE_REAL = '{ENGINE}', FAKE_FAULT = '{fault}'");
        format!("[backend.{name}]\nvmaf = '{}'\nenv = {{ {env} }}\n", program.display())
    };
    of_clips(&(backend("cpu") + &backend("sycl")), more)
}

#[test]
fn a_name_whose_cells_are_all_skipped_was_never_done() {
    let project = bundled("");
    project.run(&["--features", "psnr"]).exits(0);
    project.run(&["--features", "psnr,cambi"]).exits(1).says("ERROR feature cambi");
    project.run(&["psnr", "cambi"]).exits(1).says("none of its cells was judged");
    let project = bundled("features = ['psnr']");
    project.run(&["--model", MODEL]).exits(1).says("ERROR model toy-model");
    let ledger = &read_json(&project.path().join("report.json"))["ledger"];
    assert_eq!(ledger[2], json!({"kind": "model", "name": "toy-model", "fate": "undone"}));
    Project::printing("1", "1").run(&["--model", MODEL]).exits(1).says("ERROR model toy-model");
}

#[test]
fn a_misspelt_name_in_a_flag_fails_and_an_idle_one_is_named() {
    let project = with_clips();
    let with = |flags: &[&str]| run(on_fake(&project, "").args(flags));
    with(&["--hold-exact", "sycl", "syl"]).exits(1).says("did you mean `sycl`?");
    with(&["--fp16-features", "pnsr"]).exits(1).says("did you mean `psnr`?");
    with(&["--hold-exact", "cuda"]).exits(0).says("unused rule --hold-exact cuda");
    with(&["--fp16-features", "ciede"]).exits(0).says("unused rule --fp16-features ciede");
    with(&["--calibration-table", "gpus.yaml"]).exits(0).says("no --gpu-id chooses");
    with(&["--hold-exact", "sycl", "--fp16-features", "psnr"]).exits(0).never_says("unused");
}

#[test]
fn a_folder_of_baselines_that_is_named_must_be_there() {
    let project = Project::printing("1", "1");
    let manifest =
        project.read("ulpgate.toml").replace("version = 1", "version = 1\nbaselines = 'gold'");
    project.write("ulpgate.toml", manifest).run(&[]).exits(1).says("ERROR file gold");
    project.run(&["--no-baselines"]).exits(0);
    run(ulpgate(project.path()).arg("bless")).exits(0);
    project.run(&[]).exits(0).says("2 ok");
}

#[test]
fn a_rule_that_matches_nothing_is_named_and_a_slip_of_the_pen_fails() {
    let project = bundled("features = ['psnr']");
    let under = |rules: &str| project.limits(rules).run(&[]);
    under("[default]\nabs = 1\n[feature.pnsr]\nabs = 0").exits(1).says("did you mean `psnr`?");
    under("[default]\n[feature.pnsr]\nabs = 1").exits(0).says("unused rule feature.pnsr");
    under("[default]\nabs = 1\n[feature.ciede]\n[[override]]\nmetric = 'psnr_u'")
        .exits(0)
        .says("unused rules feature.ciede, override metric=psnr_u")
        .says("2 settings unused");
    under("[feature.psnr]\nabs = 1").exits(0).never_says("unused");
    project.append("ulpgate.toml", "[[known_failure]]\ncase = 'gone'\nreason = 'x'");
    project.run(&[]).exits(0).says("unused known failure gone");
}

#[test]
fn a_metric_that_both_sides_mostly_lack_is_named() {
    let project = Project::new();
    let frame = |n| json!({"frameNum": n, "metrics": if n == 0 { json!({"m": 1, "rare": 2}) } else { json!({"m": 1}) }});
    let log = json!({"frames": (0..100).map(frame).collect::<Vec<_>>()}).to_string();
    project.write("a.json", &log).write("b.json", &log);
    run(ulpgate(project.path()).args(["compare", "a.json", "b.json"]))
        .exits(0)
        .says("WARNING: absent on both sides, so not judged: rare in 99 of 100 frames")
        .says("1 cell with absent frames");
    let lists =
        printer(&["print", "x1 x2 x3 y1"]).replace("'(\\S+)'", "['x(?<x>\\d)', 'y(?<y>\\d)']");
    Project::with_backends(&lists, &lists).run(&[]).exits(0).never_says("absent");
}

#[test]
fn a_missing_metric_can_be_accepted_by_name_and_is_counted() {
    let project = with_clips();
    let with = |flags: &[&str]| run(on_fake(&project, "no-metric").args(flags));
    with(&[]).exits(1).says("accept it with --allow-missing psnr_cr");
    with(&["--allow-missing", "psnr_cb"]).exits(1).says("unused accepted missing metric psnr_cb");
    with(&["--allow-missing", "psnr_cr"])
        .exits(0)
        .says("accepted as missing from sycl: psnr_cr")
        .says("1 metric accepted as missing");
    assert_eq!(project.cells()[0]["missing_metrics"], json!(["psnr_cr"]));
    run(on_fake(&project, "drift").args(["--allow-missing", "psnr_*"])).exits(1);

    let project = faulty("no-metric", "features = ['psnr']");
    let manifest = project.read("ulpgate.toml");
    let leave_for = |backend: &str| {
        let table = format!("[backend.{backend}]");
        let allowed = manifest.replace(&table, &format!("{table}\nallow_missing = ['psnr_cr']"));
        project.write("ulpgate.toml", allowed).run(&[])
    };
    leave_for("sycl").exits(0);
    leave_for("cpu").exits(1);
}

#[test]
fn a_known_failure_excuses_only_the_backend_that_it_names() {
    let (sound, broken) = (printer(&["print", "1"]), printer(&["exit", "3"]));
    let with = |a: &str, b: &str| {
        let project = Project::with_backends(a, b);
        let known =
            "[[known_failure]]\ncase = 'numbers'\nbackend = 'b'\nerror = true\nreason = 'x'";
        let other = format!(
            "backends = ['a', 'b']\n[backend.c]\n{sound}\n[backend.d]\n{sound}\nenv = {{ SIDE = 'd' }}"
        );
        let case = "[[case]]\nname = 'other'\nbackends = ['c', 'd']";
        project.append("ulpgate.toml", &format!("{other}\n{case}\n{known}")).run(&[])
    };
    with(&sound, &broken).exits(0).says("1 skipped (1 declared as known)");
    with(&broken, &sound).exits(1).says("it is not declared for a");
    with(&broken, &broken).exits(1).says("it is not declared for a");
}

#[test]
fn a_known_failure_excuses_only_the_kind_that_it_declares() {
    let with = |fault, known: &str| -> Ran {
        let known = format!("[[known_failure]]\nreason = 'x'\nbackend = 'sycl'\n{known}");
        faulty(fault, &format!("features = ['psnr', 'motion', 'float_psnr']\n{known}")).run(&[])
    };
    with("drift", "feature = 'psnr'").exits(0);
    with("bare-nan", "feature = 'psnr'").exits(1).says("needs `finding = \"non_finite\"`");
    with("bare-nan", "feature = 'psnr'\nfinding = 'non_finite'").exits(0);
    with("falls-back-on-motion", "feature = 'motion'\nerror = true")
        .exits(1)
        .says("nothing excuses");
    with("crash-on-motion", "feature = 'motion'\nerror = true").exits(0);
    with("two-crashes", "feature = 'motion'\nerror = true").exits(1).says("psnr with 1 more");
    with("no-metric-and-drift", "feature = 'psnr'\nerror = true").exits(1).says("values differ");
}

#[test]
fn a_sweep_shows_and_counts_its_known_failures() {
    let known = "[[known_failure]]\nfeature = 'motion'\nerror = true\nreason = 'it crashes'";
    let project =
        faulty("crash-on-wide-motion", &format!("features = ['psnr', 'motion']\n{known}"));
    let sweep = "sweep --seed 1 --cases 6 --min-side 20 --max-side 40".split(' ');
    run(ulpgate(project.path()).args(sweep))
        .exits(0)
        .says("known failure: it crashes; on ")
        .never_says("pooled mean")
        .says("1 skipped (1 declared as known)");
    let cancelled = "sweep --cases 1 --inputs gguf --features psnr dequant".split(' ');
    run(ulpgate(Project::new().path()).args(cancelled)).exits(2).says("the feature `psnr`");
}

#[test]
fn the_scripts_limits_go_by_a_features_whole_name_and_a_devices_exact_id() {
    let project = with_clips();
    let mut command = diff(&project);
    command.args(
        "--backends scalar,cpu --features motion motion_debug --fp16-features motion".split(' '),
    );
    run(&mut command).exits(0);
    let sources: Vec<_> = project.cells().iter().map(|it| it["tolerance_source"].clone()).collect();
    assert_eq!(sources, ["fp16", "built-in default"]);

    let row =
        |id, abs| format!("- {{id: '{id}', status: calibrated, features: {{psnr: {abs}}}}}\n");
    project.write(
        "gpus.yaml",
        format!("gpus:\n{}{}", row("cuda:8.6*", "1.0"), row("cuda:8.6", "1.0e-6")),
    );
    run(on_fake(&project, "drift").args([
        "--calibration-table",
        "gpus.yaml",
        "--gpu-id",
        "cuda:8.6",
    ]))
    .exits(1);
    assert_eq!(project.cells()[0]["tolerance_source"], "calibrated:cuda:8.6");
}

#[test]
fn a_named_vmaf_is_held_to_the_projects_own_limits() {
    let project = bundled("features = ['psnr']");
    project.limits("[feature.psnr]\nabs = 1e-9").run(&["--vmaf-binary", ENGINE]).exits(0);
    assert_eq!(project.cells()[0]["tolerance_source"], "feature.psnr");
}

#[test]
fn verbose_shows_commands_cache_decisions_and_rules() {
    let slow = format!("{}\nbuild = {}", printer(&["print", "1.0"]), fake(&["sleep-tenths", "58"]));
    let project = Project::with_backends(&printer(&["print", "1"]), &slow);
    project
        .run(&["--verbose"])
        .exits(0)
        .says("running: ")
        .says("cache: a is never kept")
        .says("rule for numbers / numbers / a vs b / value: built-in default (same bits)")
        .says("still building b");
    Project::printing("1", "1").run(&[]).never_says("running: ");
}

#[test]
fn a_manifest_as_tests_fails_when_every_one_is_skipped() {
    let tests = |project: &Project, words: &[&str]| {
        let mut program = std::process::Command::new(crate::support_program("manifest-tests"));
        crate::run(program.args(words).current_dir(project.path()))
    };
    tests(&Project::printing("1", "1"), &[]).exits(0);
    let absent =
        "command = ['no-such-engine']\noptional = true\noutput = 'stdout'\ncapture = '(.)'";
    let project = Project::with_backends(&crate::printer(&["print", "1"]), absent);
    tests(&project, &[]).exits(101).says("nothing was compared");
    tests(&project, &["numbers"]).exits(1).says("nothing was compared");
}
