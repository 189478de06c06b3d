//! Bootstrap models, on a small one of our own.

use std::process::Command;

use serde_json::Value;
use ulpgate_fixtures::clip::Content;

use super::libvmaf::columns;
use super::{Clips, in_repository, log_of, recipe};
use crate::common::{read_json, run};

const SIDE: usize = 48;
const FRAMES: usize = 3;

/// The pictures on which libvmaf's scores were recorded, and the model beside them.
fn clips(change: impl Fn(String) -> String) -> Clips {
    let clips = Clips::new(recipe(SIDE, SIDE, 8, FRAMES, Content::Noise));
    for (file, grain) in [("ref.yuv", 23), ("dis.yuv", 29)] {
        let sample =
            |frame, n| (n % SIDE * 3 + n / SIDE * 2 + n * n / 16 % grain + frame * 5) as u8;
        let frame = |frame: usize| (0..SIDE * SIDE * 3 / 2).map(move |n: usize| sample(frame, n));
        let bytes: Vec<u8> = (0..FRAMES).flat_map(frame).collect();
        std::fs::write(clips.folder.path().join(file), bytes).unwrap();
    }
    let model = std::fs::read_to_string(in_repository("tests/engine/bootstrap-model.json"));
    std::fs::write(clips.folder.path().join("model.json"), change(model.unwrap())).unwrap();
    clips
}

fn scoring(clips: &Clips, options: &str) -> Command {
    let mut engine = clips.engine("cpu");
    engine.arg(format!("--model=path=model.json{options}"));
    engine
}

#[test]
fn every_key_is_libvmafs_at_six_decimals() {
    let clips = clips(|model| model);
    let recorded = read_json(&in_repository("tests/engine/bootstrap-scores.json"));
    let printed = |scores: &Value| -> Vec<_> {
        let scores = scores.as_array().unwrap().iter();
        scores.map(|score| format!("{:.6}", score.as_f64().unwrap())).collect()
    };
    for options in ["", ":name=b:enable_transform", ":enable_transform:disable_clip"] {
        let mut ours = columns(&log_of(&mut scoring(&clips, options)));
        ours.retain(|key, _| !key.contains("integer"));
        let theirs = recorded["options"][options].as_object().unwrap();
        assert_eq!((ours.len(), theirs.len()), (9, 9));
        for (key, expected) in theirs {
            assert_eq!(printed(&ours[key]), printed(expected), "{key} with `{options}`");
        }
    }
}

#[test]
fn a_member_that_is_missing_or_broken_is_named() {
    for (old, new, message) in [
        (r#""2":"#, r#""7":"#, "member 7 stands where member 2 must"),
        (r#""3": {"model_dict""#, r#""3": {"model""#, "member 3: missing field `model_dict`"),
        (r#"": {"model_dict""#, r#"th": {"model_dict""#, "neither a `model_dict` nor members"),
    ] {
        let clips = clips(|model| model.replace(old, new));
        run(&mut scoring(&clips, "")).exits(1).says("model.json").says(message);
    }
}
