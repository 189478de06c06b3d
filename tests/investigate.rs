//! `sweep` and `shrink`, on engines whose faults are known.

mod common;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use common::{Ran, read_json, run, support_program, ulpgate};
use serde_json::Value;
use tempfile::TempDir;
use ulpgate_formats::gguf::{Model, NewTensor, StoredType, TensorType, Writer};

const CLIP: &str = "'{distorted}', '{width}', '{height}', '{pixfmt}', '{bitdepth}'";
const CLIP_CASE: &str = "reference = 'a.yuv'\ndistorted = 'a.yuv'\nwidth = 70\nheight = 40";
const LUMA: usize = 70 * 40;
const FRAME: usize = LUMA * 3 / 2;
/// What `edge-engine spot` misreads.
const SPOT: u8 = 201;

struct Project(TempDir);

impl Project {
    fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Two backends of `edge-engine`, each with its faults, and one case.
    fn new(faults: [&str; 2], arguments: &str, case: &str) -> Self {
        let program = support_program("edge-engine");
        let backend = |(name, faults)| {
            format!(
                "[backend.{name}]\ncommand = ['{}', '{faults}', {arguments}]\noutput = 'stdout'\n\
                 capture = ['main (?<main>\\d+)']\nenv.SIDE = '{name}'\n",
                program.display()
            )
        };
        let backends: String = ["plain", "fast"].into_iter().zip(faults).map(backend).collect();
        let project = Self::empty();
        project.write(
            "ulpgate.toml",
            format!("version = 1\n{backends}[[case]]\nname = 'sums'\n{case}"),
        );
        project.write("a.yuv", vec![7; 9 * FRAME]);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    #[cfg(unix)]
    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    fn run(&self, arguments: &str) -> Ran {
        let mut command = ulpgate(self.0.path());
        command.env("ULPGATE_CACHE_DIR", self.path("cache"));
        run(command.args(arguments.split(' ')).args(["--json-out", "report.json"]))
    }

    fn cells(&self) -> Vec<Value> {
        read_json(&self.path("report.json"))["cells"].as_array().unwrap().clone()
    }

    /// Runs a printed command as a user would paste it. Wine has no PowerShell to paste into.
    #[cfg(unix)]
    fn paste(&self, line: &str, folder: &str) -> Ran {
        let mut command = std::process::Command::new("sh");
        command.env("ULPGATE_CACHE_DIR", self.path("cache")).env_remove("GITHUB_STEP_SUMMARY");
        run(command.args(["-c", line]).current_dir(self.path(folder)))
    }
}

#[cfg(unix)]
fn line_with<'a>(text: &'a str, words: &str) -> &'a str {
    text.lines().find(|line| line.contains(words)).unwrap_or_else(|| panic!("{words}: {text}"))
}

#[cfg(unix)]
#[test]
fn a_sweep_names_the_condition_and_its_commands_work() {
    let project = Project::new(["none", "tail"], CLIP, CLIP_CASE);
    let swept = project.run("sweep --seed 1 --cases 60 --max-side 66 --html-out page.html");
    swept
        .exits(1)
        .says("seed 1")
        .says("only when the width is not a multiple of 16, and then always");
    let page = fs::read_to_string(project.path("page.html")).unwrap();
    let opening = page.split("The worst failure").next().unwrap();
    let rule =
        r"fails when the width is not a multiple of 16; (\d+) of (\d+) such inputs, and none";
    let counts = regex::Regex::new(rule).unwrap().captures(opening).expect(opening);
    assert!(counts[1] == counts[2] && opening.contains("the width is from "), "{opening}");
    let cells = project.cells();
    assert_eq!((cells.len(), &cells[0]["finding"]), (1, &"drift".into()));
    project.paste(cells[0]["reproduce"].as_str().unwrap(), ".").exits(1).says("FAIL sums");
    project.paste(line_with(&swept.stderr, " shrink "), ".").exits(1).says("persists on 1x1 ");
}

