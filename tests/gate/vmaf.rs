//! Engines with libvmaf's command line.

use std::process::Command;

use serde_json::json;

use super::Project;
use crate::common::{ENGINE, Ran, run, support_program, ulpgate};

const WIDTH: usize = 19;
/// A 19x19 4:2:0 frame has 10x10 chroma.
const FRAME: usize = 561;

fn clip(seed: usize) -> Vec<u8> {
    (0..3 * FRAME).map(|at| (at * at / (7 + seed) + at / FRAME * 9) as u8).collect()
}

pub fn with_clips() -> Project {
    let project = Project::new();
    project.write("ref.yuv", clip(0)).write("dis.yuv", clip(1));
    project
}

pub fn diff(project: &Project) -> Command {
    let mut command = ulpgate(project.path());
    command
        .args(["diff", "--ref", "ref.yuv", "--dist", "dis.yuv", "--width", "19", "--height", "19"]);
    command.args(["--json-out", "report.json"]);
    command
}

pub fn on_fake(project: &Project, fault: &str) -> Command {
    let mut command = diff(project);
    command.arg("--vmaf-binary").arg(support_program("fake-engine"));
    command.args(["--backends", "cpu", "sycl", "--features", "psnr,motion"]);
    command.env("FAKE_REAL", ENGINE).env("FAKE_FAULT", fault);
    command.env("FAKE_CALLS", project.path().join("calls"));
    command
}

fn with_fault(fault: &str) -> (Project, Ran) {
    let project = with_clips();
    let ran = run(&mut on_fake(&project, fault));
    (project, ran)
}

#[test]
fn a_sound_engine_passes_with_one_process_a_backend() {
    let (project, ran) = with_fault("");
    ran.exits(0).says("psnr: psnr_cb").says("2 ok");
    let calls = project.read("calls");
    assert_eq!(calls.lines().filter(|call| call.contains("--output")).count(), 2, "{calls}");
    assert!(calls.contains("--feature psnr_sycl") && calls.contains("--precision max"));
    let cell = &project.cells()[0];
    assert_eq!((&cell["n_frames"], &cell["tolerance_abs"]), (&json!(3), &json!(5e-5)));
    assert_eq!((&cell["worst"]["abs"], &cell["worst"]["index"]), (&json!(0.0), &json!(0)));
    assert_eq!(cell["per_metric_mismatches"], json!({"psnr_y": 0, "psnr_cb": 0, "psnr_cr": 0}));
}

#[test]
fn drift_names_its_place_and_both_values() {
    let (project, ran) = with_fault("drift");
    ran.exits(1)
        .says("1 of 3 frames and 0 of 4 pooled scores differ, 1 past the limit")
        .says("worst at frame 1: cpu ");
    assert_eq!(project.statuses(), ["FAIL", "OK"]);
    let worst = &project.cells()[0]["worst"];
    assert_eq!((&worst["metric"], &worst["index"]), (&json!("psnr_cb"), &json!(1)));
    let [a, b] = ["a", "b"].map(|side| worst[side].as_f64().unwrap());
    approx::assert_abs_diff_eq!(b - a, 1e-4, epsilon = 1e-12);
}

#[cfg(unix)]
#[test]
fn the_printed_command_fails_the_same_way() {
    let (project, _) = with_fault("drift");
    let line = project.cells()[0]["reproduce"].as_str().unwrap().to_owned();
    let words = shlex::split(&line).unwrap();
    let mut again = ulpgate(project.path());
    again.args(&words[1..]).env("FAKE_REAL", ENGINE).env("FAKE_FAULT", "drift");
    run(&mut again).exits(1).says("0 ok, 1 failed");
}

