//! `ulpgate compare` and `run --record`.

#[path = "../common/mod.rs"]
mod common;
mod dumps;
mod matrix;
mod measures;
mod misread;
mod ordinary;
mod pairing;
mod pictures;
mod recordings;

use std::fs;
use std::path::{Path, PathBuf};

use common::{ENGINE, Ran, read_json, reference_data, run, support_program, ulpgate};
use tempfile::TempDir;
use ulpgate_formats::gguf::{NewTensor, StoredType, TensorType, Writer};
use ulpgate_formats::tensor::{Element, Tensor, write_npy_header, write_safetensors};

const JSON: &str = r#"{"frames": [
  {"frameNum": 0, "metrics": {"psnr_y": 30.100001, "ciede2000": 40.500001}},
  {"frameNum": 1, "metrics": {"psnr_y": 31.100001, "ciede2000": 41.500001}}],
  "pooled_metrics": {"psnr_y": {"mean": 30.600001}}}"#;
const CSV: &str = "Frame,psnr_y,ciede2000,\r\n0,30.100001,40.500001,\r\n1,31.100001,41.500001,\r\n";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn edit(&self, name: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(from), "{text}");
        self.put(name, text.replace(from, to));
    }

    fn run(&self, line: &str) -> Ran {
        run(ulpgate(self.0.path()).args(line.split(' ')))
    }
}

/// A manifest's backend that gives copies of some files. `output` is TOML.
fn copier(name: &str, files: &str, output: &str) -> String {
    let step = |file| match output {
        "'sharded'" => format!(", 'copy', '{file}', '{{output}}/{file}'"),
        _ => format!(", 'copy', '{file}', '{{output}}'"),
    };
    let (program, steps) = (support_program("fake-engine"), files.split(' ').map(step));
    let command = format!("['{}'{}]", program.display(), steps.collect::<String>());
    format!("[backend.{name}]\ncommand = {command}\noutput = {output}\n")
}

fn npy(shape: &[u64], values: &[f32]) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_npy_header(&mut bytes, Element::F32, shape).unwrap();
    bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    bytes
}

fn safetensors(tensors: &[(&str, &[f64])]) -> Vec<u8> {
    let tensors = tensors.iter().map(|(name, values)| Tensor::from_values(*name, values.to_vec()));
    let mut bytes = Vec::new();
    write_safetensors(&mut bytes, &tensors.collect::<Vec<_>>()).unwrap();
    bytes
}

/// `w` is 0, 0.5, 1 and so on in Q8_0, and `norm` is 2.5 in F32.
fn gguf(stored: StoredType) -> Vec<u8> {
    let block = [0x00, 0x38].into_iter().chain(0..32).collect();
    let tensor = |name: &str, length, stored, data| NewTensor {
        name: name.into(),
        dimensions: vec![length],
        stored,
        data,
    };
    let norm = tensor("norm", 1, StoredType::Known(TensorType::F32), 2.5f32.to_le_bytes().into());
    let mut bytes = Vec::new();
    Writer::default().write(&mut bytes, &[tensor("w", 32, stored, block), norm]).unwrap();
    bytes
}

const Q8_0: StoredType = StoredType::Known(TensorType::Q8_0);

#[test]
fn a_difference_is_named_and_judged_by_its_extractors_rule() {
    let folder = Folder::new();
    folder.put("a.json", JSON).put("b.json", JSON.replace("41.500001", "41.500011"));
    folder.put("limits.toml", "version = 1\n[feature.ciede]\nabs = 1e-5\n");
    folder.run("compare a.json b.json --json-out report.json").exits(1).says("worst at frame 1");
    let worst = &read_json(&folder.path("report.json"))["cells"][1]["worst"];
    assert_eq!((&worst["metric"], &worst["abs"]), (&"ciede2000".into(), &1e-5.into()));
    folder
        .run("compare a.json b.json --tolerances limits.toml --full")
        .exits(0)
        .says("feature.ciede");
    folder.run("compare a.json b.json --tolerance-abs 9e-6").exits(1);
    folder.run("compare a.json b.json --features psnr").exits(0).says("equal at 6 decimals");
    folder.run("compare a.json b.json --features psnr_y,ciede2000").exits(1).says("ciede2000");
    folder.run("compare a.json b.json --features psnr vif").exits(1).says("matches nothing");
}

