//! The GGUF engine and its gate, driven as a user drives them.

#[path = "../common/mod.rs"]
mod common;

mod definitions;
mod gate;
#[cfg(target_os = "linux")]
mod llama_cpp;
mod parity;
mod refusals;
mod tokens;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use bytemuck::pod_collect_to_vec;
use common::{ENGINE, run, ulpgate};
use serde_json::Value;
use tempfile::TempDir;
use ulpgate_fixtures::weights::Recipe;
use ulpgate_formats::gguf::index::Index;
use ulpgate_formats::gguf::{NewTensor, StoredType, TensorType, Writer};
use ulpgate_formats::tensor::{self, Element};

/// What the harness says of the SYCL library that it built.
static SYCL: LazyLock<Value> = LazyLock::new(|| harness_json(&["build", "--json"])["sycl"].take());

fn harness_json(args: &[&str]) -> Value {
    let ran = run(ulpgate(Path::new(env!("CARGO_TARGET_TMPDIR"))).args(args));
    serde_json::from_str(&ran.exits(0).stdout).unwrap()
}

/// `ulpgate-engine gguf WORDS`, ready for SYCL if the words ask for it.
fn engine(words: &str) -> Command {
    let mut command = Command::new(ENGINE);
    command.arg("gguf").args(words.split(' '));
    if words.contains("sycl") {
        for (name, value) in SYCL["env"].as_object().unwrap() {
            command.env(name, value.as_str().unwrap());
        }
        // Windows has no run path in a library.
        let folders = SYCL["library_path"].as_array().unwrap().iter().filter_map(Value::as_str);
        command.env("PATH", std::env::join_paths(folders).unwrap());
    }
    command
}

fn recipe(name: &str) -> Vec<NewTensor> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/{name}.gguf.toml"));
    toml::from_str::<Recipe>(&fs::read_to_string(path).unwrap()).unwrap().generate().unwrap()
}

/// `dimensions` are in ggml's order.
fn stored(name: &str, kind: TensorType, dimensions: &[u64], data: &[u8]) -> NewTensor {
    let (name, stored) = (name.into(), StoredType::Known(kind));
    NewTensor { name, dimensions: dimensions.into(), stored, data: data.into() }
}

fn floats(name: &str, length: usize, values: &[f32]) -> NewTensor {
    let dimensions = [length, values.len() / length].map(|size| size as u64);
    stored(name, TensorType::F32, &dimensions, bytemuck::cast_slice(values))
}

/// A model in a folder of its own.
struct Sample {
    folder: TempDir,
    path: PathBuf,
}

/// By feature, tensor and part.
type Outputs = BTreeMap<[String; 3], Output>;

struct Output {
    values: Vec<f64>,
    bounds: Option<Vec<f64>>,
}

impl Sample {
    fn of(tensors: &[NewTensor]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a model.gguf");
        Writer::default().write(&mut fs::File::create(&path).unwrap(), tensors).unwrap();
        Self { folder, path }
    }

    fn command(&self, words: &str, features: &[&str]) -> Command {
        let mut command = engine(words);
        command.arg("--file").arg(&self.path).arg("-o").arg(self.out());
        command.args(features.iter().flat_map(|feature| ["--feature", feature]));
        command
    }

    fn out(&self) -> PathBuf {
        self.folder.path().join("out")
    }

    fn outputs(&self, words: &str, features: &[&str]) -> Outputs {
        run(&mut self.command(words, features)).exits(0).never_says("SKIP");
        let read = |file: String| read_npy(&self.out().join(file));
        let outputs = Index::read(&self.out()).unwrap().outputs.into_iter().map(|listed| {
            let output = Output { values: read(listed.file), bounds: listed.bound.map(read) };
            ([listed.feature, listed.tensor, listed.part], output)
        });
        outputs.collect()
    }
}

fn read_npy(path: &Path) -> Vec<f64> {
    fn widened<T: bytemuck::Pod + Into<f64>>(bytes: &[u8]) -> Vec<f64> {
        pod_collect_to_vec::<u8, T>(bytes).into_iter().map(Into::into).collect()
    }
    let (tensor, bytes) = (tensor::open(path).unwrap().remove(0), fs::read(path).unwrap());
    let data = &bytes[bytes.len() - tensor.len() as usize * tensor.element.size()..];
    match tensor.element {
        Element::F64 => widened::<f64>(data),
        Element::F32 => widened::<f32>(data),
        Element::I32 => widened::<i32>(data),
        Element::U8 => widened::<u8>(data),
        other => panic!("no operation yields {other}"),
    }
}

/// The sign of a zero counts. Which NaN an operation yields is up to the device.
#[track_caller]
fn assert_same_bits(a: &[f64], b: &[f64], what: impl std::fmt::Debug) {
    assert_eq!(a.len(), b.len(), "{what:?}");
    for (at, (a, b)) in a.iter().zip(b).enumerate() {
        let same = a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        assert!(same, "{what:?}: element {at} is {a:e} against {b:e}");
    }
}
