//! Inputs that could be passed over or misread without a word.

use super::*;

fn y4m(frames: &[u16]) -> Vec<u8> {
    let frame = |sample: &u16| [&b"FRAME\n"[..], &sample.to_le_bytes().repeat(64 * 64)].concat();
    let header = b"YUV4MPEG2 W64 H64 Cmono10\n".iter().copied();
    header.chain(frames.iter().flat_map(frame)).collect()
}

#[test]
fn the_pooled_score_of_an_old_log_is_judged() {
    let folder = Folder::new();
    let frames = r#""frames": [{"frameNum": 0, "metrics": {"vmaf": 81.2}}]"#;
    folder.put("old.json", format!(r#"{{{frames}, "VMAF score": 82.3, "ExecFps": 20.5}}"#));
    folder.put("low.json", format!(r#"{{{frames}, "VMAF score": 12.5, "ExecFps": 31.5}}"#));
    let pooled = r#""pooled_metrics": {"vmaf": {"min": 81.2, "mean": 82.3}}"#;
    folder.put("new.json", format!("{{{frames}, {pooled}}}")).put(
        "run.json",
        r#"{"frames": [{"frameNum": 0, "VMAF_score": 81.2}], "aggregate": {"VMAF_score": 82.3}}"#,
    );
    for pair in ["old.json low.json", "new.json low.json", "low.json new.json", "run.json low.json"]
    {
        folder.run(&format!("compare {pair}")).exits(1).says("1 failed").says("pooled mean");
    }
    for pair in ["new.json old.json", "old.json new.json", "new.json run.json"] {
        let ran = folder.run(&format!("compare {pair}"));
        ran.exits(0).says("only new.json has them: the pooled min of vmaf");
    }
    folder.put("a.json", format!(r#"{{{frames}, "mine": 1, "elapsed_s": 1}}"#));
    folder.put("b.json", format!(r#"{{{frames}, "mine": 2, "elapsed_s": 2}}"#));
    folder.run("compare a.json b.json").exits(1).says("mine").says("1 failed").says("elapsed_s");
}

#[test]
fn a_log_saved_from_a_spreadsheet_gives_the_clean_result() {
    let folder = Folder::new();
    let saved = "Frame,PSNR_Y,Ciede2000,Remarks\n0,30.100001,40.500001,fine\n1,31.100001,41.5,\n";
    folder.put("a.json", JSON).put("saved.csv", saved);
    folder.put("limits.toml", "version = 1\n[feature.ciede]\nabs = 1e-5\n");
    for pair in ["a.json saved.csv", "saved.csv a.json"] {
        let ran = folder.run(&format!("compare {pair} --tolerances limits.toml"));
        ran.exits(0).says("2 ok").says("psnr_y").says("in saved.csv: Remarks");
        folder.run(&format!("compare {pair}")).exits(1).says("1 failed");
    }
    folder.edit("saved.csv", "PSNR_Y", "PSNR Y");
    folder.run("compare a.json saved.csv --tolerances limits.toml").exits(0).says("2 ok");
    folder.put("lost.csv", "Frame,psnr_y,ciede2000\n0,30.100001,#N/A\n1,31.100001,#N/A\n");
    folder.run("compare lost.csv a.json").exits(1).says("ciede2000");
    folder.run("compare a.json lost.csv").exits(1).says("ciede2000");
    folder.put("also.csv", fs::read(folder.path("lost.csv")).unwrap());
    folder.run("compare lost.csv also.csv").exits(1).says("nothing was compared");
}

#[test]
fn text_and_large_integers_are_equal_or_fail_also_in_baselines_and_recordings() {
    let folder = Folder::new();
    let sound = r#"{"host": "one", "converged": true, "frames": [
        {"frameNum": 0, "metrics": {"edge": 0.5, "sum": 9007199254740993, "type": "I"}},
        {"frameNum": 1, "metrics": {"edge": 2.5, "sum": 7, "type": "P"}}]}"#;
    let [a, b] = ["a", "b"].map(|name| copier(name, &format!("{name}.json"), "'json'"));
    folder.put("ulpgate.toml", format!("version = 1\n{a}{b}[[case]]\nname = 'c'\n"));
    folder.put("tolerances.toml", "version = 1\n[default]\nrel = 1e-3\n");
    folder.put("a.json", sound).put("b.json", sound.replace("one", "two")).run("bless").exits(0);
    folder.run("run --no-cache --record then").exits(0);
    folder.run("compare then/a then/b").exits(0);
    for (from, to) in [("993", "992"), ("\"P\"", "\"B\""), ("true", "false")] {
        let wrong = sound.replace(from, to);
        folder.put("a.json", sound).put("b.json", &wrong).run("compare a.json b.json").exits(1);
        folder.put("a.json", &wrong).run("run --no-cache --record now").exits(1).says("baseline");
        folder.run("compare then now").exits(1);
    }
}

#[test]
fn no_file_of_a_folder_may_differ_unseen() {
    let folder = Folder::new();
    let sub = "{0}{1}frame: 0|vmaf: 80.000000|\n";
    let unknown = |frames| [b"DKIF", &y4m(frames)[4..]].concat();
    for side in ["a", "b"] {
        folder
            .put(&format!("{side}/clip.sub"), sub)
            .put(&format!("{side}/out/x.ivf"), unknown(&[1]));
    }
    folder.put("a/.cache/x", "1").run("compare a b").exits(0).says("1 ok").says("dot: .cache");
    folder.put("b/clip.sub", sub.replace("80.", "70."));
    folder.run("compare a b").exits(1).says("frame 0").never_says("comma");
    folder.put("b/clip.sub", sub);
    for (frames, place) in [(&[2][..], "byte 32;"), (&[1, 1], "byte 8224;")] {
        let ran = folder.put("b/out/x.ivf", unknown(frames)).run("compare a b");
        ran.exits(1).says(place).says("--ignore 'out/x.ivf'");
    }
    folder.put("a/out/lone.ivf", "");
    for pattern in ["*.ivf", "out", "out/*"] {
        folder.run(&format!("compare a b --ignore {pattern}")).exits(0).says("2 skipped");
    }
    folder.run("compare a b --ignore *.yuv").exits(1).says("leaves out no file");
    folder.run("compare a b --ignore *").exits(1).says("nothing was compared");
    folder.run("compare a/clip.sub b/clip.sub --ignore *").exits(2).says("two folders");
}

#[test]
fn a_tensor_that_cannot_be_read_leaves_the_others_judged() {
    let folder = Folder::new();
    for (file, last) in [("a.safetensors", 1), ("b.safetensors", 2)] {
        let header = r#"{"odd": {"dtype": "F3", "shape": [2], "data_offsets": [0, 1]},
            "plain": {"dtype": "I8", "shape": [1], "data_offsets": [1, 2]}}"#;
        let length = (header.len() as u64).to_le_bytes();
        folder.put(file, [&length[..], header.as_bytes(), &[0, last]].concat());
    }
    let ran = folder.run("compare a.safetensors b.safetensors --json-out report.json");
    ran.exits(1).says("odd: a.safetensors: the type f3 is not read");
    let row = |name| ran.stdout.lines().find(|line| line.starts_with(name)).unwrap().trim_end();
    assert!(row(" odd ").ends_with("ERROR") && row(" plain ").ends_with("FAIL"));
    let report = read_json(&folder.path("report.json"));
    assert_eq!(report["cells"][0]["per_metric_mismatches"]["plain"], 1);
}

#[test]
fn a_broken_gguf_tensor_is_an_error_of_its_own() {
    let folder = Folder::new();
    let mut model = gguf(Q8_0);
    let length = model.windows(9).position(|bytes| bytes == b"w\x01\0\0\0\x20\0\0\0").unwrap() + 5;
    model[length] = 31;
    folder.put("a.gguf", &model).put("b.gguf", &model);
    folder.run("compare a.gguf b.gguf").exits(1).says("not whole Q8_0 blocks").says("norm");
    let ran = folder.run("diff --gguf a.gguf --backends scalar,cpu --features dequant");
    ran.exits(1).says("not whole Q8_0 blocks").says("1 ok");
}

#[test]
fn clips_that_cannot_give_what_was_asked_are_refused_once() {
    let folder = Folder::new();
    folder.put("ref.y4m", y4m(&[1, 2, 3])).put("hot.y4m", y4m(&[1023, 1024, 4000]));
    let diff = |more: &str| {
        folder.run(&format!("diff --backends scalar,cpu --features psnr --ref ref.y4m {more}"))
    };
    diff("--dist ref.y4m --frames 48").exits(2).says("48 frames").says("ref.y4m hold only 3");
    diff("--dist hot.y4m --frames 1").exits(0);
    let ran = diff("--dist hot.y4m");
    ran.exits(2).says("hot.y4m: frame 1 has samples above 1023").never_says("ERROR");

    let case = |name, more| {
        format!(
            "[[case]]\nname = '{name}'\nreference = 'ref.y4m'\ndistorted = '{name}.y4m'\n\
             features = ['psnr']\n{more}\n"
        )
    };
    let backends = "version = 1\nbackend.a.bundled = 'scalar'\nbackend.b.bundled = 'cpu'\n";
    folder.put("ulpgate.toml", [backends, &case("ref", "frames = 3"), &case("hot", "")].concat());
    folder.run("run").exits(2).says("frame 1 has samples");
    folder.run("run ref").exits(0);
    folder.edit("ulpgate.toml", "frames = 3", "frames = 48");
    folder.run("run ref").exits(2).says("48 frames").says("hold only 3");
    folder.edit("ulpgate.toml", "'scalar'", "'Scalar'");
    folder.run("run ref").exits(2).says("did you mean `scalar`");
}

#[test]
fn a_calibration_table_past_its_budgets_is_refused() {
    let folder = Folder::new();
    folder.put("ref.y4m", y4m(&[1]));
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(9));
    let laughs = format!("a0: &a0 x\n{}gpus: []\n", (0..12).map(level).collect::<String>());
    for table in [format!("gpus: []\nx: {}{}", "[".repeat(500_000), "]".repeat(500_000)), laughs] {
        folder.put("table.yaml", table);
        let line = "diff --ref ref.y4m --dist ref.y4m --gpu-id x --calibration-table table.yaml";
        let ran =
            run(ulpgate(folder.0.path()).args(line.split(' ')).args(["--vmaf-binary", ENGINE]));
        ran.exits(2).says("table.yaml");
        assert!(ran.stderr.len() < 2000, "{}", ran.stderr.len());
    }
}