#[test]
fn only_csv_may_lack_the_pooled_scores() {
    let folder = Folder::new();
    folder.put("a.json", JSON).put("b.csv", CSV).put("c.json", JSON.replace("pooled_", "other_"));
    for pair in ["a.json b.csv", "b.csv a.json"] {
        folder.run(&format!("compare {pair}")).exits(0).says("scores of a.json were not judged");
    }
    folder.run("compare a.json c.json").exits(1).says("pooled mean is missing");
}

#[test]
fn less_than_the_reference_is_never_a_pass() {
    let folder = Folder::new();
    folder.put("a.csv", CSV).put("short.csv", CSV.rsplit_once("1,31").unwrap().0);
    folder.put("other.csv", "Frame,vmaf\n0,1\n1,2\n").put("none.json", r#"{"frames": []}"#);
    folder
        .put("fewer.csv", "Frame,psnr_y\n0,30.100001\n1,31.100001\n")
        .put("cut.json", &JSON[..60]);
    folder.put("t.npy", npy(&[1], &[1.0]));
    folder.run("compare a.csv short.csv").exits(1).says("has 2 frames");
    folder.run("compare a.csv other.csv").exits(1).says("missing from other.csv");
    folder.run("compare a.csv fewer.csv").exits(1).says("ciede2000: missing");
    folder.run("compare fewer.csv a.csv").exits(1).says("--ignore-metric ciede2000");
    folder.run("compare fewer.csv a.csv --ignore-metric ciede2000").exits(0);
    folder.run("compare fewer.csv a.csv --features psnr ciede").exits(1);
    folder.run("compare none.json a.csv").exits(1).says("no scores");
    folder.run("compare a.csv a.csv").exits(2).says("with itself");
    folder.run("compare a.csv t.npy").exits(1).says("tensors on the other");
    folder.run("compare a.csv cut.json").exits(2).says("cut.json").says("cut short");
    folder.run("compare a.csv absent.csv").exits(2).says("absent.csv");
    folder.run("compare a.csv .").exits(2).says("one is a folder");
}

#[test]
fn tensors_are_judged_by_shape_and_element() {
    let folder = Folder::new();
    folder.put("a.npy", npy(&[2, 2], &[1.0, 2.0, 3.0, 4.0]));
    folder.put("near.npy", npy(&[2, 2], &[1.0, 2.0, 3f32.next_up(), 4.0]));
    folder.put("nan.npy", npy(&[2, 2], &[1.0, f32::NAN, 3.0, 4.0]));
    folder.put("flat.npy", npy(&[4], &[1.0, 2.0, 3.0, 4.0])).put("empty.npy", npy(&[0], &[]));
    folder.put("one.safetensors", safetensors(&[("logits", &[1.0, 2.0, 3.0, 4.0])]));
    folder.run("compare a.npy near.npy").exits(1).says("[1, 0]");
    folder.run("compare a.npy near.npy --tolerance-ulp 1").exits(0);
    folder.run("compare a.npy nan.npy --tolerance-abs 9").exits(1).says("[0, 1]");
    folder.run("compare a.npy flat.npy").exits(1).says("shapes differ");
    folder
        .put("void.npy", npy(&[0], &[]))
        .run("compare empty.npy void.npy")
        .exits(1)
        .says("nothing was compared");
    folder.run("compare flat.npy one.safetensors").exits(0).says("logits");
}

#[test]
fn quantised_tensors_are_decoded() {
    let folder = Folder::new();
    let mut halves: Vec<_> = (0..32).map(|step| f64::from(step) / 2.0).collect();
    folder.put("model.gguf", gguf(Q8_0)).put("new.gguf", gguf(StoredType::Unknown(200)));
    folder.put("same.safetensors", safetensors(&[("w", &halves), ("norm", &[2.5])]));
    folder.put("norm.npy", npy(&[1], &[2.5]));
    halves[17] += 0.25;
    folder.put("off.safetensors", safetensors(&[("w", &halves), ("norm", &[2.5])]));
    folder.run("compare model.gguf same.safetensors").exits(0);
    folder.run("compare model.gguf off.safetensors").exits(1).says("element 17");
    folder.run("compare model.gguf new.gguf").exits(1).says("unknown type 200");
    folder.run("compare model.gguf norm.npy").exits(1).says("missing");
    folder.run("compare model.gguf norm.npy --features norm").exits(0);
    folder.put("norm.safetensors", safetensors(&[("norm", &[2.5])]));
    folder.run("compare norm.safetensors model.gguf").exits(1).says("--ignore-metric w");
    folder.run("compare norm.safetensors model.gguf --ignore-metric w").exits(0);
    folder.run("compare norm.safetensors model.gguf --features norm,w").exits(1).says("asked for");
}

#[test]
fn every_file_of_a_folder_is_accounted_for() {
    let folder = Folder::new();
    folder.put("a/clip.json", JSON).put("b/clip.csv", CSV).put("a/.DS_Store", "x");
    for side in ["a", "b"] {
        folder.put(&format!("{side}/softmax/long.npy"), npy(&[1], &[1.0]));
        folder.put(&format!("{side}/notes.txt"), "a note").put(&format!("{side}/vmaf.log"), JSON);
    }
    folder.run("compare a b").exits(0).says("5 ok").says("1 skipped").says("notes.txt");
    folder.put("b/more.npy", npy(&[1], &[1.0]));
    for pair in ["a b", "b a"] {
        folder.run(&format!("compare {pair}")).exits(1).says("more.npy has no counterpart in a");
    }
    folder.put("a/more.npy", "").put("b/more.npy", "");
    folder.run("compare a b").exits(1).says("is empty").says("5 ok");
    folder.put("c/notes.txt", "a note").put("d/notes.txt", "a note");
    folder.run("compare c d").exits(1).says("nothing was compared");
}

#[test]
#[ignore = "needs the outside reference data"]
fn reference_data_clears_the_b580_and_names_the_a380s_worst_frame() {
    let (folder, scores) = (Folder::new(), reference_data().join("arc-scores"));
    let against = |card: &str, limit| {
        run(ulpgate(&scores)
            .args(["compare", "scores_cpu_576.json", &format!("scores_sycl_{card}_576.json")])
            .args(["--tolerance-abs", limit, "--json-out"])
            .arg(folder.path("report.json")))
    };
    against("b580", "2e-4").exits(0);
    against("b580", "1e-4").exits(1);
    against("a380", "2e-4").exits(1).says("integer_motion, frame 4: off by 45.503181");
    let report = read_json(&folder.path("report.json"));
    let mut cells = report["cells"].as_array().unwrap().iter();
    let worst = &cells.find(|cell| cell["feature"] == "motion").unwrap()["worst"];
    assert_eq!(worst["metric"], "integer_motion");
    assert_eq!((&worst["index"], &worst["abs"]), (&4.into(), &45.503181.into()));
}

#[test]
#[ignore = "needs the outside reference data"]
fn reference_data_gguf_tensors_equal_ggmls_own_decoding() {
    let folder = reference_data().join("gguf");
    for name in ["w.f16", "w.bf16", "w.i16", "w.q4_k", "w.iq3_xxs"] {
        let expected = format!("expected/{name}.npy");
        let compare = |tensor| {
            run(ulpgate(&folder).args(["compare", "weights.gguf", &expected, "--features", tensor]))
        };
        compare(name).exits(0);
        compare("w.q4_0").exits(1);
    }
}