#[test]
fn each_fault_gets_its_verdict() {
    for (fault, statuses, words) in [
        ("pooled", ["FAIL", "OK"], "worst at pooled mean"),
        ("null", ["FAIL", "OK"], "worst at frame 2"),
        ("bare-nan", ["FAIL", "OK"], "sycl NaN"),
        ("no-metric", ["ERROR", "OK"], "psnr_cr: missing from sycl"),
        ("gap", ["ERROR", "OK"], "frame 1 is missing from sycl"),
        ("no-pooled", ["ERROR", "ERROR"], "pooled min is missing from sycl"),
        ("ends-early", ["ERROR", "ERROR"], "2 frames of the input's 3"),
        ("renumbered", ["ERROR", "ERROR"], "from 1 to 9"),
        ("no-output", ["ERROR", "ERROR"], "wrote no output"),
        ("cut-short", ["ERROR", "ERROR"], "gave no usable output"),
        ("decimal-comma", ["ERROR", "ERROR"], "decimal comma"),
        ("fails-late", ["ERROR", "ERROR"], "exited with status 7"),
        ("falls-back", ["ERROR", "ERROR"], "using CPU"),
        ("ran-on-cpu", ["ERROR", "ERROR"], "psnr ran on cpu"),
    ] {
        let (project, ran) = with_fault(fault);
        ran.exits(1).says(words);
        assert_eq!(project.statuses(), statuses, "{fault}");
    }
}

#[test]
fn harmless_differences_pass_and_are_mentioned() {
    with_fault("reversed").1.exits(0);
    with_fault("terms").1.exits(0).says("not judged, as only sycl has them: integer_motion");
    with_fault("extra").1.exits(1).says("--ignore-metric novel");
    let project = with_clips();
    let ran = run(on_fake(&project, "six-decimals").args(["--hold-exact", "sycl"]));
    ran.exits(0).says("at 6 decimals").never_says("same bits");
}

#[test]
fn one_crash_costs_one_cell() {
    let (project, ran) = with_fault("crash-on-motion");
    ran.exits(1);
    if cfg!(unix) {
        ran.says("SIGABRT");
    }
    assert_eq!(project.statuses(), ["OK", "ERROR"]);
}

#[test]
fn a_crash_that_the_rerun_does_not_repeat_still_fails() {
    let (project, ran) = with_fault("crash-together");
    ran.exits(1).says("each feature alone then ran");
    assert_eq!(project.statuses(), ["OK", "OK", "ERROR"]);
}

#[test]
fn a_hang_is_ended() {
    let project = with_clips();
    run(on_fake(&project, "hang").args(["--timeout", "2"])).exits(1).says("timed out after 2 s");
    assert_eq!(project.cells()[0]["finding"], "time_out");
}

/// The verdict when the device reads the clips through a fault of its own.
fn misread(project: &Project, more: &[&str], fault: impl Fn(Vec<u8>) -> Vec<u8>) -> Ran {
    for (name, flag) in [("ref.yuv", "--reference"), ("dis.yuv", "--distorted")] {
        project.write(
            &format!("seen{flag}"),
            fault(std::fs::read(project.path().join(name)).unwrap()),
        );
    }
    run(on_fake(project, "").args(more).env("FAKE_DEVICE_SEES", project.path().join("seen")))
}

#[test]
fn a_border_off_by_one_fails_on_its_frame() {
    let project = with_clips();
    let mut still = clip(0)[..FRAME].repeat(3);
    (0..WIDTH).for_each(|row| still[2 * FRAME + row * WIDTH + WIDTH - 1] ^= 0x55);
    project.write("ref.yuv", &still).write("dis.yuv", &still);
    misread(&project, &[], |clip| clip[..FRAME].repeat(3)).exits(1);
    assert_eq!(project.statuses(), ["OK", "FAIL"]);
    assert_eq!(project.cells()[1]["metrics"][0]["worst"]["index"], 2);
}

#[test]
fn a_byte_stride_for_wide_samples_fails() {
    let project = Project::new();
    let wide = |seed| {
        clip(seed).iter().flat_map(|&v| (u16::from(v) << 2).to_le_bytes()).collect::<Vec<_>>()
    };
    project.write("ref.yuv", wide(0)).write("dis.yuv", wide(1));
    let half_stride = |mut clip: Vec<u8>| {
        for row in (0..WIDTH).rev() {
            let from = row * WIDTH / 2 * 2;
            clip.copy_within(from..from + 2 * WIDTH, row * 2 * WIDTH);
        }
        clip
    };
    misread(&project, &["--bitdepth", "10"], |clip| clip).exits(0);
    misread(&project, &["--bitdepth", "10"], half_stride).exits(1);
}

