//! Calibration on logits, activations and ids.

use std::sync::Arc;

use ulpgate_formats::tensor::{Element, Tensor, write_safetensors};

use super::{EXACT, Project};

const ROWS: usize = 49;
const VOCABULARY: usize = 200;

/// Nearly normal values.
fn noise(seed: u64, count: usize, deviation: f32) -> Vec<f32> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut uniform = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 40) as f32 / (1 << 24) as f32
    };
    (0..count).map(|_| deviation * ((0..12).map(|_| uniform()).sum::<f32>() - 6.0)).collect()
}

fn plus(values: &[f32], seed: u64, deviation: f32) -> Vec<f32> {
    values.iter().zip(noise(seed, values.len(), deviation)).map(|(a, b)| a + b).collect()
}

fn tensor(name: &str, width: usize, values: &[f32]) -> Tensor {
    let (shape, bytes) = ([values.len() / width, width], bytemuck::cast_slice(values).to_vec());
    Tensor::in_memory(
        name,
        shape.map(|n| n as u64).into(),
        Element::F32,
        Arc::<Vec<u8>>::new(bytes),
    )
}

impl Project {
    fn dump(&self, name: &str, tensors: &[Tensor]) {
        let mut file = Vec::new();
        write_safetensors(&mut file, tensors).unwrap();
        self.write(name, file);
    }
}

/// Healthy runs also shift whole rows, which softmax does not see.
fn logits(name: &str, width: usize, seed: u64, deviation: f32) -> [Tensor; 2] {
    let reference = noise(seed, ROWS * width, 3.0);
    let (mut candidate, shifts) =
        (plus(&reference, seed + 1, deviation), noise(seed + 2, ROWS, 1.4));
    candidate.iter_mut().enumerate().for_each(|(n, value)| *value += shifts[n / width]);
    [reference, candidate].map(|values| tensor(name, width, &values))
}

fn run_logits(project: &Project, name: &str, width: usize, seed: u64, deviation: f32) {
    let [reference, candidate] = logits(name, width, seed, deviation);
    project.dump("one.cpu", &[reference]);
    project.dump("one.gpu", &[candidate]);
}

#[test]
fn calibrated_logits_pass_a_further_healthy_run_and_fail_a_fault() {
    for before in [EXACT, "version = 1\n[default]\nabs = 1e-3\n"] {
        let project = Project::new("safetensors", &["one"], before);
        run_logits(&project, "logits", VOCABULARY, 10, 0.1);
        let after = project.calibrated();
        let rule = after.split("[[override]]").nth(1).unwrap();
        assert!(rule.contains("\nkl = ") && rule.contains("\ntop_k = 1\n"), "{after}");
        assert!(!rule.contains("\nabs = "), "{after}");
        project.run("selftest").exits(0).says("another token wins");
        run_logits(&project, "logits", VOCABULARY, 20, 0.1);
        project.run("run").exits(0);
        run_logits(&project, "logits", VOCABULARY, 20, 1.0);
        project.run("run").exits(1).says("kl ");
    }
}

#[test]
fn selftest_refuses_a_limit_on_each_logit_that_lets_another_token_win() {
    let project = Project::new("safetensors", &["one"], "version = 1\n[default]\nabs = 7.3\n");
    run_logits(&project, "logits", VOCABULARY, 10, 0.1);
    project.run("selftest").exits(1).says("SLIPPED another token wins");
}

#[test]
fn logits_with_another_name_are_known_by_their_width_and_spread() {
    let project = Project::new("safetensors", &["one"], EXACT);
    let reference = noise(1, 2 * 16_000, 3.0);
    project.dump("one.cpu", &[tensor("out", 16_000, &reference)]);
    project.dump("one.gpu", &[tensor("out", 16_000, &plus(&reference, 2, 0.1))]);
    project.run("calibrate").exits(0).says("as logits: kl").never_says("top_k");
}

