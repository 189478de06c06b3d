//! Sizes, extremes and mistakes.

use ulpgate_fixtures::clip::{Content, Recipe};

use super::{Clips, DECLINED, EXTRACTORS, in_repository, log_of, recipe};
use crate::common::{run, ulpgate};

#[test]
fn a_tiny_frame_is_measured_alike_or_refused_alike() {
    for (width, height, depth) in [(1, 1, 10), (3, 5, 8), (16, 16, 16), (17, 67, 8), (65, 9, 12)] {
        let clips = Clips::new(recipe(width, height, depth, 2, Content::Noise));
        for feature in EXTRACTORS {
            let on = |backend| run(clips.engine(backend).args(["--feature", feature]));
            let (scalar, cpu) = (on("scalar"), on("cpu"));
            if scalar.code == Some(DECLINED) {
                // A refusal comes before any device is opened, so this needs none.
                for other in [cpu, on("sycl")] {
                    assert_eq!(other.exits(DECLINED).says(feature).stderr, scalar.stderr);
                }
            } else {
                let frames = |text: &str| text[text.find("\"frames\"").unwrap()..].to_owned();
                let [a, b] = [scalar, cpu].map(|ran| frames(&ran.exits(0).stdout));
                assert_eq!(a, b, "{feature} at {width}x{height}");
            }
        }
    }
}

/// The scores of `features` must be the scalar twin's on each of `backends`.
fn match_scalar(clips: &Clips, features: &[&str], backends: &[&str]) {
    let frames = |backend: &str| {
        let mut words = backend.split(' ');
        let mut engine = clips.engine(words.next().unwrap());
        engine.args(words).args(features.iter().flat_map(|feature| ["--feature", feature]));
        log_of(&mut engine)["frames"].clone()
    };
    let scalar = frames("scalar");
    for backend in backends {
        let Recipe { width, height, bitdepth, .. } = clips.recipe;
        assert_eq!(frames(backend), scalar, "{backend} at {width}x{height}, {bitdepth} bits");
    }
}

#[test]
fn no_seam_shows_between_strips_at_any_width_of_vector() {
    let levels = ["cpu", "cpu --cpumask 16", "cpu --cpumask 255"];
    let widths = [318, 319, 320, 321, 327, 328, 329, 335, 639, 640, 655, 663, 664, 665, 1287];
    for (width, depth) in widths.into_iter().zip([8, 10, 8, 16].into_iter().cycle()) {
        let clips = Clips::new(recipe(width, 16 + width % 7, depth, 3, Content::Texture));
        match_scalar(&clips, &["vif=debug=true", "motion"], &levels);
    }
}

#[test]
#[ignore = "needs DPC++"]
fn no_seam_shows_between_the_bands_or_the_uploads_of_a_device() {
    for (height, depth) in [(256, 8), (257, 10), (267, 8), (530, 12)] {
        let clips = Clips::new(recipe(96, height, depth, 7, Content::Texture));
        let features = ["ssim", "float_ssim=scale=1", "float_vif", "speed_temporal"];
        match_scalar(&clips, &features, &["sycl"]);
        match_scalar(&clips, &["motion=motion_five_frame_window=true"], &["sycl"]);
    }
}

#[test]
fn mistakes_are_errors() {
    let clips = Clips::new(recipe(32, 32, 8, 1, Content::Noise));
    let with = |arguments: &[&str]| run(clips.engine("cpu").args(arguments));
    with(&["--feature", "psnr=enable_croma=false"]).exits(1).says("unknown option `enable_croma`");
    with(&["--feature", "psnr_sycl"]).exits(1).says("one backend");
    with(&["--feature", "pnsr"]).exits(1).says("unknown feature");
    with(&["--model", "version=vmaf_v0.6.1"]).exits(1).says("no model is built in");
    with(&["--model", "path=ref.yuv"]).exits(1).says("ref.yuv");
    with(&[]).exits(1).says("nothing to measure");
    let mut on_device = clips.engine("sycl");
    run(on_device.args(["--feature", "psnr"]).env("ULPGATE_SYCL_LIBRARY", "absent"))
        .exits(1)
        .says("absent");
}

#[test]
fn threads_change_nothing() {
    let clips = Clips::new(recipe(48, 40, 8, 70, Content::Texture));
    let features =
        ["motion=motion_five_frame_window=true", "float_motion", "psnr=enable_apsnr=true"];
    let on = |threads| {
        let features = features.iter().flat_map(|feature| ["--feature", feature]);
        log_of(clips.engine("cpu").args(["--threads", threads]).args(features))
    };
    assert_eq!(on("1"), on("3"));
    assert_eq!(on("1"), on("64"));
}

#[test]
fn a_models_long_and_short_names_are_the_same_metrics() {
    let clips = Clips::new(recipe(224, 176, 8, 2, Content::Scene));
    let long = std::fs::read_to_string(in_repository("fixtures/toy-model.json")).unwrap();
    let short = long.replace("Cambi_feature_cambi_score", "cambi");
    assert_ne!(long, short);
    let scores = [long, short].map(|model| {
        std::fs::write(clips.folder.path().join("model.json"), model).unwrap();
        log_of(clips.engine("cpu").args(["--model", "path=model.json"]))["pooled_metrics"]["vmaf"]
            .clone()
    });
    assert!(scores[0]["mean"].is_f64());
    assert_eq!(scores[0], scores[1]);
}

/// Test builds panic on overflow, so a sum that is too narrow cannot pass by wrapping alike.
#[test]
#[ignore = "needs SYCL, and minutes"]
fn nothing_overflows_at_8k_and_16_bits() {
    let clips = Clips::new(recipe(7680, 4320, 16, 2, Content::Extremes));
    // The extractors that sum integers; the others' float sums are far from their range. Each sum
    // is of one frame, and only motion's needs the frame before.
    let spatial = "psnr,vif,adm,ssim,cambi=hrs=1080,float_psnr,float_moment";
    for (features, frames, verdict) in [(spatial, "1", "21 ok"), ("motion", "2", "3 ok")] {
        let mut diff = ulpgate(clips.folder.path());
        diff.args(["diff", "--ref", "ref.yuv", "--dist", "dis.yuv", "--bitdepth", "16"]);
        diff.args(["--width", "7680", "--height", "4320", "--backends", "scalar,cpu,sycl"]);
        run(diff.args(["--features", features, "--frames", frames])).exits(0).says(verdict);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_the_clip() {
    let peak_kib = |frames: u64| {
        let clips = Clips::new(recipe(640, 360, 8, 1, Content::Noise));
        for side in ["ref.yuv", "dis.yuv"] {
            let file = std::fs::File::options().append(true).open(clips.folder.path().join(side));
            file.unwrap().set_len(frames * 640 * 360 * 3 / 2).unwrap();
        }
        let mut engine = clips.engine("cpu");
        engine.args("--feature psnr --feature motion --feature float_psnr -o log.json".split(' '));
        #[expect(clippy::zombie_processes, reason = "wait4 reaps it")]
        let child = engine.spawn().unwrap();
        // SAFETY: all zeros is a valid `rusage`, and both pointers are valid for the call.
        let (status, usage) = unsafe {
            let (mut status, mut usage) = (-1, std::mem::zeroed::<libc::rusage>());
            libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
            (status, usage)
        };
        assert_eq!(status, 0);
        usage.ru_maxrss
    };
    // Keeping the frames would take 400 MiB.
    assert!(peak_kib(300) < peak_kib(20) + 20 * 1024);
}
