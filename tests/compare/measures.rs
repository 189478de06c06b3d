//! The limits for logits and activations, and how reports show them.

use std::sync::Arc;

use serde_json::Value;
use ulpgate::{Limit, judge_tensors};

use super::*;

fn floats(name: &str, shape: &[u64], values: &[f32]) -> Tensor {
    let bytes: Vec<u8> = bytemuck::cast_slice(values).into();
    Tensor::in_memory(name, shape.into(), Element::F32, Arc::new(bytes))
}

fn ids(name: &str, values: &[i64]) -> Tensor {
    let bytes: Vec<u8> = bytemuck::cast_slice(values).into();
    Tensor::in_memory(name, vec![values.len() as u64], Element::I64, Arc::new(bytes))
}

fn dumps(a: &[Tensor], b: &[Tensor]) -> Folder {
    let folder = Folder::new();
    for (name, tensors) in [("a.safetensors", a), ("b.safetensors", b)] {
        let mut bytes = Vec::new();
        write_safetensors(&mut bytes, tensors).unwrap();
        folder.put(name, bytes);
    }
    folder
}

fn pair(shape: &[u64], a: &[f32], b: &[f32]) -> Folder {
    dumps(&[floats("x", shape, a)], &[floats("x", shape, b)])
}

impl Folder {
    fn judge(&self, flags: &str) -> Ran {
        self.run(&format!("compare a.safetensors b.safetensors {flags}"))
    }