#[test]
fn a_case_budget_gives_the_same_findings_on_any_number_of_cores() {
    let project = Project::new(["none", "tail,crash-odd"], CLIP, CLIP_CASE);
    let found = |flags: &str| {
        project.run(&format!("sweep --cases 12 --max-side 40 {flags}")).exits(1);
        let essence = |cell: &Value| ["case", "note", "worst"].map(|key| cell[key].clone());
        project.cells().iter().map(essence).collect::<Vec<_>>()
    };
    let first = found("--seed 5 --jobs 1");
    assert_eq!(first.len(), 2, "drift and a crash are two groups: {first:?}");
    assert_eq!(first, found("--seed 5 --jobs 3"));
    assert_ne!(first, found("--seed 6"));
}

#[test]
fn a_refusal_is_a_finding_only_on_one_side_and_a_crash_always() {
    let sweep = |faults| {
        Project::new(faults, CLIP, CLIP_CASE).run("sweep --seed 2 --cases 16 --max-side 33")
    };
    sweep(["refuse-narrow"; 2])
        .exits(0)
        .says("no finding in 8 inputs from seed 2, and it was not compared in 8 more");
    sweep(["none", "refuse-narrow"])
        .exits(1)
        .says("one-sided refusal in")
        .says("unsupported input");
    sweep(["crash-odd"; 2]).exits(1).says("crash in");
    sweep(["refuse"; 2]).exits(1).says("never compared");
}

#[test]
fn a_sweep_keeps_to_the_pixel_formats_and_depths_that_it_is_given() {
    let project = Project::new(["none"; 2], CLIP, CLIP_CASE);
    let (engine, calls) = (support_program("fake-engine"), project.path("calls"));
    let backend = format!(
        "command = ['{}', 'print', '{{pixfmt}}.{{bitdepth}}', 'ignore', '{{distorted}}']\noutput = 'stdout'\n\
         capture = '(\\S+)'\nenv.FAKE_CALLS = '{}'",
        engine.display(),
        calls.display()
    );
    let case = format!("[[case]]\nname = 'formats'\n{CLIP_CASE}");
    project.write(
        "ulpgate.toml",
        format!(
            "version = 1\n[backend.a]\n{backend}\n[backend.b]\n{backend}\nenv.SIDE = 'b'\n{case}"
        ),
    );
    let drawn = |flags: &str| {
        project.write("calls", "");
        project.run(&format!("sweep --seed 1 --cases 20 --max-side 8 {flags}")).exits(0);
        let calls = fs::read_to_string(&calls).unwrap().replace("print ", "");
        let formats = calls.lines().filter_map(|line| line.split(' ').next());
        Vec::from_iter(formats.collect::<BTreeSet<_>>()).join(" ")
    };
    assert_eq!(drawn("--pixfmt 420p,yuv444p --bitdepth 8,12"), "420.12 420.8 444.12 444.8");
    assert_eq!(drawn("--pixfmt yuv422p10le,gray16le"), "400.16 422.10");
    project.run("sweep --bitdepth 9").exits(2).says("not 9");
    project.run("sweep --pixfmt yuv420p10le --bitdepth 8").exits(2).says("another depth");
    Project::empty()
        .run("sweep --inputs gguf --bitdepth 8 --backends scalar,cpu")
        .exits(2)
        .says("are for clips");
}

#[test]
fn one_fault_is_one_finding_however_many_cases_and_pairs_show_it() {
    let cases = format!("{CLIP_CASE}\n[[case]]\nname = 'later'\n{CLIP_CASE}");
    let project = Project::new(["tail", "none"], CLIP, &cases);
    let manifest = fs::read_to_string(project.path("ulpgate.toml")).unwrap();
    let fast =
        &manifest[manifest.find("[backend.fast]").unwrap()..manifest.find("[[case").unwrap()];
    project.write("ulpgate.toml", format!("{manifest}\n{}", fast.replace("fast", "third")));
    let swept = project.run("sweep --seed 1 --cases 8 --max-side 40 --backends plain,fast,third");
    swept.exits(1).says("in the cases sums, later").says("on plain vs third");
    assert_eq!(project.cells().len(), 1);
}