#[test]
fn an_overflow_on_extremes_fails() {
    let saturate = |clip: Vec<u8>| clip.into_iter().map(|sample| sample.min(254)).collect();
    let project = Project::new();
    let stripes = |light: u8, phase| {
        (0..FRAME).map(|at| light * ((at + phase) % 2) as u8).collect::<Vec<_>>()
    };
    project.write("ref.yuv", stripes(200, 0)).write("dis.yuv", stripes(200, 1));
    misread(&project, &[], saturate).exits(0);
    project.write("ref.yuv", stripes(255, 0)).write("dis.yuv", stripes(255, 1));
    misread(&project, &[], saturate).exits(1);
}

#[test]
fn the_scripts_limits_and_calibration_apply() {
    let project = with_clips();
    project.write(
        "gpus.yaml",
        "gpus:\n- {id: 'sycl:*', status: calibrated, features: {psnr: 1.0e-6}}\n\
         - {id: 'sycl:0x8086:*', status: calibrated, features: {psnr: 2.0e-4}}\n",
    );
    let on = |id| {
        run(on_fake(&project, "drift").args(["--calibration-table", "gpus.yaml", "--gpu-id", id]))
    };
    on("sycl:0x8086:0x56a5").exits(0);
    assert_eq!(project.cells()[0]["tolerance_source"], "calibrated:sycl:0x8086:*");
    on("sycl:other").exits(1);
    on("cuda:8.6").exits(1);
    assert_eq!(project.cells()[0]["tolerance_source"], "no-calibration:cuda:8.6");
    run(on_fake(&project, "drift").args(["--fp16-features", "psnr"])).exits(0);
    assert!(project.cells()[0]["tolerance_source"].as_str().unwrap().contains("fp16"));
    run(on_fake(&project, "drift").args(["--tolerance-ulp", "1000"])).exits(0).says("1000 f32 ULP");
}

#[test]
fn bad_input_cannot_start() {
    let project = with_clips();
    project.write("dis.yuv", &clip(1)[..2 * FRAME]);
    run(&mut diff(&project)).exits(2).says("differ in length").says("dis.yuv");
    project.write("dis.yuv", &clip(1)[..2 * FRAME + 5]);
    run(&mut diff(&project)).exits(2).says("cut short").says("dis.yuv");
    project.write("dis.yuv", clip(1));
    run(diff(&project).args(["--vmaf-binary", "absent"])).exits(2).says("no program at absent");
    run(diff(&project).args(["--backends", "scalar,gpu"])).exits(2).says("no backend `gpu`");
}

#[test]
fn a_frame_too_small_is_skipped_only_for_features_that_nobody_named() {
    let project = with_clips();
    let on_host = ["--backends", "scalar,cpu"];
    run(diff(&project).args(on_host)).exits(0).says("no backend measures this input: cambi");
    run(diff(&project).args(on_host).args(["--features", "psnr cambi"])).exits(1);
    assert_eq!(project.statuses(), ["OK", "ERROR"]);
}

#[cfg(unix)]
#[test]
fn with_no_toolchain_sycl_is_skipped_loudly_unless_it_is_named() {
    let project = with_clips();
    let bare = |backends: &[&str]| {
        let mut command = diff(&project);
        command
            .env_clear()
            .env("HOME", project.path())
            .env("ULPGATE_CACHE_DIR", project.path().join("cache"));
        run(command.args(["--features", "psnr"]).args(backends))
    };
    bare(&[]).exits(0).says("WARNING: sycl was SKIPPED").says("--provision");
    assert_eq!(project.statuses(), ["OK", "SKIP", "SKIP"]);
    bare(&["--backends", "cpu,sycl"]).exits(2).says("--provision");
}