    fn judge_by(&self, rules: &str) -> Ran {
        self.put("t.toml", format!("version = 1\n{rules}")).judge("--tolerances t.toml")
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}

fn stored() -> (Folder, Value) {
    let made = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compare/measures");
    let folder = Folder::new();
    for name in ["a.safetensors", "b.safetensors"] {
        folder.put(name, fs::read(made.join(name)).unwrap());
    }
    (folder, read_json(&made.join("expected.json")))
}

#[test]
fn each_measure_is_what_numpy_scipy_or_pytorch_finds() {
    let (folder, expected) = stored();
    let of_rows = "--kl 0 --top-k 3 --top-k-tie 0 --cosine 1 --rms 0 --nmse 0";
    let of_values = "--atol 0.1 --rtol 0.02 --outliers 0";
    let keys = ["kl", "top_k_agreement", "cosine", "rms", "nmse", "rel_l1"];
    for (flags, keys) in [(of_rows, &keys[..]), (of_values, &["outliers"])] {
        folder.judge(&format!("{flags} --json-out r.json")).exits(1);
        let report = read_json(&folder.path("r.json"));
        let metrics = report["cells"][0]["metrics"].as_array().unwrap();
        assert_eq!(metrics.len(), 12);
        for metric in metrics {
            let name = metric["name"].as_str().unwrap();
            for key in keys {
                let [own, peer] = [metric, &expected[name]].map(|it| it[key].as_f64().unwrap());
                assert!((own / peer - 1.0).abs() < 1e-11, "{key} of {name}: {own}, not {peer}");
            }
        }
    }
}

#[test]
fn each_limit_passes_up_to_its_measure_and_no_further() {
    let (folder, expected) = stored();
    let (more, less) = (1.0 + 1e-6, 1.0 - 1e-6);
    for (key, beside, factors) in [
        ("kl", "", [more, less]),
        ("rms", "", [more, less]),
        ("outliers", "atol = 0.1\nrtol = 0.02", [more, less]),
        ("cosine", "", [less, more]),
        ("top_k_agreement", "top_k = 3\ntop_k_tie = 0", [less, more]),
        // A whole-series limit holds beside any other.
        ("kl", "abs = 100\ncosine = 0.5", [more, less]),
    ] {
        for (status, factor) in factors.into_iter().enumerate() {
            let limit = expected["least.float32"][key].as_f64().unwrap() * factor;
            folder.put("t.toml", format!("version = 1\n[default]\n{key} = {limit}\n{beside}"));
            let ran = folder.judge("--tolerances t.toml --features least.float32");
            ran.exits(status as i32).never_says(" 0 past the limit");
        }
    }
}

#[test]
fn a_near_tie_agrees_and_a_clear_loser_does_not() {
    let reference = [9.0, 8.99, 5.0, 0.0];
    pair(&[4], &reference, &[8.99, 9.0, 5.0, 0.0]).judge("--top-k 1").exits(0);
    pair(&[4], &reference, &[8.99, 9.0, 5.0, 0.0]).judge("--top-k 1 --top-k-tie 0").exits(1);
    pair(&[4], &reference, &[9.0, 8.99, 9.5, 0.0]).judge("--top-k 1").exits(1);
    // A candidate that prefers nothing has not chosen the top token.
    pair(&[4], &reference, &[0.0; 4]).judge("--top-k 1").exits(1).says("agree in 0 of 1 rows");
    pair(&[4], &reference, &[0.0; 4]).judge("--top-k 4").exits(1).says("cannot tell rows");
    pair(&[4, 1], &reference, &[0.0; 4]).judge("--kl 1").exits(1).says("cannot tell rows");
}

#[test]
fn a_mask_hides_no_error_and_must_be_in_place() {
    for mask in [f32::MIN, -65504.0, -1e9, -1e30, f32::NEG_INFINITY] {
        let wrong = pair(&[3], &[1.0, 2.0, mask], &[2.0, 1.0, mask]);
        wrong.judge("--nmse 1e-4").exits(1).says("nmse 0.400").says("left out: 1");
        pair(&[3], &[1.0, 2.0, mask], &[1.0, 2.001, mask]).judge("--nmse 1e-4").exits(0);
        let moved = pair(&[3], &[1.0, 2.0, mask], &[1.0, mask, 2.0]);
        moved.judge("--nmse 0.5").exits(1).never_says("near zero");
    }
    let lone = pair(&[3], &[1.0, 2.0, f32::MIN], &[1.0, 2.0, -100.0]);
    lone.judge("--kl 1").exits(1).says("a mask that the other side lacks");
    lone.judge("--atol 1 --outliers 0.9").exits(1);
}

#[test]
fn a_score_plus_a_large_number_is_a_mask_like_any_other() {
    let side = |mask: f32, sign: f32| -> Vec<f32> {
        (0..16u8)
            .map(|n| sign * f32::from(n).sin() + if n % 4 > n / 4 { mask } else { 0.0 })
            .collect()
    };
    let under = |b: &[f32], flags| pair(&[4, 4], &side(-1e4, 1.0), b).judge(flags);
    under(&side(-1e4, -1.0), "--nmse 1e-4").exits(1).says("left out: 6");
    under(&side(f32::NEG_INFINITY, 1.0), "--rms 1e-4").exits(0);
    under(&side(f32::NEG_INFINITY, 1.0), "--full").exits(1);
}

#[test]
fn kl_takes_probabilities_as_they_are() {
    let folder = pair(&[2, 2], &[0.75, 0.25, 1.0, 0.0], &[0.25, 0.75, 1.0, 0.0]);
    // Half of ln 3; their softmax would give 0.122.
    folder.judge("--kl 0.5").exits(1).says("kl 0.549");
    folder.judge("--kl 0.55 --json-out r.json");
    assert_eq!(read_json(&folder.path("r.json"))["cells"][0]["metrics"][0]["status"], "OK");
}

#[test]
fn an_integer_is_not_rounded_to_meet_a_float() {
    let against = |id: i64| dumps(&[ids("x", &[id])], &[floats("x", &[1], &[2f32.powi(60)])]);
    against(1 << 60).judge("--full").exits(0);
    against((1 << 60) + 1).judge("--full").exits(1);
}

#[test]
fn the_rust_judge_refuses_an_agreement_that_proves_nothing() {
    let (small, wide) = ([1e-4f32, -3e-4], Limit::exact().or_abs(1e-2));
    assert!(ulpgate::judge(&small, &small, &wide).unwrap().passed());
    let blind = ulpgate::judge(&small, &[0.0; 2], &wide).unwrap_err().to_string();
    assert!(blind.contains("from -3e-4 to 1e-4") && blind.contains("`abs = 1e-5`"), "{blind}");
    assert!(ulpgate::judge(&[0.0; 2], &[0.0; 2], &wide).is_err());
    let meant = Limit { allow_constant: true, ..wide };
    assert!(ulpgate::judge(&[0.0; 2], &[0.0; 2], &meant).unwrap().passed());
}

#[test]
fn allow_constant_adds_to_the_rules_and_reaches_integers() {
    let side = |x| [ids("ids", &[0, 0]), floats("x", &[1], &[x])];
    let folder = dumps(&side(4.0), &side(4.5));
    folder.put("t.toml", "version = 1\n[default]\nabs = 1");
    folder.judge("--tolerances t.toml --allow-constant --json-out r.json").exits(0);
    let ids = &read_json(&folder.path("r.json"))["cells"][0]["metrics"][0];
    assert_eq!((&ids["limit"]["allow_constant"], &ids["constant"]), (&true.into(), &0.0.into()));
}

#[test]
fn nmse_near_zero_points_to_atol() {
    let side = |noise: [f32; 2]| [floats("x", &[2], &noise), floats("y", &[2], &[1.0, 2.0])];
    let folder = dumps(&side([1e-9, 0.0]), &side([0.0, 1e-9]));
    folder.judge("--nmse 1e-4").exits(1).says("near zero").says("`atol`");
    folder.judge("--atol 1e-6").exits(0);
}

#[test]
fn integers_are_exact_unless_a_rule_names_them() {
    let side = |id, x| [ids("out.ids", &[7, id]), floats("out.x", &[1], &[x])];
    let folder = dumps(&side(3575, 4.0), &side(3576, 4.5));
    folder.judge("--atol 1").exits(1).says("unless a rule names them").says("1 of 2 tensors");
    for (selector, status) in [
        ("case = 'a'", 1),
        ("metric = 'out.*'", 1),
        ("metric = '*ids'", 0),
        ("metric = 'out.ids'", 0),
    ] {
        let rules = format!("[default]\natol = 1\n[[override]]\n{selector}\natol = 1");
        folder.judge_by(&rules).exits(status);
    }
    let alone = dumps(&[ids("x", &[3575])], &[floats("x", &[1], &[3576.0])]);
    alone.judge("--rtol 0.1").exits(0);
    alone.judge_by("[default]\nrtol = 0.1").exits(1);
}

#[test]
fn unsound_limits_are_refused() {
    let folder = pair(&[1], &[1.0], &[1.0]);
    for flags in
        ["--cosine 2", "--top-k 0", "--top-k-agreement 0.5", "--atol 1 --outliers 1", "--kl nan"]
    {
        folder.judge(flags).exits(2);
    }
    folder.judge_by("[default]\nnmse = 1\noutliers = 0.1").exits(2).says("line 2");
}

#[test]
fn every_view_names_the_first_divergence_and_shows_the_measures() {
    let layer = |n: usize, error: f32| floats(&format!("blk.{n}"), &[1, 2], &[3.0, 4.0 + error]);
    let a: Vec<_> = (0..12).map(|n| layer(n, 0.0)).collect();
    let b: Vec<_> = (0..12).map(|n| layer(n, if n < 2 { 1e-4 } else { n as f32 })).collect();
    let folder = dumps(&a, &b);
    let outputs = "--md-out r.md --junit-out r.xml --html-out r.html --json-out r.json";
    let ran = folder.judge(&format!("--cosine 0.999 {outputs}"));
    let views = ["r.md", "r.xml", "r.html"].map(|name| folder.text(name));
    for view in views.iter().chain([&ran.exits(1).stdout]) {
        assert!(view.contains("first divergence: blk.2, after blk.1; 10 of 12"), "{view}");
        assert!(view.contains("blk.2: cosine 0.984: past the limit (cosine 0.999"), "{view}");
    }
    let count = |view: usize, text| views[view].matches(text).count();
    assert_eq!((count(1, "<testcase"), count(1, "<failure")), (12, 10));
    assert_eq!((count(2, "Error by layer"), count(2, "<title>blk.")), (1, 12));
    assert_eq!(read_json(&folder.path("r.json"))["cells"][0]["first_divergence"], "blk.2");

    let sides = [("a.safetensors", a), ("b.safetensors", b)];
    let verdict = judge_tensors("a", sides, None, &Limit::exact().and_cosine(0.999)).unwrap();
    assert!(!verdict.passed && verdict.explanation.len() > 2);
    for line in verdict.explanation {
        ran.says(&line.replace("arguments", "command line"));
    }
}

#[test]
fn an_error_shows_no_figures_and_a_renamed_tensor_is_not_offered_as_missing() {
    let one = |name| floats(name, &[1], &[1.0]);
    let folder = dumps(&[one("x"), one("y")], &[one("x"), one("z")]);
    folder.judge("--junit-out r.xml").exits(1).says("rename = 'y'").never_says("--allow-missing");
    assert_eq!(folder.text("r.xml").matches("<error").count(), 1);
    for side in ["a", "b"] {
        let bytes = fs::read(folder.path(&format!("{side}.safetensors"))).unwrap();
        folder.put(&format!("{side}/dump.safetensors"), bytes);
    }
    let ran = folder.run("compare a b");
    let row = ran.stdout.lines().find(|line| line.ends_with("| ERROR")).unwrap();
    assert!(!row.contains('0'), "{row}");
}

#[test]
fn a_width_on_its_own_changes_the_count_and_no_verdict() {
    let folder = Folder::new();
    folder.put("a.npy", npy(&[1], &[1.0])).put("b.npy", npy(&[1], &[1.0 + 4.0 * f32::EPSILON]));
    let under = |rule: &str, width: &str| {
        folder.put("limits.toml", format!("version = 1\n[default]\n{rule}"));
        folder.run(&format!("compare a.npy b.npy --tolerances limits.toml --ulp-width {width}"))
    };
    under("abs = 1e-6", "f64").exits(0).says("2.15e9 f64").never_says("WARNING");
    under("", "f16").exits(1).says("4.88e-4 f16");
    under("ulp = 2", "f16").exits(1).says("4 f32").says("their own width: default");
    under("ulp = 2", "f16 --tolerance-ulp 2").exits(0).never_says("their own width");
}