#[test]
fn each_case_of_a_matrix_is_swept_and_keeps_its_own_fault() {
    let case = format!("{CLIP_CASE}\nmatrix.fault = ['none', 'tail', 'tail,spot', 'crash-odd']");
    let project = Project::new(["none", "{fault}"], CLIP, &case);
    let swept = project.run("sweep --seed 1 --cases 24 --max-side 40 --html-out page.html");
    swept.exits(1).never_says("no finding").says("it agreed on 6 of 6 inputs");
    assert!(!fs::read_to_string(project.path("page.html")).unwrap().contains("no finding"));
    let findings: Vec<_> = project.cells().iter().map(|cell| cell["finding"].to_string()).collect();
    assert_eq!(findings, ["\"drift\"", "\"drift\"", "\"crash\"", "null"]);
}

#[test]
fn a_time_budget_ends_the_sweep_but_cannot_pass_a_case_that_it_left_out() {
    let cases = format!("{CLIP_CASE}\n[[case]]\nname = 'later'\n{CLIP_CASE}");
    let project = Project::new(["none"; 2], CLIP, &cases);
    let swept = project.run("sweep --seconds 0 --max-side 20");
    swept.exits(1).says("tried 1 input:").says("the budget ended before its first input");
    project.run("sweep --seconds 0 --max-side 20 --case sums").exits(0);
    project.run("sweep --case other").exits(2).says("no case is named `other`");
    project.run("sweep --seconds 0 --max-side 20 --features later").exits(0).never_says("sums");
    project.run("sweep --features later,other").exits(2).says("the feature `other`");
    project.run("sweep --inputs gguf").exits(2).says("nothing to sweep");
}

#[test]
fn the_bundled_engines_pass_a_sweep_of_clips_and_tensors() {
    let project = Project::empty();
    let flags = "--seed 1 --cases 6 --max-side 24 --backends scalar,cpu";
    project.run(&format!("sweep {flags} --features psnr,dequant")).exits(0);
    let features: Vec<_> = project.cells().iter().map(|cell| cell["feature"].clone()).collect();
    assert_eq!(features, ["psnr", "dequant"]);
    project.run(&format!("sweep {flags} --features psnr,psrn")).exits(1).says("never compared");
}

#[cfg(unix)]
#[test]
fn shrink_finds_the_one_sample_that_matters_and_leaves_working_commands() {
    let project = Project::new(["none", "spot"], CLIP, CLIP_CASE);
    let mut clip = vec![7; 9 * FRAME];
    clip[6 * FRAME + 30 * 70 + 52] = SPOT;
    project.write("a.yuv", clip);
    let shrunk = project.run("shrink sums");
    shrunk.exits(1).says("frames 6..7 of 9, rows 30..31 of 40, columns 52..53 of 70");
    let folder = "ulpgate-findings/sums-drift-small";
    assert_eq!(project.read(&format!("{folder}/sums.yuv")), [SPOT, 128, 128]);
    let commands = String::from_utf8(project.read(&format!("{folder}/commands.txt"))).unwrap();
    let [plain, fast] = commands.lines().collect::<Vec<_>>()[..] else { panic!("{commands}") };
    // The values of `env` are not in the file.
    project.paste(plain, folder).exits(2).says("set it to env.SIDE of backend plain");
    project.paste(&format!("ULPGATE_PLAIN_SIDE=plain; {plain}"), folder).exits(0).says("main 202");
    project.paste(&format!("ULPGATE_FAST_SIDE=fast; {fast}"), folder).exits(0).says("main 203");
}

#[test]
fn shrink_keeps_the_failure_from_turning_into_another() {
    for other in ["race-narrow", "refuse-narrow"] {
        let project = Project::new(["none", &format!("tail,{other}")], CLIP, CLIP_CASE);
        project.run("shrink").exits(1).says("the drift in main persists on 20x1 ");
    }
}

