//! `calibrate` and `selftest`, on engines that give what a file holds and on the bundled one.

#[path = "../common/mod.rs"]
mod common;
mod tensors;

use std::fs;
use std::sync::Arc;

use common::{ENGINE, Ran, run, support_program, ulpgate};
use serde_json::{Value, json};
use tempfile::TempDir;
use ulpgate_formats::tensor::{Element, Tensor, write_npy_header, write_safetensors};

/// Has all that a regular expression or a TOML string could trip over.
const DEVICE: &str = r#"Arc(TM) "A380" [0x56a5] C:\é+"#;
const EXACT: &str = "version = 1\n";
const CLIP: &str = "version = 1\nwidth = 64\nheight = 48\npixfmt = '420'\nbitdepth = 8\n\
    frames = 3\ncontent = 'scene'\nseed = 1\n";

struct Project(TempDir);

impl Project {
    /// In each case, the backends `cpu` and `gpu` give the file `CASE.BACKEND`.
    fn new(output: &str, cases: &[&str], tolerances: &str) -> Self {
        let project = Self::with_steps(&format!("output = '{output}'"), |device| {
            json!(["copy", "{case}.{backend}", "{output}", "warn", format!("on {device}")])
        });
        let case = |name| format!("[[case]]\nname = '{name}'\nfeatures = ['op']\n");
        project.append("ulpgate.toml", &cases.iter().map(case).collect::<String>());
        project.write("tolerances.toml", tolerances);
        project
    }

    fn with_steps(output: &str, steps: impl Fn(&str) -> Value) -> Self {
        let backend = |(name, device)| {
            let mut command = vec![json!(support_program("fake-engine"))];
            command.extend(steps(device).as_array().unwrap().clone());
            format!(
                "[backend.{name}]\ncommand = {}\ndevice = '^on (.*)'\n{output}\n",
                json!(command)
            )
        };
        let backends = [("cpu", "host"), ("gpu", DEVICE)].map(backend).concat();
        let project = Self(TempDir::new().unwrap());
        project.write("ulpgate.toml", format!("version = 1\n{backends}"));
        project
    }

