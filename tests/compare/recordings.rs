//! `run --record`, and `compare` of what it keeps.

use super::*;

/// Two backends, and a clip whose first frame is identical on both sides.
fn project() -> Folder {
    let folder = Folder::new();
    let clip = |gain: usize| {
        (0..2 * 6144).map(|at| (at * (at / 6144 * gain + 7) % 251) as u8).collect::<Vec<_>>()
    };
    folder.put("ref.yuv", clip(1)).put("dis.yuv", clip(2)).put(
        "ulpgate.toml",
        r#"version = 1
        backend.scalar.bundled = "scalar"
        backend.cpu.bundled = "cpu"
        [[case]]
        name = "clip: one"
        reference = "ref.yuv"
        distorted = "dis.yuv"
        width = 64
        height = 64
        pixfmt = "420"
        bitdepth = 8
        features = ["psnr", "ciede"]"#,
    );
    folder.put("tolerances.toml", "version = 1\n[feature.ciede]\nabs = 1e-3\n");
    folder
}

fn only_file_named(name: &str, root: &Path) -> PathBuf {
    let files = walkdir::WalkDir::new(root).into_iter().map(|entry| entry.unwrap().into_path());
    let [only] = files.filter(|path| path.ends_with(name)).collect::<Vec<_>>().try_into().unwrap();
    only
}

#[test]
fn a_recording_gives_the_verdict_of_its_run() {
    let folder = project();
    folder.run("run --record one --json-out run.json").exits(0);
    folder.run("run --record two").exits(0);
    folder.run("compare one two").exits(0).says("4 ok").says(std::env::consts::OS);
    let ran = folder.run("compare one/scalar two/cpu --json-out compare.json");
    ran.exits(0).says("one/scalar: scalar on").says("two/cpu: cpu on");
    let [live, recorded] = ["run.json", "compare.json"].map(|name| read_json(&folder.path(name)));
    for cell in 0..2 {
        assert_eq!(live["cells"][cell]["metrics"], recorded["cells"][cell]["metrics"]);
    }
    folder.put("cpu.toml", "version = 1\n[[override]]\nbackend = \"cpu\"\nabs = 1.0\n");
    folder.run("compare one/scalar two/cpu --tolerances cpu.toml").exits(0).says("backend=cpu");
    folder.run("compare one two/cpu").exits(2).says("two of a kind");
    folder.run("compare one .").exits(2).says("is not");
}

#[test]
fn a_recording_of_less_or_of_other_inputs_is_never_a_pass() {
    let folder = project();
    folder.run("run --record whole").exits(0);
    folder.run("run --record part --features psnr").exits(0);
    for pair in ["whole part", "part whole"] {
        folder.run(&format!("compare {pair}")).exits(1).says("not recorded in part");
    }
    folder.run("compare whole part --features psnr").exits(0);
    folder.run("run --record typo --features psnr,vfi").exits(1);
    folder.run("compare typo whole").exits(1).says("incomplete");

    folder.run("run --record other").exits(0);
    fs::write(only_file_named("psnr.json", &folder.path("other/cpu")), JSON).unwrap();
    folder.run("compare whole other").exits(1).says("has changed since it was recorded");
    folder.edit("other/cpu/ulpgate-provenance.json", "\"version\": 1", "\"version\": 2");
    folder.run("compare whole other").exits(2).says("it is version 2");
    fs::remove_dir_all(folder.path("other/cpu")).unwrap();
    folder.run("compare whole other").exits(2).says("has lost `cpu`");

    folder.put("dis.yuv", [9; 2 * 6144]).run("run --record other").exits(0);
    let ran = folder.run("compare whole other --tolerance-abs 1e9");
    ran.exits(1).says("other inputs: distorted clip");
}

#[test]
fn tensors_and_failures_are_recorded() {
    let folder = Folder::new();
    let backend = |name, tensor| {
        format!(
            "[backend.{name}]\noutput = 'npy'\ncommand = ['{ENGINE}', 'gguf', 'dequant', '--file', \
             '{{input}}', '--tensor', '{tensor}', '--backend', 'scalar', '-o', '{{output}}']\nenv.SIDE = '{name}'\n"
        )
    };
    let backends = [backend("good", "w"), backend("also", "w"), backend("bad", "absent")].concat();
    let manifest = format!("version = 1\n{backends}[[case]]\nname = 'w'\ninput = 'model.gguf'\n");
    folder.put("model.gguf", gguf(Q8_0)).put("ulpgate.toml", manifest);
    folder.run("run --record all").exits(1);
    folder.run("compare all/good all/also").exits(0);
    folder.run("compare all/good all/bad").exits(1).says("when it was recorded");
    folder.run("run --record good --backends good,also").exits(0);
    folder.run("compare good all").exits(1).says("no such backend");
}

#[test]
fn only_a_whole_recording_replaces_another() {
    let folder = project();
    folder.run("run --record whole").exits(0);
    folder.run("run --record kept").exits(0);
    // A file where the jobs' folder should be stops the run after it has begun.
    folder.run("run --record kept --workdir ref.yuv").exits(2);
    folder.run("run --record kept --features psnr,ciede,vfi").exits(1).says("keeps its earlier");
    for less in ["mistyped", "--features psnr", "--partition 2/2", "--backends cpu"] {
        folder.run(&format!("run --record kept {less}")).exits(2).says("this run leaves out");
    }
    folder.run("compare whole kept").exits(0).says("4 ok");
    folder.run("run --record never --workdir ref.yuv").exits(2);
    folder.run("compare whole never").exits(2).says("is not");
    let manifest = fs::read_to_string(folder.path("ulpgate.toml")).unwrap();
    folder.put("ulpgate.toml", manifest.replace(r#", "ciede""#, ""));
    folder.run("run --record kept").exits(0);
    folder.run("compare whole kept").exits(1).says("not recorded in kept");
}

#[test]
fn recordings_made_at_once_leave_one_that_is_whole() {
    let folder = project();
    folder.run("run --record whole").exits(0);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| _ = folder.run("run --record shared").exits(0));
        }
    });
    folder.run("compare whole shared").exits(0).says("4 ok");
}

#[test]
fn recording_leaves_other_files_alone() {
    let folder = project();
    folder.put("mine/cpu/thesis.txt", "work");
    folder.run("run --record mine").exits(2).says("neither empty nor a recording");
    assert!(folder.path("mine/cpu/thesis.txt").exists());
}