#[test]
fn shrink_keeps_y4m_and_has_nothing_to_do_on_a_passing_case() {
    let case = "reference = 'a.y4m'\ndistorted = 'a.y4m'";
    for (fault, code, words) in [("tail", 1, "persists on 1x1 "), ("none", 0, "nothing to shrink")]
    {
        let project = Project::new(["none", fault], "'{distorted}'", case);
        project.write("a.y4m", [&b"YUV4MPEG2 W70 H40 C420\nFRAME\n"[..], &[7; FRAME]].concat());
        project.run("shrink").exits(code).says(words);
        assert_eq!(project.path("ulpgate-findings").exists(), code == 1);
    }
}

#[test]
fn a_gguf_model_shrinks_to_one_block_and_can_be_swept() {
    let project = Project::new(["none", "spot"], "'{input}'", "gguf = 'a.gguf'");
    let stored = StoredType::Known(TensorType::Q8_0);
    let tensor = |name: &str| NewTensor {
        name: name.into(),
        dimensions: vec![160, 11],
        stored,
        data: vec![1; 55 * 34],
    };
    let mut tensors = ["a", "b", "c"].map(tensor);
    tensors[1].data[(7 * 5 + 3) * 34 + 9] = SPOT;
    Writer::default()
        .write(&mut fs::File::create(project.path("a.gguf")).unwrap(), &tensors)
        .unwrap();
    project.run("shrink").exits(1).says("b Q8_0 [1, 32]: rows 7..8 of 11, columns 96..128 of 160");
    let small = Model::open(&project.path("ulpgate-findings/sums-drift-small/sums.gguf")).unwrap();
    assert_eq!(small.read(small.tensor("b").unwrap()).unwrap(), tensors[1].data[38 * 34..39 * 34]);
    project.run("sweep --seed 1 --cases 4").exits(1).says("drift in").says("--gguf");
}

#[cfg(unix)]
#[test]
fn a_layer_of_experts_shrinks_as_one() {
    let project = Project::empty();
    let tensor =
        |name, shape| format!("{{ name = '{name}_exps', types = ['Q8_0'], shape = {shape} }}");
    let layer = [("gate", "[3, 64, 96]"), ("up", "[3, 64, 96]"), ("down", "[3, 96, 64]")];
    let tensors = layer.map(|(name, shape)| tensor(name, shape)).join(", ");
    project.write("layer.gguf.toml", format!("version = 1\ntensor = [{tensors}]"));
    project.write(
        "ulpgate.toml",
        "version = 1\nbackend.scalar.bundled = 'scalar'\n\
         backend.broken = { bundled = 'cpu', args = ['--no-such-flag'] }\n\
         case = [{ name = 'moe', fixture = 'layer.gguf.toml', features = ['experts=tokens=1:k=1'] }]",
    );
    project.run("shrink").exits(1).says("one-sided refusal persists on gate_exps Q8_0 [1, 32, 32]");
    let folder = "ulpgate-findings/experts-one-sided-refusal-small";
    let scalar = project.cells()[0]["engine_commands"][0].as_str().unwrap().to_owned();
    fs::rename(project.path(folder), project.path("moved")).unwrap();
    project.paste(&scalar, "moved").exits(0);
}

#[cfg(unix)]
#[test]
fn arrays_are_drawn_like_the_manifests_own_and_shrink() {
    let project = Project::new(["none", "tail"], "'{input}'", "input = 'a.npy'");
    use ulpgate_formats::tensor::{Element, write_npy_header};
    let mut array = Vec::new();
    write_npy_header(&mut array, Element::F32, &[4, 32]).unwrap();
    array.extend((0..128u8).flat_map(|value| f32::from(value).to_le_bytes()));
    project.write("a.npy", array);
    project.run("run").exits(0);
    let swept = project.run("sweep --seed 1 --cases 60");
    swept.exits(1).says("only when the last axis is not a multiple of 16");
    project
        .paste(line_with(&swept.stderr, " shrink "), ".")
        .exits(1)
        .says("persists on f32 [1, 1]");
}
