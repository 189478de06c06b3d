//! Our values against libvmaf's.

use std::process::Command;

use rayon::prelude::*;
use serde_json::{Map, Value};

use super::{Clips, DECLINED, EXTRACTORS, in_repository, log_of};
use crate::common::{ENGINE, read_json, reference_data, run};

/// The limit that the documentation promises for an extractor or a model.
fn limit_of(feature: &str) -> f64 {
    match feature.split('=').next().unwrap() {
        "psnr" | "motion" | "motion_v2" | "vif" | "adm" | "ssim" | "cambi" => 1e-6,
        "psnr_hvs" => 5e-4,
        "ssimulacra2" => 5e-3,
        known if EXTRACTORS.contains(&known) => 5e-5,
        _ => 1e-4,
    }
}

/// Each metric's scores by frame.
pub fn columns(log: &Value) -> Map<String, Value> {
    let frames = log["frames"].as_array().unwrap();
    let column =
        |name: &String| frames.iter().map(|frame| frame["metrics"][name].clone()).collect();
    frames[0]["metrics"]
        .as_object()
        .unwrap()
        .keys()
        .map(|name| (name.clone(), column(name)))
        .collect()
}

#[track_caller]
fn assert_close(what: &str, ours: &Map<String, Value>, theirs: &Map<String, Value>, limit: f64) {
    assert_eq!(ours.len(), theirs.len(), "{what}: {:?}", ours.keys().collect::<Vec<_>>());
    for (metric, expected) in theirs {
        let [found, expected] = [&ours[metric], expected].map(|scores| scores.as_array().unwrap());
        assert_eq!(found.len(), expected.len(), "{what}: {metric}");
        for (frame, (a, b)) in found.iter().zip(expected).enumerate() {
            let close = a.as_f64().zip(b.as_f64()).map_or(a == b, |(a, b)| (a - b).abs() <= limit);
            assert!(close, "{what}: {metric} of frame {frame} is {a}, and libvmaf's is {b}");
        }
    }
}

#[test]
fn our_fixtures_score_as_libvmaf_recorded() {
    let golden = read_json(&in_repository("tests/engine/libvmaf.json"));
    let fixtures: Vec<_> = golden["fixtures"].as_object().unwrap().iter().collect();
    assert!(fixtures.len() >= 4);
    fixtures.par_iter().for_each(|(name, recorded)| {
        let text = std::fs::read_to_string(in_repository(&format!("fixtures/{name}.clip.toml")));
        let clips = Clips::new(toml::from_str(&text.unwrap()).unwrap());
        for (feature, expected) in recorded.as_object().unwrap() {
            let mut engine = clips.engine("scalar");
            match feature.strip_suffix(".json") {
                Some(_) => engine.arg(format!("--model=path={}", in_repository(feature).display())),
                None => engine.args(["--feature", feature]),
            };
            let ours = columns(&log_of(&mut engine));
            assert_close(
                &format!("{name} {feature}"),
                &ours,
                expected.as_object().unwrap(),
                limit_of(feature),
            );
        }
    });
}

#[test]
#[ignore = "needs the outside reference data"]
fn reference_data_clips_score_as_in_libvmaf() {
    let root = reference_data();
    let index = read_json(&root.join("video/index.json"));
    let pairs = index.as_array().unwrap().iter();
    let entries =
        pairs.flat_map(|pair| pair["values"].as_array().unwrap().iter().map(move |e| (pair, e)));
    let entries: Vec<_> = entries.collect();
    assert!(entries.len() > 200);
    entries.par_iter().for_each(|(pair, entry)| {
        let mut engine = Command::new(ENGINE);
        engine.current_dir(root.join("video/clips")).args([
            "--backend",
            "scalar",
            "--precision",
            "max",
        ]);
        for (flag, key) in [
            ("-r", "ref"),
            ("-d", "dis"),
            ("-w", "width"),
            ("-h", "height"),
            ("-p", "pix_fmt"),
            ("-b", "bitdepth"),
        ] {
            engine.args([flag, pair[key].to_string().trim_matches('"')]);
        }
        let name = entry["feature"].as_str().or(entry["model"].as_str()).unwrap();
        match entry.get("model") {
            Some(_) => engine.arg(format!("--model=path={}/models/{name}.json", root.display())),
            None => engine.args(["--feature", name]),
        };
        match entry["file"].as_str() {
            Some(file) => {
                let theirs = columns(&read_json(&root.join("video").join(file)));
                assert_close(file, &columns(&log_of(&mut engine)), &theirs, limit_of(name));
            }
            None => _ = run(&mut engine).exits(DECLINED),
        }
    });
}

#[test]
#[ignore = "needs SYCL and the outside reference data"]
fn reference_data_models_give_the_same_bits_everywhere() {
    let (root, folder) = (reference_data(), tempfile::tempdir().unwrap());
    let mut diff = crate::common::ulpgate(folder.path());
    diff.args(["diff", "--backends", "scalar,cpu,sycl", "--frames", "3"]);
    diff.arg("--ref").arg(root.join("video/clips/park_joy_480x270_ref.y4m"));
    diff.arg("--dist").arg(root.join("video/clips/park_joy_480x270_dis.y4m"));
    for model in std::fs::read_dir(root.join("models")).unwrap() {
        diff.arg("--model").arg(model.unwrap().path());
    }
    run(&mut diff).exits(0).says("15 ok").says("vmaf_v1.0.16_3d0h: vmaf");
}