#[test]
fn no_limit_is_proposed_for_noise_as_large_as_a_fault_or_for_ids() {
    let project = Project::new("safetensors", &["one"], EXACT);
    let refuses = |words: &str| {
        let ran = project.run("calibrate --write");
        ran.exits(1).says(words).says("no limit both passes");
        assert_eq!((ran.stdout.as_str(), project.read("tolerances.toml").as_str()), ("", EXACT));
    };
    run_logits(&project, "logits", VOCABULARY, 10, 4.0);
    refuses("NO LIMIT for logits of one / op, as logits");

    let hidden = noise(1, 640, 1.0);
    project.dump("one.cpu", &[tensor("hidden", 64, &hidden)]);
    project.dump("one.gpu", &[tensor("hidden", 64, &plus(&hidden, 2, 1.0))]);
    refuses("as activations");

    for (side, id) in [("one.cpu", 3575i64), ("one.gpu", 3576)] {
        let bytes = Arc::new([7, id].map(i64::to_le_bytes).concat());
        project.dump(side, &[Tensor::in_memory("next", vec![2], Element::I64, bytes)]);
    }
    refuses("as ids: id off by one");
}

#[test]
fn the_layers_of_a_dump_share_a_rule_that_spares_what_passes() {
    let project = Project::new("safetensors", &["one"], EXACT);
    let dump = |side: usize, drifting: &str| {
        let roles = ["norm", "attn_out", "ffn_out", "mask"];
        let names = (0..12).flat_map(|layer| roles.map(|role| format!("blk.{layer}.{role}")));
        let layer = |(n, name): (usize, String)| {
            let (scale, is_exact) = (1.0 + n as f32, name.ends_with("mask") || n == 0);
            let error = if name == drifting || !is_exact { 0.01 * scale } else { 0.0 };
            let values = noise(n as u64, 8 * 64, scale);
            tensor(&name, 64, &plus(&values, 99 + n as u64, error * side as f32))
        };
        let mut tensors: Vec<_> = names.enumerate().map(layer).collect();
        tensors.push(logits("logits", VOCABULARY, 10, 0.1)[side].clone());
        project.dump(["one.cpu", "one.gpu"][side], &tensors);
    };
    dump(0, "");
    dump(1, "");
    let after = project.calibrated();
    // The activations, the logits, and the two kinds of tensor that were exact.
    assert_eq!(after.matches("[[override]]").count(), 4, "{after}");
    assert!(["\nrms = ", "\nnmse = ", "\ncosine = "].iter().all(|key| after.contains(key)));
    project.run("selftest").exits(0).says("lost row").says("wrong scale");
    for name in ["blk.0.norm", "blk.7.mask"] {
        dump(1, name);
        project.run("run").exits(1).says(&format!("first divergence: {name}"));
    }
}

#[test]
fn all_tensors_but_one_need_two_rules() {
    let project = Project::new("safetensors", &["one"], EXACT);
    for (side, error) in [("one.cpu", 0.0), ("one.gpu", 1e-3)] {
        let one =
            |n| tensor(&format!("t{n}"), 8, &plus(&noise(n, 8, 1.0), 7, error * (n.min(1) as f32)));
        project.dump(side, &(0..200).map(one).collect::<Vec<_>>());
    }
    let after = project.calibrated();
    assert_eq!(after.matches("[[override]]").count(), 2, "{after}");
    assert!(after.contains("metric = \"t*\"") && after.contains("metric = \"t0\""), "{after}");
}

#[test]
fn each_stated_measure_is_raised_in_its_own_kind() {
    for (key, limit) in [
        ("atol", "atol = 1e-9\nrtol = 1e-9"),
        ("rms", "rms = 1e-9"),
        ("cosine", "cosine = 1\nabs = 0.1"),
        ("kl", "kl = 1e-12"),
    ] {
        let project =
            Project::new("safetensors", &["one"], &format!("{EXACT}[default]\n{limit}\n"));
        let values = noise(1, 640, 1.0);
        project.dump("one.cpu", &[tensor("x", 64, &values)]);
        project.dump("one.gpu", &[tensor("x", 64, &plus(&values, 2, 1e-2))]);
        let after = project.calibrated();
        assert_eq!(after.matches(&format!("\n{key} = ")).count(), 2, "{after}");
        assert!(!after.contains("nmse"), "{after}");
        project.run("selftest").exits(0);
    }
}