    /// The bundled `scalar` and `cpu` on a small clip.
    fn bundled() -> Self {
        let project = Self(TempDir::new().unwrap());
        project.write("small.clip.toml", CLIP);
        project.write(
            "ulpgate.toml",
            "version = 1\n[backend.scalar]\nbundled = 'scalar'\n[backend.cpu]\nbundled = 'cpu'\n\
             [[case]]\nname = 'small'\nfixture = 'small.clip.toml'\nfeatures = ['psnr', 'motion']\n",
        );
        project
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn append(&self, name: &str, text: &str) {
        self.write(name, self.read(name) + text);
    }

    /// Each side is an object with a list of scores for each metric.
    fn scores(&self, case: &str, cpu: Value, gpu: Value) {
        for (backend, metrics) in [("cpu", cpu), ("gpu", gpu)] {
            let metrics = metrics.as_object().unwrap();
            let frame = |n: usize| {
                let score = |(name, all): (&String, &Value)| match all[n].as_f64() {
                    Some(score) => format!("{name:?}: {score:.17e}"),
                    None => format!("{name:?}: null"),
                };
                let scores: Vec<_> = metrics.iter().map(score).collect();
                format!(r#"{{"frameNum": {n}, "metrics": {{{}}}}}"#, scores.join(", "))
            };
            let count = metrics.values().next().unwrap().as_array().unwrap().len();
            let frames: Vec<_> = (0..count).map(frame).collect();
            self.write(
                &format!("{case}.{backend}"),
                format!(r#"{{"frames": [{}]}}"#, frames.join(",")),
            );
        }
    }

    fn tensor(&self, name: &str, element: Element, values: &[u8]) {
        let mut file = Vec::new();
        write_npy_header(&mut file, element, &[(values.len() / element.size()) as u64]).unwrap();
        self.write(name, [&file, values].concat());
    }

    fn floats(&self, name: &str, values: &[f32]) {
        self.tensor(name, Element::F32, bytemuck::cast_slice(values));
    }

    fn run(&self, arguments: &str) -> Ran {
        run(ulpgate(self.0.path()).args(arguments.split(' ')))
    }

    /// Calibrates a failing gate, after which it must pass and need nothing more.
    #[track_caller]
    fn calibrated(&self) -> String {
        self.run("run").exits(1);
        self.run("calibrate --write").exits(0);
        self.run("run").exits(0);
        assert_eq!(self.run("calibrate").exits(0).says("nothing to propose").stdout, "");
        self.read("tolerances.toml")
    }
}

#[test]
fn calibrate_shows_a_diff_and_writes_only_when_told_keeping_comments_and_line_endings() {
    let before = "# Ours.\r\nversion = 1\r\n\r\n[default] # strict\r\n# abs = 1\r\n";
    let project = Project::new("json", &["one"], before);
    project.scores("one", json!({"x": [1, 2], "y": [5, 6]}), json!({"x": [1.001, 2], "y": [5, 6]}));
    let shown = project.run("calibrate --headroom 3");
    shown.exits(0).says("--- tolerances.toml\n").says("+abs = 3e-3").says("headroom 3");
    assert!(!shown.stdout.contains("\n-"), "{}", shown.stdout);
    assert_eq!(project.read("tolerances.toml"), before);

    let after = project.calibrated();
    assert!(after.starts_with(before) && !after.replace("\r\n", "").contains('\n'), "{after:?}");
    assert!(after.contains("metric = \"x\"") && !after.contains("\"y\""), "{after}");
    // The limit is this device's alone.
    project.write("ulpgate.toml", project.read("ulpgate.toml").replace("A380", "A3800"));
    project.run("run").exits(1);
}

#[test]
fn calibrate_leaves_a_passing_case_as_strict_as_it_was() {
    let project = Project::new("json", &["drifts", "agrees"], EXACT);
    project.scores("drifts", json!({"x": [1]}), json!({"x": [1.001]}));
    project.scores("agrees", json!({"x": [1]}), json!({"x": [1]}));
    project.calibrated();
    project.scores("agrees", json!({"x": [1]}), json!({"x": [1.0001]}));
    project.run("run").exits(1).says("FAIL agrees");
}

#[test]
fn calibrate_beats_the_most_specific_rule_and_later_raises_its_own_in_place() {
    let rule = "version = 1\n\n# Every selector.\n[[override]]\nfeature = 'op'\nbackend = 'gpu'\n\
        metric = 'x'\ncase = 'one'\ndevice = 'Arc'\nabs = 1e-9\nallow_nan = true\n\n[feature.op]\n";
    let project = Project::new("json", &["one"], rule);
    project.scores("one", json!({"x": [1]}), json!({"x": [1.001]}));
    let first = project.calibrated();
    assert_eq!(first.matches("allow_nan = true").count(), 2, "{first}");
    project.write("tolerances.toml", first.replace("2e-3", "2e-3 # seen in May"));
    project.scores("one", json!({"x": [1]}), json!({"x": [1.25]}));
    let second = project.calibrated();
    assert_eq!(second.matches("[[override]]").count(), 2, "{second}");
    // Twice the deviation would let a halved score pass.
    assert!(second.contains("abs = 0.38 # seen in May\n"), "{second}");
    assert!(second.contains("headroom 1.5"), "{second}");
}

#[test]
fn calibrate_counts_rounding_in_ulp_and_raises_a_limit_on_the_series() {
    for (before, proposed) in
        [(EXACT, "\nulp = 2\n"), ("version = 1\n[default]\nnmse = 1e-20", "nmse = 2.9e-14")]
    {
        let project = Project::new("npy", &["one"], before);
        project.floats("one.cpu", &[0.0, 1.0]);
        project.floats("one.gpu", &[0.0, 1f32.next_up()]);
        let after = project.calibrated();
        assert!(after.contains(proposed), "{after}");
    }
}

#[test]
fn exact_results_move_the_planted_value_past_their_bound_and_expose_a_calibrated_fault() {
    let project = Project::new("npy", &["one"], "version = 1\n[default]\nallow_order = true\n");
    project.append("ulpgate.toml", "exact = { values = 'one.cpu', terms = 1000 }\n");
    project.floats("one.cpu", &[1.0, 2.0]);
    project.floats("one.gpu", &[1f32.next_up(), 2.0]);
    project.run("selftest").exits(0).says("7 caught");
    project.floats("one.gpu", &[1.5, 2.0]);
    project.run("calibrate").exits(0).says("WARNING: the proposal excuses").says("gpu is wrong");
}

#[test]
fn calibrate_shows_the_limits_that_it_finds_and_names_the_rest() {
    let project = Project::new("json", &["one"], EXACT);
    let (cpu, gpu) = (json!({"x": [1, 2], "y": [5, 6]}), json!({"x": [1.001, 2], "y": [-50, 0]}));
    project.scores("one", cpu, gpu);
    project.run("calibrate --write").exits(1).says("+abs = 2e-3").says("NO LIMIT for y");
    assert_eq!(project.read("tolerances.toml"), EXACT);
}

#[test]
fn calibrate_names_a_layer_of_integers_among_layers_of_floats() {
    let project = Project::new("safetensors", &["one"], EXACT);
    for (side, step) in [("cpu", 0), ("gpu", 1)] {
        let codes = Vec::from_iter((0..64).map(|at| 20 + at % 7 * 14 + step * u8::from(at == 5)));
        let floats = Tensor::from_values("layer.0", vec![1.0, -2.0]);
        let codes = Tensor::in_memory("layer.1", vec![64], Element::I8, Arc::new(codes));
        let mut bytes = Vec::new();
        write_safetensors(&mut bytes, &[floats, codes]).unwrap();
        project.write(&format!("one.{side}"), bytes);
    }
    assert!(project.calibrated().contains("metric = \"layer.1\""));
}

#[test]
fn calibrate_lists_limits_that_are_loose_or_match_nothing() {
    let rules = "version = 1\n[feature.op]\nabs = 1\n[feature.typo]\nabs = 1\n\
        [[override]]\nmetric = 'y'\nabs = 0.002\n";
    let project = Project::new("json", &["one"], rules);
    project.scores("one", json!({"x": [1], "y": [1]}), json!({"x": [1.001], "y": [1.001]}));
    let ran = project.run("calibrate --write");
    ran.exits(0).says("LOOSE feature.op").says("UNUSED feature.typo").never_says("metric=y");
    assert_eq!(project.read("tolerances.toml"), rules);
}

#[test]
fn calibrate_refuses_nan_errors_and_races() {
    let project = Project::new("json", &["drifts", "broken"], EXACT);
    project.scores("drifts", json!({"x": [1]}), json!({"x": [1.001]}));
    for broken in [json!({"x": [null]}), json!({"z": [1]})] {
        project.scores("broken", json!({"x": [1]}), broken);
        project.run("calibrate --write").exits(1).says("REFUSED").says("broken / op");
        assert_eq!(project.read("tolerances.toml"), EXACT);
    }
    project.run("calibrate --tolerance-abs 1").exits(2);
    project.run("calibrate --headroom 0.5").exits(2);

    let racy = Project::with_steps("output = 'stdout'\ncapture = '(\\d+)'", |device| {
        let odd_call = if device == DEVICE { "2" } else { "0" };
        json!(["flaky", "{backend}.calls", odd_call, "warn", format!("on {device}")])
    });
    racy.append("ulpgate.toml", "[[case]]\nname = 'one'\n");
    racy.run("calibrate --write").exits(1).says("gpu is nondeterministic");
    assert!(!racy.0.path().join("tolerances.toml").exists());
}

#[test]
fn every_fault_in_scores_is_caught_under_each_kind_of_sound_limit() {
    for limit in
        ["", "abs = 1e-4", "rel = 1e-5", "ulp = 3", "nmse = 1e-9", "rel_l1 = 1e-6\nabs = 1"]
    {
        let project = Project::new("json", &["one"], &format!("{EXACT}[default]\n{limit}"));
        let scores = json!({"x": [3.25, -83.1, 0.7]});
        project.scores("one", scores.clone(), scores);
        project.run("selftest").exits(0).says("PASSED: 7 caught, 0 slipped, 0 not planted");
    }
}

#[test]
fn a_metric_that_nothing_constrains_slips() {
    let project =
        Project::new("json", &["one"], "version = 1\n[[override]]\nmetric = 'lax'\nabs = 50\n");
    project.scores(
        "one",
        json!({"x": [1, 2], "lax": [30, 40], "void": [null, null]}),
        json!({"x": [1, 2], "lax": [30, 40], "void": [null, null], "integer_vif_num": [1, 2]}),
    );
    let ran = project.run("selftest");
    ran.exits(1).says("FAILED: 12 caught, 4 slipped");
    for (fault, metric) in [
        ("grossly wrong value", "lax"),
        ("swapped frames or elements", "lax"),
        ("unjudged metric", "void"),
        ("unjudged metric", "integer_vif_num"),
    ] {
        ran.says(&format!("SLIPPED {fault} in one / op / cpu vs gpu / {metric}:"));
    }
}

#[test]
fn faults_go_into_tensors_of_any_type_and_one_with_no_place_is_not_counted_as_caught() {
    let project =
        Project::new("npy", &["long", "half", "bytes"], "version = 1\n[default]\nulp = 2\n");
    let long: Vec<_> = (0..70_000).map(|n| n as f32).collect();
    for side in ["cpu", "gpu"] {
        project.floats(&format!("long.{side}"), &long);
        project.tensor(&format!("half.{side}"), Element::F16, &[0, 0x3c, 0, 0xc4]);
        project.tensor(&format!("bytes.{side}"), Element::U8, &[255, 255]);
    }
    let ran = project.run("selftest");
    ran.exits(0).says("19 caught, 0 slipped, 2 not planted").says("no two of its values differ");
    // Both slip only if the faults before them were taken out of the copy again.
    project.run("selftest long --tolerance-abs 1e6").exits(1).says("5 caught, 2 slipped");
}

#[test]
fn a_gate_that_fails_or_compares_nothing_proves_nothing() {
    let project = Project::new("json", &["good", "bad"], EXACT);
    project.scores("good", json!({"x": [1, 2]}), json!({"x": [1, 2]}));
    project.scores("bad", json!({"x": [1, 2]}), json!({"x": [1, 3]}));
    project.run("selftest").exits(1).says("FAIL with no fault planted: bad").says("7 caught");
    project.append("ulpgate.toml", "[[known_failure]]\ncase = 'bad'\nreason = 'reported'\n");
    project.run("selftest").exits(0).says("1 skipped");
    project.run("selftest bad").exits(1).says("nothing was planted");
}

#[test]
fn both_commands_take_a_vmaf_program_and_one_input() {
    let project = Project::bundled();
    for (name, step) in [("r.yuv", 7), ("d.yuv", 11)] {
        project.write(name, (0..3 * 1536usize).map(|n| (n * n / step) as u8).collect::<Vec<_>>());
    }
    let input = "--ref r.yuv --dist d.yuv --width 32 --height 32 --features psnr --vmaf-binary";
    for (command, words) in [("selftest", " 0 slipped"), ("calibrate", "nothing to propose")] {
        let mut program = ulpgate(project.0.path());
        run(program.arg(command).args(input.split(' ')).arg(ENGINE)).exits(0).says(words);
    }
}

#[test]
fn without_a_toolchain_each_variant_is_a_counted_skip_unless_it_is_named() {
    let project = Project::bundled();
    let selftest = |flags: &[&str]| {
        let (mut command, empty) = (ulpgate(project.0.path()), project.0.path().join("empty"));
        command.env_remove("ULPGATE_ICPX").env("ULPGATE_CACHE_DIR", &empty);
        run(command.env("PATH", &empty).env("ONEAPI_ROOT", &empty).arg("selftest").args(flags))
    };
    selftest(&[]).exits(0).says("SKIP variant unfenced-upload: no SYCL compiler").says("5 skipped");
    selftest(&["--no-variants"]).exits(0).says("0 skipped");
    selftest(&["--variant", "fast-math"]).exits(2).says("no SYCL compiler");
}

#[test]
#[ignore = "needs DPC++ and a SYCL device"]
fn eight_4k_frames_upload_in_order_and_do_not_without_the_wait() {
    let ran = Project::bundled().run("selftest --variant unfenced-upload");
    ran.exits(0).says("CAUGHT variant unfenced-upload");
    ran.says("the sound build equals cpu bit for bit").says("3 runs of 3");
}

#[test]
#[ignore = "needs DPC++ and a SYCL device"]
fn the_gate_catches_each_other_faulty_build() {
    let variants = "no-device-link,border-off-by-one,wrong-stride,fast-math";
    let ran = Project::bundled().run(&format!("selftest --variant {variants}"));
    ran.exits(0).says("CAUGHT variant no-device-link: ERROR");
    ran.says("CAUGHT variant border-off-by-one: FAIL in motion");
    ran.says("CAUGHT variant wrong-stride: FAIL").says("CAUGHT variant fast-math: FAIL");
}