#[test]
fn a_noisy_layer_gets_a_rule_of_its_own_and_a_pattern_leaves_longer_names_alone() {
    let project = Project::new("safetensors", &["one"], EXACT);
    for (side, error) in [("one.cpu", 0.0), ("one.gpu", 1.0)] {
        let one = |(n, name): (u64, String)| {
            let mut values = plus(&noise(n, 8 * 512, 1.0), 99 + n, 0.01 * error);
            if name == "layer.3" {
                values[0] = 1000.0;
                values.iter_mut().step_by(512).skip(1).for_each(|value| *value += 6.0 * error);
            }
            tensor(&name, 512, &values)
        };
        let names = (0..8).flat_map(|n| [format!("layer.{n}"), format!("layer.{n}.mlp")]);
        project.dump(side, &(0..).zip(names).map(one).collect::<Vec<_>>());
    }
    let after = project.calibrated();
    let metrics: Vec<_> = after.lines().filter_map(|line| line.strip_prefix("metric = ")).collect();
    assert_eq!(metrics, [r#""layer.3""#, r#""layer.*.mlp""#, r#""layer.*""#], "{after}");
}

#[test]
fn no_rule_names_a_case_where_a_rule_for_each_tensor_serves_every_case() {
    let project = Project::new("safetensors", &["calm", "wild"], EXACT);
    for (side, error, spike) in [
        ("calm.cpu", 0.0, 0.0),
        ("calm.gpu", 0.01, 0.0),
        ("wild.cpu", 0.0, 0.0),
        ("wild.gpu", 0.01, 3.0),
    ] {
        let one = |n: u64| {
            let mut values = plus(&noise(n, 8 * 512, 1.0), 99 + n, error);
            if n < 6 {
                values[0] = 100.0;
                values[512] += spike;
            }
            tensor(&format!("layer.{n}"), 512, &values)
        };
        project.dump(side, &(0..8).map(one).collect::<Vec<_>>());
    }
    let after = project.calibrated();
    assert!(after.contains("metric = \"layer.7\"") && !after.contains("\ncase = "), "{after}");
}

#[test]
fn a_coarse_dump_passes_another_input_with_a_stray_value_and_names_a_wrong_layer() {
    let project = Project::new("safetensors", &["one"], EXACT);
    let run = |seed: u64, deviation: f32, stray: f32, wrong: &str| {
        let names = (0..8).flat_map(|layer| ["attn", "ffn"].map(|it| format!("blk.{layer}.{it}")));
        let pair = |(name, place): (String, u64)| {
            let reference = noise(seed + place, 8 * 256, 1.0);
            let deviation = if name == wrong { 0.3 } else { deviation };
            let mut candidate = plus(&reference, seed + place + 50, deviation);
            candidate[300] += stray;
            (tensor(&name, 256, &reference), tensor(&name, 256, &candidate))
        };
        let (reference, candidate): (Vec<_>, Vec<_>) = names.zip(0..).map(pair).unzip();
        project.dump("one.cpu", &reference);
        project.dump("one.gpu", &candidate);
    };
    run(100, 0.02, 0.4, "");
    let after = project.calibrated();
    assert_eq!(after.matches("\noutliers = 0.01\n").count(), 2, "{after}");
    project.run("selftest").exits(0);
    run(200, 0.04, 3.0, "");
    project.run("run").exits(0);
    run(200, 0.04, 3.0, "blk.5.ffn");
    project.run("run").exits(1).says("first divergence: blk.5.ffn");
}

#[test]
fn a_layer_that_one_input_leaves_exact_gets_its_limit_for_the_next() {
    let project = Project::new("safetensors", &["one", "two", "three"], EXACT);
    let write = |case: &str, seed: u64, first: f32| {
        let pair = |place: u64| {
            let (name, deviation) = if place == 0 {
                ("embedding".into(), first)
            } else {
                (format!("blk.{place}"), 1e-3)
            };
            let reference = noise(seed + place, 8 * 256, 1.0);
            let candidate = plus(&reference, seed + place + 50, deviation);
            (tensor(&name, 256, &reference), tensor(&name, 256, &candidate))
        };
        let (reference, candidate): (Vec<_>, Vec<_>) = (0..20).map(pair).unzip();
        project.dump(&format!("{case}.cpu"), &reference);
        project.dump(&format!("{case}.gpu"), &candidate);
    };
    write("one", 100, 0.0);
    write("two", 200, 1e-4);
    write("three", 300, 1e-4);
    project.run("calibrate one two --write").exits(0);
    project.run("run").exits(0);
    write("one", 100, 1e-4);
    project.run("run").exits(1).says("first divergence: embedding");
}
